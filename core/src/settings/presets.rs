//! The defaults, and the named sets of settings that a config file and flags then override.

use super::{
    KernelFamily, KvCacheChoice, Method, PerFile, ReferenceRule, Settings, SpeculativeTokens, TargetRule, WeightFormat,
};
use crate::{answer::AnswerStyle, device_choice::DeviceChoice, prompt::DEFAULT_REQUEST};
use clap::ValueEnum;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Preset {
    /// Qwen3-0.6B, 100 steps of 8 problems, 1,024 new tokens
    #[default]
    Laptop,
    /// The same with a thinking teacher and a cap of 0.05, the only recipe with published gains at 1.7B
    LaptopThinking,
    /// The paper's run: Qwen3-4B, 150 steps of 32 problems, 4,096 new tokens, rank 64
    Paper,
    /// The paper's run with a thinking teacher, evaluated in thinking mode
    PaperThinking,
}

impl Preset {
    pub fn settings(self) -> Settings {
        match self {
            Self::Laptop => Settings::default(),
            Self::LaptopThinking => Settings { teacher_thinking: true, clip: 0.05, ..Settings::default() },
            Self::Paper => Settings {
                model: "Qwen/Qwen3-4B".into(),
                steps: 150,
                problems_per_step: 32,
                max_new_tokens: 4096,
                force_answers: false,
                adaptive_rollouts: false,
                rank: 64,
                alpha: 128.0,
                lr: 5e-6,
                clip: 1e-6,
                checkpoint_every: 25,
                eval_temperature: Some(1.0),
                eval_max_new_tokens: Some(38_912),
                ..Settings::default()
            },
            Self::PaperThinking => {
                Settings { teacher_thinking: true, eval_thinking: true, clip: 0.05, ..Self::Paper.settings() }
            }
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: "Qwen/Qwen3-0.6B".into(),
            problems: None,
            eval_problems: Vec::new(),
            holdout: 0,
            problem_column: Vec::new(),
            answer_column: None,
            solution_column: None,
            choices_column: Vec::new(),
            labels: Vec::new(),
            adapter: None,
            answer_style: AnswerStyle::Boxed,
            system_prompt: None,
            student_prompt: format!("Problem: {{problem}}\n\n{DEFAULT_REQUEST}"),
            teacher_prompt: format!(
                "Problem: {{problem}}\n\nA worked solution follows.\n--- Start of the solution ---\n{{solution}}\n\
                 --- End of the solution ---\n\nStudy it until you see why each step holds. Then solve the problem \
                 on your own and arrive at the same answer. If a line of attack fails, go back and try \
                 another.\n\n{DEFAULT_REQUEST}"
            ),
            student_thinking: false,
            teacher_thinking: false,
            device: DeviceChoice::default(),
            weights: WeightFormat::Bf16,
            memory: None,
            kernels: KernelFamily::Auto,
            kv_cache: KvCacheChoice::Auto,
            speculative_tokens: SpeculativeTokens::Auto,
            rollouts: 8,
            temperature: 1.1,
            top_p: 0.95,
            top_k: 20,
            max_new_tokens: 1024,
            force_answers: true,
            adaptive_rollouts: true,
            seed: 0,
            method: Method::Uopsd,
            steps: 100,
            problems_per_step: 8,
            threshold: 0.5,
            reference: ReferenceRule::Longest,
            target: TargetRule::Longest,
            targets: 1,
            loss_temperature: 1.1,
            clip: 0.0,
            beta: 0.0,
            loss_top_k: 0,
            teacher_ema: 1.0,
            rank: 16,
            alpha: 32.0,
            lr: 2e-5,
            max_grad_norm: 0.1,
            checkpoint_every: 10,
            stop_on_collapse: true,
            eval_every: 25,
            eval_samples: PerFile::All(4),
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
            force_answers: false,
            adaptive_rollouts: false,
            lr: 1e-3,
            checkpoint_every: 5,
            eval_every: 15,
            ..Self::default()
        }
    }
}
