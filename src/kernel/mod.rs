//! Composing, launching, recording and autotuning shaders.

mod check;
mod choices;
mod compose;
pub mod cuda;
mod dispatch;
mod engine;
mod params;
mod program;
mod tune;

pub use check::Tolerance;
pub use choices::SavedChoices;
pub use compose::{Constants, Shader};
pub use dispatch::Dispatch;
pub use engine::{Engine, EngineOptions, Launch, Observer, TooLarge, Tuning};
pub(crate) use params::params;
pub use params::{Param, Params};
pub use program::{Program, ScratchPool};
pub use tune::{Choice, Exercise, Kernel, Size, Variant};
