//! An answer's words without their typesetting, for matching it with a choice or a label.

use crate::answer::AnswerKey;
use regex::Regex;
use std::sync::LazyLock;

/// `\text{**Yes.**}` is `Yes`.
pub fn plain(answer: &str) -> String {
    static WRAPPER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\(?:text|math)(?:bf|rm|it|sf|tt)?\s*\{([^{}]*)\}").expect("valid"));
    static SPACING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:\s|\\[ ,;]|\\q?quad\b|~)+").expect("valid"));
    // Twice, for `\textbf{\text{B}}`.
    let unwrapped = WRAPPER.replace_all(&WRAPPER.replace_all(answer, "$1"), "$1").replace("**", "").replace("\\_", "_");
    let spaced = SPACING.replace_all(&unwrapped, " ");
    spaced
        .trim_end_matches(['.', '。'])
        .trim_matches([' ', '$', '"', '“', '”', '`'])
        .trim_end_matches(['.', '。'])
        .into()
}

/// The position of the option that `answer` spells: exactly, or else in another case, or else by its value.
pub fn position_among(answer: &str, options: &[String]) -> Option<usize> {
    fn only(mut matches: impl Iterator<Item = usize>) -> Option<usize> {
        matches.next().filter(|_| matches.next().is_none())
    }
    let (words, all) = (plain(answer), Vec::from_iter(options.iter().map(|option| plain(option))));
    if words.is_empty() || options.is_empty() {
        return None;
    }
    let folded = |text: &str| text.to_lowercase().replace('_', " ");
    let by_value = || {
        // A lone letter would equal `E. coli`, taken for a lettered choice.
        if words.len() == 1 && words.starts_with(char::is_alphabetic) {
            return None;
        }
        let key = AnswerKey::of(answer);
        only((0..all.len()).filter(|&at| !all[at].is_empty() && AnswerKey::of(&options[at]) == key))
    };
    (all.iter().position(|option| *option == words))
        .or_else(|| only((0..all.len()).filter(|&at| folded(&all[at]) == folded(&words))))
        .or_else(by_value)
}

/// Whether `text` is in words, not in mathematics.
pub fn is_wordy(text: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{L}{2}|\p{Han}").expect("valid"));
    WORD.is_match(text) && !text.contains(['\\', '$', '=', '^', '{'])
}
