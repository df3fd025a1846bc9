//! Sampling many rollouts of many prompts with continuous batching. A round is: schedule, prefill, decode, collect.

mod decode;
mod scheduler;

pub use crate::ops::draw::{Sampling, Vocabulary};

use crate::device::Table;
use crate::kernel::Engine;
use crate::model::decoder::{Attend, Decoder, Pass};
use crate::model::lora::Lora;
use crate::ops::cache::LayerCache;
use crate::ops::decode_attention::slot_of;
use crate::ops::draw::Drawn;
use crate::ops::heads::Place;
use crate::plan::SamplingPlan;
use anyhow::{Result, ensure};
use decode::DecodeStep;
use scheduler::{Job, Row, Scheduler};
use std::time::Instant;
use uopsd_core::random;

/// Decode steps between two readbacks on a GPU. A row that ends sooner idles for the rest.
pub const BLOCK: usize = 8;

pub struct Request {
    pub prompt: Vec<u32>,
    pub rollouts: usize,
    pub max_new_tokens: usize,
    /// With the rollout and the position, it gives each draw its number, so batching does not change the draws.
    pub key: [u8; 32],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    /// With the end token, if there was one.
    pub tokens: Vec<u32>,
    pub logprobs: Vec<f32>,
    pub finished: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// From 0 to 1, taking unfinished rollouts to run to their limit.
    pub share: f64,
    pub tokens: usize,
    pub prefilled_tokens: usize,
    pub prefill_seconds: f64,
    /// Rows that lost their pages and started again.
    pub setbacks: usize,
}

#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    pub engine: &'a Engine,
    pub decoder: &'a Decoder,
    pub lora: Option<&'a Lora>,
    pub plan: SamplingPlan,
    pub sampling: Sampling,
    pub vocabulary: Vocabulary,
    pub stop_tokens: &'a [u32],
}

impl Sampler<'_> {
    /// The rollouts of each request. An error from `report` ends the sampling.
    pub fn sample(
        &self,
        requests: &[Request],
        report: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Vec<Vec<Completion>>> {
        let mut all = vec![Vec::new(); requests.len()];
        self.sample_each(requests, report, |request, completions| {
            all[request] = completions;
            Ok(())
        })?;
        Ok(all)
    }

    /// Hands each request's index and rollouts to `deliver` as soon as the last of them ends.
    pub fn sample_each(
        &self,
        requests: &[Request],
        mut report: impl FnMut(Progress) -> Result<()>,
        mut deliver: impl FnMut(usize, Vec<Completion>) -> Result<()>,
    ) -> Result<()> {
        let device = self.engine.device();
        device.release_unused()?;
        // A prompt's last token is left to each row's first decode step, so that prefill needs no head.
        let jobs = requests.iter().map(|request| Job {
            shared_tokens: request.prompt.len() - 1,
            rollouts: request.rollouts,
            limit: request.max_new_tokens,
        });
        let mut scheduler = Scheduler::new(jobs.collect(), self.plan.pages, self.plan.rows)?;
        let mut cache = self.decoder.new_cache(device, scheduler.pages());
        let mut completions: Vec<Vec<Completion>> =
            requests.iter().map(|request| vec![Completion::default(); request.rollouts]).collect();
        let mut unfinished: Vec<usize> = requests.iter().map(|request| request.rollouts).collect();
        let (mut step, mut progress) = (None, Progress::default());
        let block = if device.gpu.is_some() { BLOCK } else { 1 };

        while let Some(round) = scheduler.schedule(block) {
            let started = Instant::now();
            let prefilled =
                self.prefill(&round.prefills, requests, &scheduler, &mut cache, &mut || report(progress))?;
            progress.prefilled_tokens += prefilled;
            progress.prefill_seconds += started.elapsed().as_secs_f64();

            for row in scheduler.rows().iter().filter(|row| row.generated == 0) {
                completions[row.job][row.rollout] = Completion::default();
            }
            let last_token = |row: &Row| {
                *completions[row.job][row.rollout].tokens.last().or(requests[row.job].prompt.last()).expect("a prompt")
            };
            let tokens = scheduler.rows().iter().map(last_token).collect();
            let uniform = |row: &Row, step| random::uniform(requests[row.job].key, row.rollout, row.generated + step);
            let drawn = DecodeStep::fitting(&mut step, self, &scheduler, round.steps, &mut cache)?.run(
                &scheduler,
                tokens,
                round.steps,
                uniform,
                &mut cache,
            )?;

            let mut advances = Vec::new();
            for (row, drawn) in scheduler.rows().iter().zip(drawn) {
                let completion = &mut completions[row.job][row.rollout];
                self.extend(completion, drawn, requests[row.job].max_new_tokens)?;
                progress.tokens += completion.tokens.len() - row.generated;
                advances.push((completion.tokens.len(), completion.finished));
                if completion.finished || completion.tokens.len() == requests[row.job].max_new_tokens {
                    unfinished[row.job] -= 1;
                }
                if unfinished[row.job] == 0 {
                    deliver(row.job, std::mem::take(&mut completions[row.job]))?;
                }
            }
            scheduler.collect(&advances);
            (progress.share, progress.setbacks) = (scheduler.share_done(), scheduler.setbacks);
            report(progress)?;
        }
        drop((step, cache));
        device.release_unused()
    }

    fn extend(&self, completion: &mut Completion, drawn: Vec<Drawn>, limit: usize) -> Result<()> {
        for Drawn { token, logprob } in drawn.into_iter().take(limit - completion.tokens.len()) {
            ensure!(
                logprob.is_finite(),
                "the model's output is not a number: its weights or the adapter are damaged, or the device computes wrongly"
            );
            completion.tokens.push(token as u32);
            completion.logprobs.push(logprob);
            if self.stop_tokens.contains(&(token as u32)) {
                completion.finished = true;
                break;
            }
        }
        Ok(())
    }

    /// Fills the shared pages of `jobs`, and returns how many tokens that was.
    fn prefill(
        &self,
        mut jobs: &[usize],
        requests: &[Request],
        scheduler: &Scheduler,
        cache: &mut [LayerCache],
        between_batches: &mut dyn FnMut() -> Result<()>,
    ) -> Result<usize> {
        let (device, mut total) = (self.engine.device(), 0);
        while !jobs.is_empty() {
            if total > 0 {
                between_batches()?;
            }
            let (mut tokens, mut places) = (Vec::new(), Vec::new());
            while let Some(&job) = jobs.first() {
                let shared = &requests[job].prompt[..requests[job].prompt.len() - 1];
                if !tokens.is_empty() && tokens.len() + shared.len() > self.plan.prefill_tokens {
                    break;
                }
                let slot = |place: Place| slot_of(scheduler.shared_pages(job), place.position as usize) as i32;
                places.extend(
                    Place::packed([shared.len()]).into_iter().map(|place| Place { slot: slot(place), ..place }),
                );
                tokens.extend(shared.iter().map(|&token| token as i32));
                jobs = &jobs[1..];
            }
            total += tokens.len();
            let (tokens, places) = (Table::new(device, tokens), Table::new(device, places));
            self.pass(self.engine, &places).hidden(&tokens, Attend::Prefill(cache))?;
            device.release_unused()?;
        }
        Ok(total)
    }

    fn pass<'a>(&'a self, engine: &'a Engine, places: &'a Table<Place>) -> Pass<'a> {
        Pass { engine, decoder: self.decoder, lora: self.lora, places }
    }
}
