//! The loss and its gradient: each target is scored by the student, and by any teacher, after their own prompts.

use crate::device::Table;
use crate::kernel::Engine;
use crate::model::decoder::{Decoder, Pass};
use crate::model::lora::Lora;
use crate::ops::gather::{NO_ROW, gather};
use crate::ops::head::{self, Against, Objective, TokenMetrics};
use crate::ops::heads::Position;
use crate::plan::UpdatePlan;
use anyhow::Result;
use burn::tensor::Tensor;
use std::slice::from_ref;

pub struct Example {
    pub student_prompt: Vec<u32>,
    /// Empty for an objective with no teacher.
    pub teacher_prompt: Vec<u32>,
    /// The sampled ids, with the end token.
    pub target: Vec<u32>,
    /// What the mean over its positions counts for in the step's loss.
    pub weight: f32,
    /// Where the target is a rollout, its vote's index in the step and its own in the vote.
    pub rollout: Option<(usize, usize)>,
}

/// The sum over `examples` of each one's weight, as `weigh` makes it, times the mean of `value` over its positions.
pub fn weighted_sum(
    examples: &[Example],
    measured: &[Vec<TokenMetrics>],
    weigh: impl Fn(f64) -> f64,
    value: impl Fn(&TokenMetrics) -> f32,
) -> f64 {
    let mean =
        |positions: &[TokenMetrics]| positions.iter().map(&value).map(f64::from).sum::<f64>() / positions.len() as f64;
    examples.iter().zip(measured).map(|(example, positions)| weigh(example.weight.into()) * mean(positions)).sum()
}

pub struct Distiller<'a> {
    pub engine: &'a Engine,
    pub decoder: &'a Decoder,
    pub plan: UpdatePlan,
    pub objective: Objective,
    pub student: &'a Lora,
    /// None is the base model.
    pub teacher: Option<&'a Lora>,
}

/// Examples after one of their prompts, laid end to end.
struct Packed {
    tokens: Table<i32>,
    positions: Table<Position>,
    /// The row that predicts each target token.
    scoring_rows: Vec<i32>,
}

