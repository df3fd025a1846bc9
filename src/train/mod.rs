//! A U-OPSD run. A step is: sample, vote, distil, record.

mod advice;
mod checkpoint;
pub mod distil;
mod experiment;
pub mod learner;
mod monitor;

pub use experiment::{Experiment, plan_for};
pub use monitor::Event;

use crate::kernel::Engine;
use crate::model::{adapter::Adapter, chat::Prompt, decoder::Decoder, plan::SamplingPlan};
use crate::ops::kl::Divergence;
use crate::sample::{Completion, Request, Sampler, Sampling};
use advice::Advisor;
use anyhow::{Context, Result};
use distil::Example;
use experiment::ProblemSet;
use learner::Learner;
use monitor::{Monitor, Stopped};
use std::{path::PathBuf, time::Instant};
use uopsd_core::answer::without_thinking;
use uopsd_core::problems::visited_at;
use uopsd_core::random::{self, Purpose, generator};
use uopsd_core::run::{EvalRecord, Phase, RunFolder, StepRecord};
use uopsd_core::scores::{Accuracy, OutcomeCounts, RolloutStats};
use uopsd_core::settings::{Settings, fill_prompt};
use uopsd_core::vote::{Outcome, Rollout, Vote};

pub struct Trainer {
    engine: Engine,
    experiment: Experiment,
    decoder: Decoder,
    learner: Learner,
    /// Steps completed.
    step: usize,
}

pub struct Summary {
    pub steps: usize,
    /// Steps that trained on something.
    pub updates: usize,
    /// The last checkpoint.
    pub adapter: PathBuf,
    pub evals: Vec<EvalRecord>,
}

/// How one set of votes is sampled.
struct Ballot {
    purpose: Purpose,
    /// The step, or for an evaluation its file.
    round: usize,
    rollouts: usize,
    temperature: f64,
    max_new_tokens: usize,
    plan: SamplingPlan,
}

impl Trainer {
    /// Fetches the weights if need be, and puts them on the device.
    pub fn load(engine: Engine, experiment: Experiment) -> Result<Self> {
        let Experiment { settings, source, config, plan, .. } = &experiment;
        let decoder = Decoder::load(engine.device(), config, &source.checkpoint()?, settings.weights, plan.positions)
            .with_context(|| format!("cannot load the weights of {}", source.name()))?;
        let adapter =
            Adapter::new(config, settings.rank, settings.alpha, &mut generator(settings.seed, Purpose::Adapter, 0, 0));
        let learner = Learner::new(engine.device(), config, adapter, settings);
        Ok(Self { engine, experiment, decoder, learner, step: 0 })
    }

    /// Trains to the last step, or until the run folder asks it to stop. The last whole step is saved in any case.
    pub fn run(mut self, folder: &RunFolder, mut observe: impl FnMut(Event)) -> Result<Summary> {
        folder.write_config(self.settings())?;
        let mut monitor = Monitor::new(folder, &self.experiment, &mut observe);
        let trained = self.train(folder, &mut monitor);
        let saved = self.save(folder);
        // A failed save comes first, as a stop would hide it.
        let ending = saved.and(trained);
        let evals = monitor.finish(&ending);
        ending.or_else(|error| if error.is::<Stopped>() { Ok(()) } else { Err(error) })?;
        Ok(Summary {
            steps: self.step,
            updates: self.learner.updates(),
            adapter: folder.checkpoint(self.step),
            evals: evals?,
        })
    }

    fn train(&mut self, folder: &RunFolder, monitor: &mut Monitor) -> Result<()> {
        let Settings { steps, checkpoint_every, eval_every, .. } = *self.settings();
        let mut advisor = Advisor::default();
        loop {
            if self.step.is_multiple_of(checkpoint_every) || self.step == steps {
                self.save(folder)?;
            }
            if self.step.is_multiple_of(eval_every) || self.step == steps {
                self.evaluate(folder, monitor)?;
            }
            if self.step == steps {
                return Ok(());
            }
            let record = self.take_step(folder, monitor)?;
            advisor.advise(&record, self.settings()).into_iter().for_each(|advice| monitor.advise(&advice));
        }
    }

    fn take_step(&mut self, folder: &RunFolder, monitor: &mut Monitor) -> Result<StepRecord> {
        let (step, started) = (self.step + 1, Instant::now());
        let Settings { problems_per_step, seed, rollouts, temperature, max_new_tokens, .. } = *self.settings();
        let (problems, plan) = (&self.experiment.training, &self.experiment.plan);

        monitor.begin(Phase::Sampling)?;
        let ballot = Ballot {
            purpose: Purpose::Rollouts,
            round: step,
            rollouts,
            temperature,
            max_new_tokens,
            plan: plan.sampling,
        };
        let visited = visited_at(step, problems_per_step, problems.problems.len(), seed);
        let mut votes = self.sample_and_vote(problems, &visited, &ballot, monitor)?;
        let sample_seconds = started.elapsed().as_secs_f64();

        monitor.begin(Phase::Updating)?;
        let examples = self.examples(&mut votes, &visited)?;
        let (divergence, plan) = (
            Divergence::of(self.settings(), self.decoder.config.vocabulary),
            plan.update.expect("a training plan has an update"),
        );
        let update = self.learner.update(&self.engine, &self.decoder, plan, divergence, &examples, &mut |share| {
            monitor.advance(share, None)
        })?;
        self.step = step;

        let record = StepRecord {
            step,
            loss: update.map(|update| update.loss),
            grad_norm: update.map(|update| update.grad_norm),
            sample_seconds,
            update_seconds: started.elapsed().as_secs_f64() - sample_seconds,
            trained_tokens: examples.iter().map(|example| example.target.len()).sum(),
            outcomes: OutcomeCounts::of(&votes),
            rollouts: RolloutStats::of(&votes),
        };
        folder.write_step(&record, &votes)?;
        monitor.step_done(&record);
        Ok(record)
    }

