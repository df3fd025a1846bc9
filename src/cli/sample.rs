//! `uopsd sample`.

use super::output::{BARS, Output};
use super::{choose_device, open_engine, options, weights};
use anyhow::{Result, bail};
use clap::{Arg, ArgMatches, Command};
use indicatif::ProgressBar;
use std::path::PathBuf;
use uopsd::Settings;

const USED: [&str; 16] = [
    "model",
    "adapter",
    "system_prompt",
    "student_thinking",
    "device",
    "weights",
    "memory",
    "kernels",
    "kv_cache",
    "speculative_tokens",
    "rollouts",
    "temperature",
    "top_p",
    "top_k",
    "max_new_tokens",
    "seed",
];

fn defaults() -> Settings {
    Settings { rollouts: 1, ..Settings::default() }
}

pub fn command() -> Command {
    let command = Command::new("sample").about("Complete one prompt, with or without an adapter").args([
        options::path("source", "RUN|ADAPTER", "A run, with its settings; or an adapter, on its base"),
        weights::step(),
        Arg::new("prompt")
            .long("prompt")
            .value_name("TEXT")
            .required(true)
            .allow_hyphen_values(true)
            .help("Sent as one user message"),
    ]);
    defaults().add_flags(command, |key| USED.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    if let Some(path) = matches.get_one::<PathBuf>("source").filter(|path| !path.is_dir()) {
        bail!("{} is not a folder; give a run or an adapter, or a model with --model", path.display());
    }
    let settings = weights::settings_of(matches, false, |run| {
        // The run may come from another computer.
        let Settings { rollouts, device, memory, kernels, .. } = defaults();
        Settings { rollouts, device, memory, kernels, ..run.unwrap_or_default() }.with_flags(matches)
    })?;
    let engine = open_engine(choose_device(&settings)?, &settings)?;
    let spinner = BARS.add(ProgressBar::new_spinner());
    let message = matches.get_one::<String>("prompt").expect("it is required");
    let samples =
        uopsd::sample_on(&engine, &settings, message, |tokens| spinner.set_message(format!("{tokens} tokens")));
    spinner.finish_and_clear();
    for (number, sample) in (1..).zip(samples?) {
        if settings.rollouts > 1 {
            output.heading(format!("--- {number} of {} ---", settings.rollouts));
        }
        output.result(&sample, &sample.text);
    }
    Ok(())
}
