//! A LoRA adapter on the host, factor by factor as PEFT names them:  y = xWᵀ + (alpha / rank)·(xAᵀ)Bᵀ.

use super::config::ModelConfig;
use super::layout::Stack;
use crate::device::host_tensor;
use burn::tensor::Tensor;
use rand::{Rng, RngExt};

/// Also holds anything of an adapter's shape: its gradient, or an optimiser's moments.
#[derive(Clone)]
pub struct Adapter {
    pub rank: usize,
    pub alpha: f64,
    /// In the order of [`factors_of`].
    pub factors: Vec<Tensor<2>>,
}

pub struct Factor {
    /// The module that it adapts, such as `model.layers.0.self_attn.q_proj`.
    pub module: String,
    /// A is rank by inputs. B is outputs by rank.
    pub is_b: bool,
    pub shape: [usize; 2],
}

impl Factor {
    pub fn key(&self) -> String {
        format!("base_model.model.{}.lora_{}.weight", self.module, if self.is_b { 'B' } else { 'A' })
    }
}

/// Layer by layer and projection by projection, A and then B.
pub fn factors_of(config: &ModelConfig, rank: usize) -> Vec<Factor> {
    let mut factors = Vec::new();
    for layer in 0..config.layers {
        for stack in Stack::of_layer(config) {
            for projection in &stack.projections {
                let module = format!("model.layers.{layer}.{}", projection.name);
                factors.push(Factor { module: module.clone(), is_b: false, shape: [rank, stack.inputs.size()] });
                factors.push(Factor { module, is_b: true, shape: [projection.outputs.size(), rank] });
            }
        }
    }
    factors
}

impl Adapter {
    /// A is uniform in ±1/√inputs and B is zero, so the model starts unchanged.
    pub fn new(config: &ModelConfig, rank: usize, alpha: f64, rng: &mut impl Rng) -> Self {
        let factors = factors_of(config, rank).into_iter().map(|Factor { is_b, shape, .. }| {
            let bound = (shape[1] as f32).sqrt().recip();
            let values = (0..shape[0] * shape[1]).map(|_| if is_b { 0.0 } else { rng.random_range(-bound..bound) });
            host_tensor(values.collect(), shape)
        });
        Self { rank, alpha, factors: factors.collect() }
    }

    pub fn scale(&self) -> f32 {
        (self.alpha / self.rank as f64) as f32
    }
}
