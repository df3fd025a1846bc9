//! Hugging Face folders: a PEFT adapter, or a whole model.

use super::destination::{Destination, write_file};
use super::origin::Origin;
use super::precision::{Drift, Precision, size_in};
use super::weights::{Encoding, Weights};
use super::{Format, Rounding, card};
use crate::chat::Chat;
use crate::formats::peft;
use anyhow::Result;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::{Value, json};
use std::{fs, io::Write, path::Path};

/// Keys under which transformers has saved local paths and access tokens, or that name code we do not copy.
const PRIVATE_KEYS: [&str; 6] = ["_name_or_path", "name_or_path", "cache_dir", "token", "use_auth_token", "auto_map"];

pub fn write_adapter(origin: &Origin, rounding: Rounding, destination: &Destination) -> Result<()> {
    let adapter = &origin.adapter;
    write_file(&destination.staged().join(peft::WEIGHTS), |out| {
        write_header(out, adapter.factors.iter().map(|factor| (factor.key(), &factor.shape[..])), Precision::F32)?;
        adapter.factors.iter().try_for_each(|factor| Ok(out.write_all(bytemuck::cast_slice(&adapter.values(factor)?))?))
    })?;
    let options = peft::options(&origin.config, &adapter.factors, adapter.alpha, &origin.base_name());
    write_json(destination, peft::CONFIG, options)?;
    destination.write("README.md", card::text(Format::Peft, origin, &destination.name, rounding)?.as_bytes())
}

pub fn write_weights(weights: &Weights, precision: Precision, folder: &Path) -> Result<Drift> {
    write_file(&folder.join("model.safetensors"), |out| {
        write_header(out, weights.tensors.iter().map(|tensor| (tensor.name.clone(), &tensor.shape[..])), precision)?;
        weights.write(out, 1, |_| Encoding { precision, interleaves: false })
    })
}

/// Everything of a whole model but its weights.
pub fn describe_model(weights: &Weights, chat: &Chat, rounding: Rounding, destination: &Destination) -> Result<()> {
    let (origin, source) = (weights.origin, &weights.origin.source);
    let read = |name| Ok::<_, anyhow::Error>(without_private_keys(source.json(name)?.unwrap_or(json!({}))));

    let mut config = read("config.json")?;
    let dtype = match rounding.precision {
        Precision::Bf16 => "bfloat16",
        Precision::F16 => "float16",
        _ => "float32",
    };
    (config["dtype"], config["torch_dtype"]) = (dtype.into(), dtype.into());
    config["tie_word_embeddings"] = (!weights.has_own_head).into();
    // Readers from before `rope_parameters`, such as transformers 4, would silently take a default.
    config["rope_theta"] = origin.config.rope_theta.into();
    if origin.config.rope_divisors().is_some() && config["rope_scaling"].is_null() {
        config["rope_scaling"] = config["rope_parameters"].clone();
    }
    write_json(destination, "config.json", config)?;

    let mut generation = read("generation_config.json")?;
    generation["eos_token_id"] = json!(chat.stop_tokens);
    write_json(destination, "generation_config.json", generation)?;

    // Some readers look for the template in this config, and others in its own file.
    let mut tokenizer_config = read("tokenizer_config.json")?;
    if !tokenizer_config["chat_template"].is_array() {
        tokenizer_config["chat_template"] = chat.template.source.as_str().into();
    }
    write_json(destination, "tokenizer_config.json", tokenizer_config)?;
    destination.write("chat_template.jinja", chat.template.source.as_bytes())?;
    destination.write("tokenizer.json", &fs::read(source.require("tokenizer.json")?)?)?;
    destination.write("README.md", card::text(Format::Merged, origin, &destination.name, rounding)?.as_bytes())
}

fn without_private_keys(mut config: Value) -> Value {
    // A model may have been saved on another operating system.
    let is_path = |text: &str| {
        text.len() > 2 && (text.starts_with(['/', '\\']) || text.starts_with("~/") || text.get(1..3) == Some(":\\"))
    };
    if let Some(entries) = config.as_object_mut() {
        entries.retain(|key, value| {
            let is_private = PRIVATE_KEYS.contains(&key.as_str()) || key.ends_with("_file");
            !is_private && !value.as_str().is_some_and(|text| is_path(text) || text.starts_with("hf_"))
        });
    }
    config
}

fn write_json(destination: &Destination, name: &str, json: Value) -> Result<()> {
    destination.write(name, format!("{json:#}\n").as_bytes())
}

/// The start of a safetensors file whose tensors follow in this order.
fn write_header<'a>(
    out: &mut impl Write,
    tensors: impl Iterator<Item = (String, &'a [usize])>,
    precision: Precision,
) -> Result<()> {
    let dtype = match precision {
        Precision::Bf16 => Dtype::BF16,
        Precision::F16 => Dtype::F16,
        _ => Dtype::F32,
    };
    let mut end = 0;
    let infos = tensors.map(|(name, shape)| {
        let start = end;
        end += size_in(precision, shape.iter().product());
        (name, TensorInfo { dtype, shape: shape.to_vec(), data_offsets: (start, end) })
    });
    let metadata = [("format".to_owned(), "pt".to_owned())].into();
    let mut header = serde_json::to_vec(&Metadata::new(Some(metadata), infos.collect())?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    Ok(out.write_all(&header)?)
}
