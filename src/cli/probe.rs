//! `uopsd train --probe`.

use super::output::Output;
use super::progress::monitor;
use anyhow::Result;
use indicatif::HumanDuration;
use std::time::Duration;
use uopsd::experiment::Experiment;
use uopsd::kernel::Engine;
use uopsd::train::{Probe, probe};

pub fn run(engine: &Engine, experiment: &Experiment, output: Output) -> Result<()> {
    let found = probe(experiment, &monitor(engine, experiment, None, Default::default(), None)?)?;
    found.inspect(|found| output.result(found, text(found, experiment)));
    Ok(())
}

fn text(probe: &Probe, experiment: &Experiment) -> String {
    let (settings, step, rollouts) = (&experiment.settings, &probe.step, probe.step.rollouts);
    let share = |count| 100.0 * count as f64 / settings.problems_per_step as f64;
    let outcomes = step.outcomes.each().filter(|&(_, count)| count > 0);
    let outcomes = Vec::from_iter(outcomes.map(|(outcome, count)| format!("{:.0}% {}", share(count), outcome.label())));
    let time = |seconds| HumanDuration(Duration::from_secs_f64(seconds));
    let evaluation_seconds = probe.evaluation_seconds.unwrap_or(0.0);
    let mut lines = vec![
        format!("Of {} problems: {}.", settings.problems_per_step, outcomes.join(", ")),
        format!(
            "Rollouts: {:.0} tokens on average, {:.0}% cut off at {}, {:.0}% with a forced answer, {:.0}% with no answer, {:.0}% looping.",
            rollouts.mean_length,
            rollouts.cut_off,
            settings.max_new_tokens,
            rollouts.forced,
            rollouts.answerless,
            rollouts.looping
        ),
    ];
    lines.extend(step.majority_accuracy.map(|percent| format!("The majority is right on {percent:.0}%.")));
    lines.push(format!(
        "A step takes {:.1} s to sample and {:.1} s to update.",
        step.sample_seconds, step.update_seconds
    ));
    lines.push(format!(
        "The whole run would take about {}: {} for {} steps{}. Answers tend to lengthen, and steps with them.",
        time(probe.training_seconds + evaluation_seconds),
        time(probe.training_seconds),
        settings.steps,
        if evaluation_seconds > 0.0 {
            format!(", and {} to evaluate", time(evaluation_seconds))
        } else {
            String::new()
        },
    ));
    lines.extend(probe.advice.iter().map(|advice| format!("This step trained on nothing: {advice}.")));
    lines.join("\n")
}
