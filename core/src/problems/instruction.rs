//! Instructions on how to answer that a problem's text already carries.

use crate::answer::AnswerStyle;
use regex::bytes::{Regex, RegexBuilder};
use std::sync::LazyLock;

/// A short stretch of one sentence.
const GAP: &str = r"[^.?\n]{0,80}?";

/// In `pattern`, `~` stands for [`GAP`] and a space for any spacing. Matching on bytes keeps the automaton small.
fn phrase(pattern: &str) -> Regex {
    let pattern = pattern.replace('~', GAP).replace(' ', r"\s+");
    RegexBuilder::new(&pattern).unicode(false).case_insensitive(true).build().expect("valid")
}

/// The style in which `problem` asks to be answered, if it asks for one.
pub fn requested_style(problem: &str) -> Option<AnswerStyle> {
    // A mark alone is no request: problems use boxes as blanks, and may end on a bare `Answer:`.
    const REQUESTS: [(AnswerStyle, &[&str]); 3] = [
        (
            AnswerStyle::Boxed,
            &[
                r"(?:\b(?:answers?|final result|final solution)\b|答案)~(?:\\boxed\b|\bboxed\{)",
                r"\b(?:use|using) \W{0,3}boxed\b~\banswer|\\boxed\{\W{0,3}(?:your |final )*answer",
                r"\b(?:your|final) answer (?:in|inside|within) a box\b|\bbox (?:your|the final) (?:final )?answer",
            ],
        ),
        (
            AnswerStyle::AnswerLine,
            &[
                concat!(
                    r"\b(?:line|form|format|end|ending|finish|conclude)\b~",
                    r#"(?::\s*|\b(?:form|format|with|after) )["'`*]*(?:final )?answer:"#
                ),
                r#"\b(?:answer|line|response|write)\b~["'`](?:final )?answer:"#,
            ],
        ),
        (
            AnswerStyle::LastNumber,
            &[
                r"\banswer\b~####|####~\banswer\b[>\]}]",
                r"\b(?:answer|reply|respond) with (?:(?:just|only) (?:a|the) number|(?:a|the) number only)\b",
            ],
        ),
    ];
    static PHRASES: LazyLock<[(AnswerStyle, Regex); 3]> =
        LazyLock::new(|| REQUESTS.map(|(style, patterns)| (style, phrase(&patterns.join("|")))));
    PHRASES.iter().find(|(_, phrase)| phrase.is_match(problem.as_bytes())).map(|(style, _)| *style)
}

/// A problem's text without case, spacing and the usual instructions around it.
pub fn bare_text(problem: &str) -> String {
    const WRAPPINGS: [&str; 6] = [
        r"^\s*(?:problem|question|q):|\b(?:answer|solution|a):\s*$",
        r"(?:please )?(?:solve|answer) the following (?:math )?(?:problem|question)(?: step.by.step)?[.:]",
        r"(?:please |let's |let us )?(?:reason|think) step.by.step[,.]?",
        r"the last line of your response should~answer: \S+(?: \(without quotes\))?(?: where~to the problem)?\.?",
        concat!(
            r"(?:\b(?:and|then|please|remember to|you must|you should) )*",
            r"\b(?:put|place|write|give|output|provide|enclose|present|return|state) (?:your|the) (?:final )?answer\b",
            r#"~(?:\\+boxed(?:\{[^{}]{0,20}\})?|answer:|####|a box\b)["'`$]*\.?"#,
        ),
        r"(?:请逐步推理，并)?(?:请)?将(?:你的|您的)?(?:最终)?答案~\\boxed\{\}\s*(?:中|内)?(?:。)?",
    ];
    static WRAPPING: LazyLock<Regex> = LazyLock::new(|| phrase(&WRAPPINGS.join("|")));
    let squeezed = |text: &[u8]| String::from_utf8_lossy(text).to_lowercase().split_whitespace().collect::<String>();
    let bare = squeezed(&WRAPPING.replace_all(problem.as_bytes(), &b""[..]));
    if bare.is_empty() { squeezed(problem.as_bytes()) } else { bare }
}
