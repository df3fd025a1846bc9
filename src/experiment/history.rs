//! What an experiment takes over from earlier runs: the split, the problems that were trained on, and the date.

use super::Start;
use anyhow::{Context, Result, ensure};
use jiff::{ZonedDateTime, civil::DateTime};
use uopsd_core::problems::{self, Problem, ProblemKey, Sides};
use uopsd_core::run::RunFolder;
use uopsd_core::settings::Settings;

/// Not the run's seed, so that runs of several seeds and methods are measured on the same problems.
const HOLDOUT_SEED: u64 = 0;

pub(super) struct History<'a> {
    pub trains: bool,
    /// The problems that the settings' adapter was trained on, as far as that is known.
    pub trained: Vec<ProblemKey>,
    resumed: Option<&'a RunFolder>,
    /// The run whose checkpoint or config is evaluated.
    measured: Option<RunFolder>,
}

impl<'a> History<'a> {
    pub fn of(settings: &Settings, start: Start<'a>) -> Result<Self> {
        let parent = settings.adapter.as_deref().and_then(RunFolder::of_checkpoint).map(|(run, _)| run);
        let trained = parent.as_ref().map_or(Ok(Vec::new()), RunFolder::training_problems)?;
        let measured = parent.or(start.configured_by.cloned()).filter(|_| !start.trains);
        Ok(Self { trains: start.trains, trained, resumed: start.resumed, measured })
    }

    /// The problems of `file` to train on, and the `count` to hold out.
    pub fn split(&self, problems: Vec<Problem>, count: usize, file: &str) -> Result<Sides> {
        let is_alike = |run: &&RunFolder| run.settings().is_ok_and(|settings| settings.holdout == count);
        for run in self.resumed.into_iter().chain(&self.measured).filter(is_alike) {
            if let Some(held) = run.held_out_problems()? {
                return problems::hold_out_again(problems, &held)
                    .with_context(|| format!("{file} has changed since the run began"));
            }
            if run.inputs()?.is_some() {
                return problems::hold_out_by_position(problems, count);
            }
        }
        let (training, held) = problems::hold_out_avoiding(problems, count, HOLDOUT_SEED, &self.trained)?;
        let leaked = problems::overlap_with(&self.trained, &held);
        ensure!(
            self.trains || leaked == 0,
            "--holdout {count} would take {leaked} problems of {file} that the adapter was trained on"
        );
        Ok((training, held))
    }

    /// What a chat template is told of the date, so that a run's prompts stay the same from day to day.
    pub fn clock(&self) -> Result<DateTime> {
        let Some(run) = self.resumed.or(self.measured.as_ref()) else { return Ok(ZonedDateTime::now().datetime()) };
        match run.inputs()?.and_then(|inputs| inputs.clock) {
            Some(clock) => clock.parse().with_context(|| format!("the `clock` of {}", run.path().display())),
            None => Ok(ZonedDateTime::try_from(run.created()?)?.datetime()),
        }
    }
}
