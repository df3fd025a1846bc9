//! What commands print with `--json` for the app to read.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use std::{fmt, path::PathBuf};

/// What the app needs of a line of `uopsd devices`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceReport {
    /// What `--device` takes.
    pub device: String,
    pub name: String,
    /// `--device auto` takes this one.
    pub auto: bool,
    pub free_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExportReport {
    pub path: PathBuf,
    pub format: ExportFormat,
    /// None for an adapter from outside a run.
    pub step: Option<usize>,
    /// Why it is that step, as a sentence.
    pub reason: Option<String>,
    #[serde(flatten)]
    pub rounding: Rounding,
    /// The narrower types that were tried first.
    pub rejected: Vec<Rounding>,
    /// `--model` names a model whose files differ from those that the run trained. Known for a whole model only.
    pub other_base: bool,
    pub bytes: u64,
    pub modelfile: Option<PathBuf>,
    /// The lines that load it.
    pub usage: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ExportFormat {
    /// The adapter and a model card, for transformers, vLLM and the Hub
    Peft,
    /// The adapter, for llama.cpp's --lora
    GgufLora,
    /// The whole model as a Hugging Face folder
    Merged,
    /// The whole model and a Modelfile, for llama.cpp, Ollama and LM Studio
    Gguf,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rounding {
    #[serde(rename = "type")]
    pub precision: Precision,
    /// The rounding error as a share of the adapter's change. None if nothing is merged or nothing changes.
    pub drift: Option<f64>,
}

/// A type that weights are exported in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Auto,
    F32,
    F16,
    Bf16,
    #[value(name = "q8_0")]
    Q8_0,
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("every type has a name").get_name())
    }
}
