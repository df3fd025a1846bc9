//! Showing a run as it goes: a bar, and a line for each step and evaluation.

use super::output::{BARS, Output, note};
use super::report;
use anyhow::Result;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::{Arc, atomic::AtomicBool};
use std::time::Duration;
use uopsd::core::naming::file_name;
use uopsd::core::run::{EvalRecord, Phase, RunWriter, Status, StepRecord};
use uopsd::experiment::Experiment;
use uopsd::kernel::Engine;
use uopsd::monitor::{Event, Monitor};

/// A monitor that shows its events. Without `output`, it shows no steps.
pub fn monitor(
    engine: &Engine,
    experiment: &Experiment,
    writer: Option<RunWriter>,
    interrupted: Arc<AtomicBool>,
    output: Option<Output>,
) -> Result<Monitor> {
    experiment.data.remarks.iter().for_each(note);
    let is_training = experiment.plan.update.is_some() && output.is_some();
    let template = if is_training { "{spinner} {bar:24} step {pos}/{len}  {wide_msg}" } else { "{spinner} {wide_msg}" };
    let bar = ProgressBar::new(experiment.settings.steps as u64).with_finish(ProgressFinish::AndClear);
    let bar = BARS.add(bar.with_style(ProgressStyle::with_template(template)?));
    // An evaluation's records come at its end, with their mean.
    let json = output.filter(|output| output.is_json && is_training);
    Monitor::new(engine, experiment, writer, interrupted, move |event| match (event, json) {
        (Event::Status(status), _) if status.phase.is_final() => bar.finish_and_clear(),
        // The download has a bar of its own.
        (Event::Status(status), _) if matches!(status.phase, Phase::Downloading | Phase::Loading) => {}
        (Event::Status(status), _) => {
            bar.set_position(status.step as u64);
            bar.set_message(status_line(status));
        }
        (Event::Step(_), _) if output.is_none() => {}
        (Event::Step(record), Some(output)) => output.result(record, ""),
        (Event::Eval(record), Some(output)) => output.result(record, ""),
        (Event::Step(record), None) => note(step_line(record)),
        (Event::Eval(record), None) => note(eval_line(record)),
        (Event::Advice(advice), _) => note(advice),
    })
}

fn status_line(status: &Status) -> String {
    let mut line = format!("{:?} {:.0}%", status.phase, 100.0 * status.progress).to_lowercase();
    line.extend(status.tokens_per_second.map(|rate| format!(", {rate:.0} tokens/s")));
    line.extend(
        status.seconds_left.map(|seconds| format!(", {} left", HumanDuration(Duration::from_secs_f64(seconds)))),
    );
    line
}

fn step_line(record: &StepRecord) -> String {
    format!(
        "step {:>3}  loss {:>7}  {:>6.0} tokens/s  {:>6.1} s  {}",
        record.step,
        record.loss.map_or("-".into(), |loss| format!("{loss:.4}")),
        record.rollouts.sampled_tokens as f64 / record.sample_seconds.max(1e-9),
        record.sample_seconds + record.update_seconds,
        report::outcomes(record.outcomes),
    )
}

fn eval_line(record: &EvalRecord) -> String {
    let (name, scores) = (file_name(&record.file), report::scores(record));
    format!("step {:>3}  {name}: {scores}  ({:.0}% cut off)", record.step, record.rollouts.cut_off)
}
