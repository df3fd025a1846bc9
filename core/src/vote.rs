//! The majority vote on one problem, and the choice of reference and targets.

use crate::answer::AnswerKey;
use crate::problems::Problem;
use crate::settings::{ReferenceRule, Settings, TargetRule};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// The sampled ids, with the end token if there was one.
    pub tokens: Vec<u32>,
    pub text: String,
    /// Summed over `tokens`, at temperature 1.
    pub logprob: f64,
    /// False if it was cut off.
    pub finished: bool,
    pub answer: Option<String>,
    /// Rollouts with equivalent answers share a group.
    pub group: Option<usize>,
    /// Null where the problem has no gold answer.
    pub correct: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NoAnswer,
    NoMajority,
    Unanimous,
    TooLong,
    Trained,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub id: String,
    pub problem: String,
    pub gold: Option<String>,
    pub outcome: Outcome,
    /// The largest group's answer, whether or not it passes the threshold.
    pub majority: Option<String>,
    pub majority_correct: Option<bool>,
    pub reference: Option<usize>,
    pub targets: Vec<usize>,
    pub rollouts: Vec<Rollout>,
}

impl Vote {
    /// Groups and grades the rollouts by their `answer`, and decides what would be trained on.
    pub fn hold(problem: &Problem, mut rollouts: Vec<Rollout>, settings: &Settings, rng: &mut impl Rng) -> Self {
        let groups = group_and_grade(&mut rollouts, problem.gold.as_deref());
        let largest = groups.iter().map(Vec::len).max().unwrap_or(0);
        let leaders: Vec<&Vec<usize>> = groups.iter().filter(|members| members.len() == largest).collect();
        let agreeing: &[usize] = leaders.choose(rng).map_or(&[], |members| members);
        let outcome = if groups.is_empty() {
            Outcome::NoAnswer
        } else if (largest as f64 / rollouts.len() as f64) < settings.threshold {
            Outcome::NoMajority
        } else if groups.len() == 1 {
            Outcome::Unanimous
        } else {
            Outcome::Trained
        };

        let (mut reference, mut targets) = (None, Vec::new());
        if outcome == Outcome::Trained {
            let dissenting = groups.iter().flatten().copied().filter(|index| !agreeing.contains(index));
            targets = ranked(dissenting.collect(), settings.target, &rollouts, rng);
            targets.truncate(settings.targets);
            let mut first_agreeing = |rule| ranked(agreeing.to_vec(), rule, &rollouts, rng)[0];
            reference = Some(match settings.reference {
                ReferenceRule::Longest => first_agreeing(TargetRule::Longest),
                ReferenceRule::Shortest => first_agreeing(TargetRule::Shortest),
                ReferenceRule::Random => first_agreeing(TargetRule::Random),
                ReferenceRule::Dissent => targets[0],
            });
        }
        let winner = agreeing.first().map(|&index| &rollouts[index]);
        Self {
            id: problem.id.clone(),
            problem: problem.problem.clone(),
            gold: problem.gold.clone(),
            outcome,
            majority: winner.and_then(|rollout| rollout.answer.clone()),
            majority_correct: problem
                .gold
                .as_ref()
                .map(|_| winner.is_some_and(|rollout| rollout.correct == Some(true))),
            reference,
            targets,
            rollouts,
        }
    }

    /// Withdraws the problem from training because the teacher's prompt and a target do not fit the context.
    pub fn mark_too_long(&mut self) {
        (self.outcome, self.reference, self.targets) = (Outcome::TooLong, None, Vec::new());
    }
}

/// Fills in `group` and `correct`, and returns each group's members.
fn group_and_grade(rollouts: &mut [Rollout], gold: Option<&str>) -> Vec<Vec<usize>> {
    let gold = gold.map(AnswerKey::of);
    let mut groups: Vec<(AnswerKey, Vec<usize>)> = Vec::new();
    for (index, rollout) in rollouts.iter_mut().enumerate() {
        let key = rollout.answer.as_deref().map(AnswerKey::of);
        rollout.correct = gold.as_ref().map(|gold| key.as_ref() == Some(gold));
        rollout.group = key.map(|key| {
            let group = groups.iter().position(|(known, _)| *known == key).unwrap_or(groups.len());
            if group == groups.len() {
                groups.push((key, Vec::new()));
            }
            groups[group].1.push(index);
            group
        });
    }
    groups.into_iter().map(|(_, members)| members).collect()
}

fn ranked(mut indices: Vec<usize>, rule: TargetRule, rollouts: &[Rollout], rng: &mut impl Rng) -> Vec<usize> {
    match rule {
        TargetRule::Longest => indices.sort_by_key(|&index| (Reverse(rollouts[index].tokens.len()), index)),
        TargetRule::Shortest => indices.sort_by_key(|&index| (rollouts[index].tokens.len(), index)),
        TargetRule::Random => indices.shuffle(rng),
    }
    indices
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::random::{Purpose, generator};

    /// A vote on `answers`, where `_` is none and each rollout is one token longer than the last.
    pub fn vote_on(answers: &str, gold: Option<&str>, settings: &Settings) -> Vote {
        let rollouts = answers.split(' ').enumerate().map(|(index, answer)| Rollout {
            tokens: vec![0; index + 1],
            finished: true,
            answer: (answer != "_").then(|| answer.into()),
            ..Rollout::default()
        });
        let problem = Problem { id: "1".into(), problem: "?".into(), gold: gold.map(String::from), solution: None };
        Vote::hold(&problem, rollouts.collect(), settings, &mut generator(settings.seed, Purpose::Vote, 1, 0))
    }

    #[test]
    fn the_first_outcome_that_applies_is_taken() {
        for (answers, outcome) in [
            ("_ _ _ _", Outcome::NoAnswer),
            ("1 1 1 _ _ _ _ _", Outcome::NoMajority),
            ("1 1.0 1 1 _ _ _ _", Outcome::Unanimous),
            ("1 1 1 1 2 _ _ _", Outcome::Trained),
        ] {
            assert_eq!(vote_on(answers, None, &Settings::default()).outcome, outcome, "{answers}");
        }
    }

    #[test]
    fn rules_choose_among_answering_rollouts() {
        let chosen = |settings| {
            let vote = vote_on("1 2 1 3 1 2 1 _", None, &settings);
            (vote.reference.unwrap(), vote.targets)
        };
        let base = Settings { targets: 2, ..Settings::default() };
        assert_eq!(chosen(base.clone()), (6, vec![5, 3]));
        let shortest = Settings { reference: ReferenceRule::Shortest, target: TargetRule::Shortest, ..base.clone() };
        assert_eq!(chosen(shortest), (0, vec![1, 3]));
        assert_eq!(chosen(Settings { reference: ReferenceRule::Dissent, targets: 9, ..base }), (5, vec![5, 3, 1]));
    }

    #[test]
    fn ties_fall_either_way_whatever_the_gold() {
        let winner = |seed, gold| vote_on("1 1 2 2", gold, &Settings { seed, ..Settings::default() }).majority.unwrap();
        let ones = (0..200).filter(|&seed| winner(seed, None) == "1").count();
        assert!((70..130).contains(&ones), "{ones}");
        assert!((0..20).all(|seed| winner(seed, None) == winner(seed, Some("2"))));
    }
}
