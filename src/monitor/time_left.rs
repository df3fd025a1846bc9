//! Estimating how long a run still takes.

use super::Board;
use uopsd_core::run::Phase;

/// The steps whose pace predicts the rest: the first also compiles shaders, and answers lengthen.
const RECENT_STEPS: usize = 5;

impl Board {
    /// Before a step or an evaluation has been timed, the pace of the one in progress stands in.
    pub(super) fn seconds_left(&self) -> Option<f64> {
        let (status, spent) = (&self.status, self.last_done.elapsed().as_secs_f64());
        let mean_or_pace = |seconds: Vec<f64>, phase| match seconds.len() {
            0 => (status.phase == phase && status.progress > 0.02).then(|| spent / status.progress),
            count => Some(seconds.iter().sum::<f64>() / count as f64),
        };
        let recent = self.steps.iter().rev().take(RECENT_STEPS).map(|step| step.sample_seconds + step.update_seconds);
        let steps = match status.steps.saturating_sub(status.step) {
            0 => 0.0,
            left => left as f64 * mean_or_pace(recent.collect(), Phase::Sampling)?,
        };
        let evals = match self.total_evals.saturating_sub(self.evals.len()) {
            0 => 0.0,
            left => {
                left as f64 * mean_or_pace(self.evals.iter().map(|eval| eval.seconds).collect(), Phase::Evaluating)?
            }
        };
        Some((steps + evals - spent).max(0.0))
    }
}
