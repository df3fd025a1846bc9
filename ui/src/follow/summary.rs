//! All of a run but its votes, and the list of recent runs.

use crate::cli::Cli;
use crate::task::{Fallible, Feed, worded};
use anyhow::Result;
use eframe::egui::Context;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use uopsd_core::naming::file_name;
use uopsd_core::run::{Choice, EvalRecord, Phase, Round, RunFolder, RunKind, Status, StepRecord};
use uopsd_core::settings::Settings;

const RECENT_RUNS: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Running,
    Stopping,
    Finished,
    Stopped,
    /// The trainer reported an error.
    Failed(String),
    /// It is gone without a word in the folder. Its log may say why.
    Died(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub folder: RunFolder,
    pub settings: Settings,
    pub state: State,
    pub status: Status,
    pub metrics: Vec<StepRecord>,
    pub evals: Vec<EvalRecord>,
    pub checkpoints: Vec<usize>,
    /// Only for a run that is followed, as making it reads an adapter. None if it has no good checkpoint.
    pub choice: Option<Choice>,
}

impl Summary {
    pub fn read(cli: &Cli, path: &Path) -> Result<Self> {
        let folder = RunFolder::open(path)?;
        // Asking on both sides of the status keeps a trainer that starts or ends meanwhile from looking dead.
        let (was_live, status) = (folder.is_live(), folder.status()?.unwrap_or_default());
        let state = match status.phase {
            _ if was_live || folder.is_live() => {
                if folder.stop_requested() {
                    State::Stopping
                } else {
                    State::Running
                }
            }
            Phase::Finished => State::Finished,
            Phase::Stopped => State::Stopped,
            Phase::Failed => State::Failed(status.error.clone().unwrap_or_default()),
            _ => State::Died(cli.last_error(folder.path())),
        };
        let (settings, metrics, evals) = (folder.settings()?, folder.metrics()?, folder.evals()?);
        Ok(Self { checkpoints: folder.checkpoints(), folder, settings, state, status, metrics, evals, choice: None })
    }

    pub fn follow(ctx: &Context, cli: &Cli, path: &Path) -> Feed<Fallible<Self>> {
        let (cli, path) = (cli.clone(), path.to_owned());
        let (mut chosen_from, mut choice) = (None, None);
        let mut read = move || {
            let run = Self::read(&cli, &path)?;
            let grounds =
                Some((run.checkpoints.clone(), run.metrics.len(), run.evals.len(), run.status.last_good_step));
            if grounds != chosen_from {
                (chosen_from, choice) = (grounds, run.folder.choose_checkpoint(None).ok());
            }
            Ok(Self { choice: choice.clone(), ..run })
        };
        Feed::spawn(ctx, Duration::from_millis(250), move |feed| feed.publish(worded(read())))
    }

    pub fn name(&self) -> String {
        file_name(self.folder.path())
    }

    pub fn model(&self) -> String {
        if self.is_demo() { "the demo model".into() } else { file_name(&self.settings.model) }
    }

    pub fn is_demo(&self) -> bool {
        self.folder.is_demo(&self.settings)
    }

    pub fn trains(&self) -> bool {
        self.folder.kind() == RunKind::Train
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Running | State::Stopping)
    }

    /// For each evaluated step, its one record, or the mean of its files.
    pub fn accuracy(&self) -> Vec<EvalRecord> {
        EvalRecord::by_step(&self.evals)
    }

    /// The checkpoint to show: the user's, or else the run's own choice. The run must have one.
    pub fn checkpoint(&self, chosen: Option<usize>) -> usize {
        let mut wanted = chosen.into_iter().chain(self.choice.as_ref().map(|choice| choice.step));
        wanted.find(|step| self.checkpoints.contains(step)).unwrap_or(self.checkpoints[0])
    }

    pub fn round_name(&self, round: Round) -> String {
        let Some(file) = round.eval_file else {
            return if self.trains() { format!("Step {}", round.step) } else { "Completions".into() };
        };
        let of = match round.step {
            0 => "Evaluation of the base".into(),
            _ if !self.trains() => "Evaluation of the adapter".into(),
            step => format!("Evaluation at step {step}"),
        };
        let files = &self.settings.eval_problems;
        match files.get(file.wrapping_sub(1)) {
            _ if files.len() + usize::from(self.settings.holdout > 0) <= 1 => of,
            Some(path) => format!("{of}, {}", file_name(path)),
            None => format!("{of}, held out"),
        }
    }
}

#[derive(PartialEq)]
pub struct Recent {
    pub summary: Summary,
    pub changed: SystemTime,
}

/// The app's own runs, those in `runs/` where the command line puts them, and `opened`; live ones first, then the newest.
pub fn recent(ctx: &Context, cli: &Cli, opened: Vec<PathBuf>) -> Feed<Vec<Recent>> {
    let cli = cli.clone();
    Feed::spawn(ctx, Duration::from_secs(1), move |feed| {
        let entries = [cli.runs(), "runs".into()].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        let paths = entries.map(|entry| entry.path()).chain(opened.iter().cloned()).flat_map(std::path::absolute);
        let mut dated: Vec<_> =
            paths.filter_map(|path| Some((Reverse(path.metadata().ok()?.modified().ok()?), path))).collect();
        dated.sort();
        dated.dedup();
        let runs = dated
            .into_iter()
            .filter_map(|(Reverse(changed), path)| Some(Recent { summary: Summary::read(&cli, &path).ok()?, changed }));
        let mut runs: Vec<Recent> = runs.take(RECENT_RUNS).collect();
        runs.sort_by_cached_key(|run| run.summary.is_live().then(|| run.summary.name()).ok_or(()));
        feed.publish(runs);
    })
}
