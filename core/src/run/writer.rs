//! Writing a run folder. Whatever moment the process dies at, the folder can be read, and rewound to a checkpoint.

use super::files::{PARTIAL, append, json_lines, read_lines, rename, replace_then, sync};
use super::{CHECKPOINTS, CONFIG, EVAL_VOTES, EVALS, INPUTS, LOCK, MANIFEST, METRICS, PENDING, SPLIT, STATUS, STOP};
use super::{EvalRecord, FORMAT_VERSION, Inputs, Manifest, Round, RunFolder, RunKind, Split, Status, StepRecord};
use super::{TENSORBOARD, VOTES, anchor::Anchor, checkpoints::write_checksums, names_in, tensorboard};
use crate::{settings::Settings, vote::Vote};
use anyhow::{Context, Result, bail};
use serde_json::Value;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A watcher holds the lock for an instant to see whether it is free, so a writer tries more than once.
const LOCK_ATTEMPTS: usize = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// It follows a folder that is renamed.
pub struct RunWriter {
    /// Where it was at first.
    folder: RunFolder,
    anchor: Anchor,
    _lock: File,
}

impl RunWriter {
    /// Claims a new or empty folder. `prepare` may put files there before it becomes a run.
    pub fn create(path: &Path, kind: RunKind, prepare: impl FnOnce(&Path) -> Result<Settings>) -> Result<Self> {
        RunFolder::check_unused(path)?;
        fs::create_dir_all(path).with_context(|| format!("cannot start a run in {}", path.display()))?;
        let mut writer = Self::lock(RunFolder { path: std::path::absolute(path)?, kind, is_demo: None })?;
        // Another writer may have come and gone while this one waited.
        if path.join(MANIFEST).exists() {
            RunFolder::check_unused(path)?;
        }
        let begin = || {
            let settings = prepare(writer.folder.path())?;
            let demo = Some(writer.folder.is_demo(&settings));
            writer.folder.is_demo = demo;
            writer.write_config(&settings)?;
            let manifest = Manifest { format: FORMAT_VERSION, uopsd: env!("CARGO_PKG_VERSION").into(), kind, demo };
            writer.replace(MANIFEST, &json_lines([manifest])?)
        };
        // The folder was empty, so all that it holds is this attempt's.
        begin().inspect_err(|_| names_in(path).for_each(|name| drop(remove(&path.join(name)))))?;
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
        let (lock, anchor) = (lock.with_context(cannot)?, Anchor::new(&folder.path).with_context(cannot)?);
        for _ in 0..LOCK_ATTEMPTS {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { folder, anchor, _lock: lock }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
            }
        }
        bail!("another uopsd is working on {}; stop it first", folder.path.display())
    }

    /// Where it is now, so ask again for each use.
    pub fn folder(&self) -> RunFolder {
        self.find().unwrap_or_else(|_| self.folder.clone())
    }

    fn find(&self) -> Result<RunFolder> {
        let path = self.anchor.find(&self.folder.path).with_context(|| {
            format!("the run's folder {} was deleted, or moved to another disk", self.folder.path.display())
        })?;
        Ok(RunFolder { path, ..self.folder.clone() })
    }

    /// Does `work` in the folder, and again if the folder was renamed under it.
    pub fn within<T>(&self, work: impl Fn(&RunFolder) -> Result<T>) -> Result<T> {
        loop {
            let folder = self.find()?;
            match work(&folder) {
                Err(_) if self.find()? != folder => {}
                done => return done,
            }
        }
    }

    pub fn write_config(&self, settings: &Settings) -> Result<()> {
        self.replace(CONFIG, toml::to_string(settings)?.as_bytes())
    }

    /// The split goes first, as inputs without one mark a run of an earlier release.
    pub fn write_inputs(&self, inputs: &Inputs, split: &Split) -> Result<()> {
        self.replace(SPLIT, &json_lines([split])?)?;
        self.replace(INPUTS, &json_lines([inputs])?)
    }

    /// It changes several times a second, so it does not wait for the disk.
    pub fn write_status(&self, status: &Status) -> Result<()> {
        self.within(|folder| replace_then(&folder.path.join(STATUS), &json_lines([status])?, |_| Ok(())))
    }

    /// Adds one finished problem to a round in progress.
    pub fn write_pending(&self, round: Round, vote: &Vote) -> Result<()> {
        self.append(Path::new(PENDING).join(round.relative_path()), &json_lines([vote])?).map(drop)
    }

    /// A round's votes go before its record, so that whatever a log lists is whole.
    pub fn write_votes(&self, round: Round, votes: &[Vote]) -> Result<()> {
        self.replace(round.relative_path(), &json_lines(votes)?)?;
        remove(&self.find()?.pending(round))
    }

    pub fn write_step(&self, record: &StepRecord) -> Result<()> {
        self.log(METRICS, record, &tensorboard::step(record, SystemTime::now()))
    }

    pub fn write_eval(&self, record: &EvalRecord) -> Result<()> {
        self.log(EVALS, record, &tensorboard::eval(record, SystemTime::now()))
    }

    /// `fill` writes into a folder that takes the checkpoint's name only once it is complete.
    pub fn write_checkpoint(&self, step: usize, fill: impl Fn(&Path) -> Result<()>) -> Result<()> {
        self.within(|folder| {
            let (relative, whole) = (Path::new(CHECKPOINTS).join(PARTIAL), folder.checkpoint(step));
            let partial = folder.path.join(&relative);
            let write = || -> Result<()> {
                make_folders(folder, &relative)?;
                fill(&partial)?;
                write_checksums(&partial)?;
                names_in(&partial).try_for_each(|name| sync(&partial.join(name)))?;
                Ok(rename(&partial, &whole)?)
            };
            write().inspect_err(|_| drop(remove(&partial))).with_context(|| format!("cannot write {}", whole.display()))
        })
    }

    pub fn remove_checkpoint(&self, step: usize) -> Result<()> {
        // It loses its name first, so that no half of it is ever listed.
        let partial = Path::new(CHECKPOINTS).join(PARTIAL);
        self.within(|folder| Ok(rename(&folder.checkpoint(step), &folder.path.join(&partial))?))?;
        remove(&self.find()?.path.join(partial))
    }

    /// Keeps a damaged checkpoint under a name that is not listed, and returns that.
    pub fn set_aside(&self, step: usize) -> Result<PathBuf> {
        self.within(|folder| {
            let damaged = folder.checkpoint(step);
            let mut names = (1..).map(|number| damaged.with_extension(format!("damaged-{number}")));
            let aside = names.find(|name| !name.exists()).expect("the numbers do not end");
            rename(&damaged, &aside).with_context(|| format!("cannot move {}", damaged.display()))?;
            Ok(aside)
        })
    }

    /// Drops the rounds after `step`, which are to be done again, and whatever a crash left unfinished.
    pub fn rewind(&self, step: usize) -> Result<()> {
        let run = self.find()?;
        for folder in ["", CHECKPOINTS, VOTES, EVAL_VOTES].map(|name| run.path.join(name)) {
            let is_leftover = |name: &String| name == PARTIAL || name.contains(&format!("{PARTIAL}-"));
            names_in(&folder).filter(is_leftover).try_for_each(|name| remove(&folder.join(name)))?;
        }
        // As plain JSON, so that fields which this version does not know stay.
        let keep_rows = |path: &Path, is_kept: &dyn Fn(&Value) -> bool| {
            if path.exists() {
                replace_then(path, &json_lines(read_lines(path)?.into_iter().filter(is_kept))?, File::sync_all)
            } else {
                Ok(())
            }
        };
        for log in [METRICS, EVALS] {
            keep_rows(&run.path.join(log), &|row| row["step"].as_u64().is_some_and(|other| other <= step as u64))?;
        }
        for file in run.rounds() {
            if file.round.step > step {
                remove(&file.path)?;
            }
            match file.is_pending && file.round.step <= step {
                true => keep_rows(&file.path, &|_| true)?,
                false => remove(&run.pending(file.round))?,
            }
        }
        self.rebuild_events(&run)
    }

    fn rebuild_events(&self, run: &RunFolder) -> Result<()> {
        let time_of = |round: Round| {
            let written = fs::metadata(run.path.join(round.relative_path())).and_then(|file| file.modified());
            written.unwrap_or_else(|_| SystemTime::now())
        };
        let (metrics, evals) = (run.metrics()?, run.evals()?);
        let steps = metrics.iter().flat_map(|record| tensorboard::step(record, time_of(Round::training(record.step))));
        let evals = evals
            .iter()
            .flat_map(|record| tensorboard::eval(record, time_of(Round { step: record.step, eval_file: Some(1) })));
        self.replace(Path::new(TENSORBOARD).join(tensorboard::FILE), &Vec::from_iter(steps.chain(evals)))
    }

    fn log(&self, name: &str, record: &impl serde::Serialize, event: &[u8]) -> Result<()> {
        self.append(name, &json_lines([record])?)?.sync_all().with_context(|| format!("cannot write {name}"))?;
        self.append(Path::new(TENSORBOARD).join(tensorboard::FILE), event).map(drop)
    }

    fn replace(&self, file: impl AsRef<Path>, content: &[u8]) -> Result<()> {
        self.within(|folder| replace_then(&place_for(folder, file.as_ref())?, content, File::sync_all))
    }

    fn append(&self, file: impl AsRef<Path>, content: &[u8]) -> Result<File> {
        self.within(|folder| append(&place_for(folder, file.as_ref())?, content))
    }
}

