//! Cross-entropy on given tokens. With a row's weight as its advantage, it is also the policy gradient.

use super::ALIGNMENT;
use super::head::{Loss, entropy};
use super::inputs::Inputs;
use super::plain::host_indices;
use crate::device::{Features, Table, handle_of};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::{Tensor, activation::log_softmax};
use rand::RngExt;

/// −ln q(token), with q the softmax of logits / `temperature`.
#[derive(Clone, Copy, Debug)]
pub struct Likelihood {
    /// Rows of the head, without its padding.
    pub vocabulary: usize,
    pub temperature: f32,
}

impl Likelihood {
    /// On a GPU the gradient overwrites `student`.
    pub(super) fn of_logits(
        &self,
        engine: &Engine,
        tokens: &Table<u32>,
        student: Tensor<2>,
        weights: &Tensor<2>,
    ) -> Result<Loss> {
        let Some(choice) = engine.choose(&CrossEntropy)? else {
            return Ok(Loss::plain(&student, weights, |rows, student| {
                let log_q = log_softmax(student.narrow(1, 0, self.vocabulary) / self.temperature, 1);
                let chosen = host_indices(tokens.host[rows.0.clone()].iter().map(|&token| token as usize));
                let entropy = entropy(log_q.clone().inner());
                (-log_q.gather(1, chosen.unsqueeze_dim(1)), [entropy.clone(), entropy.zeros_like()])
            }));
        };
        let [rows, width] = student.dims();
        let measures = engine.output([rows, 4]);
        let launch = Launch {
            shader: "likelihood",
            constants: Vec::new(),
            groups: rows,
            buffers: vec![tokens.handle(), handle_of(&student), handle_of(weights), handle_of(&measures)],
            params: params! { quads: width / 4, vocabulary: self.vocabulary, inverse_temperature: self.temperature.recip() },
            flops: 0,
            bytes: 12 * rows * width,
        };
        engine.launch(choice, launch)?;
        Ok(Loss { measures, top_tokens: None, gradient: student })
    }
}

#[derive(Debug)]
pub struct CrossEntropy;

impl Kernel for CrossEntropy {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [8, 256].map(Variant::of_lanes).into()
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let (rows, vocabulary) = (inputs.count(5, |scale| 2 * scale), 1 + inputs.count(1210, |_| 151_935));
        let student = inputs.tensor([rows, vocabulary.next_multiple_of(ALIGNMENT)], 6.0);
        let weights = inputs.tensor([rows, 1], 1.0);
        let tokens =
            Table::new(engine.device(), (0..rows).map(|_| inputs.rng.random_range(0..vocabulary as u32)).collect());
        Ok(Box::new(move |engine| {
            let loss =
                Likelihood { vocabulary, temperature: 1.1 }.of_logits(engine, &tokens, student.clone(), &weights)?;
            Ok(vec![loss.measures, loss.gradient])
        }))
    }
}
