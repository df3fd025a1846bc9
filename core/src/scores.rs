//! What a set of votes adds up to: accuracy for an evaluation, and counts for a step.

use crate::vote::{Outcome, Vote};
use serde::{Deserialize, Serialize};

/// Percentages over the problems that have a gold answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    /// Right samples.
    pub avg: f64,
    /// Right majorities.
    pub maj: f64,
    /// Problems with any right sample.
    pub pass: f64,
}

impl Accuracy {
    /// None if no problem has a gold answer.
    pub fn of(votes: &[Vote]) -> Option<Self> {
        let graded: Vec<&Vote> = votes.iter().filter(|vote| vote.gold.is_some()).collect();
        let percent = |score: &dyn Fn(&Vote) -> f64| {
            100.0 * graded.iter().map(|vote| score(vote)).sum::<f64>() / graded.len() as f64
        };
        let right = |vote: &Vote| vote.rollouts.iter().filter(|rollout| rollout.correct == Some(true)).count();
        (!graded.is_empty()).then(|| Self {
            avg: percent(&|vote| right(vote) as f64 / vote.rollouts.len() as f64),
            maj: percent(&|vote| f64::from(vote.majority_correct == Some(true))),
            pass: percent(&|vote| f64::from(right(vote) > 0)),
        })
    }
}

/// How the rollouts ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolloutStats {
    pub sampled_tokens: usize,
    pub mean_length: f64,
    /// Percent that reached the token limit.
    pub cut_off: f64,
    /// Percent with no answer.
    pub answerless: f64,
}

impl RolloutStats {
    pub fn of(votes: &[Vote]) -> Self {
        let rollouts = || votes.iter().flat_map(|vote| &vote.rollouts);
        let count = rollouts().count() as f64;
        let sampled_tokens = rollouts().map(|rollout| rollout.tokens.len()).sum();
        Self {
            sampled_tokens,
            mean_length: sampled_tokens as f64 / count,
            cut_off: 100.0 * rollouts().filter(|rollout| !rollout.finished).count() as f64 / count,
            answerless: 100.0 * rollouts().filter(|rollout| rollout.answer.is_none()).count() as f64 / count,
        }
    }
}

/// Problems by outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutcomeCounts {
    pub trained: usize,
    pub unanimous: usize,
    pub no_majority: usize,
    pub no_answer: usize,
    pub too_long: usize,
}

impl OutcomeCounts {
    pub fn of(votes: &[Vote]) -> Self {
        let count = |outcome| votes.iter().filter(|vote| vote.outcome == outcome).count();
        Self {
            trained: count(Outcome::Trained),
            unanimous: count(Outcome::Unanimous),
            no_majority: count(Outcome::NoMajority),
            no_answer: count(Outcome::NoAnswer),
            too_long: count(Outcome::TooLong),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{settings::Settings, vote::tests::vote_on};

    #[test]
    fn accuracy_counts_only_problems_with_a_gold() {
        let votes = [("1 1 1 2", Some("1")), ("2 2 1 _", Some("1")), ("_ _ _ _", Some("1")), ("3 3 3 3", Some("1"))]
            .into_iter()
            .chain([("1 1 1 1", None)])
            .map(|(answers, gold)| vote_on(answers, gold, &Settings::default()))
            .collect::<Vec<_>>();
        assert_eq!(Accuracy::of(&votes), Some(Accuracy { avg: 25.0, maj: 25.0, pass: 50.0 }));
        assert_eq!(Accuracy::of(&votes[4..]), None);
        assert_eq!(RolloutStats::of(&votes).answerless, 25.0);
    }
}