impl Distiller<'_> {
    /// Adds the weighted loss's gradient to `gradients`. Returns what was measured at each position of each example.
    /// `report` gets the share done.
    pub fn accumulate(
        &self,
        examples: &[Example],
        gradients: &mut Lora,
        report: &mut dyn FnMut(f64) -> Result<()>,
    ) -> Result<Vec<Vec<TokenMetrics>>> {
        let (mut rest, mut measured) = (examples, Vec::new());
        while !rest.is_empty() {
            let done = measured.len();
            let batch = rest.split_off(..self.batch_size(rest)).expect("it is within the rest");
            let mut report = |share| report((done as f64 + share * batch.len() as f64) / examples.len() as f64);
            let mut positions = self.batch(batch, gradients, &mut report)?.into_iter();
            measured.extend(batch.iter().map(|example| positions.by_ref().take(example.target.len()).collect()));
            self.engine.device().release_unused()?;
        }
        Ok(measured)
    }

    fn has_teacher(&self) -> bool {
        matches!(self.objective, Objective::Divergence(_))
    }

    fn batch_size(&self, examples: &[Example]) -> usize {
        let (mut student, mut teacher) = (0, 0);
        let fitting = examples.iter().take_while(|example| {
            student += example.student_prompt.len() + example.target.len();
            teacher += example.teacher_prompt.len() + example.target.len();
            student <= self.plan.batch_tokens && (teacher <= self.plan.teacher_tokens || !self.has_teacher())
        });
        fitting.count().max(1)
    }

    fn batch(
        &self,
        examples: &[Example],
        gradients: &mut Lora,
        report: &mut dyn FnMut(f64) -> Result<()>,
    ) -> Result<Vec<TokenMetrics>> {
        let (engine, decoder) = (self.engine, self.decoder);
        let teacher_states = self.has_teacher().then(|| self.teacher_states(examples)).transpose()?;
        engine.device().release_unused()?;
        report(0.3)?;

        let packed = self.pack(examples, |example| &example.student_prompt);
        let pass = Pass { engine, decoder, lora: Some(self.student), positions: &packed.positions };
        let (hidden, trace) = pass.traced_hidden(&packed.tokens, self.plan.kept_layers(packed.tokens.host.len()))?;
        report(0.5)?;
        let (positions, gradient) = self.loss(examples, teacher_states, hidden, &packed.scoring_rows)?;

        let mut share = 0.6;
        pass.backward(trace, gradient, gradients, || {
            share += 0.4 / decoder.config.layers as f64;
            report(share)
        })?;
        Ok(positions)
    }

    /// The teacher's final states at the scoring rows.
    fn teacher_states(&self, examples: &[Example]) -> Result<Tensor<2>> {
        let packed = self.pack(examples, |example| &example.teacher_prompt);
        let pass =
            Pass { engine: self.engine, decoder: self.decoder, lora: self.teacher, positions: &packed.positions };
        gather(self.engine, &[pass.hidden(&packed.tokens)?], packed.scoring_rows)
    }

    /// The measures at each position, and the gradient of `student`.
    fn loss(
        &self,
        examples: &[Example],
        teacher: Option<Tensor<2>>,
        student: Tensor<2>,
        scoring_rows: &[i32],
    ) -> Result<(Vec<TokenMetrics>, Tensor<2>)> {
        let (engine, decoder, device) = (self.engine, self.decoder, self.engine.device());
        let weighted_tokens = examples.iter().flat_map(|example| {
            example.target.iter().map(|&token| (token, example.weight / example.target.len() as f32))
        });
        let (tokens, weights): (Vec<u32>, Vec<f32>) = weighted_tokens.unzip();
        let (mut positions, mut parts) = (Vec::new(), Vec::new());
        for rows in scoring_rows.chunks(self.plan.loss_rows) {
            let chunk = positions.len()..positions.len() + rows.len();
            if chunk.start > 0 && rows.len() < self.plan.loss_rows {
                device.release_unused()?;
            }
            let against = match self.objective {
                Objective::Divergence(divergence) => {
                    let states = gather(engine, teacher.as_slice(), chunk.clone().map(|row| row as i32).collect())?;
                    Against::Teacher(divergence, decoder.normalise(engine, &states)?.values.into())
                }
                Objective::Likelihood(likelihood) => {
                    Against::Tokens(likelihood, Table::new(device, tokens[chunk.clone()].to_vec()))
                }
            };
            let states = gather(engine, from_ref(&student), rows.to_vec())?;
            let row_weights = device.upload(weights[chunk].to_vec(), [rows.len(), 1]);
            let part =
                head::loss(engine, decoder.head(), decoder.normalise(engine, &states)?.values, against, &row_weights)?;
            parts.push(decoder.normalise_backward(engine, &states, &part.gradient)?);
            positions.extend(part.positions(device)?);
        }
        let mut sources = vec![NO_ROW; student.dims()[0]];
        (0..).zip(scoring_rows).for_each(|(position, &row)| sources[row as usize] = position);
        let gradient = gather(engine, &parts, sources)?;
        drop((parts, teacher, student));
        device.release_unused()?;
        Ok((positions, gradient))
    }

    fn pack(&self, examples: &[Example], prompt_of: impl Fn(&Example) -> &Vec<u32>) -> Packed {
        let (mut tokens, mut lengths, mut scoring_rows) = (Vec::new(), Vec::new(), Vec::new());
        for example in examples {
            let (prompt, target) = (prompt_of(example), &example.target);
            // The last token is predicted, and predicts nothing.
            tokens.extend(prompt.iter().chain(&target[..target.len() - 1]).map(|&token| token as i32));
            lengths.push(prompt.len() + target.len() - 1);
            scoring_rows.extend((tokens.len() - target.len()) as i32..tokens.len() as i32);
        }
        let device = self.engine.device();
        Packed {
            tokens: Table::new(device, tokens),
            positions: Table::new(device, Position::packed(lengths)),
            scoring_rows,
        }
    }
}
