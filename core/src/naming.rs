//! Paths, arguments and text as they are shown to people.

use std::path::Path;

/// The last part of a path, which another operating system may have written.
pub fn file_name(path: impl AsRef<Path>) -> String {
    let path = path.as_ref().to_string_lossy();
    path.rsplit(['/', '\\']).find(|part| !["", "."].contains(part)).unwrap_or(&path).into()
}

/// `text` with each character that could steer a terminal written out, such as `\u{1b}`. Lines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        match letter.is_control() && !matches!(letter, '\n' | '\t') {
            true => shown.extend(letter.escape_default()),
            false => shown.push(letter),
        }
    }
    shown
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
