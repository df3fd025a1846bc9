//! What is exported: an adapter, its base model, and the run that made it if there is one.

use super::Request;
use crate::experiment::AdapterSource;
use crate::formats::{peft::StoredAdapter, source::Source};
use crate::model::config::ModelConfig;
use anyhow::{Result, ensure};
use std::path::Path;
use uopsd_core::naming::file_name;
use uopsd_core::run::{Choice, EvalRecord, RunFolder};
use uopsd_core::settings::Settings;

pub struct Origin {
    pub adapter: StoredAdapter,
    pub source: Source,
    pub config: ModelConfig,
    pub run: Option<Run>,
    found: AdapterSource,
}

pub struct Run {
    pub folder: RunFolder,
    pub choice: Choice,
    pub settings: Settings,
    pub evals: Vec<EvalRecord>,
}

impl Origin {
    pub fn find(request: &Request) -> Result<Self> {
        let found = AdapterSource::locate(&request.run, request.step)?;
        let run = found.run.clone().map(Run::read).transpose()?;
        ensure!(
            !run.as_ref().is_some_and(|run| run.choice.is_untrained),
            "no step of {} has trained on anything, so its adapter changes nothing; --step 0 exports it all the same",
            request.run.display()
        );
        let source = request.model.as_deref().map_or_else(|| found.base(), Source::new)?;
        let is_random = matches!(source, Source::Random(_));
        ensure!(!is_random, "`{}` has no files, so nothing can be exported for it", source.name());
        let config = source.config()?;
        let adapter = StoredAdapter::open(&found.folder, &config)?;
        Ok(Self { adapter, source, config, run, found })
    }

    /// Whether the base's files differ from those that the run trained. Only `--model` allows that.
    pub fn check_base(&self, request: &Request) -> Result<bool> {
        let has_changed = self.found.has_other_base(&self.source)?;
        ensure!(
            !has_changed || request.model.is_some(),
            "the model {} has changed since the run began; restore it, or name it with --model to use it anyway",
            self.source.name()
        );
        Ok(has_changed)
    }

    pub fn base_fingerprint(&self) -> Result<Option<String>> {
        self.found.base_fingerprint()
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
            Source::Folder(base) => vec![&self.found.folder, base],
            _ => vec![&self.found.folder],
        }
    }
}

impl Run {
    fn read((folder, choice): (RunFolder, Choice)) -> Result<Self> {
        Ok(Self { settings: folder.settings()?, evals: folder.evals()?, folder, choice })
    }
}
