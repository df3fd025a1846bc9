//! What a set of votes adds up to: accuracy for an evaluation, and counts for a step.

use crate::intervals::{self, Estimate};
use crate::vote::{Outcome, Rollout, Vote};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// One value for each measure of accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores<T> {
    /// Right samples.
    pub avg: T,
    /// Right majorities.
    pub maj: T,
    /// Problems with any right sample.
    pub pass: T,
}

impl<T: Copy> Scores<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Scores<U> {
        Scores { avg: change(self.avg), maj: change(self.maj), pass: change(self.pass) }
    }

    pub fn named(self) -> [(&'static str, T); 3] {
        [("avg", self.avg), ("maj", self.maj), ("pass", self.pass)]
    }

    /// Combines each measure over `all`.
    pub fn across<U>(all: &[Self], combine: impl Fn(&[T]) -> U) -> Scores<U> {
        let of = |measure: fn(&Self) -> T| combine(&all.iter().map(measure).collect::<Vec<_>>());
        Scores { avg: of(|one| one.avg), maj: of(|one| one.maj), pass: of(|one| one.pass) }
    }
}

/// Each from 0 to 1. None without a gold answer.
fn grade(vote: &Vote) -> Option<Scores<f64>> {
    let right = vote.rollouts.iter().filter(|rollout| rollout.correct == Some(true)).count();
    let maj = f64::from(vote.majority_correct?);
    Some(Scores { avg: right as f64 / vote.rollouts.len() as f64, maj, pass: f64::from(right > 0) })
}

/// Percentages over the problems that have a gold answer. None if there are none.
pub fn accuracy(votes: &[Vote]) -> Option<Scores<Estimate>> {
    let grades: Vec<Scores<f64>> = votes.iter().filter_map(grade).collect();
    let samples = votes.iter().map(|vote| vote.rollouts.len()).max()?;
    (!grades.is_empty()).then(|| Scores::across(&grades, |shares| intervals::of_shares(shares, samples)))
}

/// The change in points from `base`, problem by problem. None unless both hold the same graded problems.
pub fn change(base: &[Vote], votes: &[Vote]) -> Option<Scores<Estimate>> {
    let graded = base.iter().zip(votes).filter_map(|(before, after)| Some([grade(before)?, grade(after)?]));
    let differences: Vec<Scores<f64>> = graded.map(|pair| Scores::across(&pair, |pair| pair[1] - pair[0])).collect();
    let are_paired = base.iter().map(|vote| &vote.problem).eq(votes.iter().map(|vote| &vote.problem));
    (are_paired && !differences.is_empty()).then(|| Scores::across(&differences, intervals::of_differences))
}

/// The largest group's share of the rollouts, in percent, averaged over the problems that have rollouts.
pub fn agreement(votes: &[Vote]) -> Option<f64> {
    let sampled = votes.iter().filter(|vote| !vote.rollouts.is_empty());
    let shares: Vec<f64> = sampled
        .map(|vote| vote.group_sizes().into_iter().max().unwrap_or(0) as f64 / vote.rollouts.len() as f64)
        .collect();
    (!shares.is_empty()).then(|| 100.0 * intervals::mean(&shares))
}

/// The percent of different problems whose majority is the commonest one. None for too few to tell.
pub fn same_answer(votes: &[Vote]) -> Option<f64> {
    let by_problem: HashMap<&str, Option<&str>> =
        votes.iter().map(|vote| (vote.problem.as_str(), vote.majority.as_deref())).collect();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    by_problem.values().flatten().for_each(|majority| *counts.entry(majority).or_default() += 1);
    let most = counts.into_values().max().filter(|_| by_problem.len() >= 4)?;
    Some(100.0 * most as f64 / by_problem.len() as f64)
}

/// How the rollouts ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RolloutStats {
    pub sampled_tokens: usize,
    /// Forward passes, summed over the rollouts. A pass draws several tokens where drafts are accepted.
    #[serde(default)]
    pub decode_steps: usize,
    pub mean_length: f64,
    /// Percent that reached the token limit.
    pub cut_off: f64,
    /// Percent with no answer.
    pub answerless: f64,
    /// Percent whose answer was forced.
    #[serde(default)]
    pub forced: f64,
    /// Percent that end in a loop.
    #[serde(default)]
    pub looping: f64,
}

impl RolloutStats {
    pub fn of(votes: &[Vote]) -> Self {
        let rollouts = || votes.iter().flat_map(|vote| &vote.rollouts);
        let count = rollouts().count().max(1) as f64;
        let percent = |has: fn(&&Rollout) -> bool| 100.0 * rollouts().filter(has).count() as f64 / count;
        Self {
            sampled_tokens: rollouts().map(|rollout| rollout.tokens.len()).sum(),
            decode_steps: rollouts().map(|rollout| rollout.decode_steps).sum(),
            mean_length: rollouts().map(Rollout::length).sum::<usize>() as f64 / count,
            cut_off: percent(|rollout| !rollout.finished),
            answerless: percent(|rollout| rollout.answer.is_none()),
            forced: percent(|rollout| rollout.forced),
            looping: percent(|rollout| rollout.looping),
        }
    }
}

/// Problems by outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutcomeCounts {
    pub trained: usize,
    pub unanimous: usize,
    pub no_majority: usize,
    pub no_answer: usize,
    pub too_long: usize,
    #[serde(default)]
    pub no_reward: usize,
}

impl OutcomeCounts {
    pub fn of(votes: &[Vote]) -> Self {
        let [trained, unanimous, no_majority, no_answer, too_long, no_reward] =
            Outcome::ALL.map(|outcome| votes.iter().filter(|vote| vote.outcome == outcome).count());
        Self { trained, unanimous, no_majority, no_answer, too_long, no_reward }
    }

    pub fn each(self) -> impl Iterator<Item = (Outcome, usize)> {
        let Self { trained, unanimous, no_majority, no_answer, too_long, no_reward } = self;
        Outcome::ALL.into_iter().zip([trained, unanimous, no_majority, no_answer, too_long, no_reward])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{settings::Settings, vote::tests::vote_on};

    fn votes(answers: &[&str], gold: Option<&str>) -> Vec<Vote> {
        answers.iter().map(|answers| vote_on(answers, gold, &Settings::default())).collect()
    }

    #[test]
    fn accuracy_counts_only_problems_with_a_gold() {
        let graded = votes(&["1 1 1 2", "2 2 1 _", "_ _ _ _", "3 3 3 3"], Some("1"));
        let all = [graded, votes(&["1 1 1 1"], None)].concat();
        assert_eq!(accuracy(&all).unwrap().map(|score| score.value), Scores { avg: 25.0, maj: 25.0, pass: 50.0 });
        assert_eq!(accuracy(&all[4..]), None);
        assert_eq!(RolloutStats::of(&all).answerless, 25.0);
        assert_eq!(agreement(&all), Some(65.0));
    }

    #[test]
    fn a_change_is_measured_on_the_same_problems() {
        let (base, after) = (votes(&["2 2 2 1", "2 2 2 2"], Some("1")), votes(&["1 1 1 1", "2 2 2 1"], Some("1")));
        assert_eq!(
            change(&base, &after).unwrap().map(|score| score.value),
            Scores { avg: 50.0, maj: 50.0, pass: 50.0 }
        );
        assert_eq!(change(&base[..1], &after), None);
    }
}
