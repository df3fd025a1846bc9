//! A checkpoint: a PEFT adapter folder, plus the trainer's state.

use super::{Experiment, learner::Learner};
use crate::model::{adapter::factors_of, peft};
use anyhow::Result;
use serde_json::json;
use std::{fs, path::Path};

pub fn save(folder: &Path, experiment: &Experiment, learner: &Learner, step: usize) -> Result<()> {
    peft::save(folder, &experiment.config, &learner.adapter, &experiment.settings.model)?;
    let mut state = Vec::new();
    for (index, factor) in factors_of(&experiment.config, learner.adapter.rank).iter().enumerate() {
        let moments = learner.moments[index]
            .iter()
            .flat_map(|state| [("moment_1", &state.momentum.moment_1), ("moment_2", &state.momentum.moment_2)]);
        let teacher = learner.teacher.iter().map(|teacher| ("teacher", &teacher.factors[index]));
        state.extend(moments.chain(teacher).map(|(kind, tensor)| (format!("{kind}.{}", factor.key()), tensor)));
    }
    peft::save_tensors(&folder.join("trainer_state.safetensors"), state.into_iter())?;
    Ok(fs::write(
        folder.join("trainer_state.json"),
        format!("{:#}\n", json!({ "step": step, "updates": learner.updates() })),
    )?)
}
