//! GRPO and TTRL: each rollout is made more or less likely by how its reward compares with its problem's others.

use super::Lesson;
use uopsd_core::vote::{Outcome, Rollout, Vote};

pub fn towards_gold(vote: &mut Vote) -> Option<Lesson> {
    lesson(vote, |rollout| rollout.correct == Some(true))
}

pub fn towards_majority(vote: &mut Vote) -> Option<Lesson> {
    let winner = vote.majority_group();
    lesson(vote, |rollout| winner.is_some() && rollout.group == winner)
}

fn lesson(vote: &mut Vote, is_rewarded: impl Fn(&Rollout) -> bool) -> Option<Lesson> {
    let (count, rewarded) = (vote.rollouts.len(), vote.rollouts.iter().filter(|rollout| is_rewarded(rollout)).count());
    vote.withdraw(match rewarded {
        _ if vote.majority.is_none() => Outcome::NoAnswer,
        0 => Outcome::NoReward,
        _ if rewarded == count => Outcome::Unanimous,
        _ => Outcome::Trained,
    });
    if vote.outcome != Outcome::Trained {
        return None;
    }
    vote.targets = (0..count).collect();
    let (count, mean) = (count as f32, rewarded as f32 / count as f32);
    // The sample's standard deviation, as TRL and verl take it.
    let deviation = (mean * (1.0 - mean) * count / (count - 1.0)).sqrt();
    let advantage = |rollout| (f32::from(is_rewarded(rollout)) - mean) / (deviation + 1e-4);
    let targets = vote.rollouts.iter().map(|rollout| (rollout.tokens.clone(), advantage(rollout) / count));
    Some(Lesson { teacher_message: None, targets: targets.collect() })
}
