//! Sampling the rollouts of some problems, and voting on each problem as it finishes.

mod closing;

use crate::experiment::{Experiment, ProblemSet};
use crate::kernel::Engine;
use crate::model::{decoder::Decoder, lora::Lora};
use crate::monitor::Monitor;
use crate::plan::SamplingPlan;
use crate::rollout::{Completion, Request, RequestId, Sampler, Sampling, Scheduler, SequenceId, TokenSource};
use anyhow::Result;
use closing::{Closing, Next};
use std::collections::HashMap;
use uopsd_core::adaptive::FIRST_ROLLOUTS;
use uopsd_core::grading::{self, Grader};
use uopsd_core::random::{self, Purpose, generator};
use uopsd_core::run::{Phase, Round};
use uopsd_core::tally::Tally;
use uopsd_core::vote::{Rollout, Vote};

/// Downloads the weights if need be, and puts them on the device.
pub fn load_decoder(experiment: &Experiment, engine: &Engine, monitor: &Monitor) -> Result<Decoder> {
    let Experiment { source, settings, plan, .. } = experiment;
    source.weight_files(&mut |share| monitor.download(share))?;
    monitor.begin(Phase::Loading)?;
    let decoder = Decoder::of(source, engine.device(), settings.weights, plan.positions)?;
    monitor.writer().map_or(Ok(()), |writer| experiment.record_inputs(writer))?;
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
    /// Whether a group starts small, and gets the rest of its rollouts only if those disagree.
    pub is_adaptive: bool,
    pub temperature: f64,
    pub max_new_tokens: usize,
    pub plan: SamplingPlan,
}

/// One round being sampled. A position is a problem's index in `chosen`.
struct Poll<'a> {
    experiment: &'a Experiment,
    set: &'a ProblemSet,
    chosen: &'a [usize],
    params: &'a SamplingParams,
    groups: HashMap<RequestId, Group>,
    closings: HashMap<SequenceId, Box<Closing>>,
}

/// A problem's rollouts. Those still being sampled or closed are None.
struct Group {
    position: usize,
    rollouts: Vec<Option<Rollout>>,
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
        let (experiment, groups, closings) = (self.experiment, HashMap::new(), HashMap::new());
        let mut poll = Poll { experiment, set, chosen, params, groups, closings };
        if params.rollouts == 0 {
            return Ok((0..chosen.len()).map(|position| poll.vote(position, Vec::new())).collect());
        }
        let mut known: HashMap<String, Vote> = known.into_iter().map(|vote| (vote.id.clone(), vote)).collect();
        let mut votes: Vec<Option<Vote>> = chosen.iter().map(|&index| known.remove(&set.problems[index].id)).collect();
        let mut unstarted = Vec::from_iter((0..chosen.len()).rev().filter(|&position| votes[position].is_none()));
        let (total, mut unwritten) = (unstarted.len(), Vec::new());
        if total > 0 {
            self.sampler(params).run(|rollouts| {
                loop {
                    // Enough to fill the batch, so that a large file's sequences do not all exist at once.
                    while poll.groups.len() <= params.plan.limits.sequences
                        && let Some(position) = unstarted.pop()
                    {
                        poll.start(position, &mut rollouts.scheduler)?;
                    }
                    let finished = rollouts.step_while(|rollouts| {
                        for vote in unwritten.drain(..).filter_map(|position: usize| votes[position].as_ref()) {
                            monitor.writer().map_or(Ok(()), |writer| writer.write_pending(params.round, vote))?;
                        }
                        let done =
                            (total - unstarted.len() - poll.groups.len()) as f64 + rollouts.scheduler.shares_done();
                        monitor.advance(done / total as f64, Some(rollouts.counts().drawn_tokens))
                    })?;
                    let Some(finished) = finished else { return Ok(()) };
                    for id in finished {
                        let Some((position, vote)) = poll.take(id, &mut rollouts.scheduler)? else { continue };
                        votes[position] = Some(vote);
                        unwritten.push(position);
                    }
                }
            })?;
        }
        Ok(votes.into_iter().map(|vote| vote.expect("every group has finished")).collect())
    }

    fn sampler(&self, params: &SamplingParams) -> Sampler<'_> {
        let Experiment { settings, chat, .. } = self.experiment;
        Sampler {
            engine: self.engine,
            decoder: self.decoder,
            lora: self.lora,
            plan: params.plan,
            sampling: Sampling::of(settings, params.temperature),
            speculative_tokens: settings.speculative_tokens,
            vocabulary: chat.vocabulary,
            stop_tokens: &chat.stop_tokens,
        }
    }
}

