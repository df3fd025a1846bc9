//! Sampling rollouts, with continuous batching over a paged KV cache and speculative decoding.
//!
//! A step is schedule, run, collect. Prefill, decode, verifying drafts, resuming after preemption and extending a
//! rollout are one forward pass, at different query lengths.

mod batch;
mod blocks;
mod costs;
mod drafts;
mod runner;
mod scheduler;
mod sequence;

pub use crate::ops::draw::{Sampling, Vocabulary};
pub use batch::Batch;
pub use costs::CostModel;
pub use scheduler::Scheduler;
pub use sequence::{Completion, Extension, Request, RequestId, SequenceId, TokenSource};

use crate::device::Readback;
use crate::kernel::Engine;
use crate::model::{decoder::Decoder, lora::Lora};
use crate::ops::draw::Drawn;
use crate::plan::SamplingPlan;
use anyhow::Result;
use runner::Runner;
use std::collections::VecDeque;
use std::time::Instant;
use uopsd_core::settings::SpeculativeTokens;

/// One that the device runs, and one queued behind it.
const MOST_IN_FLIGHT: usize = 2;

/// A loaded model, and how to sample from it.
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    pub engine: &'a Engine,
    pub decoder: &'a Decoder,
    pub lora: Option<&'a Lora>,
    pub plan: SamplingPlan,
    pub sampling: Sampling,
    pub speculative_tokens: SpeculativeTokens,
    pub vocabulary: Vocabulary,
    pub stop_tokens: &'a [u32],
}

/// A sampler at work. Between steps, requests may be added, extended and cancelled through its scheduler.
pub struct Rollouts<'a> {
    pub scheduler: Scheduler,
    runner: Runner<'a>,
    in_flight: VecDeque<(Batch, Readback<'a, Drawn>)>,
    counts: Counts,
}

/// The work so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Without those of extensions.
    pub drawn_tokens: usize,
    /// Decode passes; the same summed over their sequences; and their rows, with drafts and without padding.
    pub passes: usize,
    pub decode_steps: usize,
    pub decode_rows: usize,
    /// Passes that were queued while another was in flight.
    pub overlapped_passes: usize,
    /// By decode passes, for each layer.
    pub cached_tokens_read: usize,
    pub prefilled_tokens: usize,
    pub prefill_seconds: f64,
    pub preemptions: usize,
}

impl Counts {
    pub(crate) fn add(&mut self, batch: &Batch) {
        self.passes += usize::from(!batch.is_prefill());
        self.decode_steps += batch.sequences.len();
        self.decode_rows += batch.picks.len();
        self.prefilled_tokens += batch.tokens.len() - batch.picks.len();
    }
}

impl Sampler<'_> {
    /// Holds the KV cache for as long as `work` takes.
    pub fn run<T>(&self, work: impl FnOnce(&mut Rollouts) -> Result<T>) -> Result<T> {
        let device = self.engine.device();
        device.release_unused()?;
        let mut runner = Runner::new(*self)?;
        let costs = if self.speculative_tokens.most() > 0 { runner.cost_model()? } else { CostModel::default() };
        let scheduler = Scheduler::new(self.plan.limits, self.speculative_tokens, costs, self.stop_tokens);
        let mut rollouts = Rollouts { scheduler, runner, in_flight: VecDeque::new(), counts: Counts::default() };
        let result = work(&mut rollouts);
        // A readback holds a mapped buffer until it has been waited for.
        let drained = rollouts.in_flight.drain(..).try_for_each(|(_, drawn)| drawn.wait().map(drop));
        drop(rollouts);
        result.and_then(|result| drained.and_then(|()| device.release_unused()).map(|()| result))
    }

    /// The rollouts of each request. `report` is called after each step, and an error from it ends the sampling.
    pub fn sample(
        &self,
        requests: &[Request],
        mut report: impl FnMut(Counts) -> Result<()>,
    ) -> Result<Vec<Vec<Completion>>> {
        self.run(|rollouts| {
            let ids =
                requests.iter().map(|request| rollouts.scheduler.add(request.clone())).collect::<Result<Vec<_>>>()?;
            while rollouts.step()?.is_some() {
                report(rollouts.counts())?;
            }
            let completions_of = |(request, &Request { rollouts: count, .. }): (RequestId, &Request)| {
                (0..count).map(|rollout| rollouts.scheduler.completion(SequenceId { request, rollout })).collect()
            };
            Ok(ids.into_iter().zip(requests).map(completions_of).collect())
        })
    }
}

impl Rollouts<'_> {
    /// Takes one pass to its end, and returns the sequences that it finished. None if there is nothing left to do.
    pub fn step(&mut self) -> Result<Option<Vec<SequenceId>>> {
        self.step_while(|_| Ok(()))
    }

    /// The same, with the host doing `meanwhile` once the device has been given its work.
    pub fn step_while(&mut self, meanwhile: impl FnOnce(&Self) -> Result<()>) -> Result<Option<Vec<SequenceId>>> {
        while self.in_flight.len() < MOST_IN_FLIGHT
            && let Some(batch) = self.scheduler.schedule()
        {
            self.counts.add(&batch);
            if batch.is_prefill() {
                let started = Instant::now();
                self.runner.prefill(&batch)?;
                self.counts.prefill_seconds += started.elapsed().as_secs_f64();
                return meanwhile(self).map(|()| Some(Vec::new()));
            }
            let drawn = self.runner.decode(&batch)?;
            self.counts.overlapped_passes += self.in_flight.len();
            self.in_flight.push_back((batch, drawn));
        }
        meanwhile(self)?;
        self.in_flight.pop_front().map(|(batch, drawn)| self.scheduler.collect(&batch, &drawn.wait()?)).transpose()
    }

    pub fn counts(&self) -> Counts {
        let Scheduler { drawn_tokens, preemptions, .. } = self.scheduler;
        Counts { drawn_tokens, preemptions, cached_tokens_read: self.runner.cached_tokens_read, ..self.counts }
    }
}
