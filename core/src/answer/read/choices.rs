//! Choices: letters with their text, as in `C: carbon dioxide`, and several letters, as a set or in an order.

use super::senses::Senses;
use super::tidy::bare_text;
use super::tokens::Token::{self, Group, Letter};
use super::{phrase, relation};
use crate::answer::budget::Budget;
use crate::answer::math::Scalar;
use crate::answer::pattern;
use crate::answer::value::{Labelled, Shape, Value};
use regex::Regex;
use std::sync::LazyLock;

/// `(B) 12`, `B. 12`, `Option B`, or several, as in `(a) 4, (b) 6`.
pub fn labelled(plain: &str, budget: &Budget) -> Option<Senses> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?:^|(?:[,;]|,? and) ?)(?:(?:[Oo]ption|[Cc]hoice|选项|选) ?\(?([A-Ja-h])(?:\)|[.:]| -|\b)",
            r"|\(([A-Ja-h])\)[.:]?|([A-Ja-h])\)|([A-J])(?:[.:] |[.:]\b|(?: - )))",
        ))
    });
    static NOT_A_TEXT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[\^+*/=!]|\([A-Za-z]\)|[A-HJ-Z]$|[A-Z][.:=])"));
    let labels: Vec<_> = LABEL.captures_iter(plain).collect();
    let spans: Vec<_> = labels.iter().map(|label| label.get_match()).collect();
    let first = spans.first().filter(|first| first.start() == 0)?.as_str();
    let ends = spans.iter().skip(1).map(|next| next.start()).chain([plain.len()]);
    let mut choices = Vec::new();
    for (label, end) in labels.iter().zip(ends) {
        let letter = label.iter().skip(1).flatten().next()?.as_str().chars().next()?;
        let text = plain[label.get_match().end()..end].trim();
        // `A - B` and `A:1` are arithmetic.
        let needs_words = label[0].ends_with("- ") || (label.get(4).is_some() && label[0].ends_with(':'));
        if NOT_A_TEXT.is_match(text) || (needs_words && !phrase::has_word(text)) {
            return None;
        }
        choices.push((letter, text));
    }
    let read = |&(letter, text): &(char, &str), is_letter| {
        let value = Senses::of_piece(text, budget).usual.unwrap_or_else(|| Value::Words(bare_text(text)));
        if text.is_empty() { letter_value(letter) } else { choice(letter, value, is_letter) }
    };
    Some(match choices[..] {
        // `A. Lincoln` is not `A. Einstein`, nor `E. coli` `E. faecalis`.
        [only @ (_, text)] if first.trim_end().ends_with('.') && first.len() <= 3 && may_be_a_name(text) => {
            Senses { usual: Some(Value::Words(phrase::spelling(plain))), other: Some(read(&only, true)) }
        }
        [only] => read(&only, true).into(),
        // `A: 5, B: 6` is not `A: 6, B: 5`, though either may only pick A and B.
        _ => Senses {
            usual: Some(relation::system(choices.iter().map(|one| read(one, false)).collect())),
            other: letter_set(choices.iter().map(|(letter, _)| *letter)),
        },
    })
}

fn may_be_a_name(text: &str) -> bool {
    let is_capitalised = text.split(' ').all(|word| word.starts_with(char::is_uppercase));
    phrase::has_word(text)
        && text.chars().all(|letter| letter.is_alphabetic() || letter == ' ')
        && (is_capitalised || !text.contains(' '))
}

/// A value under a letter, which with `is_letter` also stands for that letter alone.
pub fn choice(letter: char, value: Value, is_letter: bool) -> Value {
    let label = vec![Group('(', vec![Letter(letter.to_ascii_uppercase())], ')')];
    Value::Labelled(Box::new(Labelled { label, value, whole: is_letter.then(|| letter_value(letter)) }))
}

fn letter_value(letter: char) -> Value {
    Value::Scalar(Scalar::variable(letter.to_ascii_uppercase(), None::<&Token>))
}

fn letter_set(letters: impl Iterator<Item = char>) -> Option<Value> {
    letters
        .map(|letter| letter.is_uppercase().then(|| letter_value(letter)))
        .collect::<Option<_>>()
        .map(|set| Value::Many(Shape::List, set))
}

/// `ACD` and `A, C, D` are a set. `A-C-B` and `B, A, C` are an order. A lone `b` may be choice B.
pub fn letters(plain: &str) -> Option<Senses> {
    static ROUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Z](?: ?(?:-|->|→) ?[A-Z]){2,}$"));
    static LISTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-J](?:(?:[,;&和]? ?|,? and | & )[A-J])+$"));
    let letters: Vec<char> = plain.chars().filter(char::is_ascii_uppercase).collect();
    let order = || Value::Words(String::from_iter(&letters).to_lowercase());
    if ROUTE.is_match(plain) {
        return Some(order().into());
    }
    if let [letter @ b'a'..=b'd'] = *plain.as_bytes() {
        let variable = Value::Scalar(Scalar::variable(letter.into(), None::<&Token>));
        return Some(Senses { usual: Some(variable), other: Some(letter_value(letter.into())) });
    }
    if !LISTED.is_match(plain) {
        return None;
    }
    let mut sorted = letters.clone();
    sorted.sort_unstable();
    sorted.dedup();
    let (is_run, set) = (plain.len() == letters.len(), letter_set(letters.iter().copied()));
    let leaves_none_out = sorted.iter().copied().eq(('A'..).take(letters.len()));
    if sorted == letters {
        return Some(Senses { usual: set, other: (letters.len() > 2).then(order) });
    }
    if leaves_none_out && letters.len() > 2 {
        return Some(order().into());
    }
    let may_be_choices = sorted.len() == letters.len() && !leaves_none_out && sorted.last() <= Some(&'E');
    // `DC` is not `CD` in Roman numerals.
    (is_run && may_be_choices && plain != "DC")
        .then(|| Senses { usual: Some(Value::Words(phrase::spelling(plain))), other: set })
}
