//! The loss, fused with the head so that logits exist for one chunk of rows at a time.

use super::kl::Divergence;
use super::likelihood::Likelihood;
use super::linear::{Direction, linear};
use super::plain::{Rows, gradient_through};
use super::weight::Weight;
use crate::device::{Device, Table};
use crate::kernel::Engine;
use anyhow::Result;
use burn::tensor::Tensor;
use rayon::prelude::*;

/// What a position costs.
#[derive(Clone, Copy, Debug)]
pub enum Objective {
    /// The student's distance from a teacher.
    Divergence(Divergence),
    /// The student's surprise at the next token.
    Likelihood(Likelihood),
}

/// What each row is held to.
pub enum Against {
    /// The teacher's final hidden states.
    Teacher(Divergence, Box<Tensor<2>>),
    Tokens(Likelihood, Table<u32>),
}

pub struct Loss {
    /// For each row: its loss, the student's entropy, the plain forward KL, and 0.
    pub(super) measures: Tensor<2>,
    /// With a teacher, for each row: its four likeliest ids, then their probabilities. Only three of each are set.
    pub(super) top_tokens: Option<Tensor<2>>,
    /// Of the sum of the losses times their weights, for the student's input.
    pub gradient: Tensor<2>,
}

/// What was measured at one position.
#[derive(Clone, Copy, Debug)]
pub struct TokenMetrics {
    pub loss: f32,
    /// The student's.
    pub entropy: f32,
    pub teacher: Option<TeacherView>,
}

#[derive(Clone, Copy, Debug)]
pub struct TeacherView {
    /// KL(teacher ‖ student) over the whole vocabulary, with no cap.
    pub kl: f32,
    /// Its likeliest tokens, with their probabilities.
    pub top_tokens: [(u32, f32); 3],
}

/// From the student's final hidden states. `weights` is a column.
pub fn loss(engine: &Engine, head: &Weight, student: Tensor<2>, against: Against, weights: &Tensor<2>) -> Result<Loss> {
    let product = |direction, values: Tensor<2>| linear(engine, direction, &values.into(), head, None, None);
    let student = product(Direction::Forward, student)?;
    let loss = match against {
        Against::Teacher(divergence, teacher) => {
            divergence.of_logits(engine, product(Direction::Forward, *teacher)?, student, weights)?
        }
        Against::Tokens(likelihood, tokens) => likelihood.of_logits(engine, &tokens, student, weights)?,
    };
    Ok(Loss { gradient: product(Direction::Backward, loss.gradient)?, ..loss })
}

impl Loss {
    pub fn positions(&self, device: &Device) -> Result<Vec<TokenMetrics>> {
        let top_tokens = self.top_tokens.as_ref().map(|top_tokens| device.read(top_tokens)).transpose()?;
        let position = |(row, measures): (usize, &[f32])| TokenMetrics {
            loss: measures[0],
            entropy: measures[1],
            teacher: top_tokens.as_ref().map(|all| TeacherView {
                kl: measures[2],
                top_tokens: [0, 1, 2].map(|place| (all[8 * row + place] as u32, all[8 * row + 4 + place])),
            }),
        };
        Ok(device.read(&self.measures)?.chunks(4).enumerate().map(position).collect())
    }

    /// The plain form. `of_rows` takes some rows of `student`, and gives their losses and their other measures.
    pub(super) fn plain(
        student: &Tensor<2>,
        weights: &Tensor<2>,
        of_rows: impl Fn(&Rows, Tensor<2>) -> (Tensor<2>, [Tensor<2>; 2]) + Sync,
    ) -> Self {
        let of_chunk = |rows: Rows| {
            let mut measures = None;
            let gradient = gradient_through(rows.of(student), rows.of(weights), |student| {
                let (losses, [entropy, kl]) = of_rows(&rows, student);
                measures = Some(Tensor::cat(vec![losses.clone().inner(), entropy, kl.clone(), kl.zeros_like()], 1));
                losses
            });
            (measures.expect("the plain form ran"), gradient)
        };
        let (measures, gradients) = Rows::chunks_of(student).into_par_iter().map(of_chunk).unzip();
        Self { measures: Tensor::cat(measures, 0), top_tokens: None, gradient: Tensor::cat(gradients, 0) }
    }
}

pub(super) fn entropy(log_probabilities: Tensor<2>) -> Tensor<2> {
    -(log_probabilities.clone().exp() * log_probabilities).sum_dim(1)
}
