//! What a device can do at best, as measured through our own ops.

use crate::kernel::Engine;
use crate::ops::activate::{Activation, activate};
use crate::ops::bandwidth::{STREAM_WIDTH, stream};
use crate::ops::linear::{Direction, linear, takes_halves};
use crate::ops::weight::{Weight, fill_randomly};
use anyhow::Result;
use serde::Serialize;
use std::time::Instant;
use uopsd_core::settings::WeightFormat;

/// Larger than any GPU's cache.
const STREAMED_BYTES: usize = 512 << 20;
const SHORTEST_SECONDS: f64 = 0.05;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Peaks {
    pub matmul_flops_per_second: f64,
    pub bandwidth_bytes_per_second: f64,
}

impl Peaks {
    pub fn measure(engine: &Engine) -> Result<Self> {
        let peaks = Self { matmul_flops_per_second: matmul(engine)?, bandwidth_bytes_per_second: bandwidth(engine)? };
        engine.device().release_unused()?;
        Ok(peaks)
    }
}

/// 512×2048×2048, or 2048×4096×4096 if that is too quick to time.
fn matmul(engine: &Engine) -> Result<f64> {
    let mut rate = 0.0;
    for (rows, side) in [(512, 2048), (2048, 4096)] {
        let weight = Weight::build(engine.device(), [side, side], WeightFormat::Bf16, |row, out| {
            fill_randomly(row as u64, 0.05, out)
        })?;
        let input = engine.device().upload(vec![0.5; rows * side], [rows, side]);
        let halved = takes_halves(engine, Direction::Forward, rows, &weight)?;
        let input = activate(engine, Activation::Identity, &input, None, halved)?;
        let seconds =
            best_seconds(engine, || linear(engine, Direction::Forward, &input, &weight, None, None).map(drop))?;
        rate = (2 * rows * side * side) as f64 / seconds;
        if seconds > SHORTEST_SECONDS / 5.0 {
            break;
        }
    }
    Ok(rate)
}

fn bandwidth(engine: &Engine) -> Result<f64> {
    const PARTS: usize = 8;
    let rows = STREAMED_BYTES / PARTS / (4 * STREAM_WIDTH);
    let sources = [(); PARTS].map(|()| engine.device().upload(vec![1.0; rows * STREAM_WIDTH], [rows, STREAM_WIDTH]));
    Ok(STREAMED_BYTES as f64
        / best_seconds(engine, || sources.iter().try_for_each(|source| stream(engine, source).map(drop)))?)
}

fn best_seconds(engine: &Engine, work: impl Fn() -> Result<()>) -> Result<f64> {
    let (mut best, mut runs) = (f64::INFINITY, 1);
    for _ in 0..5 {
        let started = Instant::now();
        (0..runs).try_for_each(|_| work())?;
        engine.device().wait()?;
        best = best.min(started.elapsed().as_secs_f64() / runs as f64);
        runs = (SHORTEST_SECONDS / best).ceil() as usize;
    }
    Ok(best)
}
