//! The ways in which JSON that people and Python write departs from the standard.

use anyhow::anyhow;
use regex::{Captures, Regex};
use std::{borrow::Cow, sync::LazyLock};

/// The parser's message, with the slip behind it if that is a usual one.
pub fn invalid(error: &serde_json::Error, text: &str) -> anyhow::Error {
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let (before, after) = text.split_at(text.floor_char_boundary((line_start + error.column()).saturating_sub(1)));
    let hint = match after.chars().next() {
        _ if before.ends_with('\\') => r". Write each backslash of LaTeX twice, as in \\sqrt",
        Some('/' | '#') => ". JSON has no comments",
        Some(']' | '}') if before.trim_end().ends_with(',') => ". Remove the comma after the last item",
        Some('\'' | '“') => ". JSON's text goes in straight double quotes",
        _ => "",
    };
    anyhow!("the JSON that starts here is not valid: {error}{hint}")
}

/// `\frac` typed with one backslash is valid JSON, for a form feed and `rac`. Nobody means that.
pub fn with_latex_restored(text: String) -> String {
    static SWALLOWED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\f(?:rac|orall)|\x08(?:oxed|inom|egin|eta|ar)|\t(?:imes|heta|frac|ext\{)|\right[^a-z]")
            .expect("valid")
    });
    let restored = SWALLOWED.replace_all(&text, |found: &Captures| {
        let escape = match found[0].as_bytes()[0] {
            b'\x0c' => 'f',
            b'\x08' => 'b',
            b'\t' => 't',
            _ => 'r',
        };
        format!("\\{escape}{}", &found[0][1..])
    });
    if let Cow::Owned(restored) = restored { restored } else { text }
}

/// Python writes `NaN` for a missing number, and `Infinity`. JSON has neither.
pub fn without_python_constants(text: &str) -> Cow<'_, str> {
    static CONSTANT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[:,\[] ?(?:NaN|-?Infinity)").expect("valid"));
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\\n]|\\.)*"|NaN|-?Infinity"#).expect("valid"));
    if !CONSTANT.is_match(text) {
        return text.into();
    }
    TOKEN.replace_all(text, |token: &Captures| match &token[0] {
        "NaN" => "null".into(),
        string if string.starts_with('"') => string.into(),
        infinity => format!("\"{infinity}\""),
    })
}
