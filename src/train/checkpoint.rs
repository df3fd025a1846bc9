//! A checkpoint: a PEFT adapter folder, plus all else that the next step depends on.
//!
//! The data's position is the step itself, as every random choice is keyed by it.

use super::learner::Learner;
use crate::device::host_tensor;
use crate::experiment::Experiment;
use crate::formats::{peft, tensors::TensorFiles};
use crate::kernel::{Engine, SavedChoices};
use crate::model::{adapter::factors_of, config::ModelConfig};
use anyhow::{Context, Result};
use burn::optim::{AdamWState, AdaptiveMomentumState};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{fs, path::Path};
use uopsd_core::run::checkpoints::{TRAINER_STATE as STATE, TRAINER_TENSORS as TENSORS};
use uopsd_core::text;

#[derive(Serialize, Deserialize)]
pub struct State {
    pub step: usize,
    /// The optimiser's step count.
    updates: usize,
    /// Saved only against a crash, and removed once there is a later one.
    #[serde(default)]
    pub(super) temporary: bool,
    /// The memory plan, which follows from its budget.
    #[serde(default)]
    plan: Value,
    #[serde(default)]
    kernels: SavedChoices,
}

impl State {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(STATE);
        serde_json::from_str(&text::read(&path)?).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn budget(&self) -> Option<usize> {
        Some(self.plan["budget_bytes"].as_u64()? as usize)
    }
}

pub fn save(
    folder: &Path,
    engine: &Engine,
    experiment: &Experiment,
    learner: &Learner,
    step: usize,
    temporary: bool,
) -> Result<()> {
    peft::save(folder, &experiment.config, &learner.adapter, &experiment.settings.model)?;
    let mut tensors = Vec::new();
    for (index, factor) in factors_of(&experiment.config, learner.adapter.rank).iter().enumerate() {
        let moments = learner.moments[index]
            .iter()
            .flat_map(|state| [("moment_1", &state.momentum.moment_1), ("moment_2", &state.momentum.moment_2)]);
        let teacher = learner.teacher.iter().map(|teacher| ("teacher", &teacher.factors[index]));
        tensors.extend(moments.chain(teacher).map(|(kind, tensor)| (format!("{kind}.{}", factor.key()), tensor)));
    }
    peft::save_tensors(&folder.join(TENSORS), tensors.into_iter())?;
    let plan = serde_json::to_value(&experiment.plan)?;
    let state = State { step, updates: learner.updates(), temporary, plan, kernels: engine.choices() };
    Ok(fs::write(folder.join(STATE), serde_json::to_string_pretty(&state)? + "\n")?)
}

/// Gives `learner`, which has the checkpoint's adapter, its moments and its teacher, and `engine` its kernels.
pub fn restore(folder: &Path, engine: &Engine, config: &ModelConfig, learner: &mut Learner) -> Result<()> {
    let (state, stored) = (State::read(folder)?, TensorFiles::open(&[folder.join(TENSORS)])?);
    for (index, factor) in factors_of(config, learner.adapter.rank).iter().enumerate() {
        let read = |kind| {
            anyhow::Ok(host_tensor(stored.floats(&format!("{kind}.{}", factor.key()), &factor.shape)?, factor.shape))
        };
        if state.updates > 0 {
            let momentum = AdaptiveMomentumState::new(state.updates, read("moment_1")?, read("moment_2")?);
            learner.moments[index] = Some(AdamWState { momentum });
        }
        if let Some(teacher) = &mut learner.teacher {
            teacher.factors[index] = read("teacher")?;
        }
    }
    engine.restore_choices(state.kernels);
    Ok(())
}
