//! Lists as cells hold them: in JSON, as Python prints them, or with a separator.

use super::format::json;
use super::table::Cell;
use regex::{Captures, Regex};
use std::sync::LazyLock;

const QUOTED: &str = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#;

/// The items of a list of texts and numbers. A blank item keeps its place.
pub fn items(cell: &Cell) -> Option<Vec<String>> {
    match cell {
        Cell::List(list) => json::texts_in_place(list),
        Cell::Text(text) => json::texts_in_place(text).or_else(|| from_python(text)),
        _ => None,
    }
}

/// `['a', 'b']`, or NumPy's `['a' 'b']`, which is what pandas puts in a CSV file.
fn from_python(text: &str) -> Option<Vec<String>> {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| Regex::new(QUOTED).expect("valid"));
    static LIST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"^\[\s*(?:(?:{QUOTED}),?\s*)+\]$")).expect("valid"));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\\([\\'"nt]|xa0)"#).expect("valid"));
    let unescaped = |escape: &Captures| match &escape[1] {
        "n" => "\n".to_owned(),
        "t" | "xa0" => " ".to_owned(),
        sign => sign.to_owned(),
    };
    let content = |item: regex::Match| ESCAPE.replace_all(&text[item.start() + 1..item.end() - 1], unescaped).into();
    LIST.is_match(text).then(|| ITEM.find_iter(text).map(content).collect())
}

/// `text` cut at the first of `separators` that it has.
pub fn separated(text: &str, separators: &[&str]) -> Vec<String> {
    let Some(separator) = separators.iter().find(|separator| text.contains(*separator)) else {
        return vec![text.into()];
    };
    text.split(separator).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}
