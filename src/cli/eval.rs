//! `uopsd eval`.

use super::output::Output;
use super::{choose_device, follow, open_engine, options, weights};
use anyhow::Result;
use clap::{ArgMatches, Command};
use std::path::{Path, PathBuf};
use uopsd::core::naming::file_name;
use uopsd::core::run::{RunFolder, RunKind, RunWriter};
use uopsd::core::settings::{PerFile, Settings};
use uopsd::experiment::{Experiment, Start};
use uopsd::train;

const USED: [&str; 14] = [
    "model",
    "adapter",
    "eval_problems",
    "answer_style",
    "system_prompt",
    "student_prompt",
    "top_p",
    "top_k",
    "seed",
    "force_answers",
    "eval_samples",
    "eval_temperature",
    "eval_max_new_tokens",
    "eval_thinking",
];

pub fn command() -> Command {
    let command = Command::new("eval").about("Measure a model's accuracy, and what an adapter changes").args([
        options::path(
            "source",
            "RUN|ADAPTER|CONFIG.toml",
            "A run, with its settings; an adapter, on its base; or a config",
        ),
        weights::step(),
        options::preset(),
        options::out().help("A folder for the votes [default: one under runs/, where the same command continues]"),
    ]);
    let shown = |key: &str| [&USED[..], &options::COLUMN_KEYS, &options::DEVICE_KEYS].concat().contains(&key);
    // Here `--problems` are those to evaluate on, and may be several.
    (Settings::default().add_flags(command, shown))
        .mut_arg("problems", |flag| flag.long("training-problems"))
        .mut_arg("eval_problems", |flag| flag.long("problems").alias("eval-problems"))
        .mut_arg("eval_samples", |flag| flag.visible_alias("samples"))
        .mut_arg("eval_thinking", |flag| flag.visible_alias("thinking"))
}

fn config(matches: &ArgMatches) -> Option<&PathBuf> {
    matches.get_one::<PathBuf>("source").filter(|path| !path.is_dir())
}

fn settings_of(matches: &ArgMatches) -> Result<Settings> {
    let config = config(matches);
    let has_model = config.is_some_and(|config| Settings::is_set_in(config, "model"));
    weights::settings_of(matches, has_model, |run| {
        with_flags(run.map_or_else(|| options::base_settings(config, matches), Ok)?, matches)
    })
}

fn with_flags(mut base: Settings, matches: &ArgMatches) -> Result<Settings> {
    let given = Settings::given(matches);
    if given.contains(&"eval_problems") {
        let samples = base.eval_samples.counts().iter().copied().max().unwrap_or(1);
        (base.holdout, base.eval_samples) = (0, PerFile::All(samples));
    }
    let mut settings = base.with_flags(matches)?;
    // With no training beside it, a flag for sampling can only mean the evaluation's.
    let stands_in = |key, own_key| given.contains(&key) && !given.contains(&own_key);
    if stands_in("temperature", "eval_temperature") {
        settings.eval_temperature = Some(settings.temperature);
    }
    if stands_in("max_new_tokens", "eval_max_new_tokens") {
        settings.eval_max_new_tokens = Some(settings.max_new_tokens);
    }
    if stands_in("rollouts", "eval_samples") {
        settings.eval_samples = PerFile::All(settings.rollouts);
    }
    if stands_in("student_thinking", "eval_thinking") {
        settings.eval_thinking = settings.student_thinking;
    }
    Ok(settings)
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let settings = settings_of(matches)?;
    let info = choose_device(&settings)?;
    let configured_by = config(matches).and_then(|config| RunFolder::open(config.parent()?).ok());
    let start = Start { configured_by: configured_by.as_ref(), ..Start::default() };
    let experiment = Experiment::new(settings, &info, start)?;
    experiment.check_local_weights()?;
    let name = format!("eval-{}-{}", file_name(&experiment.settings.model), &experiment.identity()?[..8]);
    let out = matches.get_one::<PathBuf>("out").cloned().unwrap_or(Path::new("runs").join(name));

    let is_same = |folder: &RunFolder| {
        folder.kind() == RunKind::Eval && folder.settings().is_ok_and(|settings| settings == experiment.settings)
    };
    let engine = open_engine(info, &experiment.settings)?;
    let (writer, experiment) = match RunFolder::open(&out).ok().filter(is_same) {
        Some(folder) => {
            let writer = RunWriter::reopen(folder)?;
            let experiment = train::resume(&writer, experiment.settings, &engine.device().info, None, None)?;
            (writer, experiment)
        }
        None => (RunWriter::create(&out, RunKind::Eval, |_| Ok(experiment.settings.clone()))?, experiment),
    };
    follow::run(&engine, &experiment, writer, 0, output)
}
