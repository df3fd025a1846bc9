//! Decides what kind of thing an answer is. It is arithmetic only if it is not a choice, a date, a code or words.

use super::tidy::plain_text;
use super::tokens::{Sense, Token, tokens};
use super::{choices, gloss, literal, phrase, structure};
use crate::answer::budget::Budget;
use crate::answer::value::Value;

/// What an answer means, if it is understood.
#[derive(Clone, Debug, Default)]
pub struct Senses {
    pub usual: Option<Value>,
    /// The second sense of an ambiguous answer, such as the two numbers in `45,135`.
    pub other: Option<Value>,
}

impl From<Value> for Senses {
    fn from(value: Value) -> Self {
        Self { usual: Some(value), other: None }
    }
}

impl Senses {
    pub fn of(tidied: &str) -> Self {
        // One for all the pieces, so that many choices cost no more than one answer.
        let budget = Budget::new();
        let tidied = gloss::without_hedge(tidied);
        choices::labelled(&plain_text(tidied), &budget)
            .or_else(|| gloss::glossed(tidied, &budget))
            .unwrap_or_else(|| Self::of_piece(tidied, &budget))
    }

    /// An answer, or what is left of one without its label or its gloss.
    pub(super) fn of_piece(tidied: &str, budget: &Budget) -> Self {
        let plain = plain_text(tidied);
        let mathematics = || Self::of_mathematics(tidied, budget);
        choices::letters(&plain)
            .or_else(|| literal::read(&plain, || mathematics().usual))
            .or_else(|| phrase::read(&plain, || mathematics().usual))
            .unwrap_or_else(mathematics)
    }

    pub(super) fn of_mathematics(tidied: &str, budget: &Budget) -> Self {
        let [usual, other] = [Sense::Usual, Sense::Other].map(|sense| tokens(tidied, sense));
        let value = |tokens: &[Token]| structure::value(tokens, budget).filter(|_| !budget.is_spent());
        Self {
            usual: usual.as_deref().and_then(value),
            other: other.as_deref().filter(|_| other != usual).and_then(value),
        }
    }
}
