//! A training run: steps, with checkpoints and evaluations between them.

mod advice;
mod checkpoint;
pub mod distil;
mod examples;
pub mod faults;
pub mod learner;
mod probe;
mod resume;
mod step;

pub use probe::{Probe, probe};
pub use resume::{CHANGEABLE, resume};

use crate::eval::evaluate;
use crate::experiment::Experiment;
use crate::kernel::Engine;
use crate::model::{adapter::Adapter, decoder::Decoder};
use crate::monitor::Monitor;
use crate::policy::{Policy, load_decoder};
use anyhow::{Context, Result, bail};
use checkpoint::State;
use learner::Learner;
use std::time::{Duration, Instant};
use uopsd_core::random::{Purpose, generator};
use uopsd_core::run::{RunWriter, collapse};
use uopsd_core::settings::Settings;

/// The most finished work that a crash may cost.
const SAVE_INTERVAL: Duration = Duration::from_secs(300);

struct Trainer<'a> {
    engine: &'a Engine,
    experiment: &'a Experiment,
    monitor: &'a Monitor,
    decoder: Decoder,
    learner: Learner,
    /// Steps completed.
    step: usize,
    /// The learner has taken a step that the logs do not have yet, so it must not be saved.
    is_mid_step: bool,
    /// Updates in a row that were not finite.
    skipped: usize,
}

/// Trains to the last step, or until it is asked to stop, from the folder's last checkpoint if it has one.
/// The last whole step is saved however it ends.
pub fn run(experiment: &Experiment, monitor: &Monitor) -> Result<()> {
    let writer = monitor.writer().context("training needs a run folder")?;
    monitor.supervise(|engine| {
        let mut trainer = Trainer::load(engine, experiment, monitor)?;
        if let Some(&step) = writer.folder().checkpoints().last() {
            let folder = writer.folder().checkpoint(step);
            checkpoint::restore(&folder, engine, &experiment.config, &mut trainer.learner)
                .with_context(|| format!("cannot resume from {}", folder.display()))?;
            trainer.step = step;
        }
        let trained = engine.device().catching_failure(|| trainer.train(writer));
        // A failed save comes first, as a stop would hide it.
        trainer.save(writer, false).and(trained)
    })
}

impl<'a> Trainer<'a> {
    fn load(engine: &'a Engine, experiment: &'a Experiment, monitor: &'a Monitor) -> Result<Self> {
        let Experiment { settings, config, .. } = experiment;
        let decoder = load_decoder(experiment, engine, monitor)?;
        let fresh = || {
            Adapter::new(config, settings.rank, settings.alpha, &mut generator(settings.seed, Purpose::Adapter, 0, 0))
        };
        let learner = Learner::new(engine.device(), config, experiment.adapter.clone().unwrap_or_else(fresh), settings);
        Ok(Self { engine, experiment, monitor, decoder, learner, step: 0, is_mid_step: false, skipped: 0 })
    }

    fn train(&mut self, writer: &RunWriter) -> Result<()> {
        let settings = &self.experiment.settings;
        let Settings { steps, checkpoint_every, eval_every, .. } = *settings;
        let (mut saved, mut step_time) = (Instant::now(), Duration::ZERO);
        loop {
            let is_last = self.step >= steps;
            let is_evaluated = !self.experiment.data.evaluation.is_empty() && self.step.is_multiple_of(eval_every);
            let is_kept = is_last || is_evaluated || self.step.is_multiple_of(checkpoint_every);
            if is_kept || saved.elapsed() + step_time >= SAVE_INTERVAL {
                self.save(writer, !is_kept)?;
                saved = Instant::now();
            }
            if is_last || is_evaluated {
                evaluate(self.policy(), self.step, self.monitor)?;
            }
            if is_last {
                return Ok(());
            }
            let started = Instant::now();
            self.take_step()?;
            step_time = started.elapsed();
            self.review(writer)?;
        }
    }

    /// Passes on advice, and ends a run that has collapsed.
    fn review(&self, writer: &RunWriter) -> Result<()> {
        let (settings, records) = (&self.experiment.settings, self.monitor.steps());
        advice::after(&records, settings).into_iter().for_each(|advice| self.monitor.advise(advice));
        if collapse::lasting(&records, settings).is_none() {
            self.monitor.name_last_good_step(None);
        }
        let Some(collapse) = collapse::find(&records, settings).filter(|_| settings.stop_on_collapse) else {
            return Ok(());
        };
        // Saving first removes a temporary checkpoint, which must not be the one that is named.
        self.save(writer, false)?;
        let good = writer.folder().choose_checkpoint(None).context("the model has collapsed")?.step;
        self.monitor.name_last_good_step(Some(good));
        bail!(
            "the model has collapsed: {}. The last good checkpoint is {}. Start again with a lower --lr, or resume with --stop-on-collapse false",
            collapse.description,
            writer.folder().checkpoint(good).display()
        )
    }

    fn save(&self, writer: &RunWriter, temporary: bool) -> Result<()> {
        let (folder, step) = (writer.folder(), self.step);
        if self.is_mid_step || folder.checkpoint(step).exists() {
            return Ok(());
        }
        let previous = folder.checkpoints().last().copied();
        writer.write_checkpoint(step, |path| {
            checkpoint::save(path, self.engine, self.experiment, &self.learner, step, temporary)
        })?;
        previous
            .filter(|&previous| is_temporary(writer, previous))
            .map_or(Ok(()), |step| writer.remove_checkpoint(step))
    }

    fn policy(&self) -> Policy<'_> {
        Policy {
            engine: self.engine,
            experiment: self.experiment,
            decoder: &self.decoder,
            lora: Some(self.learner.lora()),
        }
    }
}

fn is_temporary(writer: &RunWriter, step: usize) -> bool {
    State::read(&writer.folder().checkpoint(step)).is_ok_and(|state| state.temporary)
}
