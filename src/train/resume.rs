//! The rules for going on with a run or an evaluation.

use super::checkpoint::State;
use crate::device::DeviceInfo;
use crate::experiment::{Experiment, Extractor, Start};
use anyhow::{Result, bail, ensure};
use std::sync::Arc;
use uopsd_core::run::{RunFolder, RunKind, RunWriter};
use uopsd_core::settings::Settings;

/// What may differ from the run's own settings. The files may only have moved.
pub const CHANGEABLE: &[&str] = &[
    "steps",
    "device",
    "memory",
    "kernels",
    "speculative_tokens",
    "model",
    "problems",
    "eval_problems",
    "checkpoint_every",
    "eval_every",
    "stop_on_collapse",
];

/// Makes the writer's folder ready to go on from its last whole checkpoint. A folder that is refused stays as it is.
/// `budget` takes the place of its memory plan's.
pub fn resume(
    writer: &RunWriter,
    settings: Settings,
    device: &DeviceInfo,
    budget: Option<usize>,
    extractor: Option<Arc<Extractor>>,
) -> Result<Experiment> {
    let folder = writer.folder();
    let (name, own, trains) = (folder.path().display(), folder.settings()?, folder.kind() == RunKind::Train);
    ensure!(folder.kind() != RunKind::Vote, "{name} holds votes on ready completions; it has nothing to resume");
    let Checkpoints { last_whole, damaged } = Checkpoints::of(&folder)?;
    ensure!(last_whole <= Some(settings.steps), "the run is already past step {}; give more --steps", settings.steps);

    let checkpoint = last_whole.map(|step| folder.checkpoint(step));
    let state = checkpoint.as_deref().map(State::read).transpose()?;
    let is_same_device = (device.choice(), settings.memory) == (own.device, own.memory);
    let budget = budget.or(state.and_then(|state| state.budget()).filter(|_| is_same_device));
    let start =
        Start { trains, resumed: Some(&folder), configured_by: None, checkpoint: checkpoint.as_deref(), budget };
    let mut experiment = Experiment::new(settings.clone(), device, start)?;
    experiment.extractor = extractor;
    check_unchanged(&own, &settings, &experiment.settings)?;
    experiment.check_inputs(&folder)?;

    writer.write_config(&experiment.settings)?;
    for (step, damage) in damaged {
        let aside = writer.set_aside(step)?;
        let remark = format!("The checkpoint of step {step} is damaged: {damage}. It is now {}.", aside.display());
        experiment.data.remarks.push(remark);
    }
    // An evaluation has no checkpoints, and keeps all that it has done.
    writer.rewind(if trains { last_whole.unwrap_or(0) } else { 1 })?;
    Ok(experiment)
}

struct Checkpoints {
    last_whole: Option<usize>,
    /// Those after it, latest first.
    damaged: Vec<(usize, anyhow::Error)>,
}

impl Checkpoints {
    fn of(folder: &RunFolder) -> Result<Self> {
        let mut damaged = Vec::new();
        for step in folder.checkpoints().into_iter().rev() {
            match folder.check_checkpoint(step) {
                Ok(()) => return Ok(Self { last_whole: Some(step), damaged }),
                Err(damage) => damaged.push((step, damage)),
            }
        }
        // Only step 0 can be made again.
        if let Some((step @ 1.., damage)) = damaged.first() {
            bail!("no checkpoint of {} is whole; in that of step {step}, {damage}", folder.path().display());
        }
        Ok(Self { last_whole: None, damaged })
    }
}

/// A setting may be `given` as the run has it, or as anything that is `resolved` to that.
fn check_unchanged(own: &Settings, given: &Settings, resolved: &Settings) -> Result<()> {
    // The checkpoint has replaced these two, which hides a change.
    let Settings { rank, alpha, .. } = *if given.adapter.is_some() { resolved } else { given };
    let [own, given, resolved] = [own, given, &Settings { rank, alpha, ..resolved.clone() }].map(Settings::texts);
    let keys = Settings::declarations().iter().map(|declared| declared.key.as_str()).enumerate();
    for (at, key) in keys.filter(|(_, key)| !CHANGEABLE.contains(key)) {
        ensure!(
            own[at] == given[at] || own[at] == resolved[at],
            "a run keeps its `{key}`; to go on with another, start a new run with this one as its --adapter"
        );
    }
    Ok(())
}
