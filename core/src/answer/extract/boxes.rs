//! Boxed answers, in one box or in several.

use super::link::{Link, link};
use super::{Found, is_blank, pattern};
use crate::answer::AnswerKey;
use crate::answer::read::{MOST_MEMBERS, bare_text, tidy};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const COMMANDS: [&str; 3] = [r"\boxed", r"\fbox", r"\framebox"];

struct Boxed {
    /// With its command and braces.
    outer: Range<usize>,
    content: Range<usize>,
}

/// The content of the last closed box that is not empty.
pub fn last_box(text: &str) -> Option<&str> {
    boxes(text).pop().map(|last| &text[last.content])
}

/// The last box, with those before it that are parts of the same answer.
pub fn final_boxes(text: &str) -> Option<Found> {
    let mut boxes = boxes(text);
    let content = |boxed: &Boxed| text[boxed.content.clone()].trim();
    // From the last backwards, each with its link to the part after it.
    let mut parts = vec![(boxes.pop()?, Link::Replaces)];
    while let Some(earlier) = boxes.pop().filter(|_| parts.len() < MOST_MEMBERS) {
        let link = link(&text[earlier.outer.end..parts[parts.len() - 1].0.outer.start]);
        let last = content(&parts[0].0);
        let restates = || {
            let is_letter =
                |part: &str| matches!(bare_text(&tidy(part)).trim_matches(['(', ')']).as_bytes(), [b'A'..=b'J']);
            let is_choice_and_text = is_letter(content(&earlier)) != is_letter(last);
            let (earlier, last) = (AnswerKey::of(content(&earlier)), AnswerKey::of(last));
            // A last box that lists several things sums up those before it.
            is_choice_and_text || earlier == last || last.has_member(&earlier)
        };
        match link {
            Link::Aside if parts.len() == 1 => parts[0] = (earlier, Link::Replaces),
            Link::Replaces | Link::Aside => break,
            Link::MayRestate(_) if label(text, &earlier).is_none() && restates() => break,
            _ => parts.push((earlier, link)),
        }
    }
    parts.reverse();
    let start = parts[parts.len() - 1].0.outer.start;
    let labels: Option<Vec<&str>> = parts.iter().map(|(part, _)| label(text, part)).collect();
    let labels = labels.filter(|labels| labels.iter().any(|label| *label != labels[0]));
    let is_echo = |(part, link): &(Boxed, Link)| *link != Link::JoinsNamed && content(part) == content(&parts[0].0);
    if labels.is_none() && parts.iter().all(is_echo) {
        return Some(Found { start, answer: content(&parts[0].0).to_owned() });
    }
    let mut answer = String::new();
    for (at, (part, link)) in parts.iter().enumerate() {
        answer.extend(labels.iter().flat_map(|labels| [labels[at], " = "]));
        answer += content(part);
        answer += match link {
            Link::Joins(joint) | Link::MayRestate(joint) => joint,
            Link::JoinsNamed => ", ",
            Link::Replaces | Link::Aside => "",
        };
    }
    Some(Found { start, answer })
}

/// The closed boxes that hold something other than a box, in order.
fn boxes(text: &str) -> Vec<Boxed> {
    // `\boxed 5` needs no braces.
    static UNBRACED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\\boxed +(-?[0-9]+(?:[.,/][0-9]+)*|[A-Z]\b)"));
    let mut boxes: Vec<Boxed> = Vec::new();
    // For each open brace, where its box starts if it has one, and where its content does.
    let mut open_braces: Vec<(Option<usize>, usize)> = Vec::new();
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        let closed = match byte {
            b'\\' => {
                bytes.next();
                let unbraced = text[at..].starts_with(r"\boxed ").then(|| UNBRACED.captures(&text[at..])?.get(1));
                unbraced.flatten().map(|it| Boxed { outer: at..at + it.end(), content: at + it.start()..at + it.end() })
            }
            b'{' => {
                let before = text[..at].trim_end_matches(' ');
                open_braces.push((COMMANDS.iter().find_map(|name| before.strip_suffix(name)).map(str::len), at + 1));
                None
            }
            b'}' => open_braces
                .pop()
                .and_then(|(box_start, start)| Some(Boxed { outer: box_start?..at + 1, content: start..at })),
            _ => None,
        };
        boxes.extend(closed.filter(|new| boxes.last().is_none_or(|last| last.outer.end <= new.outer.start)));
    }
    boxes.retain(|boxed| !is_placeholder(&text[boxed.content.clone()]));
    boxes
}

/// Empty, or a blank that repeats the prompt's.
fn is_placeholder(content: &str) -> bool {
    static BLANK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:\\phantom|(?:\\text\{)?<?(?:(?:your |final )*answer(?: here)?|\?|\.\.\.)>?\}?$)")
    });
    is_blank(content) || BLANK.is_match(content)
}

/// The `x` of `x = \boxed{4}`.
fn label<'a>(text: &'a str, boxed: &Boxed) -> Option<&'a str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[\s$(,&])([A-Za-z](?:_[0-9a-z]|_\{[0-9a-z]+\})?)$"));
    let before = text[..boxed.outer.start].trim_end_matches([' ', '$']).strip_suffix('=')?.trim_end_matches([' ', '&']);
    Some(NAME.captures(&before[before.ceil_char_boundary(before.len().saturating_sub(16))..])?.get(1)?.as_str())
}
