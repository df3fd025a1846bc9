//! The record of one problem's vote: its rollouts, how they were counted and graded, and what was trained on.

use crate::answer::without_thinking;
use crate::grading::Grader;
use crate::looping::ends_in_loop;
use crate::method::{Selection, select_among_rollouts};
use crate::problems::{Completed, Problem};
use crate::random::{Purpose, generator};
use crate::settings::Settings;
use crate::tally::Tally;
use rand::Rng;
use serde::{Deserialize, Serialize};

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
    /// It had no answer of its own, and votes with the one in `closing`.
    #[serde(default)]
    pub forced: bool,
    /// The cue and the answer that were put after a forced rollout. They are no part of `tokens` or `text`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub closing: String,
    /// The forward passes that drew `tokens`.
    #[serde(default)]
    pub decode_steps: usize,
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

    /// What a teacher is shown of it.
    pub fn solution(&self, starts_thinking: bool) -> String {
        without_thinking(&format!("{}{}", self.text, self.closing), starts_thinking)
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
    /// Groups and grades the rollouts by their `answer`. It selects nothing to train on.
    pub fn hold(problem: &Problem, mut rollouts: Vec<Rollout>, settings: &Settings, ties: &mut impl Rng) -> Self {
        let tally = Tally::of(rollouts.iter().map(|rollout| rollout.answer.as_deref()));
        for (group, members) in tally.groups.iter().enumerate() {
            members.iter().for_each(|&index| rollouts[index].group = Some(group));
        }
        let grader = Grader::new(settings, problem);
        rollouts.iter_mut().for_each(|rollout| rollout.correct = grader.is_right(rollout.answer.as_deref()));
        let outcome = Outcome::of(&tally.sizes(), tally.voters, settings.threshold);
        let winner = tally.winners(ties).first().map(|&index| &rollouts[index]);
        Self {
            id: problem.id.clone(),
            problem: problem.problem.clone(),
            gold: problem.gold.clone(),
            outcome,
            majority: winner.and_then(|rollout| rollout.answer.clone()),
            majority_correct: (problem.gold.is_some() && !rollouts.is_empty())
                .then(|| winner.is_some_and(|rollout| rollout.correct == Some(true))),
            reference: None,
            reference_text: None,
            targets: Vec::new(),
            rollouts,
            corrections: Vec::new(),
        }
    }

    /// The vote on completions that were made elsewhere, with what U-OPSD would select. `position` is the problem's
    /// among those voted on.
    pub fn on_completions(Completed { problem, completions }: Completed, position: usize, settings: &Settings) -> Self {
        let grader = Grader::new(settings, &problem);
        let extract = |text: &str, finished| grader.extract(text, finished);
        let rollouts =
            completions.into_iter().map(|one| Rollout::read(one.text, Vec::new(), one.finished, false, extract));
        let rng = &mut generator(settings.seed, Purpose::Vote, 1, position);
        let mut vote = Self::hold(&problem, rollouts.collect(), settings, rng);
        vote.record(select_among_rollouts(&vote, settings, rng));
        vote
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

    /// Notes what is trained on, or why nothing is.
    pub fn record(&mut self, selection: Result<Selection, Outcome>) {
        self.outcome = selection.as_ref().map_or_else(|&outcome| outcome, |_| Outcome::Trained);
        let Selection { reference, reference_text, targets } = selection.unwrap_or_default();
        (self.reference, self.reference_text) = (reference, reference_text);
        self.targets = targets.into_iter().map(|(rollout, _)| rollout).collect();
    }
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
    fn ties_fall_either_way_whatever_the_gold() {
        let winner = |seed, gold| vote_on("1 1 2 2", gold, &Settings { seed, ..Settings::default() }).majority.unwrap();
        let ones = (0..200).filter(|&seed| winner(seed, None) == "1").count();
        assert!((70..130).contains(&ones), "{ones}");
        assert!((0..20).all(|seed| winner(seed, None) == winner(seed, Some("2"))));
    }
}
