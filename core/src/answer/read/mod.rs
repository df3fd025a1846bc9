//! From an answer's text to its value: tidy it, and see whether it is a choice, a date or words. If not, split it into
//! nested tokens, then read its structure down to the expressions, which are evaluated as they are read. Each reader
//! gives `None` unless it understands all it is given.

mod choices;
mod expression;
mod gloss;
mod literal;
mod numeral;
mod phrase;
mod relation;
mod senses;
mod sets;
mod structure;
mod symbols;
mod tidy;
mod tokens;
mod unit_names;
mod units;
mod vocabulary;

pub use phrase::{is_phrase, spelling, words};
pub use senses::Senses;
pub use structure::MOST_MEMBERS;
pub use tidy::{bare_text, plain_text, tidy};
pub use tokens::{Token, is_math_name};
pub use unit_names::unit;
pub use vocabulary::{changes_number, leading_scale};
