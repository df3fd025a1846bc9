//! Composing, launching, recording and tuning shaders.

mod choices;
mod compose;
mod engine;
mod program;
mod tune;

pub use choices::default_cache_folder;
pub use compose::{Constants, Shader};
pub use engine::{Dispatch, Engine, EngineOptions, Launch, Observer};
pub use program::Program;
pub use tune::{Choice, Exercise, Kernel, Size, Tolerance, Variant};
