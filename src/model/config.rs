//! `config.json`, for the dense Qwen3, Qwen2 and Llama layouts. What the decoder cannot compute is refused by name.

use crate::ops::heads::Heads;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct ModelConfig {
    pub layers: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub heads: Heads,
    /// Rows of the embedding and of the head.
    pub vocabulary: usize,
    pub context: usize,
    pub epsilon: f32,
    pub rope_theta: f32,
    /// Radians for each position, for each pair of a head's entries.
    pub rope_frequencies: Vec<f32>,
    pub tied_head: bool,
    /// Qwen3 normalises each query and key head.
    pub head_norm: bool,
    /// Qwen2 adds a bias to queries, keys and values.
    pub qkv_bias: bool,
}

/// The published Qwen3 sizes: name, layers, hidden, intermediate, query heads, tied head.
pub const QWEN3_SIZES: [(&str, usize, usize, usize, usize, bool); 6] = [
    ("Qwen3-0.6B", 28, 1024, 3072, 16, true),
    ("Qwen3-1.7B", 28, 2048, 6144, 16, true),
    ("Qwen3-4B", 36, 2560, 9728, 32, true),
    ("Qwen3-8B", 36, 4096, 12288, 32, false),
    ("Qwen3-14B", 40, 5120, 17408, 40, false),
    ("Qwen3-32B", 64, 5120, 25600, 64, false),
];

impl ModelConfig {
    pub fn parse(json: &Value) -> Result<Self> {
        let family = json["model_type"].as_str().context("`model_type` is missing")?;
        refuse_unsupported(json, family)?;
        let size_or = |name: &str, default: Option<usize>, most: usize| {
            let value = match (&json[name], default) {
                (Value::Null, Some(default)) => &Value::from(default),
                (Value::Null, None) => bail!("`{name}` is missing"),
                (value, _) => value,
            };
            let size = value.as_u64().map(|size| size as usize).filter(|size| (1..=most).contains(size));
            size.with_context(|| format!("`{name}` is {value}; it must be a whole number from 1 to {most}"))
        };
        let size = |name, most| size_or(name, None, most);
        let (hidden, queries) = (size("hidden_size", 1 << 16)?, size("num_attention_heads", 1024)?);
        let key_values = size_or("num_key_value_heads", Some(queries), queries)?;
        let dim = size_or("head_dim", (family != "qwen3").then_some(hidden / queries), 256)?;
        ensure!(dim % 2 == 0, "`head_dim` is {dim}; RoPE needs it even");
        ensure!(queries % key_values == 0, "`num_attention_heads` is no multiple of `num_key_value_heads`");
        let epsilon =
            json["rms_norm_eps"].as_f64().map(|value| value as f32).filter(|&value| value > 0.0 && value < 1.0);
        let tied_head = &json["tie_word_embeddings"];
        ensure!(tied_head.is_null() || tied_head.is_boolean(), "`tie_word_embeddings` must be true or false");
        let (rope_theta, rope_frequencies) = rope(json, dim)?;
        let is_usable = |frequency: &f32| *frequency > 0.0 && frequency.is_finite();
        ensure!(rope_frequencies.iter().all(is_usable), "`rope_theta` or the RoPE scaling is out of range");
        Ok(Self {
            layers: size("num_hidden_layers", 1024)?,
            hidden,
            intermediate: size("intermediate_size", 1 << 18)?,
            heads: Heads { queries, key_values, dim },
            vocabulary: size("vocab_size", 1 << 22)?,
            context: size("max_position_embeddings", 1 << 24)?,
            epsilon: epsilon.context("`rms_norm_eps` is missing, or not between 0 and 1")?,
            rope_theta,
            rope_frequencies,
            tied_head: tied_head == true,
            head_norm: family == "qwen3",
            qkv_bias: family == "qwen2",
        })
    }

    /// The `model_type`.
    pub fn family(&self) -> &'static str {
        match (self.head_norm, self.qkv_bias) {
            (true, _) => "qwen3",
            (_, true) => "qwen2",
            _ => "llama",
        }
    }

    /// What the RoPE scaling divides each frequency by, if there is one.
    pub fn rope_divisors(&self) -> Option<Vec<f32>> {
        let unscaled = unscaled_frequencies(self.rope_theta, self.heads.dim);
        let divisors: Vec<f32> = unscaled.zip(&self.rope_frequencies).map(|(plain, scaled)| plain / scaled).collect();
        divisors.iter().any(|&divisor| divisor != 1.0).then_some(divisors)
    }

    /// One of `QWEN3_SIZES`.
    pub fn qwen3(name: &str) -> Result<Self> {
        let Some(&(_, layers, hidden, intermediate, queries, tied)) =
            QWEN3_SIZES.iter().find(|size| size.0.eq_ignore_ascii_case(name))
        else {
            bail!("there is no random model `{name}`; the sizes are {}", QWEN3_SIZES.map(|size| size.0).join(", "));
        };
        Self::parse(&serde_json::json!({
            "model_type": "qwen3", "num_hidden_layers": layers, "hidden_size": hidden, "intermediate_size": intermediate,
            "num_attention_heads": queries, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151_936,
            "max_position_embeddings": 40_960, "rms_norm_eps": 1e-6, "rope_theta": 1e6, "tie_word_embeddings": tied,
        }))
    }
}

