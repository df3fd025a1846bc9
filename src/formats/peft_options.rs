//! The options of `adapter_config.json` that uopsd cannot honour. Like PEFT, it passes over keys that other tools add.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

/// The release of PEFT whose `LoraConfig` these lists come from.
const KNOWN_RELEASE: [u32; 2] = [0, 22];

/// Each changes what a trained adapter computes.
const UNSUPPORTED: [&str; 12] = [
    "alora_invocation_tokens",
    "arrow_config",
    "kasa_config",
    "layer_replication",
    "lora_bias",
    "modules_to_save",
    "monteclora_config",
    "target_parameters",
    "trainable_token_indices",
    "use_bdlora",
    "use_dora",
    "use_qalora",
];

/// Named like a variant, but honoured or only of use in training.
const HARMLESS: [&str; 9] = [
    "astra_config",
    "corda_config",
    "eva_config",
    "loftq_config",
    "lora_ga_config",
    "megatron_config",
    "runtime_config",
    "use_rslora",
    "velora_config",
];

/// The others also change the base weights.
const PLAIN_INITIALISATIONS: [&str; 5] = ["gaussian", "eva", "orthogonal", "mica", "nora"];

pub fn refuse_unsupported(options: &Value) -> Result<()> {
    ensure!(options["peft_type"] == "LORA", "`peft_type` is {}; only LORA is supported", options["peft_type"]);
    ensure!(options["bias"].is_null() || options["bias"] == "none", "`bias` {} is not supported", options["bias"]);
    let init = options["init_lora_weights"].as_str().unwrap_or("gaussian");
    ensure!(PLAIN_INITIALISATIONS.contains(&&*init.to_lowercase()), "`init_lora_weights` {init} is not supported");
    for (pattern, common) in [("rank_pattern", "r"), ("alpha_pattern", "lora_alpha")] {
        let mut values = options[pattern].as_object().into_iter().flatten();
        let is_uniform = values.all(|(_, value)| value.as_f64() == options[common].as_f64());
        ensure!(is_uniform, "`{pattern}` is not supported, as it gives some modules another `{common}`");
    }

    let release = options["peft_version"].as_str().unwrap_or_default().split('.').take(2);
    let is_later = release.map_while(|number| number.parse::<u32>().ok()).gt(KNOWN_RELEASE);
    for (name, value) in options.as_object().into_iter().flatten() {
        let is_unset = [json!(null), json!(false), json!({}), json!([])].contains(value);
        // That is how PEFT names its variants, so a later release's are not mistaken for plain LoRA.
        let is_variant = (name.starts_with("use_") || name.ends_with("_config")) && !HARMLESS.contains(&name.as_str());
        let is_refused = UNSUPPORTED.contains(&name.as_str()) || (is_later && is_variant);
        ensure!(is_unset || !is_refused, "`{name}` is not supported");
    }
    Ok(())
}
