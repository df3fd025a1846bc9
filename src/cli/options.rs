//! Arguments that several commands take.

use anyhow::Result;
use clap::{Arg, ArgMatches, ValueEnum, builder::PossibleValuesParser, value_parser};
use std::path::{Path, PathBuf};
use uopsd::core::run::RunFolder;
use uopsd::core::settings::{Preset, Settings, name_of};

pub const COLUMN_KEYS: [&str; 5] = ["problem_column", "answer_column", "solution_column", "choices_column", "labels"];
pub const DEVICE_KEYS: [&str; 6] = ["device", "weights", "memory", "kernels", "kv_cache", "speculative_tokens"];

pub fn path(id: &'static str, shown: &'static str, help: &'static str) -> Arg {
    Arg::new(id).value_name(shown).value_parser(value_parser!(PathBuf)).help(help)
}

pub fn out() -> Arg {
    path("out", "RUN", "A new or empty folder for the run [default: a new one under runs/]").long("out")
}

pub fn preset() -> Arg {
    Arg::new("preset")
        .long("preset")
        .value_name("NAME")
        // Their own help would double the length of every flag's.
        .value_parser(PossibleValuesParser::new(Preset::value_variants().iter().map(name_of)))
        .help("The settings to start from, which a config and flags override [default: laptop]")
}

/// The preset's settings, overridden by `config` if there is one.
pub fn base_settings(config: Option<&PathBuf>, matches: &ArgMatches) -> Result<Settings> {
    let preset =
        matches.get_one::<String>("preset").map(|name| Preset::from_str(name, false).expect("clap checked it"));
    config.map_or(Ok(preset.unwrap_or_default().settings()), |path| Settings::from_file(path, preset))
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
