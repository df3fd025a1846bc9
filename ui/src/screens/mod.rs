//! The screens. Each holds its own state, and returns where the user wants to go.

pub mod export;
pub mod new_run;
pub mod problem;
pub mod run;
pub mod start;
pub mod trial;
pub mod votes;

use std::path::PathBuf;

pub enum Go {
    Start,
    NewRun,
    ChooseFolder,
    Run(PathBuf),
}
