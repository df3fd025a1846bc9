//! Adapters as PEFT folders. Whatever in one would change the arithmetic is honoured or refused, never ignored.

use super::files::read_json;
use super::peft_options::refuse_unsupported;
use super::tensors::TensorFiles;
use crate::device::{host_tensor, host_values};
use crate::model::adapter::{Adapter, Factor, factors_of};
use crate::model::config::ModelConfig;
use anyhow::{Context, Result, bail, ensure};
use burn::tensor::Tensor;
use regex::Regex;
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use std::{fs, path::Path};

pub use uopsd_core::run::checkpoints::{ADAPTER_CONFIG as CONFIG, ADAPTER_WEIGHTS as WEIGHTS};

/// An adapter in its folder, checked against a model. Its factors are read one at a time.
pub struct StoredAdapter {
    pub rank: usize,
    /// The scale is alpha / rank, also for an adapter with `use_rslora`.
    pub alpha: f64,
    /// Of the modules that it adapts, A and then B.
    pub factors: Vec<Factor>,
    checkpoint: TensorFiles,
}

pub fn save(folder: &Path, config: &ModelConfig, adapter: &Adapter, base_model: &str) -> Result<()> {
    let factors = factors_of(config, adapter.rank);
    let options = options(config, &factors, adapter.alpha, base_model);
    fs::write(folder.join(CONFIG), format!("{options:#}\n"))?;
    save_tensors(&folder.join(WEIGHTS), factors.iter().map(Factor::key).zip(&adapter.factors))
}

/// The `adapter_config.json` of an adapter with these factors.
pub fn options(config: &ModelConfig, factors: &[Factor], alpha: f64, base_model: &str) -> Value {
    let paths: Vec<&str> = factors.iter().step_by(2).map(|factor| factor.module.as_str()).collect();
    let mut names = Vec::new();
    for name in paths.iter().filter_map(|path| path.rsplit('.').next()) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let modules = if names.len() * config.layers == paths.len() { names } else { paths };
    let alpha = if alpha.fract() == 0.0 { json!(alpha as u64) } else { json!(alpha) };
    json!({
        "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": base_model, "r": factors[0].shape[0],
        "lora_alpha": alpha, "lora_dropout": 0.0, "bias": "none", "use_rslora": false, "target_modules": modules,
        "inference_mode": true,
    })
}

pub fn save_tensors<'a>(path: &Path, tensors: impl Iterator<Item = (String, &'a Tensor<2>)>) -> Result<()> {
    let tensors: Vec<_> = tensors.map(|(name, tensor)| (name, tensor.dims(), host_values(tensor))).collect();
    let views = tensors.iter().map(|(name, shape, values)| {
        Ok((name, TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values))?))
    });
    let metadata = [("format".to_owned(), "pt".to_owned())].into();
    Ok(fs::write(path, safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))?)?)
}

/// A module that the adapter leaves alone gets factors of zero, which training leaves at zero.
pub fn load(folder: &Path, config: &ModelConfig) -> Result<Adapter> {
    let stored = StoredAdapter::open(folder, config)?;
    let factors = factors_of(config, stored.rank).into_iter().map(|factor| {
        let is_stored = stored.factors_of(&factor.module).is_some();
        let values = if is_stored { stored.values(&factor)? } else { vec![0.0; factor.shape.iter().product()] };
        Ok(host_tensor(values, factor.shape))
    });
    let factors = factors.collect::<Result<_>>().with_context(|| format!("the adapter in {}", folder.display()))?;
    Ok(Adapter { rank: stored.rank, alpha: stored.alpha, factors })
}

/// The model that an adapter says it is for.
pub fn base_model(folder: &Path) -> Result<Option<String>> {
    Ok(read_options(folder)?["base_model_name_or_path"].as_str().filter(|name| !name.is_empty()).map(str::to_owned))
}

fn read_options(folder: &Path) -> Result<Value> {
    ensure!(
        folder.join(CONFIG).exists(),
        "{} has no {CONFIG}; an adapter is a folder such as RUN/checkpoints/step-000100",
        folder.display()
    );
    read_json(&folder.join(CONFIG))
}

