//! Finding a completion's final answer, and telling whether two answers are the same.

mod equivalence;
mod extract;
mod group;

pub use equivalence::AnswerKey;
pub use extract::{AnswerStyle, last_box, without_thinking};
pub use group::group;
