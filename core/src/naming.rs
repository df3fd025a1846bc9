//! Paths and arguments as they are shown to people.

use std::path::Path;

/// The last part of a path, which another operating system may have written.
pub fn file_name(path: impl AsRef<Path>) -> String {
    let path = path.as_ref().to_string_lossy();
    path.rsplit(['/', '\\']).find(|part| !["", "."].contains(part)).unwrap_or(&path).into()
}

/// One argument, as it would be typed into a POSIX shell, or on Windows into PowerShell.
pub fn for_shell(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=+".contains(c) || (cfg!(windows) && c == '\\');
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    // Single quotes are literal in both; they differ in how one is written inside.
    format!("'{}'", word.replace('\'', if cfg!(windows) { "''" } else { r"'\''" }))
}
