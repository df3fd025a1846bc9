//! `uopsd train`.

use super::output::{Output, note};
use super::progress::{RunDisplay, file_name};
use super::{choose_device, open_engine};
use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};
use serde_json::json;
use std::path::{Path, PathBuf};
use uopsd::core::{run::RunFolder, settings::Settings};
use uopsd::train::{Experiment, Summary, Trainer};

pub fn command() -> Command {
    with_arguments(Command::new("train").about("Train a LoRA adapter on problems that need no answers"))
}

/// `plan` takes the same ones.
pub fn with_arguments(command: Command) -> Command {
    let config = Arg::new("config")
        .value_name("CONFIG.toml")
        .value_parser(value_parser!(PathBuf))
        .help("Settings as flat TOML; flags override them");
    Settings::default().add_flags(command.arg(config).arg(out_argument()), |_| true)
}

pub fn out_argument() -> Arg {
    Arg::new("out")
        .long("out")
        .value_name("RUN")
        .value_parser(value_parser!(PathBuf))
        .help("A new or empty folder for the run [default: a new one under runs/]")
}

pub fn settings_of(matches: &ArgMatches) -> Result<Settings> {
    let base = matches
        .get_one::<PathBuf>("config")
        .map_or(Ok(Settings::default()), |path| Settings::default().with_file(path))?;
    base.with_flags(matches)
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let settings = settings_of(matches)?;
    let out = out_folder(matches, file_name(&settings.model))?;
    let info = choose_device(&settings)?;
    let experiment = Experiment::new(settings, &info)?;
    note(format!("Memory plan for {}:\n{}", experiment.settings.model, experiment.plan));
    let (steps, engine) = (experiment.settings.steps, open_engine(info, &experiment.settings)?);
    let trainer = Trainer::load(engine, experiment)?;
    follow(trainer, &RunFolder::create(&out)?, steps, output)
}

/// `--out` if it is unused, and otherwise a new name after `label`.
pub fn out_folder(matches: &ArgMatches, label: &str) -> Result<PathBuf> {
    if let Some(path) = matches.get_one::<PathBuf>("out") {
        RunFolder::check_unused(path)?;
        return Ok(path.clone());
    }
    let name = format!("{label}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    Ok(names.map(|name| Path::new("runs").join(name)).find(|path| !path.exists()).expect("the numbers do not end"))
}

/// Runs the trainer, showing its progress and then what came of it.
pub fn follow(trainer: Trainer, folder: &RunFolder, steps: usize, output: Output) -> Result<()> {
    note(format!("Run folder: {}", folder.path().display()));
    let summary = {
        let display = RunDisplay::new(steps, output);
        trainer.run(folder, |event| display.show(event))?
    };
    let record =
        json!({ "run": folder.path(), "adapter": summary.adapter, "steps": summary.steps, "updates": summary.updates });
    output.result(&record, summary_text(&summary, steps));
    Ok(())
}

fn summary_text(summary: &Summary, planned_steps: usize) -> String {
    let mut lines = Vec::new();
    lines.extend(
        (summary.steps < planned_steps).then(|| format!("Stopped after step {} of {planned_steps}.", summary.steps)),
    );
    lines.extend(
        (summary.updates == 0).then(|| "No step had anything to train on, so the adapter changes nothing.".to_owned()),
    );
    for before in summary.evals.iter().filter(|eval| eval.step == 0) {
        let Some(after) = summary.evals.iter().rfind(|eval| eval.file == before.file && eval.step > 0) else {
            continue;
        };
        let (k, from, to) = (before.samples, before.accuracy, after.accuracy);
        lines.push(format!(
            "{}: avg@{k} {:.1} → {:.1}   maj@{k} {:.1} → {:.1}   pass@{k} {:.1} → {:.1}   ({} problems, step 0 → {})",
            file_name(&before.file),
            from.avg,
            to.avg,
            from.maj,
            to.maj,
            from.pass,
            to.pass,
            before.problems,
            after.step,
        ));
    }
    lines.extend(
        summary
            .evals
            .is_empty()
            .then(|| "Accuracy was not measured; --eval-problems FILE gives before → after.".to_owned()),
    );
    lines.push(format!("Adapter: {}", summary.adapter.display()));
    lines.join("\n")
}
