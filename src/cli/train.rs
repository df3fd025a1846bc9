//! `uopsd train`.

use super::output::{Output, note};
use super::{choose_device, follow, open_engine, options, probe, weights};
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use uopsd::core::naming::file_name;
use uopsd::core::run::{RunKind, RunWriter};
use uopsd::core::settings::Settings;
use uopsd::experiment::{AdapterSource, Experiment, Start};

pub fn command() -> Command {
    let probe = Arg::new("probe")
        .long("probe")
        .action(ArgAction::SetTrue)
        .help("Take one step, report how the votes fall and how long the run would take, and keep nothing");
    with_arguments(Command::new("train").about("Train a LoRA adapter on unlabelled problems").arg(probe))
}

/// `plan` takes the same ones.
pub fn with_arguments(command: Command) -> Command {
    let config = options::path("config", "CONFIG.toml", "Settings as flat TOML; flags override them");
    Settings::default().add_flags(command.args([config, options::preset(), options::out()]), |_| true)
}

/// With the adapter that it starts from.
pub fn settings_of(matches: &ArgMatches) -> Result<(Settings, Option<AdapterSource>)> {
    let settings = options::base_settings(matches.get_one("config"), matches)?.with_flags(matches)?;
    let adapter = settings.adapter.as_ref().map(|path| AdapterSource::locate(path, None)).transpose()?;
    Ok((Settings { adapter: adapter.as_ref().map(|adapter| adapter.folder.clone()), ..settings }, adapter))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let (settings, adapter) = settings_of(matches)?;
    let out = options::out_folder(matches, &file_name(&settings.model))?;
    let info = choose_device(&settings)?;
    let experiment = Experiment::new(settings, &info, Start::TRAINING)?;
    experiment.check_local_weights()?;
    weights::check(&experiment.settings.model, adapter.as_ref(), true)?;
    note(format!("Memory plan for {}:\n{}", experiment.settings.model, experiment.plan));
    let engine = open_engine(info, &experiment.settings)?;
    if matches.get_flag("probe") {
        return probe::run(&engine, &experiment, output);
    }
    let writer = RunWriter::create(&out, RunKind::Train, |_| Ok(experiment.settings.clone()))?;
    follow::run(&engine, &experiment, writer, 0, output)
}
