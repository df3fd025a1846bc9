//! Measuring accuracy, alone or within a training run. What has been sampled is kept, so it continues after a stop.

use crate::experiment::Experiment;
use crate::model::lora::Lora;
use crate::monitor::Monitor;
use crate::policy::{Policy, SamplingParams, load_decoder};
use anyhow::Result;
use std::time::Instant;
use uopsd_core::run::{EvalRecord, Phase, Round};

/// Evaluates the base model as step 0, and the experiment's adapter as step 1.
pub fn run(experiment: &Experiment, monitor: &Monitor) -> Result<()> {
    monitor.supervise(|engine| {
        experiment.plan.remark().into_iter().for_each(|remark| engine.notify(remark));
        let decoder = load_decoder(experiment, engine, monitor)?;
        let base = Policy { engine, experiment, decoder: &decoder, lora: None };
        evaluate(base, 0, monitor)?;
        let Some(adapter) = &experiment.adapter else { return Ok(()) };
        evaluate(Policy { lora: Some(&Lora::upload(engine.device(), &experiment.config, adapter)), ..base }, 1, monitor)
    })
}

/// Each evaluation file that has no record at `step` yet.
pub(crate) fn evaluate(policy: Policy, step: usize, monitor: &Monitor) -> Result<()> {
    let Experiment { settings, plan, data, .. } = policy.experiment;
    let stored = |round| monitor.writer().map_or(Ok(Vec::new()), |writer| writer.folder().votes(round));
    // Records are counted, not matched by name, as a file may have moved.
    let mut recorded = monitor.evals().iter().filter(|record| record.step == step).count();
    for (index, set) in data.evaluation.iter().enumerate() {
        if set.has_answers() && recorded > 0 {
            recorded -= 1;
            continue;
        }
        let (round, started, tuned) =
            (Round { step, eval_file: Some(index + 1) }, Instant::now(), monitor.tuning_seconds());
        monitor.begin(Phase::Evaluating)?;
        let params = SamplingParams {
            round,
            rollouts: settings.eval_samples.of(index),
            is_adaptive: false,
            temperature: settings.eval_temperature(),
            max_new_tokens: settings.eval_max_new_tokens(),
            plan: plan.evaluation.unwrap_or(plan.sampling),
        };
        let votes = policy.poll(set, &Vec::from_iter(0..set.problems.len()), &params, stored(round)?, monitor)?;
        monitor.writer().map_or(Ok(()), |writer| writer.write_votes(round, &votes))?;

        let seconds = started.elapsed().as_secs_f64() - (monitor.tuning_seconds() - tuned);
        let base = if step == 0 { Vec::new() } else { stored(Round { step: 0, ..round })? };
        EvalRecord::of(step, &set.name, &votes, &base, seconds).map_or(Ok(()), |record| monitor.eval_done(record))?;
    }
    Ok(())
}
