//! The only device code of sampling: one ragged forward pass over the paged KV cache.
//!
//! On a GPU a decode pass is padded to a bucket of rows, recorded once for each bucket, and replayed.

use super::Sampler;
use super::batch::Batch;
use super::costs::CostModel;
use crate::device::{Readback, Table};
use crate::kernel::{Engine, Program, ScratchPool};
use crate::model::decoder::Pass;
use crate::ops::cache::LayerCache;
use crate::ops::draw::{Drawn, Draws, Pick};
use crate::ops::heads::Position;
use crate::ops::paged_attention::{Context, Contexts};
use crate::plan::{ROW_BUCKETS, SamplingLimits, row_bucket};
use anyhow::Result;
use std::{collections::HashMap, time::Instant};

pub(super) struct Runner<'a> {
    sampler: Sampler<'a>,
    recorded: HashMap<Shape, (Program, Inputs)>,
    scratch: ScratchPool,
    cache: Vec<LayerCache>,
    /// By decode passes, for each layer.
    pub cached_tokens_read: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    rows: usize,
    /// The most tokens in a context.
    longest: usize,
}

/// The tables that steer a pass.
struct Inputs {
    tokens: Table<i32>,
    positions: Table<Position>,
    contexts: Contexts,
    /// None for a prefill.
    draws: Option<Draws>,
}

impl<'a> Runner<'a> {
    pub fn new(sampler: Sampler<'a>) -> Result<Self> {
        let (device, plan) = (sampler.engine.device(), sampler.plan);
        if device.gpu.is_some() {
            Self::autotune(sampler)?;
        }
        let cache = sampler.decoder.new_cache(device, plan.kv_cache, plan.limits.pages);
        let (recorded, scratch) = Default::default();
        let mut runner = Self { sampler, recorded, scratch, cache, cached_tokens_read: 0 };
        if device.gpu.is_some() {
            // The largest comes first, so that all others fit its buffers.
            runner.record(Shape { rows: plan.limits.decode_rows, longest: plan.limits.longest })?;
        }
        Ok(runner)
    }

    /// Before the KV cache is taken, as probes need memory of their own.
    fn autotune(sampler: Sampler) -> Result<()> {
        let Sampler { engine, decoder, lora, plan, .. } = sampler;
        let SamplingLimits { decode_rows, prefill_rows, .. } = plan.limits;
        let mut all_rows =
            Vec::from_iter(ROW_BUCKETS.into_iter().filter(|&rows| rows <= decode_rows.max(prefill_rows)));
        all_rows.push(prefill_rows);
        let key = format!(
            "{:?}",
            (&decoder.config, decoder.head().format, plan.kv_cache, lora.is_some(), decode_rows, prefill_rows)
        );
        engine.rehearse(key, &all_rows, |engine, &rows| {
            let mut cache = decoder.new_cache(engine.device(), plan.kv_cache, 1);
            let mut inputs = Inputs::new(&sampler, Shape { rows, longest: 1 }, 1, rows <= decode_rows);
            inputs.forward(Sampler { engine, ..sampler }, &mut cache)
        })
    }

    /// Measured once for each model and device, and then kept with the kernels' choices.
    pub fn cost_model(&mut self) -> Result<CostModel> {
        let Sampler { engine, decoder, lora, plan, .. } = self.sampler;
        let (config, limits, device) = (&decoder.config, plan.limits, engine.device());
        let model = (config.layers, config.hidden, config.intermediate, config.heads, config.vocabulary);
        let formats = (decoder.head().format, plan.kv_cache, lora.is_some());
        let batches = (limits.sequences, limits.decode_rows, CostModel::probed_context(limits));
        let costs = engine.measured_once(format!("decoding {model:?} as {formats:?} in {batches:?}"), || {
            let table = Table::new(device, vec![0_u32; 4]);
            let trips =
                (0..5).map(|_| seconds_of(|| table.read(device).wait().map(drop))).collect::<Result<Vec<_>>>()?;
            let round_trip = trips.into_iter().reduce(f64::min).filter(|_| device.gpu.is_some());
            CostModel::measure(limits, round_trip, |batch| {
                // Each probe is announced, so that a request to stop is noticed between them.
                engine.while_autotuning(|| seconds_of(|| self.decode(batch)?.wait().map(drop)))
            })
        });
        self.cached_tokens_read = 0;
        costs
    }

