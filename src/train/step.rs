//! One step: sample, vote, distil, record.

use super::distil::{Example, weighted_sum};
use super::learner::{Gradient, NotFinite};
use super::{Trainer, examples, faults};
use crate::chat::Chat;
use crate::ops::head::{Objective, TeacherView, TokenMetrics};
use crate::policy::SamplingParams;
use anyhow::{Result, ensure};
use std::time::Instant;
use uopsd_core::adaptive;
use uopsd_core::problems::visited_at;
use uopsd_core::run::{Phase, Round, StepRecord};
use uopsd_core::vote::{Correction, Vote};

/// Updates in a row that may be skipped for not being finite.
const MOST_SKIPPED: usize = 3;

impl Trainer<'_> {
    pub(super) fn take_step(&mut self) -> Result<()> {
        let (experiment, monitor, step) = (self.experiment, self.monitor, self.step + 1);
        let (settings, problems, started) = (&experiment.settings, &experiment.data.training, Instant::now());
        let untuned_seconds = || started.elapsed().as_secs_f64() - monitor.tuning_seconds();
        let began = untuned_seconds();

        monitor.begin(Phase::Sampling)?;
        let params = SamplingParams {
            round: Round::training(step),
            rollouts: settings.needs().rollouts,
            is_adaptive: adaptive::applies(&monitor.steps(), settings),
            temperature: settings.temperature,
            max_new_tokens: settings.max_new_tokens,
            plan: experiment.plan.sampling,
        };
        let indices = &visited_at(step, settings.problems_per_step, problems.problems.len(), settings.seed);
        let mut votes = self.policy().poll(problems, indices, &params, Vec::new(), monitor)?;
        let sampled = untuned_seconds();

        monitor.begin(Phase::Updating)?;
        let mut examples = examples::of_step(experiment, step, indices, &mut votes)?;
        faults::inject(step, self.engine.device(), &mut examples)?;
        let missed_splits = params.is_adaptive.then(|| adaptive::missed_splits(&votes));
        let mut record = StepRecord { missed_splits, ..StepRecord::of(step, &votes) };
        if let Some(gradient) = self.finite_gradient(examples::objective(experiment), &examples)? {
            describe_update(&mut record, &examples, &gradient);
            add_corrections(&mut votes, &examples, &gradient.measured, &experiment.chat)?;
            self.is_mid_step = true;
            self.learner.apply(self.engine.device(), &experiment.config, gradient);
        }

        (record.sample_seconds, record.update_seconds) = (sampled - began, untuned_seconds() - sampled);
        monitor.writer().map_or(Ok(()), |writer| writer.write_votes(params.round, &votes))?;
        monitor.step_done(record)?;
        (self.step, self.is_mid_step) = (step, false);
        Ok(())
    }

    /// None if there is nothing to train on, or if the update is skipped.
    fn finite_gradient(&mut self, objective: Objective, examples: &[Example]) -> Result<Option<Gradient>> {
        if examples.is_empty() {
            return Ok(None);
        }
        let plan = self.experiment.plan.update.expect("a training plan has an update");
        let report = &mut |share| self.monitor.advance(share, None);
        match self.learner.gradient(self.engine, &self.decoder, plan, objective, examples, report) {
            Err(error) if error.is::<NotFinite>() => {
                self.skipped += 1;
                ensure!(
                    self.skipped < MOST_SKIPPED,
                    "{error}, as in the updates before; none reached the adapter. Try `uopsd devices --check`, or a lower --lr"
                );
                self.monitor.advise(format!("Step {} changed nothing, as {error}.", self.step + 1));
                Ok(None)
            }
            gradient => {
                self.skipped = 0;
                gradient.map(Some)
            }
        }
    }
}

fn describe_update(record: &mut StepRecord, examples: &[Example], gradient: &Gradient) {
    let sum = |value: fn(&TokenMetrics) -> f32| weighted_sum(examples, &gradient.measured, f64::abs, value);
    let has_teacher = gradient.measured[0][0].teacher.is_some();
    (record.loss, record.grad_norm) = (Some(gradient.loss), Some(gradient.norm));
    record.kl = has_teacher.then(|| sum(|position| position.teacher.map_or(0.0, |view| view.kl)) / sum(|_| 1.0));
    record.entropy = Some(sum(|position| position.entropy) / sum(|_| 1.0));
    record.trained_tokens = examples.iter().map(|example| example.target.len()).sum();
}

fn add_corrections(
    votes: &mut [Vote],
    examples: &[Example],
    measured: &[Vec<TokenMetrics>],
    chat: &Chat,
) -> Result<()> {
    // Four decimals are more than a view can show, and halve the file.
    let rounded = |value: f32| (value.max(0.0) * 1e4).round() / 1e4;
    for (example, positions) in examples.iter().zip(measured) {
        let views: Option<Vec<TeacherView>> = positions.iter().map(|position| position.teacher).collect();
        let Some(((vote, rollout), views)) = example.rollout.zip(views) else { continue };
        let named = |view: &TeacherView| view.top_tokens.map(|(token, share)| (chat.token_name(token), rounded(share)));
        votes[vote].corrections.push(Correction {
            rollout,
            pieces: chat.pieces(&example.target)?,
            kl: views.iter().map(|view| rounded(view.kl)).collect(),
            teacher: views.iter().map(named).collect(),
        });
    }
    Ok(())
}
