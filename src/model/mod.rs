//! The network: its shape, the decoder with its backward pass, and LoRA.

pub mod adapter;
pub mod config;
pub mod decoder;
pub mod layer;
pub mod layout;
pub mod lora;
