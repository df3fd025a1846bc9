//! Faults that a test injects with `UOPSD_FAULT=KIND:STEP`, at the start of that step's update.

use super::distil::Example;
use crate::device::Device;
use anyhow::{Context, Result, bail};

/// A list with commas has a fault for each restart; see [`remaining`].
pub const VARIABLE: &str = "UOPSD_FAULT";

pub fn inject(step: usize, device: &Device, examples: &mut [Example]) -> Result<()> {
    let faults = std::env::var(VARIABLE).unwrap_or_default();
    let Some(fault) = faults.split(',').next().filter(|fault| !fault.is_empty()) else { return Ok(()) };
    let (kind, at) = fault.split_once(':').with_context(|| format!("{VARIABLE} must be KIND:STEP"))?;
    match kind {
        _ if at != step.to_string() && at != "all" => {}
        "lost" => device.provoke_loss()?,
        "out-of-memory" => device.provoke_out_of_memory()?,
        "bug" => panic!("{VARIABLE} asked for it"),
        "nan" => examples.iter_mut().for_each(|example| example.weight = f32::NAN),
        _ => bail!("{VARIABLE} must name lost, out-of-memory, bug or nan"),
    }
    Ok(())
}

/// The variable's value for a restarted process.
pub fn remaining() -> String {
    std::env::var(VARIABLE).unwrap_or_default().split_once(',').map_or("", |(_, rest)| rest).into()
}
