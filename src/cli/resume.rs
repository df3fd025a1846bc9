//! `uopsd resume`.

use super::output::{Output, note};
use super::{choose_device, follow, open_engine, options};
use anyhow::{Result, bail, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};
use std::path::PathBuf;
use uopsd::core::run::{RunFolder, RunKind, RunWriter};
use uopsd::core::settings::Settings;
use uopsd::device::DeviceInfo;
use uopsd::experiment::{Experiment, Start};
use uopsd::train::State;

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
    ensure!(
        folder.kind() != RunKind::Vote,
        "{} holds votes on ready completions; it has nothing to resume",
        folder.path().display()
    );
    let writer = RunWriter::reopen(folder.clone())?;
    let before = folder.settings()?;
    let (settings, last) = (before.clone().with_flags(matches)?, folder.checkpoints().last().copied());
    ensure!(last <= Some(settings.steps), "the run is already past step {}; give more --steps", settings.steps);
    let checkpoint = last.map(|step| folder.checkpoint(step));
    let state = checkpoint.as_deref().map(State::read).transpose()?;

    let info = choose_device(&settings)?;
    let is_same_device = (info.choice(), settings.memory) == (before.device, before.memory);
    let earlier_budget = state.and_then(|state| state.budget()).filter(|_| is_same_device);
    let start = Start {
        trains: folder.kind() == RunKind::Train,
        checkpoint: checkpoint.as_deref(),
        budget: matches.get_one("budget").copied().or(earlier_budget),
    };
    let experiment = Experiment::new(settings, &info, start)?;
    go_on(writer, info, &experiment, matches.get_one("restarts").copied().unwrap_or(0), output)
}

/// The folder stays as it is until `experiment` has been found to be the one that it began with.
pub fn go_on(
    writer: RunWriter,
    info: DeviceInfo,
    experiment: &Experiment,
    restarts: usize,
    output: Output,
) -> Result<()> {
    experiment.check_inputs(writer.folder())?;
    let engine = open_engine(info, &experiment.settings)?;
    writer.write_config(&experiment.settings)?;
    if writer.folder().kind() == RunKind::Train {
        let step = writer.folder().checkpoints().last().copied().unwrap_or(0);
        note(format!("Resuming from step {step} of {}.", experiment.settings.steps));
        writer.rewind(step)?;
    } else {
        // An evaluation has no checkpoints, and keeps all that it has done.
        writer.rewind(1)?;
    }
    follow::run(&engine, experiment, writer, restarts, output)
}
