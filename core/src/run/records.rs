//! The lines of a run folder's JSON files.

use crate::scores::{Accuracy, OutcomeCounts, RolloutStats};
use serde::{Deserialize, Serialize};

/// A line of `metrics.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    pub step: usize,
    /// Null when no problem was trained on.
    pub loss: Option<f64>,
    /// Before clipping.
    pub grad_norm: Option<f64>,
    pub sample_seconds: f64,
    pub update_seconds: f64,
    pub trained_tokens: usize,
    pub outcomes: OutcomeCounts,
    #[serde(flatten)]
    pub rollouts: RolloutStats,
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
    #[serde(flatten)]
    pub accuracy: Accuracy,
    #[serde(flatten)]
    pub rollouts: RolloutStats,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Sampling,
    Updating,
    Evaluating,
    Finished,
    Stopped,
    Failed,
}

/// `status.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub phase: Phase,
    /// Steps completed.
    pub step: usize,
    pub steps: usize,
    /// How far the phase has come, from 0 to 1.
    pub progress: f64,
    pub tokens_per_second: Option<f64>,
    pub seconds_left: Option<f64>,
    pub error: Option<String>,
}

/// `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub uopsd: String,
}
