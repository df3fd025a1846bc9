//! The command line, one file a subcommand. Results go to stdout, and progress to stderr.

mod bench;
mod compare;
mod completions;
mod demo;
mod devices;
mod eval;
mod export;
mod follow;
mod open;
mod options;
pub mod output;
mod plan;
mod probe;
mod problems;
mod progress;
mod report;
mod resume;
mod sample;
mod signals;
mod train;
mod vote;
mod weights;

use anyhow::Result;
use clap::{Arg, ArgAction, Command};
use output::{Output, note};
use uopsd::core::{device_choice::Api, settings::Settings};
use uopsd::device::{self, Device, DeviceInfo, DeviceKind};
use uopsd::kernel::{Engine, EngineOptions};

fn command() -> Command {
    let json =
        Arg::new("json").long("json").global(true).action(ArgAction::SetTrue).help("Print one JSON object a line");
    Command::new("uopsd")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help("With no command, uopsd opens its desktop app. In a terminal, start with `uopsd demo`.")
        .arg(json)
        .subcommands([
            open::command(),
            demo::command(),
            train::command(),
            resume::command(),
            plan::command(),
            eval::command(),
            compare::command(),
            problems::command(),
            vote::command(),
            sample::command(),
            export::command(),
            devices::command(),
            bench::command(),
            completions::command(),
        ])
        .mut_subcommands(|subcommand| subcommand.args_override_self(true))
}

pub fn run() -> Result<()> {
    let matches = match command().try_get_matches() {
        Ok(matches) => matches,
        // As plain text, since it quotes the arguments.
        Err(mistake) if mistake.use_stderr() => {
            note(mistake.to_string().trim_end());
            std::process::exit(mistake.exit_code())
        }
        Err(help) => {
            output::print(|| help.print());
            return Ok(());
        }
    };
    let Some((name, matches)) = matches.subcommand() else { return open::window(None) };
    let run = match name {
        "open" => open::run,
        "demo" => demo::run,
        "train" => train::run,
        "resume" => resume::run,
        "plan" => plan::run,
        "eval" => eval::run,
        "compare" => compare::run,
        "problems" => problems::run,
        "vote" => vote::run,
        "sample" => sample::run,
        "export" => export::run,
        "devices" => devices::run,
        "bench" => bench::run,
        "completions" => completions::run,
        _ => unreachable!("clap knows the subcommands"),
    };
    run(matches, Output { is_json: matches.get_flag("json") })
}

/// The device that the settings mean, announced.
fn choose_device(settings: &Settings) -> Result<DeviceInfo> {
    let info = device::choose(settings.device)?;
    let remark = match (info.kind, settings.device.api) {
        (DeviceKind::Cpu, api) if api != Some(Api::Cpu) => "; no GPU was found, so this runs on the CPU",
        (DeviceKind::Software, _) => "; a software driver, which runs on the CPU",
        _ => "",
    };
    note(format!("Device: {info}{remark}"));
    Ok(info)
}

fn open_engine(info: DeviceInfo, settings: &Settings) -> Result<Engine> {
    let options = EngineOptions { notify: Box::new(|text| note(text)), ..EngineOptions::of(settings) };
    Ok(Engine::new(Device::open(info)?, options))
}

#[cfg(test)]
#[test]
fn the_commands_are_well_formed() {
    command().debug_assert();
}
