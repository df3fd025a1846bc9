//! The variants chosen for a device, remembered for its driver and these shaders.

use super::{Choice, compose::TEMPLATES};
use crate::device::DeviceInfo;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use uopsd_core::run::replace;

pub fn default_cache_folder() -> Option<PathBuf> {
    std::env::var_os("UOPSD_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("uopsd")))
}

pub struct Choices {
    by_kernel: BTreeMap<String, Choice>,
    file: Option<PathBuf>,
    /// Whether anything was tuned since the engine started.
    pub has_tuned: bool,
}

impl Choices {
    pub fn open(info: &DeviceInfo, folder: Option<&Path>) -> Self {
        let identity = (&info.name, &info.driver, env!("CARGO_PKG_VERSION"), TEMPLATES);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity);
        let file = folder.map(|folder| folder.join(format!("kernels-{}-{hash:016x}.json", info.api)));
        Self { by_kernel: file.as_deref().and_then(read).unwrap_or_default(), file, has_tuned: false }
    }

    pub fn get(&self, key: &str) -> Option<Choice> {
        self.by_kernel.get(key).copied()
    }

    /// A cache that cannot be written only costs the next run its tuning.
    pub fn insert(&mut self, key: String, choice: Choice) {
        self.by_kernel.insert(key.clone(), choice);
        if let Some(file) = &self.file {
            let mut saved = read(file).unwrap_or_default();
            saved.insert(key, choice);
            replace(file, &serde_json::to_vec_pretty(&saved).expect("choices are plain data")).ok();
        }
    }
}

fn read(file: &Path) -> Option<BTreeMap<String, Choice>> {
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}
