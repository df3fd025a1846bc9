//! Telling the observer and the run folder how a run is going, and noticing a request to stop.

mod supervise;
mod time_left;

use crate::experiment::Experiment;
use crate::kernel::{Engine, Tuning};
use anyhow::{Result, ensure};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use uopsd_core::run::{EvalRecord, Phase, RunFolder, RunWriter, Status, StepRecord};

const STATUS_INTERVAL: Duration = Duration::from_millis(250);

pub enum Event<'a> {
    Status(&'a Status),
    Step(&'a StepRecord),
    Eval(&'a EvalRecord),
    /// Something that the user may want to change.
    Advice(&'a str),
}

/// Unwinds a run that was asked to stop.
#[derive(Debug, thiserror::Error)]
#[error("the run was asked to stop")]
pub struct Stopped;

/// Clones share it.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    engine: Engine,
    /// None for a probe, which leaves no trace.
    writer: Option<RunWriter>,
    interrupted: Arc<AtomicBool>,
    board: Mutex<Board>,
}

struct Board {
    observe: Box<dyn FnMut(Event) + Send>,
    status: Status,
    /// While a kernel is tuned, when that began, and the phase and the progress to go back to.
    tuning: Option<(Instant, Phase, f64)>,
    /// Timing a pass may tune its kernels on the way.
    tuning_depth: usize,
    tuning_seconds: f64,
    phase_started: Instant,
    last_published: Instant,
    last_done: Instant,
    steps: Vec<StepRecord>,
    evals: Vec<EvalRecord>,
    total_evals: usize,
}

impl Monitor {
    /// It takes up where the folder's logs end. Setting `interrupted` stops the run as its `stop` file does.
    pub fn new(
        engine: &Engine,
        experiment: &Experiment,
        writer: Option<RunWriter>,
        interrupted: Arc<AtomicBool>,
        observe: impl FnMut(Event) + Send + 'static,
    ) -> Result<Self> {
        let (settings, now, folder) = (&experiment.settings, Instant::now(), writer.as_ref().map(RunWriter::folder));
        let steps = folder.as_ref().map_or(Ok(Vec::new()), RunFolder::metrics)?;
        let earlier = folder.as_ref().and_then(|folder| folder.status().ok().flatten());
        let (planned_steps, rounds) = match experiment.plan.update {
            Some(_) => (settings.steps, 1 + settings.steps.div_ceil(settings.eval_every)),
            None => (0, 1 + usize::from(experiment.adapter.is_some())),
        };
        let board = Board {
            observe: Box::new(observe),
            status: Status {
                step: steps.last().map_or(0, |record| record.step),
                steps: planned_steps,
                planned_bytes: Some(experiment.plan.peak_bytes as u64),
                advice: experiment.data.remarks.clone(),
                last_good_step: earlier.and_then(|status| status.last_good_step),
                ..Status::default()
            },
            tuning: None,
            tuning_depth: 0,
            tuning_seconds: 0.0,
            phase_started: now,
            last_published: now,
            last_done: now,
            steps,
            evals: folder.as_ref().map_or(Ok(Vec::new()), RunFolder::evals)?,
            total_evals: experiment.data.evaluation.len() * rounds,
        };
        Ok(Self(Arc::new(Shared { engine: engine.clone(), writer, interrupted, board: Mutex::new(board) })))
    }

    pub fn writer(&self) -> Option<&RunWriter> {
        self.0.writer.as_ref()
    }

    pub fn status(&self) -> Status {
        self.board().status.clone()
    }

    /// The whole run's, with those from before a resume.
    pub fn steps(&self) -> Vec<StepRecord> {
        self.board().steps.clone()
    }

    pub fn evals(&self) -> Vec<EvalRecord> {
        self.board().evals.clone()
    }

    pub(crate) fn tuning_seconds(&self) -> f64 {
        self.board().tuning_seconds
    }

    pub(crate) fn begin(&self, phase: Phase) -> Result<()> {
        let mut board = self.board();
        if board.status.phase == Phase::Loading {
            board.last_done = Instant::now();
        }
        (board.status.phase, board.status.progress, board.phase_started) = (phase, 0.0, Instant::now());
        self.publish_or_stop(&mut board)
    }

    pub(crate) fn download(&self, share: f64) -> Result<()> {
        self.board().status.phase = Phase::Downloading;
        self.advance(share, None)
    }

    /// `tokens` is how many the phase has sampled.
    pub(crate) fn advance(&self, progress: f64, tokens: Option<usize>) -> Result<()> {
        let mut board = self.board();
        board.status.progress = progress;
        if let Some(tokens) = tokens {
            board.status.tokens_per_second = Some(tokens as f64 / board.phase_started.elapsed().as_secs_f64());
        }
        if board.last_published.elapsed() < STATUS_INTERVAL {
            return Ok(());
        }
        board.status.memory_bytes = self.0.engine.device().used_bytes();
        self.publish_or_stop(&mut board)
    }

    /// Time spent on tuning is left out of the rates.
    fn tune(&self, news: Tuning) -> Result<()> {
        let mut board = self.board();
        match news {
            Tuning::Began => board.tuning_depth += 1,
            Tuning::Reached(share) => board.status.progress = share,
            Tuning::Ended => board.tuning_depth -= 1,
        }
        if board.tuning.is_none() {
            board.tuning = Some((Instant::now(), board.status.phase, board.status.progress));
            (board.status.phase, board.status.progress) = (Phase::Tuning, 0.0);
        } else if board.tuning_depth == 0
            && let Some((started, phase, progress)) = board.tuning.take()
        {
            let spent = started.elapsed();
            (board.status.phase, board.status.progress) = (phase, progress);
            board.tuning_seconds += spent.as_secs_f64();
            board.phase_started += spent;
            board.last_done += spent;
        }
        self.publish_or_stop(&mut board)
    }

    pub(crate) fn step_done(&self, record: StepRecord) -> Result<()> {
        self.writer().map_or(Ok(()), |writer| writer.write_step(&record))?;
        let mut board = self.board();
        (board.status.step, board.last_done) = (record.step, Instant::now());
        (board.observe)(Event::Step(&record));
        board.steps.push(record);
        Ok(())
    }

    pub(crate) fn eval_done(&self, record: EvalRecord) -> Result<()> {
        self.writer().map_or(Ok(()), |writer| writer.write_eval(&record))?;
        let mut board = self.board();
        board.last_done = Instant::now();
        (board.observe)(Event::Eval(&record));
        board.evals.push(record);
        Ok(())
    }

    pub(crate) fn advise(&self, advice: String) {
        let mut board = self.board();
        (board.observe)(Event::Advice(&advice));
        board.status.advice.push(advice);
    }

    pub(crate) fn name_last_good_step(&self, step: Option<usize>) {
        self.board().status.last_good_step = step;
    }

    /// A device's panic may have passed through the lock, and the last status must still be written.
    fn board(&self) -> MutexGuard<'_, Board> {
        self.0.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn publish_or_stop(&self, board: &mut Board) -> Result<()> {
        let has_stop_file = self.writer().is_some_and(|writer| writer.folder().stop_requested());
        ensure!(!has_stop_file && !self.0.interrupted.load(Relaxed), Stopped);
        board.status.seconds_left = board.seconds_left();
        self.publish(board);
        Ok(())
    }

    /// A status only informs, so one that cannot be written ends nothing.
    fn publish(&self, board: &mut Board) {
        board.last_published = Instant::now();
        (board.observe)(Event::Status(&board.status));
        self.writer().and_then(|writer| writer.write_status(&board.status).ok());
    }
}
