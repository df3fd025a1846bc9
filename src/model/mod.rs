//! A model: its files, its chat format, the decoder, and LoRA.

pub mod adapter;
pub mod backward;
pub mod chat;
pub mod checkpoint;
pub mod config;
pub mod decoder;
pub mod layout;
mod load;
pub mod lora;
pub mod peft;
pub mod plan;
pub mod source;
