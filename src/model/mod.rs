//! A model: its files, its chat format, the decoder, and LoRA.

pub mod adapter;
pub mod backward;
pub(crate) mod bounded;
pub mod chat;
pub mod checkpoint;
pub mod config;
pub mod decoder;
pub(crate) mod files;
pub mod layout;
mod load;
pub mod lora;
pub mod peft;
pub mod plan;
pub mod source;
pub(crate) mod template;
