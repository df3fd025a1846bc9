//! Writing a run folder. Whatever moment the process dies at, the folder can be read, and rewound to a checkpoint.

use super::files::{PARTIAL, append, json_lines, read_lines, replace, replace_then, sync};
use super::{CHECKPOINTS, CONFIG, EVAL_VOTES, EVALS, LOCK, MANIFEST, METRICS, STATUS, STOP, VOTES};
use super::{EvalRecord, FORMAT_VERSION, Manifest, Round, RunFolder, RunKind, Status, StepRecord};
use super::{names_in, tensorboard};
use crate::{settings::Settings, vote::Vote};
use anyhow::{Context, Result, bail};
use serde_json::Value;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A watcher holds the lock for an instant to see whether it is free, so a writer tries more than once.
const LOCK_ATTEMPTS: usize = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

pub struct RunWriter {
    folder: RunFolder,
    _lock: File,
}

impl RunWriter {
    /// Claims a new or empty folder. `prepare` may put files there before it becomes a run.
    pub fn create(path: &Path, kind: RunKind, prepare: impl FnOnce(&Path) -> Result<Settings>) -> Result<Self> {
        RunFolder::check_unused(path)?;
        fs::create_dir_all(path).with_context(|| format!("cannot start a run in {}", path.display()))?;
        let writer = Self::lock(RunFolder { path: std::path::absolute(path)?, kind })?;
        // Another writer may have come and gone while this one waited.
        if path.join(MANIFEST).exists() {
            RunFolder::check_unused(path)?;
        }
        let manifest = Manifest { format: FORMAT_VERSION, uopsd: env!("CARGO_PKG_VERSION").into(), kind };
        prepare(writer.folder.path())
            .and_then(|settings| writer.write_config(&settings))
            .and_then(|()| replace(&path.join(MANIFEST), &json_lines([manifest])?))
            // The folder was empty, so all that it holds is this attempt's.
            .inspect_err(|_| names_in(path).for_each(|name| drop(remove(&path.join(name)))))?;
        Ok(writer)
    }

    /// Takes over a run that no process is working on, and withdraws an earlier request to stop.
    pub fn reopen(folder: RunFolder) -> Result<Self> {
        let writer = Self::lock(folder)?;
        remove(&writer.folder.path.join(STOP))?;
        Ok(writer)
    }

