//! Which adapter and which base model a command's arguments mean.

use super::output::note;
use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, value_parser};
use std::path::{Path, PathBuf};
use uopsd::core::settings::Settings;
use uopsd::experiment::AdapterSource;
use uopsd::formats::source::Source;

pub const OTHER_BASE: &str =
    "The files of this model differ from those that the adapter was trained on, so it may not suit them.";

pub fn step() -> Arg {
    Arg::new("step")
        .long("step")
        .value_name("N")
        .value_parser(value_parser!(usize))
        .help("The run's checkpoint [default: its last good one]")
}

/// The settings of `eval` and `sample`. `with_flags` is given those of the run that the arguments name, if they name one.
/// `has_model` says that a config has chosen the model.
pub fn settings_of(
    matches: &ArgMatches,
    has_model: bool,
    with_flags: impl FnOnce(Option<Settings>) -> Result<Settings>,
) -> Result<Settings> {
    let (given, step) = (Settings::given(matches), matches.get_one::<usize>("step").copied());
    let as_model = matches.get_one::<String>("model").map(Path::new).filter(|path| AdapterSource::is_at(path));
    let as_source = matches.get_one::<PathBuf>("source").map(PathBuf::as_path).filter(|path| path.is_dir());
    if let Some(path) = as_model {
        let is_alone = as_source.is_none() && !given.contains(&"adapter");
        ensure!(is_alone, "--model {} has an adapter of its own; give its base instead", path.display());
    }
    let whole = as_source.or(as_model).map(|path| AdapterSource::locate(path, step)).transpose()?;
    let run = whole.as_ref().and_then(|whole| whole.run.as_ref());
    let (is_run, mut settings) = (run.is_some(), with_flags(run.map(|(run, _)| run.settings()).transpose()?)?);

    let has_own_adapter = given.contains(&"adapter");
    let is_model_named = as_model.is_none() && (has_model || given.contains(&"model") || (is_run && has_own_adapter));
    let (adapter, may_differ) = match (whole.filter(|_| !has_own_adapter), &settings.adapter) {
        // As for `resume`, a run's model may only have moved.
        (Some(whole), _) => (whole, is_model_named && !is_run),
        (None, Some(path)) => (AdapterSource::locate(path, step)?, is_model_named),
        (None, None) => {
            ensure!(step.is_none(), "--step needs a run folder");
            return check(&settings.model, None, true).map(|()| settings);
        }
    };
    if !is_model_named {
        settings.model = adapter.base()?.name();
    }
    check(&settings.model, Some(&adapter), may_differ)?;
    Ok(Settings { adapter: Some(adapter.folder), ..settings })
}

/// Says which checkpoint `adapter` is, and refuses a `model` that is not its base unless that `may_differ`.
pub fn check(model: &str, adapter: Option<&AdapterSource>, may_differ: bool) -> Result<()> {
    let source = Source::new(model)?;
    ensure!(
        !source.export_manifest().is_some_and(|manifest| manifest.needs_f32),
        "{model} is an f32 export, and rounding it to bf16 would lose much of its adapter; give the run or the adapter instead"
    );
    let Some(adapter) = adapter else { return Ok(()) };
    if let Some((_, choice)) = &adapter.run {
        note(&choice.reason);
    }
    if adapter.has_other_base(&source)? {
        ensure!(
            may_differ,
            "the model {model} has changed since the run began; restore it, or give both --model and --adapter to use \
             it anyway"
        );
        note(OTHER_BASE);
    }
    Ok(())
}
