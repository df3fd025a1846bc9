//! The files of models and adapters: finding them, reading them, and loading their weights.

pub mod exported;
pub(crate) mod files;
mod load;
pub mod peft;
mod peft_options;
pub mod source;
pub mod tensors;
