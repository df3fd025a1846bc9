//! Reading users' text files.

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use std::io::{self, Read};
use std::{fs::File, path::Path};

/// The most text that is read from one file.
pub const MAX_BYTES: u64 = 2 << 30;

/// The file's text: UTF-8, or UTF-16 if a byte-order mark says so. A `.gz` file is unpacked.
pub fn read(path: &Path) -> Result<String> {
    bytes(path).and_then(utf8).with_context(|| format!("cannot read {}", path.display()))
}

/// As [`read`], but text that is not UTF-8 is taken to be in a legacy encoding, whose name comes with it.
pub(crate) fn read_any_encoding(path: &Path) -> Result<(String, Option<&'static str>)> {
    let bytes = match String::from_utf8(bytes(path).with_context(|| format!("cannot read {}", path.display()))?) {
        Ok(text) => return Ok((text, None)),
        Err(error) => error.into_bytes(),
    };
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes, true);
    let encoding = detector.guess(None, Utf8Detection::Deny);
    Ok((encoding.decode_without_bom_handling(&bytes).0.into_owned(), Some(encoding.name())))
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len())?;
    let source: Box<dyn Read> = if is_gzip(path) {
        check_size(unpacked_size(MultiGzDecoder::new(file)).context("it is damaged, or is not gzip")?)?;
        Box::new(MultiGzDecoder::new(File::open(path)?))
    } else {
        Box::new(file)
    };
    // A pipe has no length to ask for.
    let limited = source.take(MAX_BYTES + 1);
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(limited).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64)?;
    Ok(bytes)
}

fn utf8(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let line = 1 + line_breaks(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        anyhow!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

/// Counts up to just past the limit and keeps nothing, as a small archive can hold more than fits in memory.
pub(crate) fn unpacked_size(contents: impl Read) -> io::Result<u64> {
    io::copy(&mut contents.take(MAX_BYTES + 1), &mut io::sink())
}

pub(crate) fn check_size(bytes: u64) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, "it holds more than {} of text, which is the limit", ByteSize(MAX_BYTES));
    Ok(())
}

pub(crate) fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}
