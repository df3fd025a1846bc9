//! OPSD: the teacher is shown the gold solution, and corrects a rollout whether it is right or wrong.

use super::{Lesson, Visit};
use anyhow::Result;
use uopsd_core::{prompt::message, vote::Vote};

pub fn lesson(visit: &Visit, vote: &mut Vote, place: usize) -> Result<Option<Lesson>> {
    let Some((solution, _)) = visit.take_solution(vote, place)? else { return Ok(None) };
    vote.targets = (0..vote.rollouts.len()).collect();
    Ok(Some(Lesson::distilling(vote, message(&visit.experiment.settings.teacher_prompt, &vote.problem, solution))))
}
