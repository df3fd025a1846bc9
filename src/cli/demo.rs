//! `uopsd demo`.

use super::output::{Output, note};
use super::{choose_device, follow, open_engine, options};
use anyhow::{Result, bail};
use clap::{ArgMatches, Command};
use uopsd::core::run::{DEMO_CAVEAT, RunKind, RunWriter};
use uopsd::core::settings::Settings;
use uopsd::demo;
use uopsd::experiment::{Experiment, Start};

const BUNDLED: [&str; 3] = ["model", "problems", "eval_problems"];

pub fn command() -> Command {
    let command =
        Command::new("demo").about("Train the bundled model on its bundled problems, offline").arg(options::out());
    Settings::demo().add_flags(command, |key| !BUNDLED.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    if let Some(key) = Settings::given(matches).into_iter().find(|key| BUNDLED.contains(key)) {
        bail!("the demo brings its own `{key}`; use `uopsd train` for yours");
    }
    let mut settings = Settings::demo().with_flags(matches)?;
    let out = options::out_folder(matches, "demo")?;
    let engine = open_engine(choose_device(&settings)?, &settings)?;
    let mut experiment = None;
    let writer = RunWriter::create(&out, RunKind::Train, |folder| {
        demo::unpack(folder, &mut settings)?;
        Ok(experiment.insert(Experiment::new(settings, &engine.device().info, Start::TRAINING)?).settings.clone())
    })?;
    follow::run(&engine, &experiment.expect("it was made with the folder"), writer, 0, output)?;
    note(DEMO_CAVEAT);
    Ok(())
}
