//! The run folder: all that a trainer produces, and the only link between it and anything that watches.
//!
//! Anyone may read a [`RunFolder`]. Only the one [`RunWriter`] that holds its lock changes it.

mod anchor;
pub mod checkpoints;
mod choice;
pub mod collapse;
mod files;
mod inputs;
mod records;
mod tensorboard;
mod writer;

pub use choice::Choice;
pub use files::{json_lines, read_lines, rename, replace, visit_lines};
pub use inputs::{Inputs, Split};
pub use records::{EvalRecord, Manifest, Phase, RunKind, Status, StepRecord};
pub use writer::RunWriter;

use crate::{settings::Settings, vote::Vote};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

pub const FORMAT_VERSION: u32 = 1;

/// What to say wherever the demo's figures appear.
pub const DEMO_CAVEAT: &str = "The demo model is built to slip at random, and greedy decoding already solves its task: \
    this shows that the loop works, not that the method helps a real model.";

const MANIFEST: &str = "run.json";
const CONFIG: &str = "config.toml";
const INPUTS: &str = "inputs.json";
const SPLIT: &str = "split.json";
const STATUS: &str = "status.json";
const METRICS: &str = "metrics.jsonl";
const EVALS: &str = "evals.jsonl";
const STOP: &str = "stop";
const LOCK: &str = "lock";
const CHECKPOINTS: &str = "checkpoints";
const VOTES: &str = "votes";
const EVAL_VOTES: &str = "eval-votes";
const PENDING: &str = "pending";
const TENSORBOARD: &str = "tensorboard";
const DEMO_MODEL: &str = "model";

/// Marks a folder as an export.
pub const EXPORT_MANIFEST: &str = "uopsd-export.json";

#[derive(Clone, Debug, PartialEq)]
pub struct RunFolder {
    path: PathBuf,
    kind: RunKind,
    /// None if it does not say.
    is_demo: Option<bool>,
}

/// One set of votes. Rounds sort in the order they happen in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Round {
    pub step: usize,
    /// For an evaluation, its file, from 1.
    pub eval_file: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RoundFile {
    pub round: Round,
    /// JSON lines of [`Vote`].
    pub path: PathBuf,
    /// It grows as problems finish, in any order, and is removed once the whole round has been written.
    pub is_pending: bool,
}

impl Round {
    pub fn training(step: usize) -> Self {
        Self { step, eval_file: None }
    }

    fn relative_path(self) -> PathBuf {
        match self.eval_file {
            None => Path::new(VOTES).join(format!("step-{:06}.jsonl", self.step)),
            Some(file) => Path::new(EVAL_VOTES).join(format!("step-{:06}-{file}.jsonl", self.step)),
        }
    }

    fn named(name: &str) -> Option<Self> {
        let mut numbers = name.strip_prefix("step-")?.strip_suffix(".jsonl")?.split('-').map(str::parse);
        Some(Self { step: numbers.next()?.ok()?, eval_file: numbers.next().transpose().ok()? })
    }
}

impl RunFolder {
    pub fn open(path: &Path) -> Result<Self> {
        let manifest: Manifest = files::read_json(&path.join(MANIFEST))?
            .with_context(|| format!("{} is not a run folder: it has no {MANIFEST}", path.display()))?;
        ensure!(
            manifest.format <= FORMAT_VERSION,
            "{} was made by uopsd {}, in a newer format; upgrade uopsd",
            path.display(),
            manifest.uopsd
        );
        Ok(Self { path: std::path::absolute(path)?, kind: manifest.kind, is_demo: manifest.demo })
    }

    /// Whether `path` is meant as a run folder, readable or not.
    pub fn is_at(path: &Path) -> bool {
        path.join(MANIFEST).is_file()
    }

