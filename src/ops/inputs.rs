//! Seeded inputs for checking and timing kernels.

use super::weight::{Weight, fill_randomly};
use crate::kernel::{Engine, Size};
use anyhow::Result;
use burn::tensor::Tensor;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use uopsd_core::settings::WeightFormat;

pub struct Inputs<'a> {
    engine: &'a Engine,
    size: Size,
    pub rng: ChaCha8Rng,
}

impl<'a> Inputs<'a> {
    pub fn new(engine: &'a Engine, size: Size) -> Self {
        let seed = if let Size::Check(seed) = size { seed } else { 0 };
        Self { engine, size, rng: ChaCha8Rng::seed_from_u64(seed) }
    }

    /// A count from 1 to `most` for a check, and `probe` of the scale for a probe.
    pub fn count(&mut self, most: usize, probe: impl FnOnce(usize) -> usize) -> usize {
        match self.size {
            Size::Check(0) => most,
            Size::Check(1) => 1,
            // Every other seed lands on a tile's edge, or beside it.
            Size::Check(seed) if seed % 2 == 0 => {
                ((1 << self.rng.random_range(1..=most.ilog2().max(1))) + self.rng.random_range(0..3) - 1).min(most)
            }
            Size::Check(_) => self.rng.random_range(1..=most),
            Size::Probe(scale) => probe(scale),
        }
    }

    /// Uniform in ±1.
    pub fn values(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.rng.random_range(-1.0..1.0)).collect()
    }

    pub fn tensor(&mut self, shape: [usize; 2], scale: f32) -> Tensor<2> {
        let values = self.values(shape[0] * shape[1]).into_iter().map(|value| scale * value).collect();
        self.engine.device().upload(values, shape)
    }

    /// Rows as a real model has them: plain ones, ones with an outlier beyond f16, and ones as small as gradients.
    pub fn extreme_rows(&mut self, shape: [usize; 2]) -> Tensor<2> {
        let mut values = self.values(shape[0] * shape[1]);
        for (index, row) in values.chunks_mut(shape[1]).enumerate() {
            match index % 3 {
                1 => row[self.rng.random_range(0..shape[1])] = 1e5,
                2 => row.iter_mut().for_each(|value| *value *= 1e-8),
                _ => {}
            }
        }
        self.engine.device().upload(values, shape)
    }

    /// A check's weight comes in shards of 96 rows.
    pub fn weight(&mut self, shape: [usize; 2], format: WeightFormat) -> Result<Weight> {
        let shard_bytes = if matches!(self.size, Size::Check(_)) { 96 * 2 * shape[1] } else { usize::MAX };
        let seed: u64 = self.rng.random();
        Weight::in_shards(self.engine.device(), shape, format, shard_bytes, |row, out| {
            fill_randomly(seed ^ row as u64, 0.05, out)
        })
    }
}