    /// It runs at its exact size, and its buffers are freed after it.
    pub fn prefill(&mut self, batch: &Batch) -> Result<()> {
        self.run_once(batch)?;
        self.sampler.engine.device().release_unused()
    }

    /// Queues the pass, and gives what it will draw for each row.
    pub fn decode(&mut self, batch: &Batch) -> Result<Readback<'a, Drawn>> {
        let (engine, device) = (self.sampler.engine, self.sampler.engine.device());
        let unrecorded;
        let inputs = if device.gpu.is_some() {
            // Few sizes of context, as each needs a recording. They only set the splits and bound the submissions.
            let longest = std::iter::successors(Some(256), |size| Some(4 * size)).find(|&size| size >= batch.longest());
            let longest = longest.expect("the sizes do not end").min(self.sampler.plan.limits.longest);
            let (program, inputs) = self.record(Shape { rows: row_bucket(batch.tokens.len()), longest })?;
            inputs.set(engine, batch);
            program.run(engine)?;
            &*inputs
        } else {
            unrecorded = self.run_once(batch)?;
            &unrecorded
        };
        let (read, drawn) =
            (inputs.contexts.tokens_read(), inputs.draws.as_ref().expect("it draws").drawn.read(device));
        self.cached_tokens_read += read;
        Ok(drawn)
    }

    fn run_once(&mut self, batch: &Batch) -> Result<Inputs> {
        let shape = Shape { rows: batch.tokens.len(), longest: batch.longest() };
        let mut inputs = Inputs::new(&self.sampler, shape, batch.contexts.len(), !batch.is_prefill());
        inputs.set(self.sampler.engine, batch);
        let (sampler, cache) = (self.sampler, &mut self.cache);
        let mut forward = || inputs.forward(sampler, cache);
        // From outside the thread pool, each of the CPU's ops would wait twice for a thread to wake.
        if sampler.engine.device().gpu.is_some() { forward() } else { rayon::scope(|_| forward()) }?;
        Ok(inputs)
    }

    fn record(&mut self, shape: Shape) -> Result<&mut (Program, Inputs)> {
        if !self.recorded.contains_key(&shape) {
            let mut inputs =
                Inputs::new(&self.sampler, shape, shape.rows.min(self.sampler.plan.limits.sequences), true);
            let forward = |engine: &Engine| inputs.forward(Sampler { engine, ..self.sampler }, &mut self.cache);
            let program = Program::record(self.sampler.engine, &mut self.scratch, forward)?;
            self.recorded.insert(shape, (program, inputs));
        }
        Ok(self.recorded.get_mut(&shape).expect("it was recorded"))
    }
}

impl Inputs {
    fn new(sampler: &Sampler, Shape { rows, longest }: Shape, sequences: usize, draws: bool) -> Self {
        let device = sampler.engine.device();
        Self {
            tokens: Table::new(device, vec![0; rows]),
            positions: Table::new(device, vec![Position::PADDING; rows]),
            contexts: Contexts::new(device, sampler.decoder.config.heads, rows, sequences, longest),
            draws: draws.then(|| Draws::new(device, sampler.sampling, sampler.vocabulary, rows)),
        }
    }

    fn set(&mut self, engine: &Engine, batch: &Batch) {
        fn padded<T: Clone>(values: impl Iterator<Item = T>, padding: T, rows: usize) -> Vec<T> {
            values.chain(std::iter::repeat(padding)).take(rows).collect()
        }
        let (device, rows) = (engine.device(), self.tokens.host.len());
        self.tokens.set(device, padded(batch.tokens.iter().map(|&token| token as i32), 0, rows));
        self.positions.set(device, padded(batch.contexts.iter().flat_map(Context::positions), Position::PADDING, rows));
        self.contexts.set(device, batch.contexts.clone());
        if let Some(draws) = &mut self.draws {
            draws.set(device, padded(batch.picks.iter().copied(), Pick::Given(0), rows));
        }
    }

    fn forward(&mut self, Sampler { engine, decoder, lora, .. }: Sampler, cache: &mut [LayerCache]) -> Result<()> {
        let pass = Pass { engine, decoder, lora, positions: &self.positions };
        let hidden = pass.cached_hidden(&self.tokens, cache, &self.contexts)?;
        self.draws.as_mut().map_or(Ok(()), |draws| draws.draw(engine, &decoder.logits(engine, &hidden)?))
    }
}

fn seconds_of(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}