fn place_for(run: &RunFolder, file: &Path) -> Result<PathBuf> {
    make_folders(run, file.parent().expect("a file has a folder"))?;
    Ok(run.path.join(file))
}

/// Never the run's own folder, which would make a second run of one that has just been renamed.
fn make_folders(run: &RunFolder, relative: &Path) -> Result<()> {
    let mut path = run.path.clone();
    relative.iter().try_for_each(|name| {
        path.push(name);
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made.with_context(|| format!("cannot write {}", path.display())),
        }
    })
}

/// A file or a folder, if it is there.
fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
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
    #[cfg(unix)]
    fn a_renamed_folder_is_followed_and_a_deleted_one_is_not_made_again() {
        let place = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| place.path().join(name));
        let writer = create(&first).unwrap();
        let rename_meanwhile = |partial: &Path| {
            fs::rename(&first, &second).ok();
            Ok(fs::write(partial.join("file"), "")?)
        };
        writer.write_checkpoint(0, rename_meanwhile).unwrap();
        let other = create(&first).unwrap();
        writer.write_step(&StepRecord::default()).unwrap();
        let moved = RunFolder::open(&second).unwrap();
        assert_eq!((moved.checkpoints(), moved.metrics().unwrap().len()), (vec![0], 1));
        assert_eq!(other.folder().metrics().unwrap(), []);

        fs::remove_dir_all(&second).unwrap();
        assert!(writer.write_step(&StepRecord::default()).unwrap_err().to_string().contains("was deleted"));
        assert!(!second.exists());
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
