//! Sampling the rollouts of some problems, and voting on each problem as it finishes.

use crate::experiment::{Experiment, ProblemSet};
use crate::kernel::Engine;
use crate::model::{decoder::Decoder, lora::Lora};
use crate::monitor::Monitor;
use crate::plan::SamplingPlan;
use crate::sample::{Completion, Request, Sampler, Sampling};
use anyhow::Result;
use std::collections::HashMap;
use uopsd_core::prompt::answer_style;
use uopsd_core::random::{self, Purpose, generator};
use uopsd_core::run::{Phase, Round};
use uopsd_core::vote::{Rollout, Vote};

/// Downloads the weights if need be, and puts them on the device.
pub fn load_decoder(experiment: &Experiment, engine: &Engine, monitor: &Monitor) -> Result<Decoder> {
    let Experiment { source, settings, plan, .. } = experiment;
    source.weight_files(&mut |share| monitor.download(share))?;
    monitor.begin(Phase::Loading)?;
    let decoder = Decoder::of(source, engine.device(), settings.weights, plan.positions)?;
    monitor.writer().map_or(Ok(()), |writer| experiment.record_inputs(writer.folder()))?;
    Ok(decoder)
}

/// A loaded model, with or without an adapter.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub engine: &'a Engine,
    pub experiment: &'a Experiment,
    pub decoder: &'a Decoder,
    pub lora: Option<&'a Lora>,
}

/// How one round of votes is sampled.
pub struct SamplingParams {
    pub round: Round,
    pub rollouts: usize,
    pub temperature: f64,
    pub max_new_tokens: usize,
    pub plan: SamplingPlan,
}

impl Policy<'_> {
    /// A vote on each of the `chosen` problems of `set`. Those that are `known` already are not sampled again.
    pub fn poll(
        &self,
        set: &ProblemSet,
        chosen: &[usize],
        params: &SamplingParams,
        known: Vec<Vote>,
        monitor: &Monitor,
    ) -> Result<Vec<Vote>> {
        let Experiment { settings, chat, config, .. } = self.experiment;
        // Every evaluation of a file uses the same draws, so that steps differ by their adapters and less by chance.
        let (purpose, series) = match params.round.eval_file {
            Some(file) => (Purpose::EvalRollouts, file),
            None => (Purpose::Rollouts, params.round.step),
        };
        let vote_at = |place: usize, completions: Vec<Completion>| {
            let (problem, prompt) = (&set.problems[chosen[place]], &set.prompts[chosen[place]]);
            let style = answer_style(settings, &problem.problem);
            let extract = |text: &str, finished| match &self.experiment.extractor {
                Some(extractor) => extractor(text, finished),
                None => style.extract(text, finished),
            };
            let rollouts = completions.into_iter().map(|Completion { tokens, logprobs, finished }| {
                let read = Rollout::read(chat.text(&tokens)?, tokens, finished, prompt.starts_thinking, extract);
                Ok(Rollout { logprob: logprobs.into_iter().map(f64::from).sum(), ..read })
            });
            let mut ties = generator(settings.seed, Purpose::Vote, series, place);
            anyhow::Ok(Vote::hold(problem, rollouts.collect::<Result<_>>()?, settings, &mut ties))
        };
        if params.rollouts == 0 {
            return (0..chosen.len()).map(|place| vote_at(place, Vec::new())).collect();
        }

        let mut known: HashMap<String, Vote> = known.into_iter().map(|vote| (vote.id.clone(), vote)).collect();
        let mut votes: Vec<Option<Vote>> = chosen.iter().map(|&index| known.remove(&set.problems[index].id)).collect();
        let open: Vec<usize> = (0..chosen.len()).filter(|&place| votes[place].is_none()).collect();
        let request_at = |&place: &usize| {
            let prompt = set.prompts[chosen[place]].tokens.clone();
            Request {
                rollouts: params.rollouts,
                max_new_tokens: params.max_new_tokens.min(config.context - prompt.len()),
                key: random::key(settings.seed, purpose, series, place),
                prompt,
            }
        };
        let sampler = Sampler {
            engine: self.engine,
            decoder: self.decoder,
            lora: self.lora,
            plan: params.plan,
            sampling: Sampling::of(settings, params.temperature),
            vocabulary: chat.vocabulary,
            stop_tokens: &chat.stop_tokens,
        };
        if !open.is_empty() {
            sampler.sample_each(
                &Vec::from_iter(open.iter().map(request_at)),
                |progress| monitor.advance(progress.share, Some(progress.tokens)),
                |request, completions| {
                    let vote = votes[open[request]].insert(vote_at(open[request], completions)?);
                    monitor.writer().map_or(Ok(()), |writer| writer.write_pending(params.round, vote))
                },
            )?;
        }
        Ok(votes.into_iter().map(|vote| vote.expect("every request was delivered")).collect())
    }
}