    fn lock(folder: RunFolder) -> Result<Self> {
        let cannot = || format!("cannot lock {}", folder.path.display());
        let lock = OpenOptions::new().create(true).truncate(false).write(true).open(folder.path.join(LOCK));
        let lock = lock.with_context(cannot)?;
        for _ in 0..LOCK_ATTEMPTS {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { folder, _lock: lock }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
            }
        }
        bail!("another uopsd is working on {}; stop it first", folder.path.display())
    }

    pub fn folder(&self) -> &RunFolder {
        &self.folder
    }

    pub fn write_config(&self, settings: &Settings) -> Result<()> {
        replace(&self.folder.path.join(CONFIG), toml::to_string(settings)?.as_bytes())
    }

    /// It changes several times a second, so it does not wait for the disk.
    pub fn write_status(&self, status: &Status) -> Result<()> {
        replace_then(&self.folder.path.join(STATUS), &json_lines([status])?, |_| Ok(()))
    }

    /// Adds one finished problem to a round in progress.
    pub fn write_pending(&self, round: Round, vote: &Vote) -> Result<()> {
        append(&self.folder.pending(round), &json_lines([vote])?)
    }

    /// A round's votes go before its record, so that whatever a log lists is whole.
    pub fn write_votes(&self, round: Round, votes: &[Vote]) -> Result<()> {
        replace(&self.folder.path.join(round.relative_path()), &json_lines(votes)?)?;
        remove(&self.folder.pending(round))
    }

    pub fn write_step(&self, record: &StepRecord) -> Result<()> {
        self.log(METRICS, record)?;
        append(&self.folder.path.join(tensorboard::FILE), &tensorboard::step(record, SystemTime::now()))
    }

    pub fn write_eval(&self, record: &EvalRecord) -> Result<()> {
        self.log(EVALS, record)?;
        append(&self.folder.path.join(tensorboard::FILE), &tensorboard::eval(record, SystemTime::now()))
    }

    /// `fill` writes into a folder that takes the checkpoint's name only once it is complete.
    pub fn write_checkpoint(&self, step: usize, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (partial, whole) = (self.folder.path.join(CHECKPOINTS).join(PARTIAL), self.folder.checkpoint(step));
        let write = || -> Result<()> {
            fs::create_dir_all(&partial)?;
            fill(&partial)?;
            names_in(&partial).try_for_each(|name| sync(&partial.join(name)))?;
            Ok(fs::rename(&partial, &whole)?)
        };
        write().inspect_err(|_| drop(remove(&partial))).with_context(|| format!("cannot write {}", whole.display()))
    }

    pub fn remove_checkpoint(&self, step: usize) -> Result<()> {
        // It loses its name first, so that no half of it is ever listed.
        let partial = self.folder.path.join(CHECKPOINTS).join(PARTIAL);
        fs::rename(self.folder.checkpoint(step), &partial)?;
        remove(&partial)
    }

    /// Drops the rounds after `step`, which are to be done again, and whatever a crash left unfinished.
    pub fn rewind(&self, step: usize) -> Result<()> {
        let root = &self.folder.path;
        for folder in ["", CHECKPOINTS, VOTES, EVAL_VOTES].map(|name| root.join(name)) {
            let is_leftover = |name: &String| name == PARTIAL || name.contains(&format!("{PARTIAL}-"));
            names_in(&folder).filter(is_leftover).try_for_each(|name| remove(&folder.join(name)))?;
        }
        // As plain JSON, so that fields which this version does not know stay.
        let keep_until_step = |path: &Path, is_kept: &dyn Fn(&Value) -> bool| {
            if path.exists() {
                replace(path, &json_lines(read_lines(path)?.into_iter().filter(is_kept))?)
            } else {
                Ok(())
            }
        };
        for log in [METRICS, EVALS] {
            keep_until_step(&root.join(log), &|row| row["step"].as_u64().is_some_and(|other| other <= step as u64))?;
        }
        for file in self.folder.rounds() {
            if file.round.step > step {
                remove(&file.path)?;
            }
            match file.is_pending && file.round.step <= step {
                true => keep_until_step(&file.path, &|_| true)?,
                false => remove(&self.folder.pending(file.round))?,
            }
        }
        self.rebuild_events()
    }

    fn rebuild_events(&self) -> Result<()> {
        let time_of = |round: Round| {
            let written = fs::metadata(self.folder.path.join(round.relative_path())).and_then(|file| file.modified());
            written.unwrap_or_else(|_| SystemTime::now())
        };
        let (metrics, evals) = (self.folder.metrics()?, self.folder.evals()?);
        let steps = metrics.iter().flat_map(|record| tensorboard::step(record, time_of(Round::training(record.step))));
        let evals = evals
            .iter()
            .flat_map(|record| tensorboard::eval(record, time_of(Round { step: record.step, eval_file: Some(1) })));
        replace(&self.folder.path.join(tensorboard::FILE), &Vec::from_iter(steps.chain(evals)))
    }

    fn log(&self, name: &str, record: &impl serde::Serialize) -> Result<()> {
        let path = self.folder.path.join(name);
        append(&path, &json_lines([record])?)?;
        sync(&path).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A file or a folder, if it is there.
fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vote::tests::vote_on;

    fn create(path: &Path) -> Result<RunWriter> {
        RunWriter::create(path, RunKind::Train, |_| Ok(Settings::default()))
    }

    #[test]
    fn a_run_is_never_overwritten_and_has_one_writer() {
        let place = tempfile::tempdir().unwrap();
        let (writer, folder) = (create(place.path()).unwrap(), RunFolder::open(place.path()).unwrap());
        assert!(create(place.path()).err().unwrap().to_string().contains("already exists"));
        assert!(folder.is_live());
        assert!(RunWriter::reopen(folder.clone()).err().unwrap().to_string().contains("another uopsd"));
        drop(writer);
        assert!(!folder.is_live() && RunWriter::reopen(folder).is_ok());
    }

    #[test]
    fn a_failed_checkpoint_does_not_appear() {
        let place = tempfile::tempdir().unwrap();
        let writer = create(place.path()).unwrap();
        assert!(writer.write_checkpoint(3, |_| bail!("disk full")).is_err());
        assert_eq!(names_in(&place.path().join(CHECKPOINTS)).count(), 0);
    }

    #[test]
    fn rewinding_keeps_the_evaluation_in_progress_and_drops_later_steps() {
        let place = tempfile::tempdir().unwrap();
        let (writer, votes) = (create(place.path()).unwrap(), [vote_on("1 2", None, &Settings::default())]);
        for step in [1, 2] {
            writer.write_votes(Round::training(step), &votes).unwrap();
            writer.write_step(&StepRecord::of(step, &votes)).unwrap();
        }
        let (folder, evaluation) = (writer.folder(), Round { step: 1, eval_file: Some(1) });
        for round in [evaluation, Round::training(3)] {
            writer.write_pending(round, &votes[0]).unwrap();
            append(&folder.pending(round), b"{\"id").unwrap();
        }
        writer.rewind(1).unwrap();
        writer.write_pending(evaluation, &votes[0]).unwrap();
        assert_eq!(Vec::from_iter(folder.rounds().iter().map(|file| file.round)), [Round::training(1), evaluation]);
        assert_eq!((folder.metrics().unwrap().len(), folder.votes(evaluation).unwrap().len()), (1, 2));
    }
}
