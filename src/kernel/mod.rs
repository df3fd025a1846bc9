//! Composing, launching, recording and tuning shaders.

mod choices;
mod compose;
pub mod cuda;
mod dispatch;
mod engine;
mod program;
mod tune;

pub use choices::SavedChoices;
pub use compose::{Constants, Shader};
pub use dispatch::{Action, Dispatch, Product};
pub use engine::{Engine, EngineOptions, Launch, Observer, TooLarge};
pub use program::Program;
pub use tune::{Choice, Exercise, Kernel, Size, Tolerance, Variant};
