//! The three answer styles. Each takes time linear in the text.

use super::read::{bare_text, tidy};
use clap::ValueEnum;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum AnswerStyle {
    Boxed,
    AnswerLine,
    LastNumber,
}

impl AnswerStyle {
    /// The final answer in `text`, which has had its thinking removed.
    pub fn extract(self, text: &str, finished: bool) -> Option<String> {
        let answer = match self {
            Self::Boxed => last_box(text),
            Self::AnswerLine => last_answer_line(text, finished),
            // In a completion that was cut off, the last number is only the latest.
            Self::LastNumber => last_number(text).filter(|_| finished),
        };
        answer.map(str::trim).filter(|answer| !bare_text(&tidy(answer)).is_empty()).map(str::to_owned)
    }
}

/// What is left of a completion without its think blocks, closed or not. Some chat templates open the block in
/// the prompt: `starts_thinking`.
pub fn without_thinking(text: &str, starts_thinking: bool) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    let closes_first = text.find("</think>").is_some_and(|close| !text[..close].contains("<think>"));
    let mut is_thinking = starts_thinking || closes_first;
    loop {
        if is_thinking {
            let Some((_, after)) = rest.split_once("</think>") else { return kept };
            rest = after.trim_start();
        }
        let Some((before, after)) = rest.split_once("<think>") else { return kept + rest };
        kept += before;
        (rest, is_thinking) = (after, true);
    }
}

/// The content of the closed `\boxed{…}` that opens last.
pub fn last_box(text: &str) -> Option<&str> {
    let mut open_braces: Vec<Option<usize>> = Vec::new();
    let mut last: Option<(usize, usize)> = None;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'{' => open_braces.push(text[..at].trim_end_matches(' ').ends_with("\\boxed").then_some(at + 1)),
            b'}' => last = last.max(open_braces.pop().flatten().map(|start| (start, at))),
            _ => {}
        }
    }
    last.map(|(start, end)| &text[start..end])
}

fn last_answer_line(text: &str, finished: bool) -> Option<&str> {
    // Display mathematics opens on a line of its own.
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\banswer\**:[*\s]*(?:(?:\$\$|\\\[)[ \r]*\n\s*)?([^\n]*)").expect("valid"));
    let answer = LINE.captures_iter(text).last()?.get(1)?;
    let is_whole = finished || answer.end() < text.len();
    is_whole.then(|| last_box(answer.as_str()).unwrap_or(answer.as_str().trim_end_matches(['*', '.', ' ', '\r'])))
}

fn last_number(text: &str) -> Option<&str> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+|/[0-9]+)?|\B\.[0-9]+").expect("valid")
    });
    let number = NUMBER.find_iter(text).last()?;
    // The minus of `7-3` is a subtraction, not a sign.
    let before_sign = text[..number.start()].strip_suffix(['-', '−']);
    let signed =
        before_sign.filter(|before| !before.ends_with(|last: char| last.is_ascii_alphanumeric() || last == ')'));
    Some(&text[signed.map_or(number.start(), str::len)..number.end()])
}

#[cfg(test)]
mod tests {
    use super::{AnswerStyle::*, *};

    #[test]
    fn each_style_finds_its_answer() {
        for (style, text, expected) in [
            (Boxed, r"\boxed{1} so \boxed{\frac{1}{2}}.", Some(r"\frac{1}{2}")),
            (Boxed, r"\boxed{3} then \boxed{4", Some("3")),
            (Boxed, r"\boxed{ oops \boxed {5}", Some("5")),
            (Boxed, r"\boxed{\{1, 2\}}", Some(r"\{1, 2\}")),
            (Boxed, r"\boxed{\left\{ x \right.}", Some(r"\left\{ x \right.")),
            (Boxed, r"\é \boxed{三}", Some("三")),
            (Boxed, r"\boxed{}", None),
            (Boxed, r"\boxed{\text{ }}", None),
            (Boxed, "42", None),
            (AnswerLine, "Answer: 1\n**Final answer:** 12.\nDone", Some("12")),
            (AnswerLine, r"Answer: $\boxed{7}$", Some("7")),
            (AnswerLine, "**Answer:**\n\n$$\n\\boxed{7}\n$$", Some("7")),
            (AnswerLine, "the answer is 3", None),
            (LastNumber, "3 and then 1,234.50.", Some("1,234.50")),
            (LastNumber, "it is -4", Some("-4")),
            (LastNumber, "7-3", Some("3")),
            (LastNumber, "1,2,3", Some("3")),
            (LastNumber, "about 3/4 cup", Some("3/4")),
            (LastNumber, "costs $.75", Some(".75")),
            (LastNumber, "none", None),
        ] {
            assert_eq!(style.extract(text, true).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_cut_off_completion_gives_no_partial_answer() {
        assert_eq!(LastNumber.extract("so 12", false), None);
        assert_eq!(AnswerLine.extract("Answer: 12", false), None);
        assert_eq!(AnswerLine.extract("Answer: 12\nAnd", false).as_deref(), Some("12"));
        assert_eq!(Boxed.extract(r"\boxed{12} and", false).as_deref(), Some("12"));
    }

    #[test]
    fn thinking_is_removed() {
        assert_eq!(without_thinking("<think>a</think>\n\nb", false), "b");
        assert_eq!(without_thinking("a<think>b</think>c<think>d", false), "ac");
        assert_eq!(without_thinking("a</think>b", false), "b");
        assert_eq!(without_thinking("still going", true), "");
        assert_eq!(without_thinking(" plain\n", false), " plain\n");
    }

    #[test]
    fn a_million_open_boxes_are_no_answer() {
        assert_eq!(Boxed.extract(&r"\boxed{".repeat(1_000_000), true), None);
    }
}
