//! A model or an adapter under llama.cpp's names and conventions.

mod container;
mod modelfile;
mod tokenizer;

pub use container::is_export;
pub use modelfile::{check_name, has_template, modelfile};

use super::destination::write_file;
use super::origin::Origin;
use super::precision::{Drift, Precision, Q8_GROUP};
use super::weights::{Encoding, Entry, Weights, interleaved};
use crate::chat::Chat;
use crate::model::config::ModelConfig;
use anyhow::{Context, Result, ensure};
use container::{ALIGNMENT, Keys, TensorEntry, write_header};
use std::{io::Write, path::Path};

/// Parts of a checkpoint's names, and GGUF's for them.
const NAMES: [(&str, &str); 15] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

pub fn write_adapter(origin: &Origin, path: &Path) -> Result<()> {
    let (adapter, config, precision) = (&origin.adapter, &origin.config, Precision::F32);
    let mut keys = general_keys(origin, "adapter");
    keys.add("adapter.type", "lora");
    keys.add("adapter.lora.alpha", adapter.alpha as f32);
    let tensors = adapter.factors.iter().map(|factor| TensorEntry {
        name: format!("{}.weight.lora_{}", gguf_name(&factor.module), if factor.is_b { 'b' } else { 'a' }),
        shape: factor.shape.to_vec(),
        precision,
    });
    write_file(path, |out| {
        write_header(out, &keys, &tensors.collect::<Vec<_>>())?;
        for factor in &adapter.factors {
            let (values, [rows, width]) = (adapter.values(factor)?, factor.shape);
            let interleaves = factor.is_b && interleaves(config, &factor.module);
            for place in 0..rows {
                let row = if interleaves { interleaved(place, config.heads.dim) } else { place };
                out.write_all(bytemuck::cast_slice(&values[row * width..][..width]))?;
            }
            pad(out, size_of_val(&values[..]))?;
        }
        Ok(())
    })
}

/// A whole model, apart from its weights.
pub struct Description {
    keys: Keys,
    /// Ollama splits text as Qwen does for every model of Qwen's layouts, whatever the file says.
    pub suits_ollama: bool,
}

pub fn describe(origin: &Origin, chat: &Chat) -> Result<Description> {
    let (config, mut keys) = (&origin.config, general_keys(origin, "model"));
    let family = config.family();
    ensure!(family == "llama" || config.rope_divisors().is_none(), "llama.cpp has no llama3 RoPE scaling for {family}");
    let fills_hidden = config.heads.queries * config.heads.dim == config.hidden;
    ensure!(family != "qwen2" || fills_hidden, "llama.cpp takes no qwen2 model with a `head_dim` of its own");
    for (key, size) in [
        ("block_count", config.layers),
        ("context_length", config.context),
        ("embedding_length", config.hidden),
        ("feed_forward_length", config.intermediate),
        ("vocab_size", config.vocabulary),
        ("attention.head_count", config.heads.queries),
        ("attention.head_count_kv", config.heads.key_values),
        ("attention.key_length", config.heads.dim),
        ("attention.value_length", config.heads.dim),
        ("rope.dimension_count", config.heads.dim),
    ] {
        keys.add(&format!("{family}.{key}"), size as u32);
    }
    keys.add(&format!("{family}.attention.layer_norm_rms_epsilon"), config.epsilon);
    keys.add(&format!("{family}.rope.freq_base"), config.rope_theta);
    let splitter = tokenizer::describe(&mut keys, origin, chat).with_context(|| {
        format!("GGUF cannot hold the tokenizer of {}, so use another --format", origin.source.name())
    })?;
    Ok(Description { keys, suits_ollama: family == "llama" || splitter == "qwen2" })
}

pub fn write_model(description: &Description, weights: &Weights, precision: Precision, path: &Path) -> Result<Drift> {
    let (config, mut keys) = (&weights.origin.config, description.keys.clone());
    let file_type: u32 = match precision {
        Precision::Auto | Precision::F32 => 0,
        Precision::F16 => 1,
        Precision::Q8_0 => 7,
        Precision::Bf16 => 32,
    };
    keys.add("general.file_type", file_type);
    keys.add("general.quantization_version", 2u32);
    let encoding = |tensor: &Entry| Encoding {
        precision: match tensor.shape[..] {
            [_] => Precision::F32,
            [_, width] if precision == Precision::Q8_0 && width % Q8_GROUP != 0 => Precision::Bf16,
            _ => precision,
        },
        interleaves: interleaves(config, &tensor.name),
    };
    let divisors = config.rope_divisors();
    let rope = divisors.iter().map(|divisors| TensorEntry {
        name: "rope_freqs.weight".into(),
        shape: vec![divisors.len()],
        precision: Precision::F32,
    });
    let tensors = weights.tensors.iter().map(|tensor| TensorEntry {
        name: gguf_name(&tensor.name),
        shape: tensor.shape.clone(),
        precision: encoding(tensor).precision,
    });
    write_file(path, |out| {
        write_header(out, &keys, &rope.chain(tensors).collect::<Vec<_>>())?;
        let divisors: &[u8] = bytemuck::cast_slice(divisors.as_deref().unwrap_or_default());
        out.write_all(divisors)?;
        pad(out, divisors.len())?;
        weights.write(out, ALIGNMENT, encoding)
    })
}

fn general_keys(origin: &Origin, kind: &str) -> Keys {
    let (mut keys, base) = (Keys::default(), origin.base_name());
    keys.add("general.architecture", origin.config.family());
    keys.add("general.type", kind);
    let step = origin.run.as_ref().map(|run| run.choice.step);
    let name = step.map_or(format!("{base}, adapted"), |step| format!("{base}, uopsd step {step}"));
    keys.add("general.name", name.as_str());
    keys.add("general.base_model.count", 1u32);
    keys.add("general.base_model.0.name", base.as_str());
    keys
}

fn gguf_name(name: &str) -> String {
    NAMES.iter().fold(name.into(), |name, (ours, theirs)| name.replace(ours, theirs))
}

/// llama.cpp's RoPE pairs neighbours for the Llama layout, and a head's halves for Qwen's.
fn interleaves(config: &ModelConfig, name: &str) -> bool {
    config.family() == "llama" && (name.contains(".q_proj") || name.contains(".k_proj"))
}

fn pad(out: &mut impl Write, written: usize) -> Result<()> {
    Ok(out.write_all(&[0; ALIGNMENT][..written.next_multiple_of(ALIGNMENT) - written])?)
}
