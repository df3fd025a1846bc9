//! Adapters as PEFT folders. Whatever in one would change the arithmetic is honoured or refused, never ignored.

use super::adapter::{Adapter, factors_of};
use super::checkpoint::Checkpoint;
use super::config::ModelConfig;
use super::layout::Stack;
use super::source::read_json;
use crate::device::{host_tensor, host_values};
use anyhow::{Context, Result, bail, ensure};
use burn::tensor::Tensor;
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use std::{fs, path::Path};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

/// Options that are read below, or that change nothing once an adapter is trained. Any other must be unset.
const KNOWN_OPTIONS: [&str; 18] = [
    "auto_mapping",
    "base_model_name_or_path",
    "bias",
    "ensure_weight_tying",
    "inference_mode",
    "init_lora_weights",
    "lora_alpha",
    "lora_dropout",
    "megatron_core",
    "peft_type",
    "peft_version",
    "qalora_group_size",
    "r",
    "revision",
    "runtime_config",
    "target_modules",
    "task_type",
    "use_rslora",
];

pub fn save(folder: &Path, config: &ModelConfig, adapter: &Adapter, base_model: &str) -> Result<()> {
    let stacks = Stack::of_layer(config);
    let modules: Vec<&str> = stacks
        .iter()
        .flat_map(|stack| &stack.projections)
        .filter_map(|projection| projection.name.rsplit('.').next())
        .collect();
    let alpha = if adapter.alpha.fract() == 0.0 { json!(adapter.alpha as u64) } else { json!(adapter.alpha) };
    let options = json!({
        "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": base_model, "r": adapter.rank, "lora_alpha": alpha,
        "lora_dropout": 0.0, "bias": "none", "use_rslora": false, "target_modules": modules, "inference_mode": true,
    });
    fs::write(folder.join(CONFIG), format!("{options:#}\n"))?;
    let keys = factors_of(config, adapter.rank).into_iter().map(|factor| factor.key());
    save_tensors(&folder.join(WEIGHTS), keys.zip(&adapter.factors))
}

pub fn save_tensors<'a>(path: &Path, tensors: impl Iterator<Item = (String, &'a Tensor<2>)>) -> Result<()> {
    let tensors: Vec<_> = tensors.map(|(name, tensor)| (name, tensor.dims(), host_values(tensor))).collect();
    let views = tensors.iter().map(|(name, shape, values)| {
        Ok((name, TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values))?))
    });
    let metadata = [("format".to_owned(), "pt".to_owned())].into();
    Ok(fs::write(path, safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))?)?)
}

pub fn load(folder: &Path, config: &ModelConfig) -> Result<Adapter> {
    ensure!(
        folder.join(CONFIG).exists(),
        "{} has no {CONFIG}; an adapter is a folder such as RUN/checkpoints/step-000100",
        folder.display()
    );
    read(folder, config).with_context(|| format!("the adapter in {}", folder.display()))
}

fn read(folder: &Path, config: &ModelConfig) -> Result<Adapter> {
    let options = read_json(&folder.join(CONFIG))?;
    refuse_unsupported(&options)?;
    let rank =
        options["r"].as_u64().filter(|rank| (1..=1024).contains(rank)).context("`r` must be from 1 to 1024")? as usize;
    let alpha = options["lora_alpha"].as_f64().context("`lora_alpha` is missing")?;
    // Rank-stabilised LoRA divides by the root of the rank.
    let alpha = if options["use_rslora"] == true { alpha * (rank as f64).sqrt() } else { alpha };
    let is_target = |module: &str| match &options["target_modules"] {
        Value::Array(names) => Ok(names
            .iter()
            .filter_map(Value::as_str)
            .any(|name| module == name || module.ends_with(&format!(".{name}")))),
        all if all == "all-linear" => Ok(true),
        other => bail!("`target_modules` must be a list of names, not {other}"),
    };

    let checkpoint = Checkpoint::open(&[folder.join(WEIGHTS)])?;
    let factors = factors_of(config, rank).into_iter().map(|factor| {
        let values = if is_target(&factor.module)? {
            checkpoint.floats(&factor.key(), &factor.shape)?
        } else {
            vec![0.0; factor.shape.iter().product()]
        };
        Ok(host_tensor(values, factor.shape))
    });
    let adapter = Adapter { rank, alpha, factors: factors.collect::<Result<_>>()? };
    checkpoint.check_all_used()?;
    Ok(adapter)
}

fn refuse_unsupported(options: &Value) -> Result<()> {
    ensure!(options["peft_type"] == "LORA", "`peft_type` is {}; only LORA is supported", options["peft_type"]);
    ensure!(options["bias"].is_null() || options["bias"] == "none", "`bias` {} is not supported", options["bias"]);
    // The other initialisations also change the base weights.
    let init = options["init_lora_weights"].as_str().unwrap_or("gaussian");
    ensure!(["gaussian", "eva", "orthogonal"].contains(&init), "`init_lora_weights` {init} is not supported");
    for (name, value) in options.as_object().into_iter().flatten() {
        let is_unset = [json!(null), json!(false), json!({}), json!([])].contains(value);
        ensure!(is_unset || KNOWN_OPTIONS.contains(&name.as_str()), "`{name}` is not supported");
    }
    Ok(())
}
