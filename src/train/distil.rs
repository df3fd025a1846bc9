//! The loss and its gradient: each target is scored by teacher and student after their own prompts.

use crate::device::Table;
use crate::kernel::Engine;
use crate::model::decoder::{Attend, Decoder, Pass};
use crate::model::{lora::Lora, plan::UpdatePlan};
use crate::ops::gather::{NO_ROW, gather};
use crate::ops::{heads::Place, kl::Divergence};
use anyhow::Result;
use burn::tensor::Tensor;
use std::slice::from_ref;

pub struct Example {
    pub student_prompt: Vec<u32>,
    pub teacher_prompt: Vec<u32>,
    /// The sampled ids, with the end token.
    pub target: Vec<u32>,
    /// What the mean over its positions counts for in the step's loss.
    pub weight: f32,
}

pub struct Distiller<'a> {
    pub engine: &'a Engine,
    pub decoder: &'a Decoder,
    pub plan: UpdatePlan,
    pub divergence: Divergence,
    pub student: &'a Lora,
    /// None is the base model.
    pub teacher: Option<&'a Lora>,
}

/// Examples after one of their prompts, laid end to end.
struct Packed {
    tokens: Table<i32>,
    places: Table<Place>,
    /// The row that predicts each target token.
    scoring_rows: Vec<i32>,
}

impl Distiller<'_> {
    /// Returns the weighted loss and adds its gradient to `gradients`. `report` gets the share done.
    pub fn accumulate(
        &self,
        examples: &[Example],
        gradients: &mut Lora,
        report: &mut dyn FnMut(f64) -> Result<()>,
    ) -> Result<f64> {
        let (mut rest, mut loss) = (examples, 0.0);
        while !rest.is_empty() {
            let done = examples.len() - rest.len();
            let batch = rest.split_off(..self.batch_size(rest)).expect("it is within the rest");
            loss += self.batch(batch, gradients, &mut |share| {
                report((done as f64 + share * batch.len() as f64) / examples.len() as f64)
            })?;
            self.engine.device().release_unused()?;
        }
        Ok(loss)
    }

    fn batch_size(&self, examples: &[Example]) -> usize {
        let (mut student, mut teacher) = (0, 0);
        let fitting = examples.iter().take_while(|example| {
            student += example.student_prompt.len() + example.target.len();
            teacher += example.teacher_prompt.len() + example.target.len();
            student <= self.plan.batch_tokens && teacher <= self.plan.teacher_tokens
        });
        fitting.count().max(1)
    }

    fn batch(
        &self,
        examples: &[Example],
        gradients: &mut Lora,
        report: &mut dyn FnMut(f64) -> Result<()>,
    ) -> Result<f64> {
        let (engine, decoder) = (self.engine, self.decoder);
        let teacher_states = {
            let packed = self.pack(examples, |example| &example.teacher_prompt);
            let hidden = Pass { engine, decoder, lora: self.teacher, places: &packed.places }
                .hidden(&packed.tokens, Attend::Within)?;
            gather(engine, &[hidden], packed.scoring_rows)?
        };
        engine.device().release_unused()?;
        report(0.3)?;

        let packed = self.pack(examples, |example| &example.student_prompt);
        let pass = Pass { engine, decoder, lora: Some(self.student), places: &packed.places };
        let (hidden, trace) = pass.traced_hidden(&packed.tokens, self.plan.kept_layers(packed.tokens.host.len()))?;
        let weights = examples
            .iter()
            .flat_map(|example| vec![example.weight / example.target.len() as f32; example.target.len()]);
        let (loss, gradient) = self.loss(teacher_states, hidden, &packed.scoring_rows, &weights.collect::<Vec<_>>())?;

        let mut share = 0.6;
        pass.backward(trace, gradient, gradients, || {
            share += 0.4 / decoder.config.layers as f64;
            report(share)
        })?;
        Ok(loss)
    }

    /// The loss, and the gradient of `student`. `teacher` has only the scoring rows.
    fn loss(
        &self,
        teacher: Tensor<2>,
        student: Tensor<2>,
        scoring_rows: &[i32],
        weights: &[f32],
    ) -> Result<(f64, Tensor<2>)> {
        let (engine, decoder, device) = (self.engine, self.decoder, self.engine.device());
        let (mut loss, mut parts) = (0.0, Vec::new());
        for (chunk, (rows, weights)) in
            scoring_rows.chunks(self.plan.loss_rows).zip(weights.chunks(self.plan.loss_rows)).enumerate()
        {
            if chunk > 0 && rows.len() < self.plan.loss_rows {
                device.release_unused()?;
            }
            let first = (chunk * self.plan.loss_rows) as i32;
            let teacher_rows = gather(engine, from_ref(&teacher), (first..first + rows.len() as i32).collect())?;
            let student_rows = gather(engine, from_ref(&student), rows.to_vec())?;
            let (teacher_in, student_in) =
                (decoder.normalise(engine, &teacher_rows)?, decoder.normalise(engine, &student_rows)?);
            let row_weights = device.upload(weights.to_vec(), [rows.len(), 1]);
            let part = self.divergence.through_head(
                engine,
                decoder.head(),
                teacher_in.values,
                student_in.values,
                &row_weights,
            )?;
            parts.push(decoder.normalise_backward(engine, &student_rows, &part.gradient)?);
            loss += device
                .read(&part.by_row)?
                .iter()
                .zip(weights)
                .map(|(&loss, &weight)| f64::from(loss * weight))
                .sum::<f64>();
        }
        let mut sources = vec![NO_ROW; student.dims()[0]];
        (0..).zip(scoring_rows).for_each(|(position, &row)| sources[row as usize] = position);
        let gradient = gather(engine, &parts, sources)?;
        drop((parts, teacher, student));
        device.release_unused()?;
        Ok((loss, gradient))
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
        Packed { tokens: Table::new(device, tokens), places: Table::new(device, Place::packed(lengths)), scoring_rows }
    }
}
