//! The `uopsd` command.

mod cli;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: uopsd::LimitingAllocator = uopsd::LimitingAllocator;

fn main() -> ExitCode {
    match cli::run().and_then(|()| cli::output::finish()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            cli::output::note(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
