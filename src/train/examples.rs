//! From what a method selects to training examples: weighted tokens after the student's and the teacher's prompts.

use super::distil::Example;
use crate::experiment::{Experiment, longest_solution};
use crate::ops::{head::Objective, kl::Divergence, likelihood::Likelihood};
use anyhow::Result;
use uopsd_core::method::{Batch, Label, Loss, Selection, Text};
use uopsd_core::prompt;
use uopsd_core::vote::{Outcome, Vote};

pub fn objective(Experiment { settings, config, .. }: &Experiment) -> Objective {
    let likelihood = |temperature| Objective::Likelihood(Likelihood { vocabulary: config.vocabulary, temperature });
    match settings.needs().loss {
        Loss::Distillation(_) => Objective::Divergence(Divergence::of(settings, config.vocabulary)),
        Loss::CrossEntropy => likelihood(1.0),
        Loss::PolicyGradient => likelihood(settings.loss_temperature as f32),
    }
}

/// What `step` trains on. `indices` are those of the votes' problems. Each vote records what became of it.
pub fn of_step(experiment: &Experiment, step: usize, indices: &[usize], votes: &mut [Vote]) -> Result<Vec<Example>> {
    let (settings, set) = (&experiment.settings, &experiment.data.training);
    let problems = indices.iter().map(|&index| &set.problems[index]).collect();
    let batch = Batch { settings, step, problems, votes, starts_thinking: set.prompts[indices[0]].starts_thinking };
    let selections =
        Vec::from_iter((0..votes.len()).map(|position| settings.method.algorithm().select(&batch, position)));

    let mut examples = Vec::new();
    for (position, (vote, mut selection)) in votes.iter_mut().zip(selections).enumerate() {
        if let Ok(selected) = &selection {
            match of_problem(experiment, indices[position], position, vote, selected)? {
                Some(fitting) => examples.extend(fitting),
                None => selection = Err(Outcome::TooLong),
            }
        }
        vote.record(selection);
    }
    let is_counted = |vote: &&Vote| settings.needs().loss == Loss::PolicyGradient || vote.outcome == Outcome::Trained;
    let problems = votes.iter().filter(is_counted).count();
    examples.iter_mut().for_each(|example| example.weight /= problems as f32);
    Ok(examples)
}

/// None if they are longer than the plan allows for. `index` is the problem's in its set, and `position` in the step.
fn of_problem(
    Experiment { settings, chat, plan, data, .. }: &Experiment,
    index: usize,
    position: usize,
    vote: &Vote,
    selection: &Selection,
) -> Result<Option<Vec<Example>>> {
    let (needs, problem, student) = (settings.needs(), &data.training.problems[index], &data.training.prompts[index]);
    let solution = problem.solution.as_deref().filter(|_| needs.label == Some(Label::Solution));
    let solution = solution.map(|solution| chat.completion(solution)).transpose()?.unwrap_or_default();
    if solution.len() > longest_solution(settings) {
        return Ok(None);
    }
    let mut teacher_prompt = Vec::new();
    if let Loss::Distillation(_) = needs.loss {
        let own_reference = selection.reference.map(|rollout| vote.rollouts[rollout].solution(student.starts_thinking));
        let reference = own_reference.or(selection.reference_text.clone());
        // With no reference the teacher is asked what the student is, and differs only by its adapter and its thinking.
        let conversation = match reference {
            Some(reference) => prompt::teacher(settings, problem, &reference),
            None => prompt::student(settings, problem),
        };
        teacher_prompt = chat.prompt_of(&conversation, settings.teacher_thinking)?.tokens;
    }
    let example = |target, weight, rollout| Example {
        student_prompt: student.tokens.clone(),
        teacher_prompt: teacher_prompt.clone(),
        target,
        weight,
        rollout,
    };
    let examples = match needs.targets.1 {
        Text::Solution => vec![example(solution, 1.0, None)],
        Text::Rollout => (selection.targets.iter())
            .map(|&(rollout, weight)| example(vote.rollouts[rollout].tokens.clone(), weight, Some((position, rollout))))
            .collect(),
    };
    let longest = plan.positions.min(plan.update.map_or(0, |update| update.sizes.bindable_tokens()));
    let prompt_tokens = student.tokens.len().max(teacher_prompt.len());
    Ok(examples.iter().all(|example| prompt_tokens + example.target.len() <= longest).then_some(examples))
}
