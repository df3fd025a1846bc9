//! Finding a completion's final answer, and telling whether two answers are the same.

mod budget;
mod equivalence;
mod extract;
mod group;
mod math;
mod read;
mod value;

pub use equivalence::AnswerKey;
pub use extract::{AnswerStyle, last_box, without_thinking};
pub use group::group;

/// Compiles a pattern that is written in the source.
fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("valid")
}
