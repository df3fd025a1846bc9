//! The bundled model and its problems.

use anyhow::Result;
use std::path::Path;
use uopsd_core::{run::replace, settings::Settings};

macro_rules! assets {
    ($($path:literal),* $(,)?) => { &[$(($path, include_bytes!(concat!("../assets/demo/", $path)))),*] };
}

const FILES: &[(&str, &[u8])] = assets![
    "model/chat_template.jinja",
    "model/config.json",
    "model/generation_config.json",
    "model/model.safetensors",
    "model/tokenizer.json",
    "model/tokenizer_config.json",
    "test.jsonl",
    "train.jsonl",
];

/// Writes the model and the problems into `folder`, and points `settings` at them.
pub fn unpack(folder: &Path, settings: &mut Settings) -> Result<()> {
    for (name, content) in FILES {
        replace(&folder.join(name), content)?;
    }
    settings.model = folder.join("model").display().to_string();
    settings.problems = Some(folder.join("train.jsonl"));
    settings.eval_problems = vec![folder.join("test.jsonl")];
    Ok(())
}
