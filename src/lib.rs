//! U-OPSD: improving a language model on problems that have no labels.
//!
//! [`sample()`], [`vote()`] and [`Training`] do what the commands of those names do, and `examples/` has a program for
//! each. They, [`export`] and [`core`], which reads problems, answers and run folders, are the library's interface.
//! The other modules are public for the command line and the tests, and may change in any release.

mod api;
#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod chat;
#[doc(hidden)]
pub mod demo;
#[doc(hidden)]
pub mod device;
#[doc(hidden)]
pub mod eval;
#[doc(hidden)]
pub mod experiment;
pub mod export;
#[doc(hidden)]
pub mod formats;
mod hub;
#[doc(hidden)]
pub mod kernel;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod monitor;
#[doc(hidden)]
pub mod ops;
#[doc(hidden)]
pub mod plan;
mod policy;
#[doc(hidden)]
pub mod rollout;
#[doc(hidden)]
pub mod train;

pub use api::{Sample, Training, sample, sample_on, vote};
pub use chat::bounded::LimitingAllocator;
pub use monitor::Event;
pub use uopsd_core as core;
pub use uopsd_core::{run::RunFolder, settings::Settings, vote::Vote};
