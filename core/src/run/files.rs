//! JSON lines, and writing files so that a crash leaves none half written.

use crate::text;
use anyhow::{Context, Result};
use backon::{BlockingRetryable, ExponentialBuilder};
use regex::{Captures, Regex};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::{ops::Range, path::Path, sync::LazyLock, time::Duration};

/// In the name of whatever is not yet whole.
pub(super) const PARTIAL: &str = ".partial";

pub fn json_lines(rows: impl IntoIterator<Item = impl Serialize>) -> Result<Vec<u8>> {
    let mut text = String::new();
    for row in rows {
        text += &serde_json::to_string(&row)?;
        text.push('\n');
    }
    // JSON allows these unescaped, but terminals obey some, and Python's `splitlines` breaks at others.
    static UNSAFE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\x7f-\x9f\u2028\u2029]").expect("valid"));
    let escape = |found: &Captures| String::from_iter(found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")));
    Ok(UNSAFE.replace_all(&text, escape).into_owned().into_bytes())
}

/// None if there is no such file.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || serde_json::from_str(&text::read(path)?).with_context(|| format!("cannot read {}", path.display()));
    path.exists().then(read).transpose()
}

/// The rows of a file that may not exist yet, or whose last line is still being written.
pub fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    visit_lines(path, 0..u64::MAX, |_, row| rows.push(row))?;
    Ok(rows)
}

/// As [`read_lines`], for the rows that start within `bytes`, each with its offset. Returns the offset after them.
pub fn visit_lines<T: DeserializeOwned>(path: &Path, bytes: Range<u64>, mut visit: impl FnMut(u64, T)) -> Result<u64> {
    let mut read = || {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(bytes.start),
            file => BufReader::new(file?),
        };
        let (mut offset, mut number, mut line) = (file.seek(SeekFrom::Start(bytes.start))?, 1, Vec::new());
        while offset < bytes.end && file.read_until(b'\n', &mut line)? > 0 {
            let place = || if bytes.start == 0 { format!("line {number}") } else { format!("at byte {offset}") };
            match serde_json::from_slice(&line) {
                Err(_) if !line.ends_with(b"\n") => break,
                row => visit(offset, row.with_context(place)?),
            }
            (offset, number) = (offset + line.len() as u64, number + 1);
            line.clear();
        }
        anyhow::Ok(offset)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file so that a reader sees either the old content or the new, even after a power cut.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().expect("a file has a folder");
    fs::create_dir_all(folder).with_context(|| format!("cannot write {}", path.display()))?;
    replace_then(path, content, File::sync_all)
}

/// `settle` is given the written file before it takes its name.
pub(super) fn replace_then(path: &Path, content: &[u8], settle: fn(&File) -> io::Result<()>) -> Result<()> {
    let partial = path.with_extension(format!("{}-{}", &PARTIAL[1..], std::process::id()));
    let write = || -> io::Result<()> {
        let mut file = File::create(&partial)?;
        file.write_all(content)?;
        settle(&file)?;
        rename(&partial, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial))).with_context(|| format!("cannot write {}", path.display()))
}

/// On Windows a virus scanner holds a new file for a moment, so this tries for about five seconds.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const SHARING_VIOLATION: i32 = 32;
    let is_held = |error: &io::Error| {
        cfg!(windows)
            && (error.kind() == io::ErrorKind::PermissionDenied || error.raw_os_error() == Some(SHARING_VIOLATION))
    };
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_times(9);
    (|| fs::rename(from, to)).retry(backoff).when(is_held).call()
}

pub(super) fn append(path: &Path, content: &[u8]) -> Result<File> {
    (OpenOptions::new().create(true).append(true).open(path))
        .and_then(|mut file| file.write_all(content).map(|()| file))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Waits until the file is on the disk.
pub(super) fn sync(path: &Path) -> io::Result<()> {
    OpenOptions::new().append(true).open(path)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unicode_line_breaks_stay_inside_their_line() {
        let line = String::from_utf8(json_lines(["a\u{2028}b\u{85}\u{9b}"]).unwrap()).unwrap();
        assert!(line.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), "a\u{2028}b\u{85}\u{9b}");
    }

    #[test]
    fn only_a_last_line_may_be_unfinished() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.jsonl");
        assert_eq!(read_lines::<[u8; 1]>(&path).unwrap().len(), 0);
        append(&path, b"[1]\n[2").unwrap();
        assert_eq!(read_lines::<[u8; 1]>(&path).unwrap(), [[1]]);
        append(&path, b"\n").unwrap();
        assert!(format!("{:#}", read_lines::<[u8; 1]>(&path).unwrap_err()).contains("line 2"));
    }
}
