//! Time by shader. Each dispatch is waited for, so short ones also count the round trip to the device.

use crate::device::Gpu;
use crate::kernel::{Dispatch, Observer};
use anyhow::Result;
use serde::Serialize;
use std::{collections::BTreeMap, sync::Mutex, time::Instant};

#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelTime {
    pub kernel: String,
    pub dispatches: usize,
    pub seconds: f64,
    /// Of one dispatch.
    pub longest_seconds: f64,
    pub flops: f64,
    pub bytes: f64,
}

#[derive(Default)]
pub struct Profile(Mutex<BTreeMap<String, KernelTime>>);

impl Profile {
    /// What was seen since the last call, slowest first.
    pub fn take(&self) -> Vec<KernelTime> {
        let mut times: Vec<KernelTime> = std::mem::take(&mut *self.0.lock().unwrap()).into_values().collect();
        times.sort_by(|left, right| right.seconds.total_cmp(&left.seconds));
        times
    }
}

impl Observer for Profile {
    fn dispatch(&self, gpu: &Gpu, dispatch: &Dispatch, run: &dyn Fn() -> Result<()>) -> Result<()> {
        gpu.wait()?;
        let started = Instant::now();
        run()?;
        gpu.wait()?;
        let (seconds, kernel) =
            (started.elapsed().as_secs_f64(), format!("{} ({})", dispatch.name(), dispatch.variant));
        let mut times = self.0.lock().unwrap();
        let time = times.entry(kernel.clone()).or_insert_with(|| KernelTime { kernel, ..KernelTime::default() });
        time.dispatches += 1;
        time.seconds += seconds;
        time.longest_seconds = time.longest_seconds.max(seconds);
        time.flops += dispatch.flops;
        time.bytes += dispatch.bytes;
        Ok(())
    }
}
