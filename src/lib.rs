//! U-OPSD: improving a language model on problems that have no labels.
//!
//! Imports point one way: `bench` → `train` → `eval` → `experiment` → `sample` → `model` → `ops` → `kernel` → `device`.

pub mod bench;
pub mod demo;
pub mod device;
pub mod eval;
pub mod experiment;
mod hub;
pub mod kernel;
pub mod model;
pub mod ops;
pub mod sample;
pub mod train;

pub use uopsd_core as core;
