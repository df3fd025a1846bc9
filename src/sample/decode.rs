//! The decode step for one batch size: embed, the layers, the head and the draw, recorded once and replayed.

use super::scheduler::{Row, Scheduler};
use super::{BLOCK, Sampler};
use crate::device::Table;
use crate::kernel::{Engine, Program};
use crate::model::decoder::Attend;
use crate::ops::cache::LayerCache;
use crate::ops::decode_attention::{Context, Contexts};
use crate::ops::draw::{Drawn, Draws};
use crate::ops::heads::Place;
use crate::plan::graph_rows;
use anyhow::Result;

pub struct DecodeStep<'a> {
    sampler: &'a Sampler<'a>,
    /// Rows, and spans of context for each.
    size: (usize, usize),
    places: Table<Place>,
    contexts: Contexts,
    draws: Draws,
    /// None on the CPU, which runs the step afresh each time.
    program: Option<Program>,
}

impl<'a> DecodeStep<'a> {
    /// The step in `current` if it is the size that the next `steps` need, and otherwise a new one in its place.
    pub fn fitting<'b>(
        current: &'b mut Option<Self>,
        sampler: &'a Sampler<'a>,
        scheduler: &Scheduler,
        steps: usize,
        cache: &mut [LayerCache],
    ) -> Result<&'b mut Self> {
        let (device, heads) = (sampler.engine.device(), sampler.decoder.config.heads);
        let longest = scheduler
            .rows()
            .iter()
            .map(|row| scheduler.context(row, (steps - 1).min(scheduler.left(row) - 1)).entries())
            .max();
        let rows = if device.gpu.is_some() { graph_rows(scheduler.rows().len()) } else { scheduler.rows().len() };
        let size = (rows, longest.unwrap_or(1).div_ceil(Contexts::span(heads)));
        if current.take_if(|step| step.size != size).is_some() {
            device.release_unused()?;
        }
        if let Some(step) = current {
            return Ok(step);
        }
        let mut step = Self {
            sampler,
            size,
            places: Table::new(device, vec![Context::default().place(); rows]),
            contexts: Contexts::new(device, heads, rows, size.1),
            draws: Draws::new(device, sampler.sampling, sampler.vocabulary, rows, BLOCK),
            program: None,
        };
        if device.gpu.is_some() {
            step.program = Some(Program::record(sampler.engine, |engine| step.forward(engine, cache))?);
        }
        Ok(current.insert(step))
    }

    /// Draws `steps` tokens for each running row, which starts from its one of `tokens`. Each drawn token goes to
    /// the next step on the device, so there is one readback, at the end.
    pub fn run(
        &mut self,
        scheduler: &Scheduler,
        tokens: Vec<u32>,
        steps: usize,
        uniform: impl Fn(&Row, usize) -> f32,
        cache: &mut [LayerCache],
    ) -> Result<Vec<Vec<Drawn>>> {
        let (engine, device, rows) = (self.sampler.engine, self.sampler.engine.device(), self.size.0);
        self.draws.tokens.set(device, padded(tokens.into_iter().map(|token| token as i32), rows));
        for step in 0..steps {
            let context =
                |row| if step < scheduler.left(row) { scheduler.context(row, step) } else { Context::default() };
            let contexts: Vec<Context> = padded(scheduler.rows().iter().map(context), rows);
            self.places.set(device, contexts.iter().map(Context::place).collect());
            self.contexts.set(device, &contexts);
            self.draws.roll(device, step, &padded(scheduler.rows().iter().map(|row| uniform(row, step)), rows));
            match &mut self.program {
                Some(program) => program.run(engine)?,
                None => self.forward(engine, cache)?,
            }
        }
        let drawn = self.draws.drawn.read(device)?;
        Ok((0..scheduler.rows().len()).map(|row| (0..steps).map(|step| drawn[step * rows + row]).collect()).collect())
    }

    fn forward(&mut self, engine: &Engine, cache: &mut [LayerCache]) -> Result<()> {
        let hidden = self
            .sampler
            .pass(engine, &self.places)
            .hidden(&self.draws.tokens, Attend::Cached(cache, &self.contexts))?;
        self.draws.draw(engine, &self.sampler.decoder.logits(engine, &hidden)?)
    }
}

fn padded<T: Default>(values: impl Iterator<Item = T>, rows: usize) -> Vec<T> {
    values.chain(std::iter::repeat_with(T::default)).take(rows).collect()
}
