//! Multiple choice: how choices are lettered, and which of them an answer names.

pub(super) mod golds;
pub(super) mod source;

use super::wording::{plain, position_among};
use regex::Regex;
use std::sync::LazyLock;

/// One for each letter.
const MOST: usize = 26;

/// `ACD` for 0, 2 and 3.
pub fn letters(positions: &[usize]) -> String {
    positions.iter().map(|&position| char::from(b'A' + position as u8)).collect()
}

/// A line for each choice.
pub(super) fn lettered(choices: &[String]) -> String {
    let line = |(position, choice)| format!("{}. {choice}", letters(&[position]));
    Vec::from_iter(choices.iter().enumerate().map(line)).join("\n")
}

/// The choices that `text` lists under letters: on lines of their own, or at least three in a line.
pub fn lettered_in(text: &str) -> Vec<String> {
    const BRACKETED: &str = r"(?:\$?\\text(?:bf)?\s*\{\s*)?[(（](?<a>[A-Z])[)）](?:\s*\})?|(?<b>[A-Z])\)";
    const DOTTED: &str = r"(?<c>[A-Z])[.:．：、]";
    static MARKS: LazyLock<[(Regex, usize); 3]> = LazyLock::new(|| {
        [
            (format!(r"(?m)^[ \t]*(?:{BRACKETED}|{DOTTED})"), 2),
            (format!(r"(?:^|\s|\\q?quad)(?:{BRACKETED})"), 3),
            // Sentences of geometry end in `A.` and `B.` too, so the first must follow the question.
            (r"(?m)(?:^|[?:？：）][ \t]*)(?<a>A)[.:．：、]|\s(?<b>[B-Z])[.:．：、]".into(), 3),
        ]
        .map(|(pattern, fewest)| (Regex::new(&pattern).expect("valid"), fewest))
    });
    let runs = MARKS.iter().map(|(marks, fewest)| Some(longest_run(text, marks)).filter(|run| run.len() >= *fewest));
    // Of equals the first, which is the surest.
    runs.flatten().rev().max_by_key(Vec::len).unwrap_or_default()
}

/// The texts after the most marks that count up from A. Of equal runs the last, as examples come before the question.
fn longest_run(text: &str, marks: &Regex) -> Vec<String> {
    let mut runs: Vec<Vec<regex::Match>> = Vec::new();
    for mark in marks.captures_iter(text) {
        let letter = mark.iter().skip(1).flatten().next().expect("a mark has a letter");
        match (usize::from(letter.as_str().to_ascii_uppercase().as_bytes()[0] - b'A'), runs.last_mut()) {
            (0, _) => runs.push(vec![mark.get_match()]),
            (position, Some(run)) if position == run.len() => run.push(mark.get_match()),
            _ => {}
        }
    }
    let run = runs.into_iter().max_by_key(Vec::len).unwrap_or_default();
    let choice = |at: usize| {
        let after = match run.get(at + 1) {
            Some(next) => &text[run[at].end()..next.start()],
            None => text[run[at].end()..].lines().next().unwrap_or_default(),
        };
        after.trim().trim_end_matches([',', ';']).trim_end().to_owned()
    };
    (0..run.len()).map(choice).collect()
}

/// The positions of the choices that `answer` names, in order: by letter, by text, or by both.
pub fn named_by(answer: &str, choices: &[String]) -> Option<Vec<usize>> {
    let by_letter = by_letter(answer, choices.len());
    // The prompt asks for a letter, so `B` is the second choice even where another one reads `B`.
    let is_capital = plain(answer).trim_matches(['(', ')']).len() == 1 && !answer.ends_with(char::is_lowercase);
    match by_letter {
        Some(position) if is_capital => Some(position),
        by_letter => position_among(answer, choices).map(|position| vec![position]).or(by_letter),
    }
}

/// `B`, `(b)`, `Option B`, `B. zinc`, `ACD`, `A, C and D`, or `A. tin, C. zinc`.
fn by_letter(answer: &str, count: usize) -> Option<Vec<usize>> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"^(?i:(?:options?|choices?|letter) |选项?)",
            r"(?i:\band\b)|[\s,;&、，和()（）\[\]]",
            r"^(?:[(（][A-Za-z][)）]|[A-Za-z] ?[):：]|[A-Z](?:[.．、]|, \p{Ll}{2}| [-–—] \p{L}{2}| \(| because\b))",
            r"(?:^|[,;] | and | or )\(?([A-Z])(?:[.):]|$)|^[(（]?([A-Za-z])",
        ]
        .map(|pattern| Regex::new(pattern).expect("valid"))
    });
    let [lead_in, separator, opens_with_letter, letter_of_part] = &*PATTERNS;
    let words = plain(answer);
    let words = lead_in.replace(&words, "");
    let parts = Vec::from_iter(separator.split(&words).filter(|part| !part.is_empty()));
    // Small letters run together are a word, such as `bad`.
    let is_letters = |part: &&str| part.bytes().all(|byte| byte.is_ascii_uppercase() || part.len() == 1);
    let letters: String = if parts.iter().all(is_letters) {
        parts.concat()
    } else if opens_with_letter.is_match(&words) {
        letter_of_part.captures_iter(&words).map(|part| part.extract::<1>().1[0]).collect()
    } else {
        return None;
    };
    let position =
        |letter: u8| Some(usize::from(letter.to_ascii_uppercase().checked_sub(b'A')?)).filter(|at| *at < count);
    let mut positions: Vec<usize> = letters.bytes().map(position).collect::<Option<_>>()?;
    positions.sort_unstable();
    (!positions.is_empty() && positions.is_sorted_by(|a, b| a < b)).then_some(positions)
}
