//! One step, taken only to see what a run would be like.

use super::{Trainer, advice};
use crate::experiment::Experiment;
use crate::monitor::Monitor;
use anyhow::Result;
use serde::Serialize;
use uopsd_core::run::StepRecord;

#[derive(Serialize)]
pub struct Probe {
    #[serde(flatten)]
    pub step: StepRecord,
    /// For all steps, at this one's pace.
    pub training_seconds: f64,
    /// For all evaluations, if their rollouts are as long as this step's. Null if it sampled nothing.
    pub evaluation_seconds: Option<f64>,
    /// Why it trained on nothing, if so.
    pub advice: Option<String>,
}

/// None if it was stopped.
pub fn probe(experiment: &Experiment, monitor: &Monitor) -> Result<Option<Probe>> {
    monitor.supervise(|engine| Trainer::load(engine, experiment, monitor)?.take_step())?;
    let (settings, steps) = (&experiment.settings, monitor.steps());
    let Some(step) = steps.first().cloned() else { return Ok(None) };

    let sets = experiment.data.evaluation.iter().enumerate();
    let each_time: usize = sets.map(|(file, set)| set.problems.len() * settings.eval_samples.of(file)).sum();
    let evaluated = each_time * (1 + settings.steps.div_ceil(settings.eval_every));
    let sampled = settings.problems_per_step * settings.needs().rollouts;
    Ok(Some(Probe {
        training_seconds: settings.steps as f64 * (step.sample_seconds + step.update_seconds),
        evaluation_seconds: (sampled > 0).then(|| step.sample_seconds * evaluated as f64 / sampled as f64),
        advice: step.loss.is_none().then(|| advice::why_idle(&steps, settings)),
        step,
    }))
}
