//! `uopsd demo`.

use super::output::{Output, note};
use super::{choose_device, open_engine, train};
use anyhow::{Result, bail};
use clap::{ArgMatches, Command};
use uopsd::core::{run::RunFolder, settings::Settings};
use uopsd::demo;
use uopsd::train::{Experiment, Trainer};

const BUNDLED: [&str; 3] = ["model", "problems", "eval_problems"];

pub fn command() -> Command {
    let command = Command::new("demo")
        .about("Train the bundled model on its bundled problems, offline")
        .arg(train::out_argument());
    Settings::demo().add_flags(command, |key| !BUNDLED.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    if let Some(key) = Settings::given(matches).into_iter().find(|key| BUNDLED.contains(&key.as_str())) {
        bail!("the demo brings its own `{key}`; use `uopsd train` for yours");
    }
    let mut settings = Settings::demo().with_flags(matches)?;
    let out = train::out_folder(matches, "demo")?;
    let engine = open_engine(choose_device(&settings)?, &settings)?;
    let (folder, steps) = (RunFolder::create(&out)?, settings.steps);
    demo::unpack(folder.path(), &mut settings)?;
    let experiment = Experiment::new(settings, &engine.device().info)?;
    train::follow(Trainer::load(engine, experiment)?, &folder, steps, output)?;
    note(demo::CAVEAT);
    Ok(())
}
