//! Telling the observer and `status.json` how a run is going, and noticing a request to stop.

use super::Experiment;
use anyhow::{Result, ensure};
use std::time::{Duration, Instant};
use uopsd_core::run::{EvalRecord, Phase, RunFolder, Status, StepRecord};

const STATUS_INTERVAL: Duration = Duration::from_millis(250);

pub enum Event<'a> {
    Status(&'a Status),
    Step(&'a StepRecord),
    Eval(&'a EvalRecord),
    /// Something that the user may want to change.
    Advice(&'a str),
}

/// Unwinds a run whose folder has a `stop` file.
#[derive(Debug, thiserror::Error)]
#[error("the run was asked to stop")]
pub struct Stopped;

pub struct Monitor<'a> {
    folder: &'a RunFolder,
    observe: &'a mut dyn FnMut(Event),
    status: Status,
    phase_started: Instant,
    last_published: Instant,
    last_done: Instant,
    step_seconds: Vec<f64>,
    evals: Vec<EvalRecord>,
    total_evals: usize,
}

impl<'a> Monitor<'a> {
    pub fn new(folder: &'a RunFolder, experiment: &Experiment, observe: &'a mut dyn FnMut(Event)) -> Self {
        let (steps, now) = (experiment.settings.steps, Instant::now());
        Self {
            folder,
            observe,
            status: Status {
                phase: Phase::Sampling,
                step: 0,
                steps,
                progress: 0.0,
                tokens_per_second: None,
                seconds_left: None,
                error: None,
            },
            phase_started: now,
            last_published: now,
            last_done: now,
            step_seconds: Vec::new(),
            evals: Vec::new(),
            total_evals: experiment.evaluation.len() * (1 + steps.div_ceil(experiment.settings.eval_every)),
        }
    }

    pub fn begin(&mut self, phase: Phase) -> Result<()> {
        (self.status.phase, self.status.progress, self.phase_started) = (phase, 0.0, Instant::now());
        self.publish_or_stop()
    }

    /// `tokens` is how many the phase has sampled.
    pub fn advance(&mut self, progress: f64, tokens: Option<usize>) -> Result<()> {
        self.status.progress = progress;
        if let Some(tokens) = tokens {
            self.status.tokens_per_second = Some(tokens as f64 / self.phase_started.elapsed().as_secs_f64());
        }
        if self.last_published.elapsed() < STATUS_INTERVAL { Ok(()) } else { self.publish_or_stop() }
    }

    pub fn step_done(&mut self, record: &StepRecord) {
        (self.status.step, self.last_done) = (record.step, Instant::now());
        self.step_seconds.push(record.sample_seconds + record.update_seconds);
        (self.observe)(Event::Step(record));
    }

    pub fn eval_done(&mut self, record: EvalRecord) {
        self.last_done = Instant::now();
        (self.observe)(Event::Eval(&record));
        self.evals.push(record);
    }

    pub fn advise(&mut self, advice: &str) {
        (self.observe)(Event::Advice(advice));
    }

    /// Writes the last status, and returns the evaluations.
    pub fn finish(mut self, ending: &Result<()>) -> Result<Vec<EvalRecord>> {
        (self.status.phase, self.status.error) = match ending {
            Ok(()) => (Phase::Finished, None),
            Err(error) if error.is::<Stopped>() => (Phase::Stopped, None),
            Err(error) => (Phase::Failed, Some(format!("{error:#}"))),
        };
        (self.status.progress, self.status.seconds_left) = (1.0, None);
        self.publish()?;
        Ok(self.evals)
    }

    fn publish_or_stop(&mut self) -> Result<()> {
        ensure!(!self.folder.stop_requested(), Stopped);
        self.status.seconds_left = self.seconds_left();
        self.publish()
    }

    fn publish(&mut self) -> Result<()> {
        self.last_published = Instant::now();
        (self.observe)(Event::Status(&self.status));
        self.folder.write_status(&self.status)
    }

    /// From the latest steps, as the first also tunes shaders and answers lengthen. Before any, from this one's pace.
    fn seconds_left(&self) -> Option<f64> {
        let (recent, spent) =
            (&self.step_seconds[self.step_seconds.len().saturating_sub(5)..], self.last_done.elapsed().as_secs_f64());
        let step_seconds = match recent {
            [] if self.status.phase == Phase::Sampling && self.status.progress > 0.02 => spent / self.status.progress,
            [] => return None,
            _ => recent.iter().sum::<f64>() / recent.len() as f64,
        };
        let eval_seconds = self.evals.iter().map(|eval| eval.seconds).sum::<f64>() / self.evals.len().max(1) as f64;
        let ahead = (self.status.steps - self.status.step) as f64 * step_seconds
            + (self.total_evals - self.evals.len()) as f64 * eval_seconds;
        Some((ahead - spent).max(0.0))
    }
}
