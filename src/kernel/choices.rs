//! What autotuning has found on a device, remembered for its driver and these shaders.

use super::{Choice, Kernel, Variant, compose::TEMPLATES};
use crate::device::DeviceInfo;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use uopsd_core::{run::replace, settings::KernelFamily};

/// A family is given up once it has been this many times slower than `Direct` in this many kernels, and in no kernel
/// less. Compiling its remaining variants would take minutes on such a device, and none would win.
const HOPELESS_SLOWDOWN: f64 = 1.5;
const HOPELESS_KERNELS: usize = 2;

pub fn default_cache_folder() -> Option<PathBuf> {
    std::env::var_os("UOPSD_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("uopsd")))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tuned {
    pub choice: Choice,
    /// The time of each family's fastest variant, over that of the fastest `Direct` one.
    pub slowdowns: Vec<(KernelFamily, f64)>,
    /// What the probe took with each variant, for whoever tunes the shaders.
    #[serde(default)]
    pub seconds: Vec<(String, f32)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedChoices {
    /// A hash of the device, its driver and the shaders.
    made_for: String,
    by_kernel: BTreeMap<String, Tuned>,
    /// Other timings that decide how work is batched.
    #[serde(default)]
    measurements: BTreeMap<String, Value>,
}

pub struct Choices {
    known: SavedChoices,
    file: Option<PathBuf>,
    /// Since the engine started.
    pub tuned_seconds: f64,
}

impl Choices {
    pub fn open(info: &DeviceInfo, folder: Option<&Path>) -> Self {
        let identity = (&info.name, &info.driver, env!("CARGO_PKG_VERSION"), TEMPLATES);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity);
        let made_for = format!("{}-{hash:016x}", info.api);
        let file = folder.map(|folder| folder.join(format!("kernels-{made_for}.json")));
        let known = SavedChoices { made_for, ..file.as_deref().and_then(read).unwrap_or_default() };
        Self { known, file, tuned_seconds: 0.0 }
    }

    pub fn saved(&self) -> SavedChoices {
        self.known.clone()
    }

    pub fn restore(&mut self, saved: SavedChoices) {
        if saved.made_for == self.known.made_for {
            self.known.by_kernel.extend(saved.by_kernel);
            self.known.measurements.extend(saved.measurements);
        }
    }

    pub fn get(&self, key: &str) -> Option<Choice> {
        self.known.by_kernel.get(key).map(|tuned| tuned.choice)
    }

    pub fn measurement(&self, key: &str) -> Option<&Value> {
        self.known.measurements.get(key)
    }

    pub fn is_hopeless(&self, family: KernelFamily) -> bool {
        let measured =
            self.known.by_kernel.values().flat_map(|tuned| &tuned.slowdowns).filter(|(other, _)| *other == family);
        let slowdowns: Vec<f64> = measured.map(|&(_, slowdown)| slowdown).collect();
        slowdowns.len() >= HOPELESS_KERNELS && slowdowns.iter().all(|&slowdown| slowdown >= HOPELESS_SLOWDOWN)
    }

    /// In any regime of `kernel`.
    pub fn has_won(&self, kernel: &dyn Kernel, variant: Variant) -> bool {
        let op_of = |key: &str| String::from_iter(key.chars().take_while(char::is_ascii_alphanumeric));
        let op = op_of(&format!("{kernel:?}"));
        self.known.by_kernel.iter().any(|(key, tuned)| op_of(key) == op && tuned.choice.variant == variant)
    }

    /// For this run alone.
    pub fn insert_unsaved(&mut self, key: String, tuned: Tuned) {
        self.known.by_kernel.insert(key, tuned);
    }

    pub fn insert(&mut self, key: String, tuned: Tuned) {
        self.remember(|saved| drop(saved.by_kernel.insert(key.clone(), tuned.clone())));
    }

    pub fn insert_measurement(&mut self, key: String, value: Value) {
        self.remember(|saved| drop(saved.measurements.insert(key.clone(), value.clone())));
    }

    /// Other processes add to the file too. If it cannot be written, that only costs the next run its autotuning.
    fn remember(&mut self, add: impl Fn(&mut SavedChoices)) {
        add(&mut self.known);
        if let Some(file) = &self.file {
            let mut saved = read(file).unwrap_or_default();
            add(&mut saved);
            replace(file, &serde_json::to_vec_pretty(&saved).expect("choices are plain data")).ok();
        }
    }
}

fn read(file: &Path) -> Option<SavedChoices> {
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}
