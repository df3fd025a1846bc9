//! `uopsd plan`.

use super::output::{Output, note};
use super::{choose_device, train};
use anyhow::Result;
use clap::{ArgMatches, Command};
use uopsd::experiment::plan_for;

pub fn command() -> Command {
    train::with_arguments(Command::new("plan").about("Show a run's memory plan, without loading weights"))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let (settings, _) = train::settings_of(matches)?;
    let (info, model) = (choose_device(&settings)?, settings.model.clone());
    let (plan, assumed_prompt) = plan_for(settings, &info)?;
    if let Some(tokens) = assumed_prompt {
        note(format!(
            "Assuming prompts of {tokens} tokens: measuring them takes --problems and the model's tokenizer."
        ));
    }
    output.result(&plan, format!("Memory plan for {model}:\n{plan}").trim_end());
    Ok(())
}
