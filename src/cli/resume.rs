//! `uopsd resume`.

use super::output::{Output, note};
use super::{choose_device, follow, open_engine, options};
use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};
use std::path::PathBuf;
use uopsd::core::run::{RunFolder, RunWriter};
use uopsd::core::settings::Settings;
use uopsd::train::{CHANGEABLE, resume};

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
    let folder = RunFolder::open(matches.get_one::<PathBuf>("run").expect("it is required"))?;
    let writer = RunWriter::reopen(folder.clone())?;
    let settings = folder.settings()?.with_flags(matches)?;
    let engine = open_engine(choose_device(&settings)?, &settings)?;
    let experiment = resume(&writer, settings, &engine.device().info, matches.get_one("budget").copied(), None)?;
    if let Some(step) = folder.checkpoints().pop() {
        note(format!("Resuming from step {step} of {}.", experiment.settings.steps));
    }
    follow::run(&engine, &experiment, writer, matches.get_one("restarts").copied().unwrap_or(0), output)
}
