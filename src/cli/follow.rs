//! Seeing a run through: signals, a restart after a device's failure, and the closing summary.

use super::output::{Output, note};
use super::progress::monitor;
use super::{report, signals::Signals};
use anyhow::{Context, Result};
use serde_json::json;
use std::process::Command;
use std::time::Duration;
use uopsd::core::naming::for_shell;
use uopsd::core::run::{EvalRecord, Phase, RunFolder, RunKind, RunWriter};
use uopsd::device::{DeviceFailure, watch_panics};
use uopsd::experiment::Experiment;
use uopsd::kernel::Engine;
use uopsd::monitor::Monitor;
use uopsd::train::faults;
use uopsd::{eval, train};

/// In a row, with no step or evaluation completed between them.
const MOST_RESTARTS: usize = 3;
/// Time for a driver to finish its reset, for each restart so far.
const PAUSE: Duration = Duration::from_secs(1);
/// What is left of the memory plan after it has proved too large.
const SHRINKING: f64 = 0.75;

/// `restarts` is how many led to this process.
pub fn run(engine: &Engine, experiment: &Experiment, writer: RunWriter, restarts: usize, output: Output) -> Result<()> {
    let is_training = writer.folder().kind() == RunKind::Train;
    note(format!("Run folder: {}", writer.folder().path().display()));
    let signals = Signals::catch()?;
    if engine.device().gpu.is_some() {
        watch_panics();
    }

    let monitor = monitor(engine, experiment, Some(writer), signals.interrupted.clone(), Some(output))?;
    let work_done = || monitor.steps().len() + monitor.evals().len();
    let before = work_done();
    let ending = if is_training { train::run(experiment, &monitor) } else { eval::run(experiment, &monitor) };
    let folder = monitor.writer().expect("it was given one").folder();
    if let Err(error) = ending {
        let restarts = if work_done() > before { 1 } else { restarts + 1 };
        let failure = error.downcast_ref::<DeviceFailure>().filter(|_| signals.exit_code().is_none());
        let Some(failure) = failure.filter(|_| restarts <= MOST_RESTARTS) else {
            if monitor.status().last_good_step.is_none() && RunFolder::is_at(folder.path()) {
                note(format!("The run is kept. Once the cause is mended: {}", resume_line(&folder)));
            }
            return Err(error);
        };
        // Some drivers report a lack of memory as a lost device.
        let shrinks = failure.is_out_of_memory() || restarts > 1;
        let budget = shrinks.then_some((SHRINKING * experiment.plan.peak_bytes as f64) as usize);
        let batches = if shrinks { ", with smaller batches" } else { "" };
        note(format!("Restarting{batches} ({restarts} of at most {MOST_RESTARTS}), as {failure}"));
        std::thread::sleep(PAUSE * restarts as u32);
        drop(monitor);
        return restart(&folder, restarts, budget, output);
    }
    summarise(&monitor, &folder, output);
    signals.exit_code().map_or(Ok(()), |code| std::process::exit(code))
}

/// In a new process, as a lost device cannot be opened again in this one.
fn restart(folder: &RunFolder, restarts: usize, budget: Option<usize>, output: Output) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("resume").arg(folder.path()).arg(format!("--restarts={restarts}"));
    command.args(budget.map(|budget| format!("--budget={budget}"))).args(output.is_json.then_some("--json"));
    command.env(faults::VARIABLE, faults::remaining());
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command)).context("cannot restart");
    #[cfg(not(unix))]
    std::process::exit(command.status().context("cannot restart")?.code().unwrap_or(1))
}

fn resume_line(folder: &RunFolder) -> String {
    format!("uopsd resume {}", for_shell(&folder.path().to_string_lossy()))
}

fn summarise(monitor: &Monitor, folder: &RunFolder, output: Output) {
    let (status, evals) = (monitor.status(), monitor.evals());
    let is_stopped = status.phase == Phase::Stopped;
    if folder.kind() == RunKind::Eval {
        let records = [0, 1].map(|step| EvalRecord::at_step(&evals, step)).concat();
        if output.is_json {
            records.iter().for_each(|record| output.result(record, ""));
        } else if !records.is_empty() {
            output.result(&(), report::evaluation(&records));
        }
        if is_stopped {
            note(format!("Stopped. Continue with the same command, or: {}", resume_line(folder)));
        } else if records.is_empty() {
            note("The problems are unlabelled, so there are votes but no accuracy. `uopsd open` shows them.");
        }
        return;
    }

    let updates = monitor.steps().iter().filter(|record| record.loss.is_some()).count();
    let choice = folder.choose_checkpoint(None).ok();
    let adapter = choice.as_ref().map(|choice| folder.checkpoint(choice.step));
    let mut lines = report::before_and_after(&evals);
    if is_stopped {
        lines.push(format!(
            "Stopped after step {} of {}. Continue with: {}",
            status.step,
            status.steps,
            resume_line(folder)
        ));
    } else if evals.is_empty() {
        lines.push("Accuracy was not measured; --eval-problems FILE or --holdout N gives before → after.".into());
    }
    if let Some((choice, latest)) = choice.zip(folder.checkpoints().pop()).filter(|(it, latest)| it.step != *latest) {
        lines.push(choice.reason);
        lines.push(format!("Latest checkpoint: {}", folder.checkpoint(latest).display()));
    }
    lines.extend(adapter.iter().map(|adapter| format!("Adapter: {}", adapter.display())));
    let record = json!({ "run": folder.path(), "adapter": adapter, "steps": status.step, "updates": updates });
    output.result(&record, lines.join("\n"));
}
