//! The lines of a run folder's JSON files.

use crate::intervals::{self, Estimate};
use crate::scores::{self, OutcomeCounts, RolloutStats, Scores};
use crate::vote::Vote;
use serde::{Deserialize, Serialize};

/// A line of `metrics.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    pub step: usize,
    /// Null when no problem was trained on.
    pub loss: Option<f64>,
    /// Before clipping.
    pub grad_norm: Option<f64>,
    /// KL(teacher ‖ student) with no cap, averaged as the loss is. Null without a teacher.
    pub kl: Option<f64>,
    /// The student's, at the trained positions.
    pub entropy: Option<f64>,
    pub sample_seconds: f64,
    pub update_seconds: f64,
    pub trained_tokens: usize,
    pub outcomes: OutcomeCounts,
    /// With adaptive rollouts, an estimate of how many of the unanimous votes more rollouts would have split.
    pub missed_splits: Option<f64>,
    /// The largest group's mean share, in percent.
    pub agreement: Option<f64>,
    /// The percent of problems that share the commonest majority.
    pub same_answer: Option<f64>,
    /// Percent of the problems with a gold answer.
    pub majority_accuracy: Option<f64>,
    /// The problems with a gold answer. Earlier releases did not count them.
    pub graded: Option<usize>,
    #[serde(flatten)]
    pub rollouts: RolloutStats,
}

impl StepRecord {
    /// All that the votes alone tell.
    pub fn of(step: usize, votes: &[Vote]) -> Self {
        Self {
            step,
            outcomes: OutcomeCounts::of(votes),
            agreement: scores::agreement(votes),
            same_answer: scores::same_answer(votes),
            majority_accuracy: scores::accuracy(votes).map(|accuracy| accuracy.maj.value),
            graded: Some(votes.iter().filter(|vote| vote.majority_correct.is_some()).count()),
            rollouts: RolloutStats::of(votes),
            ..Self::default()
        }
    }
}

/// A line of `evals.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvalRecord {
    /// 0 is the base model.
    pub step: usize,
    pub file: String,
    /// Those with a gold answer.
    pub problems: usize,
    pub samples: usize,
    /// In percent.
    #[serde(flatten)]
    pub accuracy: Scores<f64>,
    /// 95%, over problems. The first release wrote none.
    pub intervals: Option<Scores<[f64; 2]>>,
    /// The paired difference from step 0, in points.
    pub change: Option<Scores<Estimate>>,
    #[serde(flatten)]
    pub rollouts: RolloutStats,
    pub seconds: f64,
}

impl EvalRecord {
    /// None if no problem has a gold answer. `base` is step 0's votes on the same problems, or empty.
    pub fn of(step: usize, file: &str, votes: &[Vote], base: &[Vote], seconds: f64) -> Option<Self> {
        let accuracy = scores::accuracy(votes)?;
        Some(Self {
            step,
            file: file.into(),
            problems: votes.iter().filter(|vote| vote.gold.is_some()).count(),
            samples: votes.iter().map(|vote| vote.rollouts.len()).max()?,
            accuracy: accuracy.map(|estimate| estimate.value),
            intervals: Some(accuracy.map(|estimate| estimate.interval)),
            change: scores::change(base, votes),
            rollouts: RolloutStats::of(votes),
            seconds,
        })
    }

    pub fn estimates(&self) -> Option<Scores<Estimate>> {
        let (values, intervals) = (self.accuracy, self.intervals?);
        let estimate = |value, interval| Estimate { value, interval };
        Some(Scores {
            avg: estimate(values.avg, intervals.avg),
            maj: estimate(values.maj, intervals.maj),
            pass: estimate(values.pass, intervals.pass),
        })
    }

    /// Where the record has no interval, the widest that its number of problems allows.
    pub fn avg(&self) -> Estimate {
        let widest = || intervals::of_shares(&vec![self.accuracy.avg / 100.0; self.problems], 1);
        self.estimates().map_or_else(widest, |estimates| estimates.avg)
    }

