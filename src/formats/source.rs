//! What `--model` names: a folder, a Hugging Face id, or random weights of a Qwen3's shape.

use super::exported::ExportManifest;
use super::files::{read_json, read_text};
use super::tensors::TensorFiles;
use crate::hub::{HubRepo, Report, is_offline};
use crate::model::config::ModelConfig;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Component, Path, PathBuf};
use xxhash_rust::xxh3::Xxh3;

const INDEX: &str = "model.safetensors.index.json";
const SINGLE_FILE: &str = "model.safetensors";

pub enum Source {
    Folder(PathBuf),
    Hub(HubRepo),
    Random(String),
}

impl Source {
    pub fn new(model: &str) -> Result<Self> {
        if let Some(size) = model.strip_prefix("random:") {
            return Ok(Self::Random(size.into()));
        }
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(std::path::absolute(model)?));
        }
        let is_name = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_id = model.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
        ensure!(
            is_id && !Path::new(model).exists(),
            "the model `{model}` is neither a folder nor a Hugging Face id such as Qwen/Qwen3-0.6B"
        );
        Ok(Self::Hub(HubRepo::model(model)))
    }

    /// A name that means the same from any working directory.
    pub fn name(&self) -> String {
        match self {
            Self::Folder(path) => path.display().to_string(),
            Self::Hub(model) => model.id.clone(),
            Self::Random(size) => format!("random:{size}"),
        }
    }

    pub fn config(&self) -> Result<ModelConfig> {
        match self {
            Self::Random(size) => ModelConfig::qwen3(size),
            _ => ModelConfig::parse(&read_json(&self.require("config.json")?)?)
                .with_context(|| format!("config.json of {}", self.name())),
        }
    }

    pub fn tensors(&self) -> Result<TensorFiles> {
        if let Self::Random(_) = self {
            return Ok(TensorFiles::random());
        }
        TensorFiles::open(&self.weight_files(&mut |_| Ok(()))?)
    }

    /// Downloads those that are missing. `report` gets the share done.
    pub fn weight_files(&self, report: Report) -> Result<Vec<PathBuf>> {
        // Looking in the cache first spares a model with one file a request for an index that it lacks.
        let index = if self.at_hand(SINGLE_FILE).is_some() { None } else { self.json(INDEX)? };
        let names: BTreeSet<&str> = match &index {
            Some(index) => index["weight_map"]
                .as_object()
                .with_context(|| format!("{INDEX} has no `weight_map`"))?
                .values()
                .filter_map(Value::as_str)
                .collect(),
            None => [SINGLE_FILE].into(),
        };
        let paths = names.iter().enumerate().map(|(done, name)| {
            let is_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, "{INDEX} names the shard `{name}`, which is outside the model's folder");
            if let Self::Hub(model) = self {
                model.fetch(name, &mut |share| report((done as f64 + share) / names.len() as f64))?;
            }
            self.require(name)
        });
        paths.collect()
    }

    /// A hash of the weights, config, tokenizer and template, wherever they lie.
    pub fn fingerprint(&self) -> Result<String> {
        let mut hasher = Xxh3::new();
        hasher.update(self.template(&self.json("tokenizer_config.json")?.unwrap_or_default())?.as_bytes());
        let described = [self.require("config.json")?, self.require("tokenizer.json")?];
        for path in self.weight_files(&mut |_| Ok(()))?.into_iter().chain(described) {
            File::open(&path)
                .and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 20, file), &mut hasher))
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(format!("{:016x}", hasher.digest()))
    }

    /// None unless `uopsd export` wrote it.
    pub fn export_manifest(&self) -> Option<ExportManifest> {
        if let Self::Folder(path) = self { ExportManifest::read(path) } else { None }
    }

    /// A file that needs no download.
    pub(crate) fn at_hand(&self, name: &str) -> Option<PathBuf> {
        match self {
            Self::Folder(path) => Some(path.join(name)).filter(|file| file.is_file()),
            Self::Hub(model) => model.cached(name),
            Self::Random(_) => None,
        }
    }

    /// None if the model has no such file.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        if let Self::Hub(model) = self { model.fetch(name, &mut |_| Ok(())) } else { Ok(self.at_hand(name)) }
    }

    pub fn require(&self, name: &str) -> Result<PathBuf> {
        match (self.file(name)?, self) {
            (Some(path), _) => Ok(path),
            (None, Self::Hub(_)) if is_offline() => {
                bail!("{name} of {} is not in the cache, and HF_HUB_OFFLINE is set", self.name())
            }
            (None, Self::Hub(_)) => bail!("{} is not a folder, and Hugging Face has no {name} for it", self.name()),
            (None, _) => bail!("{} has no {name}", self.name()),
        }
    }

    pub fn json(&self, name: &str) -> Result<Option<Value>> {
        self.file(name)?.map(|path| read_json(&path)).transpose()
    }

    /// The model's chat template. As in transformers, its own file wins over the tokenizer's config.
    pub(crate) fn template(&self, tokenizer_config: &Value) -> Result<String> {
        const FILE: &str = "chat_template.jinja";
        let inline = &tokenizer_config["chat_template"];
        let named = inline.as_array().and_then(|all| all.iter().find(|entry| entry["name"] == "default"));
        match (self.at_hand(FILE), named.map_or(inline, |entry| &entry["template"]).as_str()) {
            (None, Some(template)) => Ok(template.into()),
            _ => read_text(
                &self
                    .file(FILE)?
                    .with_context(|| format!("{} has no chat template; use an instruction-tuned model", self.name()))?,
            ),
        }
    }
}
