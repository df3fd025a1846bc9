//! One notion of "the same answer" for voting and grading: exact numbers by value, anything else as tidied text.

use num_bigint::BigInt;
use num_rational::BigRational;
use regex::Regex;
use std::sync::LazyLock;

/// Longer answers compare as text, which bounds the arithmetic.
const LONGEST_NUMBER: usize = 400;

/// Equal for answers that vote together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AnswerKey {
    Number(BigRational),
    Text(String),
}

impl AnswerKey {
    pub fn of(answer: &str) -> Self {
        let text = tidy(answer);
        let number = (text.len() <= LONGEST_NUMBER).then(|| signed(&text)).flatten();
        number.map_or(Self::Text(text), Self::Number)
    }
}

/// Drops what only changes the typesetting.
fn tidy(answer: &str) -> String {
    static SPACING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\\\|\\(?:left|right)\b|\\[!,;: $]|\$").expect("valid"));
    static BETWEEN_DIGITS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([0-9])\s+([0-9])").expect("valid"));
    let bare = SPACING.replace_all(answer, |found: &regex::Captures| if &found[0] == r"\\" { r"\\" } else { "" });
    // `1 1/2` is not `11/2`.
    let mut text = BETWEEN_DIGITS.replace_all(&bare, "$1~$2").into_owned();
    text.retain(|character| !character.is_whitespace());
    let text = text.replace("\\dfrac", "\\frac").replace("\\tfrac", "\\frac").replace("{,}", ",").replace('−', "-");
    text.strip_suffix('.').unwrap_or(&text).to_owned()
}

fn signed(text: &str) -> Option<BigRational> {
    match text.strip_prefix('-') {
        Some(rest) => fraction(rest).map(|value| -value),
        None => fraction(text.strip_prefix('+').unwrap_or(text)),
    }
}

fn fraction(text: &str) -> Option<BigRational> {
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:\\frac(?:\{([^{}/]+)\}|([0-9]))(?:\{([^{}/]+)\}|([0-9]))|([^/]+)/([^/]+))$").expect("valid")
    });
    let Some(found) = FRACTION.captures(text) else { return decimal(text) };
    let mut parts = found.iter().skip(1).flatten().map(|part| signed(part.as_str()));
    let (numerator, denominator) = (parts.next()??, parts.next()??);
    (*denominator.numer() != BigInt::ZERO).then(|| numerator / denominator)
}

fn decimal(text: &str) -> Option<BigRational> {
    static DECIMAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]*)(?:\.([0-9]+))?(?:[eE]([-+]?[0-9]{1,3}))?$").expect("valid")
    });
    let found = DECIMAL.captures(text)?;
    let decimals = found.get(2).map_or("", |part| part.as_str());
    let digits: BigInt = (found[1].replace(',', "") + decimals).parse().ok()?;
    let exponent: i32 = found.get(3).map_or(Ok(0), |part| part.as_str().parse()).ok()?;
    Some(BigRational::from(digits) * BigRational::from(BigInt::from(10)).pow(exponent - decimals.len() as i32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_answers_share_a_key() {
        for (left, right) in [
            ("0.5", r"\frac12"),
            ("1/2", r"\dfrac{2}{4}"),
            ("-.25", r"\frac{-1}{4}"),
            ("025", "25.0"),
            ("1,000", r"$1\,000$."),
            ("1e-05", "0.00001"),
            (r"\left( 1, x \right)", "(1,x)"),
        ] {
            assert_eq!(AnswerKey::of(left), AnswerKey::of(right), "{left} and {right}");
        }
    }

    #[test]
    fn different_answers_do_not() {
        for (left, right) in [
            ("1/2^{99}", "1/2^{98}"),
            ("12:00", "1:00"),
            ("1,2", "12"),
            ("0,125", "125"),
            ("1 1/2", "11/2"),
            ("1/0", "2/0"),
            ("0.333", "1/3"),
            ("9007199254740993", "9007199254740992"),
            (r"a\rightarrow b", "aarrow b"),
        ] {
            assert_ne!(AnswerKey::of(left), AnswerKey::of(right), "{left} and {right}");
        }
    }
}