impl StoredAdapter {
    pub fn open(folder: &Path, config: &ModelConfig) -> Result<Self> {
        let options = read_options(folder)?;
        Self::with_options(folder, config, &options).with_context(|| format!("the adapter in {}", folder.display()))
    }

    fn with_options(folder: &Path, config: &ModelConfig, options: &Value) -> Result<Self> {
        refuse_unsupported(options)?;
        let rank = options["r"].as_u64().filter(|rank| (1..=1024).contains(rank));
        let rank = rank.context("`r` must be from 1 to 1024")? as usize;
        let alpha = options["lora_alpha"].as_f64().filter(|&alpha| alpha > 0.0 && alpha <= 1e9);
        let alpha = alpha.context("`lora_alpha` must be above 0 and at most 1e9")?;
        // Rank-stabilised LoRA divides by the root of the rank.
        let alpha = if options["use_rslora"] == true { alpha * (rank as f64).sqrt() } else { alpha };
        let (is_target, mut factors) = (targets(options)?, factors_of(config, rank));
        factors.retain(|factor| is_target(&factor.module));

        ensure!(
            folder.join(WEIGHTS).exists() || !folder.join("adapter_model.bin").exists(),
            "adapter_model.bin is a pickle, which is not read; save the adapter as {WEIGHTS}"
        );
        let checkpoint = TensorFiles::open(&[folder.join(WEIGHTS)])?;
        for factor in &factors {
            checkpoint.find(&factor.key(), &factor.shape)?;
        }
        checkpoint.check_all_used()?;
        ensure!(!factors.is_empty(), "`target_modules` names none of the model's projections");
        Ok(Self { rank, alpha, factors, checkpoint })
    }

    /// A and B, if it adapts `module`.
    pub fn factors_of(&self, module: &str) -> Option<&[Factor; 2]> {
        self.factors.as_chunks().0.iter().find(|[a, _]| a.module == module)
    }

    pub fn values(&self, factor: &Factor) -> Result<Vec<f32>> {
        self.checkpoint.floats(&factor.key(), &factor.shape)
    }
}

/// Whether PEFT would adapt a module, given its path.
fn targets(options: &Value) -> Result<impl Fn(&str) -> bool> {
    let (included, excluded) = (matcher(options, "target_modules")?, matcher(options, "exclude_modules")?);
    let listed = |name: &str| match &options[name] {
        Value::Null => Vec::new(),
        Value::Array(values) => values.clone(),
        value => vec![value.clone()],
    };
    let (layers, patterns) = (listed("layers_to_transform"), listed("layers_pattern"));
    ensure!(patterns.is_empty() || patterns.contains(&json!("layers")), "`layers_pattern` must be `layers`");
    Ok(move |module: &str| {
        let is_in_layer = |layer: &Value| module.starts_with(&format!("model.layers.{layer}."));
        // A module that is listed by its whole path is adapted in any layer.
        let is_named = options["target_modules"].as_array().is_none_or(|names| names.iter().any(|name| name == module));
        included.is_match(module)
            && !excluded.is_match(module)
            && (is_named || layers.is_empty() || layers.iter().any(is_in_layer))
    })
}

/// A list holds the last parts of paths, and a text is a regular expression for whole paths.
fn matcher(options: &Value, name: &str) -> Result<Regex> {
    let pattern = match &options[name] {
        Value::Null if name == "exclude_modules" => String::new(),
        Value::String(all) if all == "all-linear" => ".*".into(),
        Value::String(pattern) => pattern.clone(),
        Value::Array(names) => {
            let names: Vec<String> = names.iter().filter_map(Value::as_str).map(regex::escape).collect();
            format!(r"(.*\.)?({})", names.join("|"))
        }
        other => bail!("`{name}` must be a list of names or a regular expression, not {other}"),
    };
    Regex::new(&format!("^(?:{pattern})$")).ok().with_context(|| format!("the pattern in `{name}` is not supported"))
}
