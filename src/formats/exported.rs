//! The file that marks a folder as an export.

use super::files::read_json;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::Path};
use uopsd_core::run::EXPORT_MANIFEST;

#[derive(Default, Serialize, Deserialize)]
pub struct ExportManifest {
    pub uopsd: String,
    /// The size of each file.
    pub files: BTreeMap<String, u64>,
    /// For an adapter, the fingerprint of the model that it was trained on.
    pub base: Option<String>,
    /// For a whole model, that bf16 would have rounded too much of the adapter away.
    #[serde(default)]
    pub needs_f32: bool,
}

impl ExportManifest {
    pub fn read(folder: &Path) -> Option<Self> {
        Self::deserialize(read_json(&folder.join(EXPORT_MANIFEST)).ok()?).ok()
    }
}