impl Poll<'_> {
    fn start(&mut self, position: usize, scheduler: &mut Scheduler) -> Result<()> {
        let SamplingParams { rollouts, is_adaptive, max_new_tokens, .. } = *self.params;
        let (purpose, series) = self.stream();
        let rollouts = if is_adaptive { rollouts.min(FIRST_ROLLOUTS) } else { rollouts };
        let prompt = self.set.prompts[self.chosen[position]].tokens.clone();
        let request = Request {
            rollouts,
            max_new_tokens: max_new_tokens.min(self.experiment.config.context - prompt.len()),
            source: TokenSource::Sampled(random::key(self.experiment.settings.seed, purpose, series, position)),
            prompt,
        };
        self.groups.insert(scheduler.add(request)?, Group { position, rollouts: vec![None; rollouts] });
        Ok(())
    }

    /// Takes a sequence that has finished. If that completes its group, this gives the group's position and vote.
    fn take(&mut self, id: SequenceId, scheduler: &mut Scheduler) -> Result<Option<(usize, Vote)>> {
        let (position, completion) = (self.groups[&id.request].position, scheduler.completion(id));
        let next = match self.closings.remove(&id) {
            Some(closing) => closing.advance(&completion, &self.experiment.chat)?,
            None => self.read(position, completion)?,
        };
        let rollouts = &mut self.groups.get_mut(&id.request).expect("the group is open").rollouts;
        match next {
            Next::Extend(closing, extension) => {
                self.closings.insert(id, closing);
                scheduler.extend(id, extension);
                return Ok(None);
            }
            Next::Done(rollout) => rollouts[id.rollout] = Some(rollout),
        }
        // The rest start at the first disagreement, so that they overlap the others.
        let answers = Vec::from_iter(rollouts.iter().flatten().map(|rollout| rollout.answer.as_deref()));
        if rollouts.len() < self.params.rollouts && !Tally::of(answers.into_iter()).all_agree() {
            scheduler.add_rollouts(id.request, self.params.rollouts - rollouts.len());
            rollouts.resize(self.params.rollouts, None);
        }
        if rollouts.iter().any(Option::is_none) {
            return Ok(None);
        }
        scheduler.cancel(id.request);
        let rollouts = self.groups.remove(&id.request).expect("the group is open").rollouts;
        Ok(Some((position, self.vote(position, rollouts.into_iter().flatten().collect()))))
    }

    fn read(
        &self,
        position: usize,
        Completion { tokens, logprobs, finished, decode_steps }: Completion,
    ) -> Result<Next> {
        let Experiment { settings, chat, extractor, .. } = self.experiment;
        let (problem, prompt) = (&self.set.problems[self.chosen[position]], &self.set.prompts[self.chosen[position]]);
        let grader = Grader::new(settings, problem);
        let extract = |text: &str, finished| match extractor {
            Some(extractor) => grader.canonical(extractor(text, finished)?),
            None => grader.extract(text, finished),
        };
        let read = Rollout::read(chat.text(&tokens)?, tokens, finished, prompt.starts_thinking, extract);
        let rollout = Rollout { logprob: logprobs.into_iter().map(f64::from).sum(), decode_steps, ..read };
        // Only a program's own extractor knows what its answers look like.
        if rollout.answer.is_some() || !settings.force_answers || extractor.is_some() {
            return Ok(Next::Done(rollout));
        }
        let room = self.params.plan.limits.room_after(prompt.tokens.len());
        Closing::begin(rollout, chat, prompt.starts_thinking, grader, grading::options(settings, problem), room)
    }

    fn vote(&self, position: usize, rollouts: Vec<Rollout>) -> Vote {
        let settings = &self.experiment.settings;
        let ties = &mut generator(settings.seed, Purpose::Vote, self.stream().1, position);
        Vote::hold(&self.set.problems[self.chosen[position]], rollouts, settings, ties)
    }

    /// Every evaluation of a file uses the same draws, so that steps differ by their adapters and less by chance.
    fn stream(&self) -> (Purpose, usize) {
        let Round { step, eval_file } = self.params.round;
        eval_file.map_or((Purpose::Rollouts, step), |file| (Purpose::EvalRollouts, file))
    }
}
