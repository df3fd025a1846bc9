//! A run's checkpoints: where they are, and whether they are whole.

use super::{CHECKPOINTS, RunFolder, files::read_json, names_in};
use anyhow::{Context, Result, ensure};
use safetensors::SafeTensors;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

pub const ADAPTER_CONFIG: &str = "adapter_config.json";
pub const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";
pub const TRAINER_STATE: &str = "trainer_state.json";
pub const TRAINER_TENSORS: &str = "trainer_state.safetensors";
const CHECKSUMS: &str = "checksums.json";

impl RunFolder {
    pub fn checkpoint(&self, step: usize) -> PathBuf {
        self.path.join(CHECKPOINTS).join(format!("step-{step:06}"))
    }

    /// The steps that have one, in order.
    pub fn checkpoints(&self) -> Vec<usize> {
        let names = names_in(&self.path.join(CHECKPOINTS));
        let mut steps: Vec<usize> = names.filter_map(|name| name.strip_prefix("step-")?.parse().ok()).collect();
        steps.sort();
        steps
    }

    /// The run and the step of which `adapter` is the checkpoint, if it is one.
    pub fn of_checkpoint(adapter: &Path) -> Option<(Self, usize)> {
        let adapter = adapter.canonicalize().ok()?;
        let run = Self::open(adapter.ancestors().nth(2)?).ok()?;
        let is_this = |step: &usize| run.checkpoint(*step).canonicalize().is_ok_and(|folder| folder == adapter);
        let step = run.checkpoints().into_iter().find(is_this)?;
        Some((run, step))
    }

    /// Says what is damaged in a checkpoint's adapter.
    pub fn check_adapter(&self, step: usize) -> Result<()> {
        check_files(&self.checkpoint(step), (ADAPTER_CONFIG, "r"), ADAPTER_WEIGHTS)
    }

    /// Says what is damaged in all that training needs of a checkpoint.
    pub fn check_checkpoint(&self, step: usize) -> Result<()> {
        self.check_adapter(step)?;
        check_files(&self.checkpoint(step), (TRAINER_STATE, "updates"), TRAINER_TENSORS)
    }
}

/// Only the tensors have one, as people edit the other files, such as an adapter's path to its base.
pub(super) fn write_checksums(folder: &Path) -> Result<()> {
    let tensors = names_in(folder).filter(|name| name.ends_with(".safetensors"));
    let sums = tensors.map(|name| Ok((name.clone(), checksum(&fs::read(folder.join(name))?))));
    let sums: BTreeMap<String, String> = sums.collect::<Result<_>>()?;
    Ok(fs::write(folder.join(CHECKSUMS), serde_json::to_vec(&sums)?)?)
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

fn check_files(folder: &Path, (json, needed_field): (&str, &str), tensors: &str) -> Result<()> {
    let fields: Option<Value> = read_json(&folder.join(json)).ok().flatten();
    ensure!(fields.is_some_and(|fields| fields[needed_field].is_number()), "{json} is missing or unreadable");
    let bytes = fs::read(folder.join(tensors)).ok().with_context(|| format!("{tensors} is missing or unreadable"))?;
    let stored = SafeTensors::deserialize(&bytes).ok().with_context(|| format!("{tensors} is cut short or broken"))?;
    let sums: Option<BTreeMap<String, String>> = read_json(&folder.join(CHECKSUMS)).ok().flatten();
    let is_intact = match sums.as_ref().and_then(|sums| sums.get(tensors)) {
        Some(sum) => *sum == checksum(&bytes),
        // Earlier releases wrote no checksums. All their tensors are f32.
        None => (stored.iter().flat_map(|(_, tensor)| tensor.data().as_chunks().0))
            .all(|&value| f32::from_le_bytes(value).is_finite()),
    };
    ensure!(is_intact, "{tensors} has changed since it was written; if that is meant, delete {CHECKSUMS}");
    Ok(())
}
