//! `uopsd completions`.

use super::output::{Output, print};
use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::{Generator, Shell};

pub fn command() -> Command {
    Command::new("completions")
        .about("Print a shell's completion script")
        .arg(Arg::new("shell").required(true).value_parser(value_parser!(Shell)))
}

pub fn run(matches: &ArgMatches, _: Output) -> Result<()> {
    let mut command = super::command().bin_name("uopsd");
    command.build();
    let shell = matches.get_one::<Shell>("shell").expect("it is required");
    print(|| shell.try_generate(&command, &mut std::io::stdout()));
    Ok(())
}