    /// Every evaluation of a file uses the same draws, so that steps differ by their adapters and less by chance.
    fn evaluate(&self, folder: &RunFolder, monitor: &mut Monitor) -> Result<()> {
        let settings = self.settings();
        for (number, set) in (1..).zip(&self.experiment.evaluation) {
            let started = Instant::now();
            monitor.begin(Phase::Evaluating)?;
            let ballot = Ballot {
                purpose: Purpose::EvalRollouts,
                round: number,
                rollouts: settings.eval_samples,
                temperature: settings.eval_temperature(),
                max_new_tokens: settings.eval_max_new_tokens(),
                plan: self.experiment.plan.evaluation.expect("the plan covers the evaluation files"),
            };
            let votes = self.sample_and_vote(set, &Vec::from_iter(0..set.problems.len()), &ballot, monitor)?;
            let record = EvalRecord {
                step: self.step,
                file: set.path.display().to_string(),
                problems: votes.iter().filter(|vote| vote.gold.is_some()).count(),
                samples: ballot.rollouts,
                accuracy: Accuracy::of(&votes).expect("an evaluation file has answers"),
                rollouts: RolloutStats::of(&votes),
                seconds: started.elapsed().as_secs_f64(),
            };
            folder.write_eval(&record, number, &votes)?;
            monitor.eval_done(record);
        }
        Ok(())
    }

    fn sample_and_vote(
        &self,
        set: &ProblemSet,
        chosen: &[usize],
        ballot: &Ballot,
        monitor: &mut Monitor,
    ) -> Result<Vec<Vote>> {
        let Experiment { settings, chat, config, .. } = &self.experiment;
        let requests = chosen.iter().enumerate().map(|(place, &index)| Request {
            prompt: set.prompts[index].tokens.clone(),
            rollouts: ballot.rollouts,
            max_new_tokens: ballot.max_new_tokens.min(config.context - set.prompts[index].tokens.len()),
            key: random::key(settings.seed, ballot.purpose, ballot.round, place),
        });
        let sampler = Sampler {
            engine: &self.engine,
            decoder: &self.decoder,
            lora: Some(self.learner.lora()),
            plan: ballot.plan,
            sampling: Sampling::of(settings, ballot.temperature),
            vocabulary: chat.vocabulary,
            stop_tokens: &chat.stop_tokens,
        };
        let sampled = sampler
            .sample(&requests.collect::<Vec<_>>(), |progress| monitor.advance(progress.share, Some(progress.tokens)))?;
        let votes = sampled.into_iter().zip(chosen).enumerate().map(|(place, (completions, &index))| {
            let rollouts = completions.into_iter().map(|completion| self.rollout(completion, &set.prompts[index]));
            let mut ties = generator(settings.seed, Purpose::Vote, ballot.round, place);
            Ok(Vote::hold(&set.problems[index], rollouts.collect::<Result<_>>()?, settings, &mut ties))
        });
        votes.collect()
    }

    fn rollout(&self, Completion { tokens, logprobs, finished }: Completion, prompt: &Prompt) -> Result<Rollout> {
        let text = self.experiment.chat.text(&tokens)?;
        let answer = self.settings().answer_style.extract(&without_thinking(&text, prompt.starts_thinking), finished);
        let logprob = logprobs.into_iter().map(f64::from).sum();
        Ok(Rollout { tokens, text, logprob, finished, answer, group: None, correct: None })
    }

    /// The targets of the trained votes. A vote whose sequences do not fit becomes `too_long`.
    fn examples(&self, votes: &mut [Vote], visited: &[usize]) -> Result<Vec<Example>> {
        let Experiment { settings, chat, plan, training, .. } = &self.experiment;
        let longest = plan.positions.min(plan.update.map_or(0, |update| update.sizes.bindable_tokens()));
        let mut examples = Vec::new();
        for (vote, &index) in votes.iter_mut().zip(visited) {
            let (Some(reference), student) = (vote.reference, &training.prompts[index]) else { continue };
            let solution = without_thinking(&vote.rollouts[reference].text, student.starts_thinking);
            let teacher = chat
                .prompt(&fill_prompt(&settings.teacher_prompt, &vote.problem, &solution), settings.teacher_thinking)?;
            let targets = || vote.targets.iter().map(|&target| &vote.rollouts[target].tokens);
            if targets().any(|target| teacher.tokens.len() + target.len() > longest) {
                vote.mark_too_long();
                continue;
            }
            let weight = 1.0 / vote.targets.len() as f32;
            let example = |target: &Vec<u32>| Example {
                student_prompt: student.tokens.clone(),
                teacher_prompt: teacher.tokens.clone(),
                target: target.clone(),
                weight,
            };
            examples.extend(targets().map(example));
        }
        let trained = votes.iter().filter(|vote| vote.outcome == Outcome::Trained).count();
        examples.iter_mut().for_each(|example| example.weight /= trained as f32);
        Ok(examples)
    }

    fn save(&self, folder: &RunFolder) -> Result<()> {
        if folder.checkpoint(self.step).exists() {
            return Ok(());
        }
        folder.write_checkpoint(self.step, |path| checkpoint::save(path, &self.experiment, &self.learner, self.step))
    }

    fn settings(&self) -> &Settings {
        &self.experiment.settings
    }
}
