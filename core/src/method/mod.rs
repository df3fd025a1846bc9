//! The training methods, one to a file. Each says what it needs, and selects what to train on from a step's votes.

mod grpo;
mod opsd;
mod sft;
mod uopsd;

pub use uopsd::select_among_rollouts;

use crate::problems::Problem;
use crate::settings::{Method, Settings};
use crate::vote::{Outcome, Vote};

pub trait Algorithm {
    /// Its name, and a clause that explains it.
    fn description(&self) -> &'static str;

    fn needs(&self, settings: &Settings) -> Needs;

    /// What to train on for the problem at `position`, or why there is nothing.
    fn select(&self, batch: &Batch, position: usize) -> Result<Selection, Outcome>;
}

pub struct Needs {
    /// None for a method that learns from the majority.
    pub label: Option<Label>,
    /// Sampled for each problem.
    pub rollouts: usize,
    /// The most that are trained on for each problem, and what they are.
    pub targets: (usize, Text),
    pub loss: Loss,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    Answer,
    Solution,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Text {
    Rollout,
    Solution,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The divergence from a teacher who is shown this kind of reference.
    Distillation(Text),
    CrossEntropy,
    /// Its mean also counts the problems whose advantages are all zero.
    PolicyGradient,
}

/// The problems of one step, and their votes.
pub struct Batch<'a> {
    pub settings: &'a Settings,
    pub step: usize,
    pub problems: Vec<&'a Problem>,
    pub votes: &'a [Vote],
    /// Whether the prompts open a think block.
    pub starts_thinking: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The rollout that the teacher is shown.
    pub reference: Option<usize>,
    /// What the teacher is shown instead, or the solution that is trained on.
    pub reference_text: Option<String>,
    /// Rollouts, and what each counts for within the problem.
    pub targets: Vec<(usize, f32)>,
}

impl Method {
    pub fn algorithm(self) -> &'static dyn Algorithm {
        match self {
            Self::Uopsd => &uopsd::Uopsd,
            Self::Opsd => &opsd::Opsd,
            Self::Sft => &sft::Sft,
            Self::Grpo => &grpo::Grpo,
            Self::Ttrl => &grpo::Ttrl,
        }
    }
}

impl Settings {
    pub fn needs(&self) -> Needs {
        self.method.algorithm().needs(self)
    }
}

impl Label {
    pub fn name(self) -> &'static str {
        match self {
            Self::Answer => "answer",
            Self::Solution => "solution",
        }
    }

    pub fn is_in(self, problem: &Problem) -> bool {
        match self {
            Self::Answer => problem.gold.is_some(),
            Self::Solution => problem.solution.is_some(),
        }
    }
}

fn in_equal_parts(rollouts: Vec<usize>) -> Vec<(usize, f32)> {
    let share = 1.0 / rollouts.len() as f32;
    rollouts.into_iter().map(|rollout| (rollout, share)).collect()
}