    /// Whether a run keeps something of its own under this name, or may come to.
    pub fn reserves(name: &str) -> bool {
        let files = [MANIFEST, CONFIG, INPUTS, SPLIT, STATUS, METRICS, EVALS, STOP, LOCK];
        let folders = [CHECKPOINTS, VOTES, EVAL_VOTES, PENDING, TENSORBOARD];
        files.iter().chain(&folders).any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Refuses a `path` that holds anything.
    pub fn check_unused(path: &Path) -> Result<()> {
        let is_unused = !path.exists() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        let remedy = if Self::open(path).is_ok() { ", or continue it with `uopsd resume`" } else { "" };
        ensure!(
            is_unused,
            "{} already exists and is not an empty folder; choose another --out{remedy}",
            path.display()
        );
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn kind(&self) -> RunKind {
        self.kind
    }

    /// The model and problems that a demo run holds are found in it, wherever it has been moved to.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::from_run_config(&self.path.join(CONFIG))?;
        if let Some(former) = self.former_demo_folder(&settings) {
            settings.model = self.path.join(DEMO_MODEL).display().to_string();
            for file in settings.problems.iter_mut().chain(&mut settings.eval_problems) {
                if let Some(name) = file.to_str().and_then(|file| file.strip_prefix(&former)) {
                    *file = self.path.join(name);
                }
            }
        }
        settings.check().with_context(|| format!("in {}", self.path.join(CONFIG).display()))?;
        Ok(settings)
    }

    /// Where a demo run lay when it wrote `settings`, as text, since the path may be another system's.
    fn former_demo_folder(&self, settings: &Settings) -> Option<String> {
        let former = settings.model.strip_suffix(DEMO_MODEL).filter(|folder| folder.ends_with(['/', '\\']))?;
        let model = self.path.join(DEMO_MODEL);
        // Earlier releases do not say, and any run may have been given a folder of that name since.
        let holds_its_problems = || {
            let files = settings.problems.iter().chain(&settings.eval_problems);
            files.filter_map(|file| file.to_str()?.strip_prefix(former)).any(|name| self.path.join(name).is_file())
        };
        let is_demo = self.is_demo.unwrap_or_else(holds_its_problems);
        (is_demo && model.is_dir() && !model.join(EXPORT_MANIFEST).exists()).then(|| former.into())
    }

    /// Only the demo keeps its model in its folder.
    pub fn is_demo(&self, settings: &Settings) -> bool {
        Path::new(&settings.model) == self.path.join(DEMO_MODEL)
    }

    /// None before the trainer has written one.
    pub fn status(&self) -> Result<Option<Status>> {
        Ok(read_lines(&self.path.join(STATUS))?.pop())
    }

    pub fn metrics(&self) -> Result<Vec<StepRecord>> {
        read_lines(&self.path.join(METRICS))
    }

    pub fn evals(&self) -> Result<Vec<EvalRecord>> {
        read_lines(&self.path.join(EVALS))
    }

    /// In order, the one in progress included.
    pub fn rounds(&self) -> Vec<RoundFile> {
        let mut files = Vec::new();
        // A round that ends meanwhile is then listed twice, and not missed.
        for (root, is_pending) in [(self.path.join(PENDING), true), (self.path.clone(), false)] {
            let names = names_in(&root.join(VOTES)).chain(names_in(&root.join(EVAL_VOTES)));
            let rounds = names.filter_map(|name| Round::named(&name));
            files.extend(rounds.map(|round| RoundFile { round, path: root.join(round.relative_path()), is_pending }));
        }
        files.sort_by_key(|file| (file.round, file.is_pending));
        files.dedup_by_key(|file| file.round);
        files
    }

    /// Those of `round` that are done: all, some or none.
    pub fn votes(&self, round: Round) -> Result<Vec<Vote>> {
        let whole = self.path.join(round.relative_path());
        read_lines(&if whole.exists() { whole } else { self.pending(round) })
    }

    /// Whether a process is working on it. The system releases a dead one's lock.
    pub fn is_live(&self) -> bool {
        File::open(self.path.join(LOCK))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn request_stop(&self) -> Result<()> {
        files::append(&self.path.join(STOP), b"").map(drop)
    }

    pub fn stop_requested(&self) -> bool {
        self.path.join(STOP).exists()
    }

    fn pending(&self, round: Round) -> PathBuf {
        self.path.join(PENDING).join(round.relative_path())
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}
