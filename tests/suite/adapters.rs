//! PEFT folders. tests/test_parity.py checks the same against PEFT itself.

use crate::fixtures::{Model, demo_config, edit_json, edit_tensors, random_adapter};
use crate::{Suite, register};
use serde_json::json;
use uopsd::device::host_values;
use uopsd::formats::peft;
use uopsd::kernel::Engine;
use uopsd::model::{adapter::Adapter, lora::Lora};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]): keys_are_pefts_and_values_survive, options_are_honoured_or_refused, missing_and_extra_keys_are_refused);
    register!(suite.on_both: the_scale_is_alpha_over_rank);
}

fn saved() -> (tempfile::TempDir, Adapter) {
    let (folder, adapter) = (tempfile::tempdir().unwrap(), random_adapter(&demo_config(), 4, 6.0));
    peft::save(folder.path(), &demo_config(), &adapter, "base").unwrap();
    (folder, adapter)
}

fn keys_are_pefts_and_values_survive() {
    let (folder, adapter) = saved();
    edit_tensors(&folder.path().join("adapter_model.safetensors"), |tensors| {
        assert_eq!(tensors.len(), 4 * 7 * 2);
        assert_eq!(
            (&*tensors[0].0, &tensors[0].2),
            ("base_model.model.model.layers.0.mlp.down_proj.lora_A.weight", &vec![4, 384])
        );
    });
    let loaded = peft::load(folder.path(), &demo_config()).unwrap();
    assert!(
        loaded.scale() == 1.5 && loaded.factors.iter().map(host_values).eq(adapter.factors.iter().map(host_values))
    );
}

fn options_are_honoured_or_refused() {
    let load_with = |changes| {
        let (folder, _) = saved();
        edit_json(&folder.path().join("adapter_config.json"), changes);
        peft::load(folder.path(), &demo_config()).map(|adapter| adapter.scale()).map_err(|error| format!("{error:#}"))
    };
    assert_eq!(load_with(json!({"use_rslora": true, "use_dora": false, "rank_pattern": {}})), Ok(3.0));
    for harmless in [
        json!({"unsloth_training_method": "lora", "use_gradient_checkpointing": "unsloth", "lorap_lr_ratio": 16.0}),
        json!({"peft_version": "9.0.0", "init_lora_weights": "eva", "eva_config": {"rho": 2.0}, "note": "mine"}),
        json!({"fan_in_fan_out": true, "rank_pattern": {"q_proj": 4}, "alpha_pattern": {"q_proj": 6.0}}),
    ] {
        assert_eq!(load_with(harmless), Ok(1.5));
    }
    for (changes, cause) in [
        (json!({"alora_invocation_tokens": [1]}), "alora_invocation_tokens"),
        (json!({"peft_version": "0.100.0", "use_novelty": true}), "use_novelty"),
        (json!({"use_dora": true}), "use_dora"),
        (json!({"alpha_pattern": {"q_proj": 1}}), "alpha_pattern"),
        (json!({"modules_to_save": ["lm_head"]}), "modules_to_save"),
        (json!({"init_lora_weights": "pissa"}), "pissa"),
        (json!({"bias": "all"}), "bias"),
        (json!({"peft_type": "IA3"}), "IA3"),
        (json!({"r": 8}), "shape"),
        (json!({"lora_alpha": 0}), "lora_alpha"),
        (json!({"target_modules": "(?=q)"}), "pattern in `target_modules`"),
        (json!({"exclude_modules": ["q_proj"]}), "has no place"),
        (json!({"layers_to_transform": [0]}), "has no place"),
        (json!({"target_modules": ["q_proj"]}), "has no place"),
    ] {
        let error = load_with(changes).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

fn missing_and_extra_keys_are_refused() {
    for cause in ["down_proj.lora_A.weight is missing", "lm_head.lora_A.weight has no place"] {
        let (folder, _) = saved();
        edit_tensors(&folder.path().join("adapter_model.safetensors"), |tensors| {
            let (_, dtype, shape, bytes) =
                if cause.ends_with("missing") { tensors.remove(0) } else { tensors[0].clone() };
            tensors.push(("base_model.model.lm_head.lora_A.weight".into(), dtype, shape, bytes));
        });
        let error = format!("{:#}", peft::load(folder.path(), &demo_config()).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

fn the_scale_is_alpha_over_rank(engine: &Engine) {
    let model = Model::demo(engine);
    let first_logprobs = |adapter: &Adapter| {
        model.complete(engine, Some(&Lora::upload(engine.device(), &model.decoder.config, adapter))).logprobs
    };
    let scaled = random_adapter(&model.decoder.config, 4, 16.0);
    let mut folded = Adapter { alpha: 4.0, ..scaled.clone() };
    let unscaled = first_logprobs(&folded);
    folded.factors.iter_mut().skip(1).step_by(2).for_each(|b| *b = b.clone() * 4.0);
    assert_eq!(first_logprobs(&scaled), first_logprobs(&folded));
    assert_ne!(first_logprobs(&scaled), unscaled);
}
