//! Finding a completion's final answer, and telling whether two answers are the same.

mod equivalence;
mod extract;

pub use equivalence::AnswerKey;
pub use extract::{AnswerStyle, without_thinking};
