//! Everything about a run that is known before its weights are loaded, so that mistakes show at once.

use crate::device::DeviceInfo;
use crate::model::chat::{Chat, Prompt};
use crate::model::plan::{Plan, SamplingLoad, UpdateLoad, Workload};
use crate::model::{config::ModelConfig, source::Source};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use uopsd_core::problems::{self, Problem};
use uopsd_core::settings::{Settings, fill_prompt};

/// What a plan assumes of a prompt when it has no problems, or no tokenizer, to measure.
const ASSUMED_PROMPT_TOKENS: usize = 256;
/// A token rarely stands for more bytes than this, so a longer problem is refused without tokenising it.
const MOST_BYTES_PER_TOKEN: usize = 64;

pub struct Experiment {
    /// With every default and path resolved.
    pub settings: Settings,
    pub config: ModelConfig,
    pub plan: Plan,
    pub(super) source: Source,
    pub(super) chat: Chat,
    pub(super) training: ProblemSet,
    pub(super) evaluation: Vec<ProblemSet>,
}

pub(super) struct ProblemSet {
    pub path: PathBuf,
    pub problems: Vec<Problem>,
    pub prompts: Vec<Prompt>,
}

/// The largest of a run's prompts.
struct PromptSizes {
    student: usize,
    /// With an empty reference.
    teacher: usize,
    /// The most problems in an evaluation file, and their longest prompt.
    evaluation: Option<(usize, usize)>,
}

impl Experiment {
    pub fn new(mut settings: Settings, device: &DeviceInfo) -> Result<Self> {
        settings.check()?;
        let path = settings.problems.as_deref().context("there is nothing to train on; give --problems FILE")?;
        let training = ProblemSet::read(path)?;
        let evaluation: Vec<ProblemSet> =
            settings.eval_problems.iter().map(|path| ProblemSet::read(path)).collect::<Result<_>>()?;
        for set in &evaluation {
            let has_answers = set.problems.iter().any(|problem| problem.gold.is_some());
            ensure!(has_answers, "{} has no `answer` or `target`, so it cannot measure accuracy", set.path.display());
        }

        let source = Source::new(&settings.model)?;
        let config = source.config()?;
        let chat = Chat::load(&source, &config)?;
        let prompted =
            |set: ProblemSet, thinking| set.with_prompts(&chat, &settings.student_prompt, thinking, config.context);
        let training = prompted(training, settings.student_thinking)?;
        let evaluation: Vec<ProblemSet> =
            evaluation.into_iter().map(|set| prompted(set, settings.eval_thinking)).collect::<Result<_>>()?;

        let (longest, _) = training
            .problems
            .iter()
            .zip(&training.prompts)
            .max_by_key(|(_, prompt)| prompt.tokens.len())
            .expect("a file has problems");
        let sizes = PromptSizes {
            student: training.longest_prompt(),
            teacher: chat
                .prompt(&fill_prompt(&settings.teacher_prompt, &longest.problem, ""), settings.teacher_thinking)?
                .tokens
                .len(),
            evaluation: evaluation
                .iter()
                .map(|set| (set.problems.len(), set.longest_prompt()))
                .reduce(|most, set| (most.0.max(set.0), most.1.max(set.1))),
        };
        let plan = Plan::new(&config, &sizes.workload(&settings, &config), device, settings.memory)?;

        settings.model = source.name();
        settings.device = device.choice();
        settings.problems = Some(training.path.clone());
        settings.eval_problems = evaluation.iter().map(|set| set.path.clone()).collect();
        settings.eval_temperature = Some(settings.eval_temperature());
        settings.eval_max_new_tokens = Some(settings.eval_max_new_tokens().min(config.context));
        Ok(Self { settings, config, plan, source, chat, training, evaluation })
    }
}

/// A run's memory plan, and the prompt length that it had to assume if it could not measure the prompts.
pub fn plan_for(settings: Settings, device: &DeviceInfo) -> Result<(Plan, Option<usize>)> {
    let source = Source::new(&settings.model)?;
    if settings.problems.is_some() && source.file("tokenizer.json")?.is_some() {
        return Ok((Experiment::new(settings, device)?.plan, None));
    }
    let config = source.config()?;
    let tokens = ASSUMED_PROMPT_TOKENS.min(config.context.div_ceil(2));
    let counts =
        settings.eval_problems.iter().map(|path| Ok(problems::read(path)?.len())).collect::<Result<Vec<_>>>()?;
    let sizes = PromptSizes {
        student: tokens,
        teacher: tokens,
        evaluation: counts.into_iter().max().map(|count| (count, tokens)),
    };
    Ok((Plan::new(&config, &sizes.workload(&settings, &config), device, settings.memory)?, Some(tokens)))
}

impl PromptSizes {
    fn workload(&self, settings: &Settings, config: &ModelConfig) -> Workload {
        // A shorter prompt leaves more of the context to its rollouts.
        let load = |prompts, rollouts, prompt_tokens, limit: usize| SamplingLoad {
            prompts,
            rollouts,
            prompt_tokens,
            new_tokens: limit.min(config.context - 1),
        };
        let training = load(settings.problems_per_step, settings.rollouts, self.student, settings.max_new_tokens);
        let evaluation = self
            .evaluation
            .map(|(count, tokens)| load(count, settings.eval_samples, tokens, settings.eval_max_new_tokens()));
        let update = UpdateLoad {
            targets: settings.problems_per_step * settings.targets.min(settings.rollouts),
            student_tokens: (self.student + training.new_tokens).min(config.context),
            teacher_tokens: (self.teacher + 2 * training.new_tokens).min(config.context),
            teacher_has_adapter: settings.teacher_ema < 1.0,
        };
        Workload { format: settings.weights, rank: settings.rank, sampling: training, evaluation, update: Some(update) }
    }
}

impl ProblemSet {
    fn read(path: &Path) -> Result<Self> {
        Ok(Self { problems: problems::read(path)?, path: std::path::absolute(path)?, prompts: Vec::new() })
    }

    fn with_prompts(self, chat: &Chat, template: &str, thinking: bool, context: usize) -> Result<Self> {
        let prompt_of = |problem: &Problem| {
            let too_long = || {
                format!(
                    "problem {} of {} does not fit the model's context of {context} tokens",
                    problem.id,
                    self.path.display()
                )
            };
            ensure!(problem.problem.len() <= MOST_BYTES_PER_TOKEN * context, too_long());
            let prompt = chat.prompt(&fill_prompt(template, &problem.problem, ""), thinking)?;
            ensure!(prompt.tokens.len() < context, too_long());
            Ok(prompt)
        };
        Ok(Self { prompts: self.problems.par_iter().map(prompt_of).collect::<Result<_>>()?, ..self })
    }

    fn longest_prompt(&self) -> usize {
        self.prompts.iter().map(|prompt| prompt.tokens.len()).max().unwrap_or(1)
    }
}
