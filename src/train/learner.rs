//! What training changes: the adapter, AdamW's moments and the teacher's moving average.
//!
//! They live on the host. That saves the device four copies of the adapter, and a lost device loses none of them.

use super::distil::{Distiller, Example, weighted_sum};
use crate::device::Device;
use crate::kernel::Engine;
use crate::model::{adapter::Adapter, config::ModelConfig, decoder::Decoder, lora::Lora};
use crate::ops::head::{Objective, TokenMetrics};
use crate::plan::UpdatePlan;
use anyhow::{Result, ensure};
use burn::optim::{AdamW, AdamWConfig, AdamWState, Optimizer};
use burn::tensor::Tensor;
use rayon::prelude::*;
use uopsd_core::settings::Settings;

pub struct Learner {
    pub adapter: Adapter,
    /// None for a frozen teacher.
    pub teacher: Option<Adapter>,
    /// For each factor; None before the first update.
    pub(super) moments: Vec<Option<AdamWState<2>>>,
    lora: Lora,
    optimiser: AdamW,
    lr: f64,
    max_grad_norm: f64,
    teacher_ema: f64,
}

/// A step's gradient, and what was measured on the way to it. Its loss and norm are finite.
pub struct Gradient {
    pub loss: f64,
    /// Before clipping.
    pub norm: f64,
    /// For each position of each example.
    pub measured: Vec<Vec<TokenMetrics>>,
    factors: Vec<Tensor<2>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the loss is {loss} and its gradient's norm {norm}")]
pub struct NotFinite {
    loss: f64,
    norm: f64,
}

impl Learner {
    pub fn new(device: &Device, config: &ModelConfig, adapter: Adapter, settings: &Settings) -> Self {
        Self {
            teacher: (settings.teacher_ema < 1.0).then(|| adapter.clone()),
            moments: vec![None; adapter.factors.len()],
            lora: Lora::upload(device, config, &adapter),
            optimiser: AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(0.0).build(),
            lr: settings.lr,
            max_grad_norm: settings.max_grad_norm,
            teacher_ema: settings.teacher_ema,
            adapter,
        }
    }

    pub fn updates(&self) -> usize {
        self.moments[0].as_ref().map_or(0, |state| state.momentum.time)
    }

    pub fn lora(&self) -> &Lora {
        &self.lora
    }

    /// Changes nothing. `report` gets the share done.
    pub fn gradient(
        &self,
        engine: &Engine,
        decoder: &Decoder,
        plan: UpdatePlan,
        objective: Objective,
        examples: &[Example],
        report: &mut dyn FnMut(f64) -> Result<()>,
    ) -> Result<Gradient> {
        let (device, config) = (engine.device(), &decoder.config);
        let teacher = self.teacher.as_ref().map(|teacher| Lora::upload(device, config, teacher));
        let distiller = Distiller { engine, decoder, plan, objective, student: &self.lora, teacher: teacher.as_ref() };
        let mut sums = Lora::zeros(device, config, self.adapter.rank);
        let measured = distiller.accumulate(examples, &mut sums, report)?;
        let factors = sums.gradient_of(device, config, &self.adapter)?;

        let squares = factors.iter().map(|factor| (factor.clone() * factor.clone()).sum().into_scalar::<f64>());
        let norm = squares.sum::<f64>().sqrt();
        let loss = weighted_sum(examples, &measured, |weight| weight, |position| position.loss);
        ensure!(loss.is_finite() && norm.is_finite(), NotFinite { loss, norm });
        Ok(Gradient { loss, norm, measured, factors })
    }

    /// One optimiser step.
    pub fn apply(&mut self, device: &Device, config: &ModelConfig, gradient: Gradient) {
        // The 1e-6 is PyTorch's.
        let clipping = (self.max_grad_norm / (gradient.norm + 1e-6)).min(1.0);
        (&mut self.adapter.factors, &mut self.moments, gradient.factors).into_par_iter().for_each(
            |(factor, moments, gradient)| {
                (*factor, *moments) = self.optimiser.step(self.lr, factor.clone(), gradient * clipping, moments.take());
            },
        );
        for (average, factor) in
            self.teacher.iter_mut().flat_map(|teacher| &mut teacher.factors).zip(&self.adapter.factors)
        {
            average.inplace(|average| average * self.teacher_ema + factor.clone() * (1.0 - self.teacher_ema));
        }
        self.lora = Lora::upload(device, config, &self.adapter);
    }
}
