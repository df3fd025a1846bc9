//! The majority vote on one problem, and the choice of reference and targets.

use crate::answer::{self, AnswerKey, without_thinking};
use crate::looping::ends_in_loop;
use crate::problems::{Completed, Problem};
use crate::prompt::answer_style;
use crate::random::{Purpose, generator};
use crate::settings::{ReferenceRule, Settings, TargetRule};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// The sampled ids, with the end token if there was one. Empty for a completion that was made elsewhere.
    pub tokens: Vec<u32>,
    pub text: String,
    /// Summed over `tokens`, at temperature 1.
    pub logprob: f64,
    /// False if it was cut off.
    pub finished: bool,
    #[serde(default)]
    pub looping: bool,
    pub answer: Option<String>,
    /// Rollouts with equivalent answers share a group.
    pub group: Option<usize>,
    /// Null where the problem has no gold answer.
    pub correct: Option<bool>,
}

impl Rollout {
    /// Finds the answer, and any loop. `starts_thinking` is for a prompt that has opened a think block.
    pub fn read(
        text: String,
        tokens: Vec<u32>,
        finished: bool,
        starts_thinking: bool,
        extract: impl Fn(&str, bool) -> Option<String>,
    ) -> Self {
        let answer = extract(&without_thinking(&text, starts_thinking), finished);
        let looping = if tokens.is_empty() {
            ends_in_loop(&Vec::from_iter(text.split_whitespace()))
        } else {
            ends_in_loop(&tokens)
        };
        Self { tokens, text, finished, looping, answer, ..Self::default() }
    }

    /// In tokens, or in words if it has no tokens.
    pub fn length(&self) -> usize {
        if self.tokens.is_empty() { self.text.split_whitespace().count() } else { self.tokens.len() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NoAnswer,
    NoMajority,
    Unanimous,
    TooLong,
    /// `grpo`: no rollout is right.
    NoReward,
    Trained,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Trained, Self::Unanimous, Self::NoMajority, Self::NoAnswer, Self::TooLong, Self::NoReward];

    /// What a vote comes to, given the sizes of its groups.
    pub fn of(group_sizes: &[usize], rollouts: usize, threshold: f64) -> Self {
        match group_sizes.iter().max() {
            None => Self::NoAnswer,
            Some(&largest) if (largest as f64 / rollouts as f64) < threshold => Self::NoMajority,
            Some(_) if group_sizes.len() == 1 => Self::Unanimous,
            Some(_) => Self::Trained,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::NoAnswer => "no answer",
            Self::NoMajority => "no majority",
            Self::Unanimous => "unanimous",
            Self::TooLong => "too long",
            Self::NoReward => "no reward",
            Self::Trained => "trained",
        }
    }
}

/// How the teacher saw one target. The lists have an entry for each of its tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    /// The target's index among the rollouts.
    pub rollout: usize,
    /// The tokens' texts. A character of several tokens belongs to its last, and an end token is empty.
    pub pieces: Vec<String>,
    /// KL(teacher ‖ student), with no cap.
    pub kl: Vec<f32>,
    /// The teacher's three likeliest tokens, with their probabilities.
    pub teacher: Vec<[(String, f32); 3]>,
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
    /// The rollout that the teacher is shown.
    pub reference: Option<usize>,
    /// What the teacher is shown if that is none of these rollouts. For `sft`, the solution that is trained on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_text: Option<String>,
    pub targets: Vec<usize>,
    /// Empty for `sft`, which samples nothing.
    pub rollouts: Vec<Rollout>,
    /// One for each target, once it has been scored by a teacher.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Correction>,
}