    /// The mean of one step's files, each counting the same. Its `file` is `mean`; `samples` is 0 if theirs differ.
    pub fn mean(records: &[&Self]) -> Option<Self> {
        let first = records.first()?;
        let mean = |value: fn(&Self) -> f64| intervals::mean(&Vec::from_iter(records.iter().map(|one| value(one))));
        let combined = |estimates: fn(&Self) -> Option<Scores<Estimate>>| {
            let all: Vec<Scores<Estimate>> = records.iter().map(|one| estimates(one)).collect::<Option<_>>()?;
            Some(Scores::across(&all, intervals::of_mean))
        };
        Some(Self {
            step: first.step,
            file: "mean".into(),
            problems: records.iter().map(|one| one.problems).sum(),
            samples: if records.iter().all(|one| one.samples == first.samples) { first.samples } else { 0 },
            accuracy: Scores::across(&Vec::from_iter(records.iter().map(|one| one.accuracy)), intervals::mean),
            intervals: combined(Self::estimates).map(|scores| scores.map(|estimate| estimate.interval)),
            change: combined(|one| one.change),
            rollouts: RolloutStats {
                sampled_tokens: records.iter().map(|one| one.rollouts.sampled_tokens).sum(),
                decode_steps: records.iter().map(|one| one.rollouts.decode_steps).sum(),
                mean_length: mean(|one| one.rollouts.mean_length),
                cut_off: mean(|one| one.rollouts.cut_off),
                answerless: mean(|one| one.rollouts.answerless),
                forced: mean(|one| one.rollouts.forced),
                looping: mean(|one| one.rollouts.looping),
            },
            seconds: records.iter().map(|one| one.seconds).sum(),
        })
    }

    /// The records of `step`, and after several their mean.
    pub fn at_step(records: &[Self], step: usize) -> Vec<Self> {
        let files: Vec<&Self> = records.iter().filter(|record| record.step == step).collect();
        let mean = Self::mean(&files).filter(|_| files.len() > 1);
        files.into_iter().cloned().chain(mean).collect()
    }

    /// For each evaluated step, its one record, or the mean of its files.
    pub fn by_step(records: &[Self]) -> Vec<Self> {
        let steps = records.chunk_by(|a, b| a.step == b.step);
        let files = steps.clone().map(<[_]>::len).max().unwrap_or(0);
        // The mean of a step whose files are not all done would not compare with the others.
        steps.filter(|step| step.len() == files).filter_map(|step| Self::at_step(step, step[0].step).pop()).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Downloading,
    #[default]
    Loading,
    Tuning,
    Sampling,
    Updating,
    Evaluating,
    Finished,
    Stopped,
    Failed,
}

impl Phase {
    /// Any other phase, in a folder that is not live, means that the trainer died.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Stopped | Self::Failed)
    }
}

/// `status.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub phase: Phase,
    /// Steps completed.
    pub step: usize,
    pub steps: usize,
    /// How far the phase has come, from 0 to 1.
    pub progress: f64,
    pub tokens_per_second: Option<f64>,
    pub seconds_left: Option<f64>,
    /// The device memory in use; on the CPU, the process's.
    pub memory_bytes: Option<u64>,
    /// The memory plan's peak.
    pub planned_bytes: Option<u64>,
    /// What the user may want to change, oldest first.
    #[serde(default)]
    pub advice: Vec<String>,
    pub error: Option<String>,
    /// Where a run ended because its answers collapsed, the last checkpoint from before that.
    pub last_good_step: Option<usize>,
}

/// The command that made a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    #[default]
    Train,
    /// It has evaluations only: step 0 is the base, and step 1 the adapter.
    Eval,
    /// It has step 1, and with gold answers the evaluation of step 0 on the same votes.
    Vote,
}

/// `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub uopsd: String,
    #[serde(default)]
    pub kind: RunKind,
    /// The folder holds its model and problems. Earlier releases do not say.
    pub demo: Option<bool>,
}
