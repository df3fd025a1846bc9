//! The answer within a marked line: without its Markdown, the words that lead up to it, and the remark after it.

use super::{is_blank, pattern};
use crate::answer::read::{changes_number, is_math_name, words};
use regex::Regex;
use std::sync::LazyLock;

pub fn answer_in(line: &str) -> Option<String> {
    let line = without_markup(line);
    let answer = without_remark(without_lead(line.trim())).trim_end_matches([' ', '。', '\r']);
    // Three dots belong to `0.333...`.
    let answer = if answer.ends_with("...") { answer } else { answer.trim_end_matches(['.', ' ']) };
    // A box that is left here is empty or was never closed.
    (!is_blank(answer) && !answer.contains(r"\boxed")).then(|| answer.to_owned())
}

fn without_markup(line: &str) -> String {
    // The first branch keeps the power in `2**10` and the product in `2*3`.
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"([0-9a-z)](?:\*\*?| \*\*? )[0-9a-z(])|\*\*+|__+|`+|</?(?:b|i|u|em|strong|code",
            r"|answer)>|(?:[*_]+|##+| #)[. \r]*$|^ *[*_]",
        ))
    });
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ *<([^<>,]+)>[. ]*$"));
    PLACEHOLDER.replace(&MARKUP.replace_all(line, "$1"), "$1").into_owned()
}

/// `The answer is Paris` is Paris, and `She has 18 apples` is 18 apples. `Apollo 11` and `at least 5` stay whole.
fn without_lead(line: &str) -> &str {
    static ANNOUNCEMENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)^(?:(?:so|thus|therefore),? )?(?:(?:the )?(?:final |correct )?answer is:?|it is|it's",
            r"|(?-i:[Tt]he [a-z][^.,:=]*? (?:is|was|are))|total:|result:) +",
        ))
    });
    static CLAUSE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^((?:[A-Za-z][A-Za-z']*,? )+[a-z]{2,}):? (?:\\?[$€£]|\\\(|-?[0-9]|\\d?frac)"));
    let line = ANNOUNCEMENT.find(line).map_or(line, |lead| &line[lead.end()..]);
    let Some(clause) = CLAUSE.captures(line).and_then(|found| found.get(1)) else { return line };
    let is_title = clause.as_str().ends_with(" of") && !clause.as_str().ends_with("total of");
    let words = words(clause.as_str());
    let bounds = |word: &String| ["between", "from", "before", "after", "to"].contains(&word.as_str());
    if is_title || changes_number(&words) || words.iter().any(|word| bounds(word) || is_math_name(word)) {
        return line;
    }
    line[clause.end()..].trim_start_matches([':', ' '])
}

fn without_remark(line: &str) -> &str {
    // Each branch captures the end of the answer. A full stop after a short word may close `St.` or a choice's letter.
    static REMARK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"([0-9$})%]|[a-z]{4})\. +[A-Z][a-z]*[ ,']|(\S),? \(?(?:because",
            r"|since)(?-u:\b)|(\S), (?:which|as|so) |(\S)。",
            r"|^((?i:yes|no|true|false))[,.!] [A-Za-z]|([0-9] [a-z]+) (?:in|for|after) [0-9]",
        ))
    });
    let answer_end = REMARK.captures(line).and_then(|found| found.iter().skip(1).flatten().next());
    answer_end.map_or(line, |end| &line[..end.end()])
}
