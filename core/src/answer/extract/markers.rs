//! Answers that a marker announces: `Answer:` in several languages, `####`, or an `<answer>` tag.

use super::line::answer_in;
use super::number::number_in;
use super::{AnswerStyle, Found, pattern};
use regex::Regex;
use std::sync::LazyLock;

/// After a marker that was not asked for, more words than this are working.
const LONGEST_UNASKED: usize = 8;

/// What follows the last marker that has an answer after it.
pub fn last_marked(text: &str, style: AnswerStyle, finished: bool) -> Option<Found> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?im)(?:(?-u:\b)(?:answers?|réponse(?: finale)?|respuesta(?: final)?",
            r"|resposta(?: final)?|risposta|antwort)",
            r"|ответ|答案|答え|정답|答)[*_ ]*[:：]|^[#*_ ]*(?:final answers?|answers?|最终答案|答案)[*_ \r]*$|#{4,}",
        ))
    });
    let markers: Vec<_> = MARKER.find_iter(text).collect();
    let ends = markers.iter().skip(1).map(|next| next.start()).chain([text.len()]).collect::<Vec<_>>();
    let text_end = text.trim_end().len();
    markers.iter().zip(ends).rev().find_map(|(marker, end)| {
        let (content, rest) = first_block(&text[marker.end()..end]);
        let content_end = end - rest.len();
        let answer = answer_in(&content).filter(|_| finished || content_end < text.len())?;
        let is_short = answer.split_whitespace().count() <= LONGEST_UNASKED && !answer.ends_with(':');
        let is_last = content_end >= text_end;
        let counts = if marker.as_str().ends_with('#') {
            let is_quoted = text[..marker.start()].ends_with(['"', '\'', '`']);
            !is_quoted && (is_last || (style == AnswerStyle::LastNumber && !is_heading(&content, &answer)))
        } else {
            style == AnswerStyle::AnswerLine || (is_short && (is_last || content.replace('*', "").starts_with(&answer)))
        };
        let answer = if style == AnswerStyle::LastNumber { number_in(&answer) } else { answer };
        counts.then_some(Found { start: marker.start(), answer })
    })
}

/// `####` also opens a heading in Markdown.
fn is_heading(line: &str, answer: &str) -> bool {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[* ]*(?:[0-9]+[.):][* ]+\S|(?i:step|case|part) )"));
    NUMBERED.is_match(line) || answer.chars().take_while(|letter| letter.is_alphabetic()).count() >= 3
}

/// The first line, displayed formula or bulleted list in `text`, on one line, and what is left.
fn first_block(text: &str) -> (String, &str) {
    static BULLETS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[*_ \r]*(?:\n\s*[-*•] +[^\n]+)+"));
    if let Some(list) = BULLETS.find(text) {
        let items = list.as_str().lines().skip(1).filter_map(|line| line.trim().split_once(' '));
        return (items.map(|(_, item)| item).collect::<Vec<_>>().join(", "), &text[list.end()..]);
    }
    let text = text.trim_start_matches(|mark: char| mark.is_whitespace() || "*_}".contains(mark));
    let line_end = text.find('\n').unwrap_or(text.len());
    let displayed = [("$$", "$$"), (r"\[", r"\]"), ("```", "```")].iter().find_map(|(open, close)| {
        let (inside, rest) = text.strip_prefix(open)?.split_once(close)?;
        inside.contains('\n').then(|| (inside.split_whitespace().collect::<Vec<_>>().join(" "), rest))
    });
    displayed.unwrap_or_else(|| (text[..line_end].to_owned(), &text[line_end..]))
}

pub fn last_tagged(text: &str) -> Option<Found> {
    const TAGS: [[&str; 2]; 3] =
        [["<answer>", "</answer>"], ["<ANSWER>", "</ANSWER>"], ["<|begin_of_box|>", "<|end_of_box|>"]];
    let (before, content) = TAGS.iter().find_map(|[open, close]| text.rsplit_once(close)?.0.rsplit_once(open))?;
    let answer = closing_statement(content).or_else(|| answer_in(&content.trim().replace('\n', " ")))?;
    Some(Found { start: before.len(), answer })
}

/// The answer of a statement in the last two lines, such as `So the answer is 12.`
pub fn closing_statement(text: &str) -> Option<String> {
    static STATEMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)(?-u:\b)answers? (?:is|are)(?-u:\b)|答案[是为]"));
    static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:not|(?:in)?correct|right|wrong|indeed|as|in|that|given|based|consistent|verified|unknown)(?-u:\b)",
        )
    });
    let after = &text[STATEMENT.find_iter(text).last()?.end()..];
    let (content, rest) = first_block(after.trim_start_matches([':', '：']));
    let answer =
        answer_in(&content).filter(|answer| !rest.trim().contains('\n') && !answer.ends_with(['?', '？', ':']))?;
    (answer.split_whitespace().count() <= LONGEST_UNASKED && !VERDICT.is_match(&answer)).then_some(answer)
}
