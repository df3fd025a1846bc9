//! Time by shader and shape.
//!
//! A decode pass's dispatches are too short to wait for, so those of one kind are replayed together as a graph. Any
//! other dispatch is waited for, and the round trip to the device is taken off its time.

use crate::device::Gpu;
use crate::kernel::{Dispatch, Engine, Observer, Program};
use anyhow::Result;
use serde::Serialize;
use std::{collections::BTreeMap, sync::Mutex, time::Instant};

/// Each kind of a pass is replayed in a graph of about this many dispatches.
const REPLAYED_DISPATCHES: usize = 112;

#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelTime {
    pub kernel: String,
    pub dispatches: usize,
    pub seconds: f64,
    pub flops: f64,
    pub bytes: f64,
}

#[derive(Default)]
pub struct Profile {
    waited: Mutex<BTreeMap<String, KernelTime>>,
    last_pass: Mutex<Vec<Dispatch>>,
}

impl KernelTime {
    fn add(&mut self, dispatch: &Dispatch, seconds: f64) {
        self.dispatches += 1;
        self.seconds += seconds;
        self.flops += dispatch.flops;
        self.bytes += dispatch.bytes;
    }
}

impl Profile {
    /// What was waited for since the last call, slowest first.
    pub fn take_waited(&self) -> Vec<KernelTime> {
        slowest_first(std::mem::take(&mut *self.waited.lock().unwrap()).into_values().collect())
    }

    /// The last decode pass. `engine` must not be observed.
    pub fn take_pass(&self, engine: &Engine) -> Result<Vec<KernelTime>> {
        let mut kinds: BTreeMap<String, Vec<Dispatch>> = BTreeMap::new();
        for dispatch in std::mem::take(&mut *self.last_pass.lock().unwrap()) {
            kinds
                .entry(format!("{}, {:.0} MFLOP", name_of(&dispatch), dispatch.flops / 1e6))
                .or_default()
                .push(dispatch);
        }
        let time_of = |(kernel, dispatches): (String, Vec<Dispatch>)| {
            let is_short = dispatches[0].seconds < 1e-3;
            let count = dispatches.len() * if is_short { REPLAYED_DISPATCHES.div_ceil(dispatches.len()) } else { 1 };
            let mut program = Program::of(dispatches.iter().cycle().take(count).cloned().collect());
            let best = (0..3).try_fold(f64::INFINITY, |best, _| anyhow::Ok(best.min(program.time(engine)?)))?;
            let mut time = KernelTime { kernel, ..KernelTime::default() };
            dispatches.iter().for_each(|dispatch| time.add(dispatch, best / count as f64));
            Ok(time)
        };
        kinds.into_iter().map(time_of).collect::<Result<_>>().map(slowest_first)
    }
}

fn name_of(dispatch: &Dispatch) -> String {
    format!("{} ({})", dispatch.name(), dispatch.variant)
}

fn slowest_first(mut times: Vec<KernelTime>) -> Vec<KernelTime> {
    times.sort_by(|left, right| right.seconds.total_cmp(&left.seconds));
    times
}

impl Observer for Profile {
    fn dispatch(&self, gpu: &Gpu, dispatch: &Dispatch, run: &dyn Fn() -> Result<()>) -> Result<()> {
        if dispatch.buffers.is_empty() {
            let mut pass = self.last_pass.lock().unwrap();
            // A pass starts with its embedding and ends with its draw.
            if dispatch.name() == "gather" && pass.last().is_some_and(|last| last.name() == "draw") {
                pass.clear();
            }
            pass.push(dispatch.clone());
            return run();
        }
        let seconds_of = |work: &dyn Fn() -> Result<()>| {
            let started = Instant::now();
            work().and_then(|()| gpu.wait()).map(|()| started.elapsed().as_secs_f64())
        };
        gpu.wait()?;
        let (round_trip, seconds, kernel) = (seconds_of(&|| Ok(()))?, seconds_of(run)?, name_of(dispatch));
        let mut times = self.waited.lock().unwrap();
        let time = times.entry(kernel.clone()).or_insert_with(|| KernelTime { kernel, ..KernelTime::default() });
        time.add(dispatch, (seconds - round_trip).max(0.0));
        Ok(())
    }
}
