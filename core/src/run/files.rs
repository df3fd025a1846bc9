//! JSON lines, and writing files so that a crash leaves none half written.

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::{ops::Range, path::Path};

/// In the name of whatever is not yet whole.
pub(super) const PARTIAL: &str = ".partial";

pub fn json_lines(rows: impl IntoIterator<Item = impl Serialize>) -> Result<Vec<u8>> {
    let mut text = String::new();
    for row in rows {
        text += &serde_json::to_string(&row)?;
        text.push('\n');
    }
    // Python's `splitlines` also breaks at these, and JSON allows them unescaped.
    let escaped = text.replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    Ok(escaped.into_bytes())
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
    replace_then(path, content, File::sync_all)
}

/// `settle` is given the written file before it takes its name.
pub(super) fn replace_then(path: &Path, content: &[u8], settle: fn(&File) -> io::Result<()>) -> Result<()> {
    let partial = path.with_extension(format!("{}-{}", &PARTIAL[1..], std::process::id()));
    let write = || -> io::Result<()> {
        fs::create_dir_all(path.parent().expect("a file has a folder"))?;
        let mut file = File::create(&partial)?;
        file.write_all(content)?;
        settle(&file)?;
        fs::rename(&partial, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial))).with_context(|| format!("cannot write {}", path.display()))
}

pub(super) fn append(path: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().expect("a file has a folder"))
        .and_then(|()| OpenOptions::new().create(true).append(true).open(path)?.write_all(content))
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
        let line = String::from_utf8(json_lines(["a\u{2028}b\u{85}"]).unwrap()).unwrap();
        assert!(line.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), "a\u{2028}b\u{85}");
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
