//! `uopsd open`, which is also what `uopsd` alone does.

use super::output::Output;
use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};
use std::path::PathBuf;
use uopsd::core::run::RunFolder;

const INSTEAD: &str = "`uopsd --help` lists the commands, which need no window";

pub fn command() -> Command {
    let run = Arg::new("run").value_name("RUN").value_parser(value_parser!(PathBuf)).help("A run folder to show");
    Command::new("open").about("Open the desktop app; `uopsd` alone does too").arg(run)
}

pub fn run(matches: &ArgMatches, _: Output) -> Result<()> {
    let folder = matches.get_one::<PathBuf>("run").map(|path| RunFolder::open(path)).transpose()?;
    window(folder.map(|folder| folder.path().into()))
}

pub fn window(run: Option<PathBuf>) -> Result<()> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    ensure!(
        cfg!(any(windows, target_os = "macos"))
            || ["DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"].into_iter().any(is_set),
        "there is no display to open the app on (neither DISPLAY nor WAYLAND_DISPLAY is set); {INSTEAD}"
    );
    let binary = std::env::current_exe().context("cannot find the uopsd binary")?;
    uopsd_ui::run(binary, run).map_err(|error| anyhow::anyhow!("cannot open the app: {error:#}; {INSTEAD}"))
}
