//! U-OPSD: the teacher is shown a rollout that won the vote, and corrects those that dissent.

use super::{Lesson, Visit};
use anyhow::{Context, Result};
use uopsd_core::answer::without_thinking;
use uopsd_core::prompt::message;
use uopsd_core::settings::ReferenceRule;
use uopsd_core::vote::{Outcome, Rollout, Vote};

pub fn lesson(visit: &Visit, votes: &mut [Vote], place: usize) -> Result<Option<Lesson>> {
    if votes[place].outcome != Outcome::Trained {
        return Ok(None);
    }
    let settings = &visit.experiment.settings;
    let text_of = |rollout: &Rollout| without_thinking(&rollout.text, visit.prompt(place).starts_thinking);
    votes[place].reference_text = match settings.reference {
        ReferenceRule::Answer => votes[place].majority.as_ref().map(|answer| format!("\\boxed{{{answer}}}")),
        ReferenceRule::OtherProblem => Some(text_of(winner_of_another(votes, place)?)),
        _ => None,
    };
    let vote = &votes[place];
    let reference = vote.reference.map(|index| text_of(&vote.rollouts[index])).or(vote.reference_text.clone());
    // With no reference the teacher is asked what the student is, and differs only by its adapter and its thinking.
    let template = if reference.is_some() { &settings.teacher_prompt } else { &settings.student_prompt };
    Ok(Some(Lesson::distilling(vote, message(template, &vote.problem, &reference.unwrap_or_default()))))
}

/// The longest winning rollout of the step's next problem that has one.
fn winner_of_another(votes: &[Vote], place: usize) -> Result<&Rollout> {
    let others = votes[place..].iter().chain(&votes[..place]).filter(|other| other.problem != votes[place].problem);
    let other = others.min_by_key(|other| other.majority.is_none());
    let other = other.context("the reference `other-problem` needs different problems in a step")?;
    let winners = other.rollouts.iter().filter(|rollout| rollout.group == other.majority_group());
    Ok(winners.max_by_key(|rollout| rollout.length()).expect("a vote has rollouts"))
}
