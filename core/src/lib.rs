//! The parts of uopsd that need no GPU: settings, problems, answers, votes and the run folder.

pub mod adaptive;
pub mod answer;
pub mod device_choice;
pub mod grading;
pub mod intervals;
pub mod looping;
pub mod method;
pub mod naming;
mod placeholders;
pub mod problems;
pub mod prompt;
pub mod random;
pub mod reports;
pub mod run;
pub mod scores;
pub mod settings;
pub mod tally;
pub mod text;
pub mod vote;