fn refuse_unsupported(json: &Value, family: &str) -> Result<()> {
    let has_experts =
        ["num_experts", "num_local_experts"].iter().any(|key| json[key].as_u64().is_some_and(|count| count > 0));
    ensure!(!has_experts, "mixture-of-experts (MoE) models such as this `{family}` are not supported; use a dense one");
    ensure!(
        ["qwen3", "qwen2", "llama"].contains(&family),
        "`model_type` {family} is not supported; only qwen3, qwen2 and llama are"
    );
    if let Some(quantisation) =
        ["quantization_config", "quantization"].iter().map(|key| &json[key]).find(|value| !value.is_null())
    {
        let method = quantisation["quant_method"].as_str().unwrap_or("quantization_config");
        bail!("pre-quantised checkpoints ({method}) are not supported; use the unquantised model with --weights int8");
    }
    for flag in ["use_sliding_window", "attention_bias", "mlp_bias"] {
        ensure!(json[flag] != true || (family, flag) == ("qwen2", "attention_bias"), "`{flag}` is not supported");
    }
    if let Some(kind) = json["layer_types"].as_array().into_iter().flatten().find(|kind| *kind != "full_attention") {
        bail!("the layer type {kind} is not supported");
    }
    let activation = json["hidden_act"].as_str().unwrap_or("silu");
    ensure!(["silu", "swish"].contains(&activation), "`hidden_act` {activation} is not supported");
    Ok(())
}

/// In f32 and in transformers' order of operations, as the model was trained on those roundings.
fn unscaled_frequencies(theta: f32, dim: usize) -> impl Iterator<Item = f32> {
    (0..dim / 2).map(move |pair| theta.powf((2 * pair) as f32 / dim as f32).recip())
}

/// Theta, and the frequencies.
fn rope(json: &Value, dim: usize) -> Result<(f32, Vec<f32>)> {
    let places = [&json["rope_scaling"], &json["rope_parameters"], json];
    let number = |key: &str| {
        let value = places.iter().find_map(|place| place[key].as_f64()).filter(|&value| value > 0.0);
        value.map(|value| value as f32).with_context(|| format!("`{key}` is missing, or not above 0"))
    };
    ensure!(number("partial_rotary_factor").unwrap_or(1.0) == 1.0, "`partial_rotary_factor` is not supported");
    let theta = number("rope_theta")?;
    let unscaled = unscaled_frequencies(theta, dim);
    match places[..2].iter().find_map(|place| place["rope_type"].as_str().or(place["type"].as_str())) {
        None | Some("default") => Ok((theta, unscaled.collect())),
        Some("llama3") => {
            let [factor, low, high] = [number("factor")?, number("low_freq_factor")?, number("high_freq_factor")?];
            let trained_context = number("original_max_position_embeddings")?;
            let scaled = unscaled.map(|frequency| {
                let turns = trained_context * frequency / std::f32::consts::TAU;
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            });
            Ok((theta, scaled.collect()))
        }
        Some(other) => bail!("the RoPE scaling `{other}` is not supported; only `default` and `llama3` are"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn demo_with(changes: Value) -> Result<ModelConfig> {
        let mut config: Value = serde_json::from_str(include_str!("../../assets/demo/model/config.json")).unwrap();
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        ModelConfig::parse(&config)
    }

    #[test]
    fn head_dim_and_theta_are_read_not_assumed() {
        let nested = demo_with(json!({"head_dim": 4, "rope_parameters": {"rope_theta": 100.0}})).unwrap();
        let flat = demo_with(json!({"head_dim": 4, "rope_parameters": null, "rope_theta": 100})).unwrap();
        assert_eq!((nested.heads.dim, &nested.rope_frequencies), (4, &vec![1.0, 0.1]));
        assert_eq!(nested, flat);
    }

    #[test]
    fn what_is_unsupported_is_refused_by_name() {
        for (changes, name) in [
            (json!({"model_type": "qwen3_moe", "num_experts": 128}), "MoE"),
            (json!({"model_type": "gemma"}), "gemma"),
            (json!({"rope_scaling": {"type": "yarn", "factor": 4.0}}), "yarn"),
            (json!({"rope_parameters": null}), "rope_theta"),
            (json!({"head_dim": null}), "head_dim"),
            (json!({"quantization_config": {"quant_method": "fp8"}}), "fp8"),
            (json!({"use_sliding_window": true}), "use_sliding_window"),
            (json!({"layer_types": ["linear_attention"]}), "linear_attention"),
            (json!({"attention_bias": true}), "attention_bias"),
            (json!({"hidden_act": "gelu"}), "gelu"),
            (json!({"num_attention_heads": 0}), "num_attention_heads"),
            (json!({"hidden_size": "128"}), "hidden_size"),
            (json!({"vocab_size": -1}), "vocab_size"),
            (json!({"rms_norm_eps": -1e-6}), "rms_norm_eps"),
            (json!({"tie_word_embeddings": "yes"}), "tie_word_embeddings"),
            (json!({"rope_parameters": {"rope_theta": 1e300}}), "rope_theta"),
            (json!({"num_key_value_heads": 3}), "num_key_value_heads"),
        ] {
            let error = demo_with(changes).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
    }
}
