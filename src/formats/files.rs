//! Reading the text files of a model or an adapter, within limits on their size.

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use serde_json::Value;
use std::{fs, path::Path};
use uopsd_core::text;

/// Configs, templates and indexes. The largest in use, tokenizer configs with thousands of added tokens, have 1 MiB.
const LARGEST_CONFIG: ByteSize = ByteSize::mib(4);

/// Refuses what is no plain file, as reading a pipe or a device might never end.
pub fn size_of(path: &Path) -> Result<u64> {
    let metadata = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(metadata.is_file(), "{} is not a file", path.display());
    Ok(metadata.len())
}

pub fn read_up_to(limit: ByteSize, path: &Path) -> Result<String> {
    ensure!(size_of(path)? <= limit.0, "{} is larger than the limit of {limit}", path.display());
    text::read(path)
}

pub fn read_text(path: &Path) -> Result<String> {
    read_up_to(LARGEST_CONFIG, path)
}

/// Always an object.
pub fn read_json(path: &Path) -> Result<Value> {
    let json: Value =
        serde_json::from_str(&read_text(path)?).with_context(|| format!("{} is not valid JSON", path.display()))?;
    ensure!(json.is_object(), "{} is not a JSON object", path.display());
    Ok(json)
}
