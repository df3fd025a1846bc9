//! What is exported: an adapter, its base model, and the run that made it if there is one.

use super::Request;
use crate::experiment::is_another_model;
use crate::formats::peft::{self, StoredAdapter};
use crate::formats::source::Source;
use crate::model::config::ModelConfig;
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use uopsd_core::naming::file_name;
use uopsd_core::run::{EvalRecord, RunFolder};
use uopsd_core::settings::Settings;

pub struct Origin {
    pub adapter: StoredAdapter,
    pub source: Source,
    pub config: ModelConfig,
    pub step: Option<usize>,
    pub run: Option<Run>,
    adapter_folder: PathBuf,
}

pub struct Run {
    pub folder: RunFolder,
    pub settings: Settings,
    pub evals: Vec<EvalRecord>,
}

impl Origin {
    pub fn find(request: &Request) -> Result<Self> {
        let (adapter_folder, run, step) = locate(&request.run, request.step)?;
        let run = run.as_ref().map(Run::read).transpose()?;
        let model = match (&request.model, &run) {
            (Some(model), _) => model.clone(),
            (None, Some(run)) => run.settings.model.clone(),
            (None, None) => peft::base_model(&adapter_folder)?.context("the adapter names no model; give --model")?,
        };
        let source = match Source::new(&model) {
            Ok(Source::Random(_)) => bail!("`{model}` has no files, so nothing can be exported for it"),
            Err(_) if request.model.is_none() => bail!("the base model {model} is not there; give --model"),
            source => source?,
        };
        let config = source.config()?;
        let adapter = StoredAdapter::open(&adapter_folder, &config)?;
        Ok(Self { adapter, source, config, step, run, adapter_folder })
    }

    /// Whether the base's files differ from those that the run trained. Only `--model` allows that.
    pub fn check_base(&self, request: &Request) -> Result<bool> {
        let has_changed = self.run.as_ref().map_or(Ok(false), |run| is_another_model(&run.folder, &self.source))?;
        ensure!(
            !has_changed || request.model.is_some(),
            "the model {} has changed since the run began; restore it, or name it with --model to use it anyway",
            self.source.name()
        );
        Ok(has_changed)
    }

    /// The base as an export names it: a Hugging Face id, or a folder's name without its path.
    pub fn base_name(&self) -> String {
        match &self.source {
            Source::Folder(path) => file_name(path),
            source => source.name(),
        }
    }

    /// Whether the student thought before it answered; None outside a run.
    pub fn thinking(&self) -> Option<bool> {
        self.run.as_ref().map(|run| run.settings.student_thinking)
    }

    /// The folders that are read.
    pub fn folders(&self) -> Vec<&Path> {
        match &self.source {
            Source::Folder(base) => vec![&self.adapter_folder, base],
            _ => vec![&self.adapter_folder],
        }
    }
}

impl Run {
    fn read(folder: &RunFolder) -> Result<Self> {
        Ok(Self { folder: folder.clone(), settings: folder.settings()?, evals: folder.evals()? })
    }
}

/// The adapter's folder, with its run and step if it has them.
fn locate(path: &Path, step: Option<usize>) -> Result<(PathBuf, Option<RunFolder>, Option<usize>)> {
    ensure!(path.is_dir(), "{} is not a folder; give a run, a checkpoint or a PEFT adapter", path.display());
    if !path.join(peft::CONFIG).exists() {
        let run = RunFolder::open(path)?;
        let step = choose_step(&run, step)?;
        return Ok((run.checkpoint(step), Some(run), Some(step)));
    }
    let whole = path.canonicalize()?;
    let run = whole.ancestors().nth(2).and_then(|folder| RunFolder::open(folder).ok());
    let own_step = run.as_ref().and_then(|run| {
        let is_this = |step: &usize| run.checkpoint(*step).canonicalize().is_ok_and(|folder| folder == whole);
        run.checkpoints().into_iter().find(is_this)
    });
    ensure!(step.is_none() || step == own_step, "--step needs a run folder, and {} is one adapter", path.display());
    Ok((path.into(), run.filter(|_| own_step.is_some()), own_step))
}

fn choose_step(run: &RunFolder, asked: Option<usize>) -> Result<usize> {
    let steps = run.checkpoints();
    let latest = *steps.iter().max().with_context(|| format!("{} has no checkpoint yet", run.path().display()))?;
    let step = match asked {
        Some(step) => step,
        None => run.status()?.and_then(|status| status.last_good_step).unwrap_or(latest),
    };
    let listed = steps.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    ensure!(steps.contains(&step), "the run has no checkpoint of step {step}; it has {listed}");
    Ok(step)
}
