//! From an answer's text to its value: tidy it, split it into nested tokens, then read its structure down to the
//! expressions, which are evaluated as they are read. Each reader gives `None` unless it understands all it is given.

mod expression;
mod numeral;
mod relation;
mod sets;
mod structure;
mod symbols;
mod tidy;
mod tokens;
mod units;
mod vocabulary;

pub use structure::value;
pub use tidy::{bare_text, tidy};
pub use tokens::{Sense, Token, tokens};
