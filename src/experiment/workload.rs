//! The most that a run can ask of its model, which is what the memory plan is made for.

use super::Data;
use crate::chat::Chat;
use crate::model::config::ModelConfig;
use crate::plan::{SamplingLoad, UpdateLoad, Workload};
use anyhow::Result;
use std::cmp::Reverse;
use uopsd_core::method::{Label, Loss, Needs, Text};
use uopsd_core::prompt;
use uopsd_core::settings::Settings;

/// The solution with the most tokens is taken to be among this many with the most bytes.
const SOLUTIONS_MEASURED: usize = 64;

/// The largest of a run's texts, in tokens.
pub(super) struct Lengths {
    /// None for an evaluation.
    training: Option<TrainingLengths>,
    /// The most problems in an evaluation file, and their longest prompt.
    evaluation: Option<(usize, usize)>,
}

struct TrainingLengths {
    student: usize,
    /// With an empty reference.
    teacher: usize,
    solution: usize,
}

/// A longer gold solution is not trained on, so that one outlier cannot decide the plan.
pub fn longest_solution(settings: &Settings) -> usize {
    settings.eval_max_new_tokens().max(settings.max_new_tokens)
}

impl Lengths {
    pub fn measured(data: &Data, chat: &Chat, settings: &Settings) -> Result<Self> {
        let set = &data.training;
        let longest = set.problems.iter().zip(&set.prompts).max_by_key(|(_, prompt)| prompt.tokens.len());
        let training = longest.map(|(longest, student)| {
            // A column that only the teacher is shown can make another problem its longest.
            let largest = set.problems.iter().filter(|one| !one.fields.is_empty()).max_by_key(|one| one.prompt_bytes());
            let teacher = [longest].into_iter().chain(largest).map(|problem| prompt::teacher(settings, problem, ""));
            let teacher = chat.prompts(&Vec::from_iter(teacher), settings.teacher_thinking)?;
            let mut solutions: Vec<&String> = set.problems.iter().flat_map(|problem| &problem.solution).collect();
            solutions.retain(|_| settings.needs().label == Some(Label::Solution));
            solutions.sort_by_key(|solution| Reverse(solution.len()));
            let mut measured = solutions.iter().take(SOLUTIONS_MEASURED).map(|solution| chat.completion(solution));
            anyhow::Ok(TrainingLengths {
                student: student.tokens.len(),
                teacher: teacher.iter().map(|prompt| prompt.tokens.len()).fold(0, usize::max),
                solution: measured.try_fold(1, |most, tokens| anyhow::Ok(tokens?.len().max(most)))?,
            })
        });
        let sets = data.evaluation.iter().map(|set| (set.problems.len(), set.longest_prompt()));
        Ok(Self {
            training: training.transpose()?,
            evaluation: sets.reduce(|most, set| (most.0.max(set.0), most.1.max(set.1))),
        })
    }

    pub fn assumed(prompt_tokens: usize, eval_problems: Option<usize>, settings: &Settings) -> Self {
        let solution = settings.max_new_tokens;
        Self {
            training: Some(TrainingLengths { student: prompt_tokens, teacher: prompt_tokens, solution }),
            evaluation: eval_problems.map(|count| (count, prompt_tokens)),
        }
    }

    /// `rank` is 0 for no adapter.
    pub fn workload(&self, settings: &Settings, config: &ModelConfig, rank: usize) -> Workload {
        // A shorter prompt leaves more of the context to its rollouts.
        let load = |prompts, rollouts, prompt_tokens, limit: usize| SamplingLoad {
            prompts,
            rollouts,
            prompt_tokens,
            new_tokens: limit.min(config.context - 1),
        };
        let samples = settings.eval_samples.counts().iter().copied().max().unwrap_or(1);
        let evaluation =
            self.evaluation.map(|(count, tokens)| load(count, samples, tokens, settings.eval_max_new_tokens()));
        let Some(lengths) = &self.training else {
            let sampling = evaluation.expect("there is something to do");
            return Workload::of_sampling(settings, rank, sampling);
        };

        let Needs { rollouts, targets: (targets, target), loss, .. } = settings.needs();
        let sampling = load(settings.problems_per_step, rollouts.max(1), lengths.student, settings.max_new_tokens);
        let tokens_of = |text| match text {
            Text::Rollout => sampling.new_tokens,
            Text::Solution => lengths.solution.min(longest_solution(settings)),
        };
        let target_tokens = tokens_of(target);
        let teacher_tokens = match loss {
            Loss::Distillation(reference) => lengths.teacher + tokens_of(reference) + target_tokens,
            Loss::CrossEntropy | Loss::PolicyGradient => 0,
        };
        let update = UpdateLoad {
            targets: settings.problems_per_step * targets,
            student_tokens: (lengths.student + target_tokens).min(config.context),
            teacher_tokens: teacher_tokens.min(config.context),
            teacher_has_adapter: settings.teacher_ema < 1.0,
        };
        Workload { evaluation, update: Some(update), ..Workload::of_sampling(settings, rank, sampling) }
    }
}
