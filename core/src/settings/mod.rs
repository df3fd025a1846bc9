//! Every setting, declared once: a field is a key of the flat TOML config and a `--kebab-case` flag,
//! and its comment is its help.

mod check;
mod flags;

use crate::{answer::AnswerStyle, device_choice::DeviceChoice, text};
use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const CLOSING_REQUEST: &str = "Please reason step by step, and put your final answer within \\boxed{}.";

#[derive(Args, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// A Hugging Face id, or a folder with config.json and safetensors weights
    #[arg(long, help_heading = "Model and data")]
    pub model: String,
    /// The problems to train on (JSONL)
    #[arg(long, value_name = "FILE", help_heading = "Model and data")]
    pub problems: Option<PathBuf>,
    /// Problems with answers, to measure accuracy on; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Model and data")]
    pub eval_problems: Vec<PathBuf>,
    /// Where a completion gives its final answer
    #[arg(long, help_heading = "Model and data")]
    pub answer_style: AnswerStyle,
    /// The student's message; {problem} is replaced
    #[arg(long, value_name = "TEXT", help_heading = "Model and data")]
    pub student_prompt: String,
    /// The teacher's message; {problem} and {solution} are replaced
    #[arg(long, value_name = "TEXT", help_heading = "Model and data")]
    pub teacher_prompt: String,
    /// Let the student think before it answers
    #[arg(long, help_heading = "Model and data")]
    pub student_thinking: bool,
    /// Prompt the teacher in thinking mode
    #[arg(long, help_heading = "Model and data")]
    pub teacher_thinking: bool,

    /// auto, vulkan, metal, dx12, cuda or cpu, optionally with :N
    #[arg(long, help_heading = "Device")]
    pub device: DeviceChoice,
    /// How the frozen weights are stored; int8 takes 56% of the memory
    #[arg(long, help_heading = "Device")]
    pub weights: WeightFormat,
    /// Device memory to stay within, such as 6GiB; otherwise what is free
    #[arg(long, value_name = "SIZE", help_heading = "Device")]
    pub memory: Option<MemorySize>,
    /// Which shader variants may be chosen
    #[arg(long, help_heading = "Device")]
    pub kernels: KernelFamily,

    /// Completions sampled for each problem
    #[arg(long, help_heading = "Sampling")]
    pub rollouts: usize,
    /// Sampling temperature; 0 is greedy
    #[arg(long, help_heading = "Sampling")]
    pub temperature: f64,
    /// Keep the likeliest tokens that hold this share of the probability
    #[arg(long, help_heading = "Sampling")]
    pub top_p: f64,
    /// Keep this many of the likeliest tokens; 0 keeps all
    #[arg(long, help_heading = "Sampling")]
    pub top_k: usize,
    /// Cut a completion off at this many tokens
    #[arg(long, help_heading = "Sampling")]
    pub max_new_tokens: usize,
    /// Seeds the problem order, the adapter, the draws and the ties
    #[arg(long, help_heading = "Sampling")]
    pub seed: u64,

    /// Optimiser steps
    #[arg(long, help_heading = "Training")]
    pub steps: usize,
    /// Problems voted on in a step
    #[arg(long, help_heading = "Training")]
    pub problems_per_step: usize,
    /// The share of all rollouts that the winning answer needs
    #[arg(long, help_heading = "Training")]
    pub threshold: f64,
    /// Which agreeing rollout the teacher is shown
    #[arg(long, help_heading = "Training")]
    pub reference: ReferenceRule,
    /// Which disagreeing rollouts are trained on
    #[arg(long, help_heading = "Training")]
    pub target: TargetRule,
    /// Disagreeing rollouts trained on for each problem
    #[arg(long, help_heading = "Training")]
    pub targets: usize,
    /// Temperature of both softmaxes in the loss
    #[arg(long, help_heading = "Training")]
    pub loss_temperature: f64,
    /// Cap on each vocabulary entry's term of the loss; 0 is no cap
    #[arg(long, help_heading = "Training")]
    pub clip: f64,
    /// Decay of the teacher's moving average of the adapter; 1 is a frozen teacher
    #[arg(long, help_heading = "Training")]
    pub teacher_ema: f64,
    /// LoRA rank
    #[arg(long, help_heading = "Training")]
    pub rank: usize,
    /// LoRA alpha; the adapter is scaled by alpha / rank
    #[arg(long, help_heading = "Training")]
    pub alpha: f64,
    /// Learning rate of AdamW
    #[arg(long, help_heading = "Training")]
    pub lr: f64,
    /// Cap on the gradient's global norm
    #[arg(long, help_heading = "Training")]
    pub max_grad_norm: f64,
    /// Steps between checkpoints; the first and the last are always saved
    #[arg(long, help_heading = "Training")]
    pub checkpoint_every: usize,

    /// Steps between evaluations; the base and the last step are always evaluated
    #[arg(long, help_heading = "Evaluation")]
    pub eval_every: usize,
    /// Completions sampled for each evaluation problem
    #[arg(long, help_heading = "Evaluation")]
    pub eval_samples: usize,
    /// Otherwise --temperature
    #[arg(long, help_heading = "Evaluation")]
    pub eval_temperature: Option<f64>,
    /// Otherwise 4 × --max-new-tokens, within the model's context
    #[arg(long, help_heading = "Evaluation")]
    pub eval_max_new_tokens: Option<usize>,
    /// Evaluate in thinking mode
    #[arg(long, help_heading = "Evaluation")]
    pub eval_thinking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ReferenceRule {
    Longest,
    Shortest,
    Random,
    // A control: the first target itself.
    Dissent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum TargetRule {
    Longest,
    Shortest,
    Random,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WeightFormat {
    Bf16,
    Int8,
}

/// `auto` times every variant. Any other value uses that family for the ops that have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum KernelFamily {
    Auto,
    Direct,
    Tiled,
    Subgroup,
    Cooperative,
    Library,
}

/// A number of bytes, written with its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct MemorySize(pub u64);

impl std::str::FromStr for MemorySize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if text.ends_with(char::is_alphabetic) => Ok(Self(size.0)),
            _ => Err(format!("`{text}` is no size; give a number and a unit, such as 6GiB")),
        }
    }
}

