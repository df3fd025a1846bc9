//! Every setting, declared once: a field is a key of the flat TOML config and a `--kebab-case` flag,
//! and its comment is its help.

mod check;
mod declarations;
mod file;
mod flags;
mod presets;
mod values;

pub use check::Mistake;
pub use declarations::{Declaration, Input};
pub use presets::Preset;
pub use values::{
    KernelFamily, KvCacheChoice, MemorySize, Method, PerFile, ReferenceRule, SpeculativeTokens, TargetRule,
    WeightFormat, name_of,
};

use crate::placeholders::{self, PROBLEM};
use crate::problems::{Columns, Placeholders};
use crate::{answer::AnswerStyle, device_choice::DeviceChoice};
use clap::Args;
use serde::{Deserialize, Serialize};
use std::{collections::HashSet, path::PathBuf};

#[derive(Args, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// A Hugging Face id, or a folder with config.json and safetensors weights
    #[arg(long, help_heading = "Model and data")]
    pub model: String,
    /// The problems to train on: a file, a folder of shards, hf://datasets/OWNER/NAME/FILE, or a name such as gsm8k-train
    #[arg(long, value_name = "FILE", help_heading = "Model and data")]
    pub problems: Option<PathBuf>,
    /// Problems with answers, to measure accuracy on; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Model and data")]
    pub eval_problems: Vec<PathBuf>,
    /// Set this many of the problems aside, to measure accuracy on
    #[arg(long, value_name = "N", help_heading = "Model and data")]
    pub holdout: usize,
    /// The column that holds the problem, if it has no usual name; several are joined
    #[arg(long, value_name = "NAME", help_heading = "Model and data")]
    pub problem_column: Vec<String>,
    /// The column that holds the answer, if it has no usual name
    #[arg(long, value_name = "NAME", help_heading = "Model and data")]
    pub answer_column: Option<String>,
    /// The column that holds a worked solution, if it has no usual name
    #[arg(long, value_name = "NAME", help_heading = "Model and data")]
    pub solution_column: Option<String>,
    /// The column that lists the choices, if it has no usual name; or repeat it with a column for each
    #[arg(long, value_name = "NAME", help_heading = "Model and data")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices_column: Vec<String>,
    /// The only answers that there are, such as yes,no
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', help_heading = "Model and data")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// A PEFT LoRA folder to put on the model, such as a checkpoint; training goes on from it, at its rank and alpha
    #[arg(long, value_name = "DIR", help_heading = "Model and data")]
    pub adapter: Option<PathBuf>,
    /// Where a completion gives its final answer; boxed yields to a prompt that asks for another form
    #[arg(long, help_heading = "Model and data")]
    pub answer_style: AnswerStyle,
    /// A system message for student and teacher; a problem's own follows it
    #[arg(long, value_name = "TEXT", help_heading = "Model and data")]
    pub system_prompt: Option<String>,
    /// The student's message; {problem} and any {column} are replaced
    #[arg(long, value_name = "TEXT", help_heading = "Model and data")]
    pub student_prompt: String,
    /// The teacher's message; {problem}, {solution} and any {column} are replaced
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
    /// How the KV cache is stored; auto takes int8 only where f16 would limit the batch
    #[arg(long, help_heading = "Device")]
    pub kv_cache: KvCacheChoice,
    /// Tokens drafted for each rollout and decode step: auto, or 0 to 7. They change the speed, not the samples
    #[arg(long, value_name = "auto|N", help_heading = "Device")]
    pub speculative_tokens: SpeculativeTokens,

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
    /// Continue a completion that has no answer with a closing cue, and let it vote with the answer that follows
    #[arg(long, help_heading = "Sampling")]
    pub force_answers: bool,
    /// While most votes are unanimous, sample four completions, and the rest only if those disagree
    #[arg(long, help_heading = "Sampling")]
    pub adaptive_rollouts: bool,
    /// Seeds the problem order, the adapter, the draws and the ties
    #[arg(long, help_heading = "Sampling")]
    pub seed: u64,

    /// uopsd and ttrl need no labels, grpo needs answers, and opsd and sft need solutions
    #[arg(long, help_heading = "Training")]
    pub method: Method,
    /// Optimiser steps
    #[arg(long, help_heading = "Training")]
    pub steps: usize,
    /// Problems voted on in a step
    #[arg(long, help_heading = "Training")]
    pub problems_per_step: usize,
    /// The share of all rollouts that the winning answer needs
    #[arg(long, help_heading = "Training")]
    pub threshold: f64,
    /// Which agreeing rollout the teacher is shown; dissent, other-problem and none are controls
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
    /// 0 is the forward KL and 1 the reverse; between them, a Jensen-Shannon divergence
    #[arg(long, help_heading = "Training")]
    pub beta: f64,
    /// Compare only the teacher's likeliest tokens; 0 compares all
    #[arg(long, help_heading = "Training")]
    pub loss_top_k: usize,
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
    /// Steps between checkpoints; the first, the last and any evaluated step are saved too
    #[arg(long, help_heading = "Training")]
    pub checkpoint_every: usize,
    /// End the run if its answers vanish, loop or all become the same
    #[arg(long, help_heading = "Training")]
    pub stop_on_collapse: bool,

    /// Steps between evaluations; the base and the last step are always evaluated
    #[arg(long, help_heading = "Evaluation")]
    pub eval_every: usize,
    /// Completions sampled for each evaluation problem; one number, or one for each file, as in 12,12,4
    #[arg(long, value_name = "N", help_heading = "Evaluation")]
    pub eval_samples: PerFile,
    /// Sampling temperature in evaluations; otherwise --temperature
    #[arg(long, help_heading = "Evaluation")]
    pub eval_temperature: Option<f64>,
    /// Token limit in evaluations; otherwise 4 × --max-new-tokens, within the model's context
    #[arg(long, help_heading = "Evaluation")]
    pub eval_max_new_tokens: Option<usize>,
    /// Evaluate in thinking mode
    #[arg(long, help_heading = "Evaluation")]
    pub eval_thinking: bool,
}

impl Settings {
    pub fn columns(&self) -> Columns {
        let named = |templates: &[&str]| {
            let mut seen = HashSet::new();
            let names = templates.iter().flat_map(|template| placeholders::columns(template));
            names.filter(|name| seen.insert(*name)).map(String::from).collect()
        };
        Columns {
            problem: self.problem_column.clone(),
            answer: self.answer_column.clone(),
            solution: self.solution_column.clone(),
            choices: self.choices_column.clone(),
            labels: self.labels(),
            placeholders: Placeholders {
                student: named(&[&self.student_prompt, self.system_prompt.as_deref().unwrap_or_default()]),
                teacher: named(&[&self.teacher_prompt]),
                replace_problem: !placeholders::names(&self.student_prompt).any(|name| name == PROBLEM),
            },
        }
    }

    /// A config may have them in one text, as the flag does.
    pub fn labels(&self) -> Vec<String> {
        self.labels.iter().flat_map(|labels| labels.split(',')).map(|label| label.trim().into()).collect()
    }

    pub fn eval_temperature(&self) -> f64 {
        self.eval_temperature.unwrap_or(self.temperature)
    }

    /// Training makes answers longer, so evaluation gets more room.
    pub fn eval_max_new_tokens(&self) -> usize {
        self.eval_max_new_tokens.unwrap_or(4 * self.max_new_tokens)
    }
}
