//! The `{name}`s in a prompt, told from the braces of TeX and JSON.

use regex::Regex;
use std::sync::LazyLock;

pub const PROBLEM: &str = "problem";
pub const SOLUTION: &str = "solution";

enum Piece<'a> {
    Text(&'a str),
    Placeholder(&'a str),
}

/// The names in `template`, in order.
pub fn names(template: &str) -> impl Iterator<Item = &str> {
    pieces(template)
        .into_iter()
        .filter_map(|piece| if let Piece::Placeholder(name) = piece { Some(name) } else { None })
}

/// The names that stand for columns.
pub fn columns(template: &str) -> impl Iterator<Item = &str> {
    names(template).filter(|name| ![PROBLEM, SOLUTION].contains(name))
}

/// One pass, so that no value is searched for placeholders.
pub fn fill<'a>(template: &'a str, value_of: impl Fn(&str) -> &'a str) -> String {
    let text_of = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Placeholder(name) => value_of(name),
    };
    pieces(template).into_iter().map(text_of).collect()
}

/// `template` with the names of columns doubled into text, which is what they were before 0.3.0.
pub fn without_columns(template: &str) -> String {
    let written = |piece| match piece {
        Piece::Placeholder(name @ (PROBLEM | SOLUTION)) => format!("{{{name}}}"),
        Piece::Placeholder(name) => format!("{{{{{name}}}}}"),
        Piece::Text(text) => text.into(),
    };
    pieces(template).into_iter().map(written).collect()
}

fn pieces(template: &str) -> Vec<Piece<'_>> {
    static BRACED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[\p{L}_](?:[\w. -]*\w)?\}").expect("valid"));
    let (mut pieces, mut done) = (Vec::new(), 0);
    for braced in BRACED.find_iter(template) {
        let (before, name) = (&template[done..braced.start()], &template[braced.start() + 1..braced.end() - 1]);
        let doubled = before.strip_suffix('{').filter(|_| template[braced.end()..].starts_with('}'));
        if [PROBLEM, SOLUTION].contains(&name) || (doubled.is_none() && !takes_argument(before)) {
            pieces.extend([Piece::Text(before), Piece::Placeholder(name)]);
            done = braced.end();
        } else if let Some(before) = doubled.filter(|before| !takes_argument(before)) {
            pieces.extend([Piece::Text(before), Piece::Text(braced.as_str())]);
            done = braced.end() + 1;
        }
    }
    pieces.push(Piece::Text(&template[done..]));
    pieces
}

/// Whether a brace after `text` is TeX's. A command has two letters or more, as `\n` is a line break that a shell kept.
fn takes_argument(text: &str) -> bool {
    static END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\\[a-zA-Z]{2,}\*?(?:\[[^\]]*\])?|boxed ?|[\\^_}])$").expect("valid"));
    END.is_match(text)
}

#[cfg(test)]
#[test]
fn only_names_outside_tex_are_placeholders() {
    for (template, filled) in [
        ("{a}{b.c}, {First name}\\n{题目}", "XX, X\\nX"),
        (r"\boxed{} \boxed{answer} \boxed{{answer}} \boxed{\text{your answer}}", ""),
        (r"\frac{a}{b} \frac{1}{n} x^{n} a_{i} \sqrt[3]{x} \{x\} \begin{align*}", ""),
        (r#"{"answer": 1} {1} {a, b} { a }"#, ""),
        (r"{{letter}} {a} \text{problem} {{problem}}", r"{letter} X \textX {X}"),
    ] {
        assert_eq!(fill(template, |_| "X"), if filled.is_empty() { template } else { filled });
    }
}
