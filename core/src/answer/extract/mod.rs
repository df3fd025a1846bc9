//! Finding a completion's final answer, whole, in time linear in the text.

mod boxes;
mod line;
mod link;
mod markers;
mod number;
mod thinking;

pub use boxes::last_box;
pub use thinking::without_thinking;

use super::pattern;
use super::read::{bare_text, tidy};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum AnswerStyle {
    Boxed,
    AnswerLine,
    LastNumber,
}

/// An answer, and where it starts in the text.
struct Found {
    start: usize,
    answer: String,
}

impl AnswerStyle {
    /// The final answer in `text`, which has had its thinking removed. One that is plainly marked in another style
    /// than this still counts.
    pub fn extract(self, text: &str, finished: bool) -> Option<String> {
        let boxed = boxes::final_boxes(text);
        if self == Self::Boxed && (boxed.is_some() || !finished) {
            return boxed.map(|found| found.answer);
        }
        let marked = markers::last_marked(text, self, finished);
        let latest = [marked, markers::last_tagged(text), boxed].into_iter().flatten().max_by_key(|found| found.start);
        latest.map(|found| found.answer).or_else(|| match self {
            // In a completion that was cut off, the last number is only the latest.
            _ if !finished => None,
            Self::LastNumber => number::last_number(text),
            Self::Boxed | Self::AnswerLine => markers::closing_statement(text),
        })
    }
}

fn is_blank(answer: &str) -> bool {
    bare_text(&tidy(answer)).is_empty()
}
