//! A vote without its texts: who answered what.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use uopsd_core::vote::{Outcome, Vote};

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub answer: String,
    /// Indices of rollouts.
    pub members: Vec<usize>,
    pub is_right: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    /// The winner first, then by size.
    pub groups: Vec<Group>,
    pub answerless: Vec<usize>,
    pub rollouts: usize,
}

impl Tally {
    pub fn of(vote: &Vote) -> Self {
        let (mut groups, mut answerless) = (BTreeMap::new(), Vec::new());
        for (index, rollout) in vote.rollouts.iter().enumerate() {
            let Some((group, answer)) = rollout.group.zip(rollout.answer.as_ref()) else {
                answerless.push(index);
                continue;
            };
            let new = || Group { answer: answer.clone(), members: Vec::new(), is_right: rollout.correct };
            groups.entry(group).or_insert_with(new).members.push(index);
        }
        let (mut groups, winner) = (Vec::from_iter(groups), vote.majority_group());
        groups.sort_by_key(|(number, group)| (Some(*number) != winner, Reverse(group.members.len())));
        Self { groups: groups.into_iter().map(|(_, group)| group).collect(), answerless, rollouts: vote.rollouts.len() }
    }

    /// The winner's share of the rollouts.
    pub fn agreement(&self) -> f64 {
        self.groups.first().map_or(0.0, |winner| winner.members.len() as f64 / self.rollouts as f64)
    }

    pub fn outcome_at(&self, threshold: f64) -> Outcome {
        Outcome::of(&Vec::from_iter(self.groups.iter().map(|group| group.members.len())), self.rollouts, threshold)
    }

    pub fn in_words(&self) -> String {
        let groups = self.groups.iter().map(|group| {
            let remark = if group.is_right == Some(true) { " (right)" } else { "" };
            format!("{} for {}{remark}", group.members.len(), group.answer)
        });
        let silent = (!self.answerless.is_empty()).then(|| format!("{} without an answer", self.answerless.len()));
        groups.chain(silent).collect::<Vec<_>>().join(", ")
    }
}
