//! The methods. Each turns a step's votes into lessons; the sampler, the loop and the head are the same for all.

mod grpo;
mod opsd;
mod sft;
mod uopsd;

use super::distil::Example;
use crate::chat::Prompt;
use crate::experiment::Experiment;
use crate::ops::{head::Objective, kl::Divergence, likelihood::Likelihood};
use anyhow::Result;
use uopsd_core::problems::Problem;
use uopsd_core::settings::Method;
use uopsd_core::vote::{Outcome, Vote};

/// The problems of one step.
pub struct Visit<'a> {
    pub experiment: &'a Experiment,
    /// Their indices among the training problems.
    pub indices: &'a [usize],
}

/// What one problem is to teach.
struct Lesson {
    /// None without a teacher.
    teacher_message: Option<String>,
    /// Token ids, and what each sequence counts for within the problem.
    targets: Vec<(Vec<u32>, f32)>,
}

impl Lesson {
    /// The vote's targets, in equal parts.
    fn distilling(vote: &Vote, teacher_message: String) -> Self {
        let target = |&index: &usize| (vote.rollouts[index].tokens.clone(), 1.0 / vote.targets.len() as f32);
        Self { teacher_message: Some(teacher_message), targets: vote.targets.iter().map(target).collect() }
    }
}

impl Visit<'_> {
    pub fn objective(&self) -> Objective {
        let (settings, vocabulary) = (&self.experiment.settings, self.experiment.config.vocabulary);
        match settings.method {
            Method::Uopsd | Method::Opsd => Objective::Divergence(Divergence::of(settings, vocabulary)),
            Method::Sft => Objective::Likelihood(Likelihood { vocabulary, temperature: 1.0 }),
            Method::Grpo | Method::Ttrl => {
                Objective::Likelihood(Likelihood { vocabulary, temperature: settings.loss_temperature as f32 })
            }
        }
    }

    /// What to train on, in the order of the votes' targets. The votes are changed to say what became of them.
    pub fn examples(&self, votes: &mut [Vote]) -> Result<Vec<Example>> {
        let Experiment { settings, chat, plan, .. } = self.experiment;
        let longest = plan.positions.min(plan.update.map_or(0, |update| update.sizes.bindable_tokens()));
        let mut examples = Vec::new();
        for place in 0..votes.len() {
            let lesson = match settings.method {
                Method::Uopsd => uopsd::lesson(self, votes, place)?,
                Method::Opsd => opsd::lesson(self, &mut votes[place], place)?,
                Method::Sft => sft::lesson(self, &mut votes[place], place)?,
                Method::Grpo => grpo::towards_gold(&mut votes[place]),
                Method::Ttrl => grpo::towards_majority(&mut votes[place]),
            };
            let Some(Lesson { teacher_message, targets }) = lesson else { continue };
            let teacher =
                teacher_message.map(|message| chat.prompt(&message, settings.teacher_thinking)).transpose()?;
            let (student, teacher) = (&self.prompt(place).tokens, teacher.map_or(Vec::new(), |prompt| prompt.tokens));
            if targets.iter().any(|(target, _)| student.len().max(teacher.len()) + target.len() > longest) {
                votes[place].withdraw(Outcome::TooLong);
                continue;
            }
            examples.extend(targets.into_iter().map(|(target, weight)| Example {
                student_prompt: student.clone(),
                teacher_prompt: teacher.clone(),
                target,
                weight,
            }));
        }
        // A policy gradient's mean also counts the problems whose advantages are all zero.
        let problems = match settings.method {
            Method::Grpo | Method::Ttrl => votes.len(),
            _ => votes.iter().filter(|vote| vote.outcome == Outcome::Trained).count(),
        };
        examples.iter_mut().for_each(|example| example.weight /= problems as f32);
        Ok(examples)
    }

    fn problem(&self, place: usize) -> &Problem {
        &self.experiment.data.training.problems[self.indices[place]]
    }

    fn prompt(&self, place: usize) -> &Prompt {
        &self.experiment.data.training.prompts[self.indices[place]]
    }

    /// Puts the gold solution in the vote and returns its tokens, or withdraws the vote if they are too many.
    fn take_solution(&self, vote: &mut Vote, place: usize) -> Result<Option<(&str, Vec<u32>)>> {
        let solution = self.problem(place).solution.as_deref().expect("problems with no solution were left out");
        let tokens = self.experiment.chat.completion(solution)?;
        vote.withdraw(Outcome::TooLong);
        if tokens.len() > crate::experiment::longest_solution(&self.experiment.settings) {
            return Ok(None);
        }
        (vote.outcome, vote.reference_text) = (Outcome::Trained, Some(solution.into()));
        Ok(Some((solution, tokens)))
    }
}
