//! What stands beside an answer and only explains it: `6 (red hats)`, `Paris (France)`, `0.5 (1/2)`, `about 5`.

use super::senses::Senses;
use super::tidy::{TEXT, plain_text};
use super::unit_names::unit;
use super::vocabulary::changes_number;
use super::{choices, phrase};
use crate::answer::budget::Budget;
use crate::answer::pattern;
use crate::answer::value::Value;
use regex::Regex;
use std::sync::LazyLock;

pub fn without_hedge(tidied: &str) -> &str {
    static HEDGE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(⟪?(?:[Aa]bout|[Aa]pproximately|[Rr]oughly|[Ee]xactly|大约|约) ?⟫? ?)[-0-9$\\]"));
    &tidied[HEDGE.captures(tidied).map_or(0, |hedge| hedge[1].len())..]
}

/// An answer that ends in brackets, unless they hold a factor or an argument.
pub fn glossed(tidied: &str, budget: &Budget) -> Option<Senses> {
    static RESTATEMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:(?:or|i\.e\.,?|=) ?)?(≈|about |approx[a-z.]* )?"));
    let (head, gloss) = tidied.trim_end_matches(TEXT[1]).strip_suffix(')')?.rsplit_once('(')?;
    let (is_apart, gloss) = (head.trim_end_matches(TEXT).ends_with(' '), plain_text(gloss));
    let head = head.trim_end_matches([' ', TEXT[0]]);
    let is_after_digit = head.ends_with(|last: char| last.is_ascii_digit());
    if !(is_apart || is_after_digit || !gloss.is_ascii()) || gloss.contains(')') {
        return None;
    }
    let is_formula = gloss.contains(['+', '=', '\\']) || gloss.contains(" - ");
    let is_wordy = phrase::has_word(&gloss) && !is_formula && (is_apart || gloss.len() > 3 || !gloss.is_ascii());
    let is_unit = gloss.split(['/', '^', ' ']).next().and_then(unit).is_some() && (is_apart || gloss.len() > 1);
    let value = Senses::of_piece(head, budget).usual?;
    match (choice_letter(&plain_text(head)), choice_letter(&gloss)) {
        (Some(letter), None) if is_apart && !is_formula && !gloss.contains('-') => {
            return Some(choices::choice(letter, Senses::of_piece(&gloss, budget).usual?, true).into());
        }
        (None, Some(letter)) if is_apart => return Some(choices::choice(letter, value, true).into()),
        _ => {}
    }
    let lead = RESTATEMENT.captures(&gloss)?;
    let restates = || Senses::of_piece(&gloss[lead[0].len()..], budget).usual.is_some_and(|again| again.same(&value));
    // `2 (2)` is a product.
    if is_apart && gloss != head && (lead.get(1).is_some() || restates()) {
        return Some(value.into());
    }
    // In brackets, quarters are coins.
    let is_coin = gloss == "quarters";
    if matches!(&value, Value::Scalar(scalar) if scalar.is_constant()) && (is_wordy || is_unit) && !is_coin {
        let with_unit = Senses::of_mathematics(&format!("{head} {}{gloss}{}", TEXT[0], TEXT[1]), budget);
        if with_unit.usual.is_some() {
            return Some(with_unit);
        }
    }
    let words = phrase::words(&gloss);
    let is_alternative = words.first().is_some_and(|first| ["or", "and", "to", "times"].contains(&first.as_str()));
    let only_explains = is_coin || (is_wordy && !is_alternative && !changes_number(&words));
    only_explains.then(|| Value::Described(Box::new(value), words).into())
}

fn choice_letter(text: &str) -> Option<char> {
    text.parse().ok().filter(|letter| ('A'..='H').contains(letter))
}
