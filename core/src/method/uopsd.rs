//! U-OPSD: the teacher is shown a rollout that won the vote, and corrects those that dissent.

use super::{Algorithm, Batch, Loss, Needs, Selection, Text, in_equal_parts};
use crate::prompt::bare_answer;
use crate::random::{Purpose, generator};
use crate::settings::{ReferenceRule, Settings, TargetRule};
use crate::vote::{Outcome, Vote};
use rand::{Rng, seq::SliceRandom};
use std::cmp::Reverse;

pub struct Uopsd;

impl Algorithm for Uopsd {
    fn description(&self) -> &'static str {
        "U-OPSD, which distils from the model's own majority vote and uses no labels"
    }

    fn needs(&self, &Settings { rollouts, targets, .. }: &Settings) -> Needs {
        let targets = (targets.min(rollouts), Text::Rollout);
        Needs { label: None, rollouts, targets, loss: Loss::Distillation(Text::Rollout) }
    }

    fn select(&self, batch: &Batch, position: usize) -> Result<Selection, Outcome> {
        let (settings, vote) = (batch.settings, &batch.votes[position]);
        let rng = &mut generator(settings.seed, Purpose::Selection, batch.step, position);
        let selection = select_among_rollouts(vote, settings, rng)?;
        let reference_text = match settings.reference {
            ReferenceRule::Answer => {
                vote.majority.as_ref().map(|answer| bare_answer(batch.settings, batch.problems[position], answer))
            }
            ReferenceRule::OtherProblem => Some(winner_of_another(batch, position).ok_or(Outcome::NoAnswer)?),
            _ => None,
        };
        Ok(Selection { reference_text, ..selection })
    }
}

/// The targets, and the reference if it is one of the vote's own rollouts.
pub fn select_among_rollouts(vote: &Vote, settings: &Settings, rng: &mut impl Rng) -> Result<Selection, Outcome> {
    if vote.outcome != Outcome::Trained {
        return Err(vote.outcome);
    }
    let winner = vote.majority_group();
    let dissents = |&index: &usize| ![None, winner].contains(&vote.rollouts[index].group);
    let mut targets = ranked(vote, (0..vote.rollouts.len()).filter(dissents).collect(), settings.target, rng);
    targets.truncate(settings.targets);
    let mut first_winner = |rule| Some(ranked(vote, winners(vote), rule, rng)[0]);
    let reference = match settings.reference {
        ReferenceRule::Longest => first_winner(TargetRule::Longest),
        ReferenceRule::Shortest => first_winner(TargetRule::Shortest),
        ReferenceRule::Random => first_winner(TargetRule::Random),
        ReferenceRule::Dissent => Some(targets[0]),
        ReferenceRule::Answer | ReferenceRule::OtherProblem | ReferenceRule::None => None,
    };
    Ok(Selection { reference, reference_text: None, targets: in_equal_parts(targets) })
}

/// Those that may be the reference. A forced one never reached its answer, so it serves only if all are forced.
fn winners(vote: &Vote) -> Vec<usize> {
    let winner = vote.majority_group();
    let all = (0..vote.rollouts.len()).filter(|&index| vote.rollouts[index].group == winner);
    let (forced, whole): (Vec<usize>, Vec<usize>) = all.partition(|&index| vote.rollouts[index].forced);
    if whole.is_empty() { forced } else { whole }
}

fn ranked(vote: &Vote, mut indices: Vec<usize>, rule: TargetRule, rng: &mut impl Rng) -> Vec<usize> {
    let length = |index: usize| vote.rollouts[index].length();
    match rule {
        TargetRule::Longest => indices.sort_by_cached_key(|&index| (Reverse(length(index)), index)),
        TargetRule::Shortest => indices.sort_by_cached_key(|&index| (length(index), index)),
        TargetRule::Random => indices.shuffle(rng),
    }
    indices
}

/// The longest winning rollout of the step's next problem that has one. None if the step has no other problem.
fn winner_of_another(batch: &Batch, position: usize) -> Option<String> {
    let (before, after) = batch.votes.split_at(position);
    let others = after.iter().chain(before).filter(|other| other.problem != after[0].problem);
    let other = others.min_by_key(|other| other.majority.is_none())?;
    let longest = winners(other).into_iter().map(|index| &other.rollouts[index]).max_by_key(|one| one.length())?;
    Some(longest.solution(batch.starts_thinking))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vote::tests::vote_on;

    fn selected(vote: &Vote, settings: Settings) -> (usize, Vec<usize>) {
        let selection = select_among_rollouts(vote, &settings, &mut generator(0, Purpose::Selection, 1, 0)).unwrap();
        (selection.reference.unwrap(), selection.targets.into_iter().map(|target| target.0).collect())
    }

    #[test]
    fn rules_choose_among_answering_rollouts() {
        let base = Settings { targets: 2, ..Settings::default() };
        let vote = vote_on("1 2 1 3 1 2 1 _", None, &base);
        assert_eq!(selected(&vote, base.clone()), (6, vec![5, 3]));
        let shortest = Settings { reference: ReferenceRule::Shortest, target: TargetRule::Shortest, ..base.clone() };
        assert_eq!(selected(&vote, shortest), (0, vec![1, 3]));
        let dissent = Settings { reference: ReferenceRule::Dissent, targets: 9, ..base };
        assert_eq!(selected(&vote, dissent), (5, vec![5, 3, 1]));
    }

    #[test]
    fn a_forced_rollout_is_the_reference_only_if_all_winners_are() {
        let mut vote = vote_on("1 2 1", None, &Settings::default());
        vote.rollouts[2].forced = true;
        assert_eq!(selected(&vote, Settings::default()).0, 0);
        vote.rollouts[0].forced = true;
        assert_eq!(selected(&vote, Settings::default()).0, 2);
    }
}