impl TryFrom<String> for MemorySize {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<MemorySize> for String {
    fn from(size: MemorySize) -> Self {
        format!("{} B", size.0)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: "Qwen/Qwen3-0.6B".into(),
            problems: None,
            eval_problems: Vec::new(),
            answer_style: AnswerStyle::Boxed,
            student_prompt: format!("Problem: {{problem}}\n\n{CLOSING_REQUEST}"),
            teacher_prompt: format!(
                "Problem: {{problem}}\n\nA worked solution follows.\n--- Start of the solution ---\n{{solution}}\n\
                 --- End of the solution ---\n\nStudy it until you see why each step holds. Then solve the problem \
                 on your own and arrive at the same answer. If a line of attack fails, go back and try \
                 another.\n\n{CLOSING_REQUEST}"
            ),
            student_thinking: false,
            teacher_thinking: false,
            device: DeviceChoice::default(),
            weights: WeightFormat::Bf16,
            memory: None,
            kernels: KernelFamily::Auto,
            rollouts: 8,
            temperature: 1.1,
            top_p: 0.95,
            top_k: 20,
            max_new_tokens: 1024,
            seed: 0,
            steps: 100,
            problems_per_step: 8,
            threshold: 0.5,
            reference: ReferenceRule::Longest,
            target: TargetRule::Longest,
            targets: 1,
            loss_temperature: 1.1,
            clip: 0.0,
            teacher_ema: 1.0,
            rank: 16,
            alpha: 32.0,
            lr: 2e-5,
            max_grad_norm: 0.1,
            checkpoint_every: 10,
            eval_every: 25,
            eval_samples: 4,
            eval_temperature: None,
            eval_max_new_tokens: None,
            eval_thinking: false,
        }
    }
}

impl Settings {
    /// The settings for the bundled model and its problems.
    pub fn demo() -> Self {
        Self {
            student_prompt: "{problem}".into(),
            teacher_prompt: "{problem}\nReference: {solution}".into(),
            steps: 15,
            problems_per_step: 16,
            temperature: 1.0,
            loss_temperature: 1.0,
            max_new_tokens: 64,
            lr: 1e-3,
            checkpoint_every: 5,
            eval_every: 15,
            ..Self::default()
        }
    }

    /// These settings, overridden by the keys of a TOML file.
    pub fn with_file(&self, path: &Path) -> Result<Self> {
        self.with_toml(&text::read(path)?).with_context(|| format!("in {}", path.display()))
    }

    fn with_toml(&self, text: &str) -> Result<Self> {
        let mut merged = toml::Table::try_from(self)?;
        let known = Self::keys();
        for (key, value) in text.parse::<toml::Table>()? {
            if !known.contains(&key) {
                let nearest = known.iter().min_by_key(|name| strsim::levenshtein(name, &key)).expect("there are keys");
                bail!("there is no setting `{key}`; the nearest is `{nearest}`");
            }
            let is_lone_file = key == "eval_problems" && value.is_str();
            merged.insert(key, if is_lone_file { vec![value].into() } else { value });
        }
        Ok(merged.try_into()?)
    }

    pub fn eval_temperature(&self) -> f64 {
        self.eval_temperature.unwrap_or(self.temperature)
    }

    /// Training makes answers longer, so evaluation gets more room.
    pub fn eval_max_new_tokens(&self) -> usize {
        self.eval_max_new_tokens.unwrap_or(4 * self.max_new_tokens)
    }
}

/// Replaces `{problem}` and `{solution}` in one pass, so that neither text is searched for placeholders.
pub fn fill_prompt(template: &str, problem: &str, solution: &str) -> String {
    let parts: Vec<String> = template.split("{problem}").map(|part| part.replace("{solution}", solution)).collect();
    parts.join(problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_config_reads_back() {
        let settings = Settings { memory: Some("1.5GiB".parse().unwrap()), ..Settings::demo() };
        assert_eq!(Settings::default().with_toml(&toml::to_string(&settings).unwrap()).unwrap(), settings);
    }

    #[test]
    fn a_file_overrides_only_its_keys() {
        let settings = Settings::demo().with_toml("alpha = 8\neval_problems = 'a.jsonl'").unwrap();
        assert_eq!(settings, Settings { alpha: 8.0, eval_problems: vec!["a.jsonl".into()], ..Settings::demo() });
    }

    #[test]
    fn mistakes_in_a_file_are_named() {
        let error = |text| Settings::default().with_toml(text).unwrap_err().to_string();
        assert!(error("temprature = 1").contains("nearest is `temperature`"));
        assert!(error("steps = 'many'").contains("steps"));
        assert!(error("memory = '6'").contains("6GiB"));
    }

    #[test]
    fn placeholders_inside_the_texts_stay() {
        assert_eq!(fill_prompt("{problem}|{solution}|{}", "a{solution}", "b{problem}"), "a{solution}|b{problem}|{}");
    }
}
