//! From a path to a run, a checkpoint or any PEFT folder, to the adapter that is meant and the model under it.

use crate::formats::{exported::ExportManifest, peft, source::Source};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use uopsd_core::run::{Choice, RunFolder};

pub struct AdapterSource {
    pub folder: PathBuf,
    /// The run that made it, and which of its checkpoints it is.
    pub run: Option<(RunFolder, Choice)>,
}

impl AdapterSource {
    /// Whether `path` is a run or an adapter, and not a model.
    pub fn is_at(path: &Path) -> bool {
        (RunFolder::is_at(path) || path.join(peft::CONFIG).exists()) && !path.join("config.json").exists()
    }

    pub fn locate(path: &Path, step: Option<usize>) -> Result<Self> {
        let name = path.display();
        ensure!(path.is_dir(), "{name} is not a folder; give a run, a checkpoint or a PEFT adapter");
        let (run, step) = match RunFolder::of_checkpoint(path) {
            None if RunFolder::is_at(path) => (RunFolder::open(path)?, step),
            Some((run, own)) if step.is_none_or(|step| step == own) => (run, Some(own)),
            _ => {
                ensure!(path.join(peft::CONFIG).exists(), "{name} is not a run folder, and has no {}", peft::CONFIG);
                ensure!(step.is_none(), "--step needs a run folder, and {name} is one adapter");
                return Ok(Self { folder: path.into(), run: None });
            }
        };
        let choice = run.choose_checkpoint(step)?;
        Ok(Self { folder: run.checkpoint(choice.step), run: Some((run, choice)) })
    }

    /// The model that it says it is for.
    pub fn base(&self) -> Result<Source> {
        let model = match &self.run {
            Some((run, _)) => run.settings()?.model,
            None => peft::base_model(&self.folder)?.context("the adapter names no model; give --model")?,
        };
        // An export names a local base by its folder's name alone.
        let beside = std::path::absolute(&self.folder)?.with_file_name(&model);
        let is_beside = !Path::new(&model).exists() && beside.join("config.json").exists();
        let source = if is_beside { Source::new(&beside.to_string_lossy()) } else { Source::new(&model) };
        source.ok().with_context(|| format!("the base model {model} is not there; give --model"))
    }

    /// That of the model which it was trained on, if that is known.
    pub fn base_fingerprint(&self) -> Result<Option<String>> {
        Ok(match &self.run {
            Some((run, _)) => run.inputs()?.map(|inputs| inputs.model),
            None => ExportManifest::read(&self.folder).and_then(|manifest| manifest.base),
        })
    }

    /// Whether `model` is known to differ from the one that it was trained on. A merged export in its place is refused.
    pub fn has_other_base(&self, model: &Source) -> Result<bool> {
        let Some(trained_on) = self.base_fingerprint()? else { return Ok(false) };
        let differs = model.fingerprint()? != trained_on;
        ensure!(
            !differs || model.export_manifest().is_none(),
            "{} is a merged export and not this adapter's base, so an adapter would be applied twice",
            model.name()
        );
        Ok(differs)
    }
}