impl Vote {
    /// Groups and grades the rollouts by their `answer`, and decides what would be trained on.
    pub fn hold(problem: &Problem, mut rollouts: Vec<Rollout>, settings: &Settings, rng: &mut impl Rng) -> Self {
        let groups = group_and_grade(&mut rollouts, problem.gold.as_deref());
        let sizes: Vec<usize> = groups.iter().map(Vec::len).collect();
        let leaders: Vec<&Vec<usize>> =
            groups.iter().filter(|members| Some(&members.len()) == sizes.iter().max()).collect();
        let agreeing: &[usize] = leaders.choose(rng).map_or(&[], |members| members);
        let outcome = Outcome::of(&sizes, rollouts.len(), settings.threshold);

        let (mut reference, mut targets) = (None, Vec::new());
        if outcome == Outcome::Trained {
            let dissenting = groups.iter().flatten().copied().filter(|index| !agreeing.contains(index));
            targets = ranked(dissenting.collect(), settings.target, &rollouts, rng);
            targets.truncate(settings.targets);
            let mut first_agreeing = |rule| Some(ranked(agreeing.to_vec(), rule, &rollouts, rng)[0]);
            reference = match settings.reference {
                ReferenceRule::Longest => first_agreeing(TargetRule::Longest),
                ReferenceRule::Shortest => first_agreeing(TargetRule::Shortest),
                ReferenceRule::Random => first_agreeing(TargetRule::Random),
                ReferenceRule::Dissent => Some(targets[0]),
                ReferenceRule::Answer | ReferenceRule::OtherProblem | ReferenceRule::None => None,
            };
        }
        let winner = agreeing.first().map(|&index| &rollouts[index]);
        Self {
            id: problem.id.clone(),
            problem: problem.problem.clone(),
            gold: problem.gold.clone(),
            outcome,
            majority: winner.and_then(|rollout| rollout.answer.clone()),
            majority_correct: (problem.gold.is_some() && !rollouts.is_empty())
                .then(|| winner.is_some_and(|rollout| rollout.correct == Some(true))),
            reference,
            reference_text: None,
            targets,
            rollouts,
            corrections: Vec::new(),
        }
    }

    /// The vote on completions that were made elsewhere. `place` is the problem's among those voted on.
    pub fn on_completions(Completed { problem, completions }: Completed, place: usize, settings: &Settings) -> Self {
        let style = answer_style(settings, &problem.problem);
        let extract = |text: &str, finished| style.extract(text, finished);
        let rollouts =
            completions.into_iter().map(|one| Rollout::read(one.text, Vec::new(), one.finished, false, extract));
        Self::hold(&problem, rollouts.collect(), settings, &mut generator(settings.seed, Purpose::Vote, 1, place))
    }

    /// The rollouts in each group.
    pub fn group_sizes(&self) -> Vec<usize> {
        let groups = || self.rollouts.iter().filter_map(|rollout| rollout.group);
        (0..=groups().max().unwrap_or(0))
            .map(|group| groups().filter(|&other| other == group).count())
            .filter(|&size| size > 0)
            .collect()
    }

    /// The group that won, whether or not it passes the threshold.
    pub fn majority_group(&self) -> Option<usize> {
        self.rollouts.iter().find(|rollout| rollout.answer == self.majority)?.group
    }

    /// Withdraws the problem from training.
    pub fn withdraw(&mut self, outcome: Outcome) {
        (self.outcome, self.reference, self.reference_text, self.targets) = (outcome, None, None, Vec::new());
    }
}

/// Fills in `group` and `correct`, and returns each group's members.
fn group_and_grade(rollouts: &mut [Rollout], gold: Option<&str>) -> Vec<Vec<usize>> {
    let gold = gold.map(AnswerKey::of);
    let (answering, keys): (Vec<usize>, Vec<AnswerKey>) = (rollouts.iter().enumerate())
        .filter_map(|(index, rollout)| Some((index, AnswerKey::of(rollout.answer.as_deref()?))))
        .unzip();
    rollouts.iter_mut().for_each(|rollout| rollout.correct = gold.as_ref().map(|_| false));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for ((index, key), group) in answering.into_iter().zip(&keys).zip(answer::group(&keys)) {
        (rollouts[index].group, rollouts[index].correct) = (Some(group), gold.as_ref().map(|gold| key == gold));
        groups.resize(groups.len().max(group + 1), Vec::new());
        groups[group].push(index);
    }
    groups
}

fn ranked(mut indices: Vec<usize>, rule: TargetRule, rollouts: &[Rollout], rng: &mut impl Rng) -> Vec<usize> {
    match rule {
        TargetRule::Longest => indices.sort_by_cached_key(|&index| (Reverse(rollouts[index].length()), index)),
        TargetRule::Shortest => indices.sort_by_cached_key(|&index| (rollouts[index].length(), index)),
        TargetRule::Random => indices.shuffle(rng),
    }
    indices
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A vote on `answers`, where `_` is none and each rollout is one token longer than the last.
    pub fn vote_on(answers: &str, gold: Option<&str>, settings: &Settings) -> Vote {
        let rollouts = answers.split(' ').enumerate().map(|(index, answer)| Rollout {
            tokens: vec![0; index + 1],
            finished: true,
            answer: (answer != "_").then(|| answer.into()),
            ..Rollout::default()
        });
        let problem =
            Problem { id: "1".into(), problem: "?".into(), gold: gold.map(String::from), ..Problem::default() };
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
