//! The run folder: all that a trainer produces, and the only link between it and anything that watches.

mod records;

pub use records::{EvalRecord, Manifest, Phase, Status, StepRecord};

use crate::{settings::Settings, vote::Vote};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct RunFolder {
    path: PathBuf,
}

impl RunFolder {
    /// Refuses a `path` that holds anything.
    pub fn check_unused(path: &Path) -> Result<()> {
        let is_unused = !path.exists() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_unused, "{} already exists and is not an empty folder; choose another --out", path.display());
        Ok(())
    }

    /// Claims a new or empty folder.
    pub fn create(path: &Path) -> Result<Self> {
        Self::check_unused(path)?;
        let manifest = Manifest { format: FORMAT_VERSION, uopsd: env!("CARGO_PKG_VERSION").into() };
        let line = json_lines([manifest])?;
        // Of two trainers that race for the folder, only one can create the manifest.
        fs::create_dir_all(path)
            .and_then(|()| File::create_new(path.join("run.json"))?.write_all(&line))
            .with_context(|| format!("cannot start a run in {}", path.display()))?;
        Ok(Self { path: std::path::absolute(path)? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn checkpoint(&self, step: usize) -> PathBuf {
        self.path.join("checkpoints").join(format!("step-{step:06}"))
    }

    pub fn stop_requested(&self) -> bool {
        self.path.join("stop").exists()
    }

    pub fn write_config(&self, settings: &Settings) -> Result<()> {
        replace(&self.path.join("config.toml"), toml::to_string(settings)?.as_bytes())
    }

    pub fn write_status(&self, status: &Status) -> Result<()> {
        replace(&self.path.join("status.json"), &json_lines([status])?)
    }

    /// The votes go first, so that a step listed in `metrics.jsonl` is whole.
    pub fn write_step(&self, record: &StepRecord, votes: &[Vote]) -> Result<()> {
        replace(&self.path.join("votes").join(format!("step-{:06}.jsonl", record.step)), &json_lines(votes)?)?;
        self.append("metrics.jsonl", record)
    }

    /// `file_number` counts the evaluation files from 1.
    pub fn write_eval(&self, record: &EvalRecord, file_number: usize, votes: &[Vote]) -> Result<()> {
        let name = format!("step-{:06}-{file_number}.jsonl", record.step);
        replace(&self.path.join("eval-votes").join(name), &json_lines(votes)?)?;
        self.append("evals.jsonl", record)
    }

    /// `fill` writes into a folder that takes the checkpoint's name only once it is complete.
    pub fn write_checkpoint(&self, step: usize, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (partial, whole) = (self.path.join("checkpoints").join(".partial"), self.checkpoint(step));
        let write = || -> Result<()> {
            fs::create_dir_all(&partial)?;
            fill(&partial)?;
            Ok(fs::rename(&partial, &whole)?)
        };
        write().with_context(|| format!("cannot write {}", whole.display()))
    }

    fn append(&self, name: &str, record: &impl Serialize) -> Result<()> {
        let (path, line) = (self.path.join(name), json_lines([record])?);
        let file = OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(&line)).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn json_lines(rows: impl IntoIterator<Item = impl Serialize>) -> Result<Vec<u8>> {
    let mut text = String::new();
    for row in rows {
        text += &serde_json::to_string(&row)?;
        text.push('\n');
    }
    // Python's `splitlines` also breaks at these, and JSON allows them unescaped.
    let escaped = text.replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    Ok(escaped.into_bytes())
}

/// Writes a file so that a reader sees either the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        fs::create_dir_all(path.parent().expect("a file has a folder"))?;
        let partial = path.with_extension(format!("partial-{}", std::process::id()));
        fs::write(&partial, content)?;
        fs::rename(partial, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_never_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        RunFolder::create(folder.path()).unwrap();
        assert!(RunFolder::create(folder.path()).unwrap_err().to_string().contains("already exists"));
    }

    #[test]
    fn a_failed_checkpoint_does_not_appear() {
        let folder = tempfile::tempdir().unwrap();
        let run = RunFolder::create(folder.path()).unwrap();
        assert!(run.write_checkpoint(3, |_| anyhow::bail!("disk full")).is_err());
        assert!(!run.checkpoint(3).exists());
    }

    #[test]
    fn unicode_line_breaks_stay_inside_their_line() {
        let line = String::from_utf8(json_lines(["a\u{2028}b\u{85}"]).unwrap()).unwrap();
        assert!(line.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), "a\u{2028}b\u{85}");
    }
}
