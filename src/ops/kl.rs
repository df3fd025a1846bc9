//! The distillation loss, fused with the head so that logits exist for one chunk of rows at a time.

use super::activate::Operand;
use super::inputs::Inputs;
use super::linear::{Direction, linear};
use super::plain::{Rows, alongside, gradient_through};
use super::weight::Weight;
use super::{ALIGNMENT, bits, words};
use crate::device::{Features, handle_of};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Tolerance, Variant};
use anyhow::Result;
use burn::tensor::{Tensor, activation::log_softmax};
use rayon::prelude::*;
use uopsd_core::settings::Settings;

/// KL(teacher ‖ student) between softmaxes of logits / `temperature`.
#[derive(Clone, Copy, Debug)]
pub struct Divergence {
    /// Rows of the head, without its padding.
    pub vocabulary: usize,
    pub temperature: f32,
    /// The most that one vocabulary entry's term counts for.
    pub cap: Option<f32>,
}

pub struct Loss {
    /// A column, with each row's loss.
    pub by_row: Tensor<2>,
    /// Of the sum of the losses times their weights, for the student's input.
    pub gradient: Tensor<2>,
}

impl Divergence {
    pub fn of(settings: &Settings, vocabulary: usize) -> Self {
        Self {
            vocabulary,
            temperature: settings.loss_temperature as f32,
            cap: (settings.clip > 0.0).then_some(settings.clip as f32),
        }
    }

    /// From final hidden states. `weights` is a column.
    pub fn through_head(
        &self,
        engine: &Engine,
        head: &Weight,
        teacher: Tensor<2>,
        student: Tensor<2>,
        weights: &Tensor<2>,
    ) -> Result<Loss> {
        let product = |direction, values| linear(engine, direction, &Operand { values, low: None }, head, None, None);
        let (teacher, student) = (product(Direction::Forward, teacher)?, product(Direction::Forward, student)?);
        let loss = self.of_logits(engine, teacher, student, weights)?;
        Ok(Loss { gradient: product(Direction::Backward, loss.gradient)?, ..loss })
    }

    /// On a GPU the gradient overwrites `student`.
    fn of_logits(&self, engine: &Engine, teacher: Tensor<2>, student: Tensor<2>, weights: &Tensor<2>) -> Result<Loss> {
        let Some(choice) = engine.choose(&Kl)? else {
            let of_chunk = |rows: Rows| {
                let mut losses = None;
                let plain = |student| losses.insert(self.plain(rows.of(&teacher), student)).clone();
                let gradient = gradient_through(rows.of(&student), rows.of(weights), plain);
                (losses.expect("the plain form ran").inner(), gradient)
            };
            let (losses, gradients) = Rows::chunks_of(&student).into_par_iter().map(of_chunk).unzip();
            return Ok(Loss { by_row: Tensor::cat(losses, 0), gradient: Tensor::cat(gradients, 0) });
        };
        let [rows, width] = student.dims();
        let by_row = engine.output([rows, 1]);
        let launch = Launch {
            shader: "kl",
            constants: Vec::new(),
            groups: rows,
            buffers: [&teacher, &student, weights, &by_row].map(handle_of).into(),
            params: words([
                width / 4,
                self.vocabulary,
                bits(self.temperature.recip()),
                bits(self.cap.unwrap_or(f32::MAX)),
            ]),
            flops: 0,
            bytes: 28 * rows * width,
        };
        engine.launch(choice, launch)?;
        Ok(Loss { by_row, gradient: student })
    }

    fn plain(&self, teacher: Tensor<2>, student: Tensor<2>) -> Tensor<2> {
        let log_probabilities =
            |logits: Tensor<2>| log_softmax(logits.narrow(1, 0, self.vocabulary) / self.temperature, 1);
        let log_p = alongside(&student, log_probabilities(teacher));
        let terms = log_p.clone().exp() * (log_p - log_probabilities(student));
        self.cap.into_iter().fold(terms, Tensor::clamp_max).sum_dim(1)
    }
}

#[derive(Debug)]
pub struct Kl;

impl Kernel for Kl {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [8, 256].map(Variant::of_lanes).into()
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let (rows, vocabulary) = (inputs.count(5, |scale| 2 * scale), 1 + inputs.count(1210, |_| 151_935));
        let shape = [rows, vocabulary.next_multiple_of(ALIGNMENT)];
        let [teacher, students @ ..] = [(); 3].map(|()| inputs.tensor(shape, 6.0));
        let weights = inputs.tensor([rows, 1], 1.0);
        Ok(Box::new(move |engine| {
            let mut results = Vec::new();
            for (student, cap) in students.iter().zip([None, Some(0.02)]) {
                let divergence = Divergence { vocabulary, temperature: 1.1, cap };
                let loss = divergence.of_logits(engine, teacher.clone(), student.clone(), &weights)?;
                results.extend([loss.by_row, loss.gradient]);
            }
            Ok(results)
        }))
    }

    /// A loss is a sum of terms of both signs, so it can be small beside its rounding.
    fn tolerance(&self) -> Tolerance {
        Tolerance { relative: 1e-3, absolute: 2e-6 }
    }
}
