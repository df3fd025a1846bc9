//! `uopsd resume`.

use super::output::{Output, note};
use super::{choose_device, follow, open_engine, options};
use anyhow::{Result, bail};
use clap::{Arg, ArgMatches, Command, value_parser};
use std::path::PathBuf;
use uopsd::core::run::{RunFolder, RunKind, RunWriter};
use uopsd::core::settings::Settings;
use uopsd::experiment::{Experiment, Start};
use uopsd::train;

/// What may differ from the run's own settings. The files may only have moved.
const CHANGEABLE: [&str; 10] = [
    "steps",
    "device",
    "memory",
    "kernels",
    "model",
    "problems",
    "eval_problems",
    "checkpoint_every",
    "eval_every",
    "stop_on_collapse",
];

pub fn command() -> Command {
    // A process that restarts itself passes these on.
    let passed_on =
        ["restarts", "budget"].map(|id| Arg::new(id).long(id).value_parser(value_parser!(usize)).hide(true));
    let command = Command::new("resume")
        .about("Continue a run from its last checkpoint, extend it, or move it to another device")
        .after_help("Settings that are not given stay the run's own. --model and the problems may name where they have moved to.")
        .arg(options::path("run", "RUN", "The run's folder").required(true))
        .args(passed_on);
    Settings::add_flags_without_defaults(command, |key| CHANGEABLE.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let given = Settings::given(matches);
    if let Some(key) = given.iter().find(|key| !CHANGEABLE.contains(key)) {
        bail!("a run keeps its `{key}`; to go on with another, use `uopsd train --adapter CHECKPOINT`");
    }
    let folder = RunFolder::open(matches.get_one::<PathBuf>("run").expect("it is required"))?;
    let writer = RunWriter::reopen(folder.clone())?;
    let settings = folder.settings()?.with_flags(matches)?;
    let (info, budget) = (choose_device(&settings)?, matches.get_one("budget").copied());
    let experiment = match folder.kind() {
        RunKind::Train => train::resumed(&folder, settings, &info, budget)?,
        RunKind::Eval => Experiment::new(settings, &info, Start { budget, ..Start::default() })?,
        RunKind::Vote => {
            bail!("{} holds votes on ready completions; it has nothing to resume", folder.path().display())
        }
    };
    let engine = open_engine(info, &experiment.settings)?;
    experiment.take_over(&writer)?;
    folder
        .checkpoints()
        .pop()
        .inspect(|step| note(format!("Resuming from step {step} of {}.", experiment.settings.steps)));
    follow::run(&engine, &experiment, writer, matches.get_one("restarts").copied().unwrap_or(0), output)
}
