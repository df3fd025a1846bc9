//! Reading users' text files.

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::{fs::File, io, path::Path};

/// The file's text: UTF-8, or UTF-16 if a byte-order mark says so.
pub fn read(path: &Path) -> Result<String> {
    File::open(path)
        .and_then(|file| {
            io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
        })
        .with_context(|| format!("cannot read {}", path.display()))
}
