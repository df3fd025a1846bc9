//! Supervised fine-tuning: the gold solution is the target.

use super::{Lesson, Visit};
use anyhow::Result;
use uopsd_core::vote::Vote;

pub fn lesson(visit: &Visit, vote: &mut Vote, place: usize) -> Result<Option<Lesson>> {
    let solution = visit.take_solution(vote, place)?;
    Ok(solution.map(|(_, tokens)| Lesson { teacher_message: None, targets: vec![(tokens, 1.0)] }))
}
