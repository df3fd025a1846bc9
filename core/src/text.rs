//! Reading users' text files.

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::{fs::File, io::Read, path::Path};

/// The most text that is read from one file.
pub const MAX_BYTES: u64 = 2 << 30;

/// The file's text: UTF-8, or UTF-16 if a byte-order mark says so.
pub fn read(path: &Path) -> Result<String> {
    decode(path).with_context(|| format!("cannot read {}", path.display()))
}

fn decode(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len())?;
    // A pipe has no length to ask for.
    let limited = file.take(MAX_BYTES + 1);
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(limited).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64)?;
    String::from_utf8(bytes).map_err(|error| {
        let line = 1 + line_breaks(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        anyhow!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

pub(crate) fn check_size(bytes: u64) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, "it holds more than {} of text, which is the limit", ByteSize(MAX_BYTES));
    Ok(())
}

pub(crate) fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}
