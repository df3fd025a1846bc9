//! The files of models and adapters: finding them, reading them, and loading their weights.

pub mod checkpoint;
pub(crate) mod files;
mod load;
pub mod peft;
pub mod source;
