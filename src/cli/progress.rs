//! Showing a run as it goes: a bar, and a line for each step and evaluation.

use super::output::{BARS, Output, note};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::{path::Path, time::Duration};
use uopsd::core::run::{EvalRecord, Status, StepRecord};
use uopsd::train::Event;

pub struct RunDisplay {
    bar: ProgressBar,
    output: Output,
}

impl RunDisplay {
    pub fn new(steps: usize, output: Output) -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {bar:24} step {pos}/{len}  {wide_msg}").expect("a valid template");
        let bar = BARS.add(ProgressBar::new(steps as u64).with_style(style));
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, output }
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Status(status) => {
                self.bar.set_position(status.step as u64);
                self.bar.set_message(status_line(status));
            }
            Event::Step(record) if self.output.is_json => self.output.result(record, ""),
            Event::Eval(record) if self.output.is_json => self.output.result(record, ""),
            Event::Step(record) => note(step_line(record)),
            Event::Eval(record) => note(eval_line(record)),
            Event::Advice(advice) => note(advice),
        }
    }
}

impl Drop for RunDisplay {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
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
    let counts = record.outcomes;
    let others = [
        (counts.unanimous, "unanimous"),
        (counts.no_majority, "no majority"),
        (counts.no_answer, "no answer"),
        (counts.too_long, "too long"),
    ];
    let others: String =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!(", {count} {name}")).collect();
    format!(
        "step {:>3}  loss {:>7}  {:>6.0} tokens/s  {:>6.1} s  {} trained{others}",
        record.step,
        record.loss.map_or("-".into(), |loss| format!("{loss:.4}")),
        record.rollouts.sampled_tokens as f64 / record.sample_seconds,
        record.sample_seconds + record.update_seconds,
        counts.trained,
    )
}

fn eval_line(record: &EvalRecord) -> String {
    let (k, accuracy) = (record.samples, record.accuracy);
    format!(
        "step {:>3}  {}: avg@{k} {:.1}  maj@{k} {:.1}  pass@{k} {:.1}  ({:.0}% cut off)",
        record.step,
        file_name(&record.file),
        accuracy.avg,
        accuracy.maj,
        accuracy.pass,
        record.rollouts.cut_off,
    )
}

pub fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}
