//! Numbers as they are written: with thousands separators, recurring digits or an exponent.

use super::tidy::TIGHT_COMMA;
use super::tokens::Sense;
use crate::answer::budget::Budget;
use crate::answer::math::{Number, Scalar};
use num_bigint::BigInt;

/// A decimal with at least this many significant digits, and this many places, is taken to be rounded.
const ROUNDED_FROM: (usize, usize) = (10, 6);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Numeral {
    pub whole: String,
    decimals: String,
    recurring: String,
    exponent: i32,
}

impl Numeral {
    pub fn of_digits(digits: &str) -> Self {
        Self { whole: digits.to_owned(), ..Self::default() }
    }

    /// Reads the numeral that `text` starts with, and gives the rest.
    pub fn read(text: &str, in_brackets: bool, sense: Sense) -> (Self, &str) {
        let (first, mut rest) = digits(text);
        let mut numeral = Self::of_digits(first);
        if (1..=3).contains(&first.len()) && !first.starts_with('0') {
            rest = numeral.read_thousands(rest, !in_brackets && sense == Sense::Usual);
        }
        if let Some(after_point) = rest.strip_prefix('.') {
            let (decimals, after) = digits(after_point);
            numeral.decimals = decimals.to_owned();
            rest = numeral.read_recurring(after).unwrap_or(after);
        }
        rest = numeral.read_exponent(rest, sense).unwrap_or(rest);
        (numeral, rest)
    }

    fn read_thousands<'a>(&mut self, text: &'a str, takes_any_comma: bool) -> &'a str {
        let (mut rest, mut groups) = (text, String::new());
        while let Some(after_mark) = rest.strip_prefix([',', TIGHT_COMMA, ' ']) {
            let (group, after) = digits(after_mark);
            let is_comma = rest.starts_with(',');
            // In `1,100,20` no comma is a separator of thousands.
            if is_comma && takes_any_comma && !group.is_empty() && group.len() != 3 {
                return text;
            }
            if group.len() != 3 || (is_comma && !takes_any_comma && !group.starts_with('0')) {
                break;
            }
            groups += group;
            rest = after;
        }
        self.whole += &groups;
        rest
    }

    /// `0.\overline{36}`, `0.(36)`, `0.\dot{3}\dot{6}` or `0.3636…`.
    fn read_recurring<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (period, rest) = if let Some(marked) = text.trim_start().strip_prefix(r"\overline ") {
            argument(marked).map(|(period, rest)| (period.to_owned(), rest))?
        } else if let Some(marked) = text.strip_prefix(r"\dot ") {
            let (first, rest) = argument(marked)?;
            let (middle, after_middle) = digits(rest);
            match after_middle.strip_prefix(r"\dot ").and_then(argument) {
                Some((last, rest)) => ([first, middle, last].concat(), rest),
                None => (first.to_owned(), rest),
            }
        } else if let Some(rest) = text.trim_start().strip_prefix('…') {
            let count = self.decimals.len();
            let repeats =
                |period: &&str| self.decimals.ends_with(&period.repeat(if period.len() == 1 { 3 } else { 2 }));
            ((1..=count / 2).map(|length| &self.decimals[count - length..]).find(repeats)?.to_owned(), rest)
        } else {
            let (period, rest) = digits(text.strip_prefix('(')?);
            (period.to_owned(), rest.strip_prefix(')').filter(|_| !period.is_empty())?)
        };
        self.recurring = period;
        Some(rest)
    }

    fn read_exponent<'a>(&mut self, text: &'a str, sense: Sense) -> Option<&'a str> {
        let signed = text.strip_prefix(['e', 'E'])?;
        let (size, rest) = digits(signed.strip_prefix(['+', '-']).unwrap_or(signed));
        let exponent = &signed[..signed.len() - rest.len()];
        // `2e-1` is more often Euler's number than a tenth of 2, but `1e-1`, `2.5e-1` and `2e-01` are not.
        let may_be_euler = text.starts_with('e') && size != exponent && !size.starts_with('0');
        if may_be_euler && self.decimals.is_empty() && self.whole != "1" && sense == Sense::Usual {
            return None;
        }
        self.exponent = exponent.parse::<i16>().ok()?.into();
        Some(rest)
    }

    /// The value of a small whole number.
    pub fn count(&self) -> Option<u64> {
        self.whole.parse().ok().filter(|_| self.is_whole())
    }

    pub fn is_whole(&self) -> bool {
        self.decimals.is_empty() && self.recurring.is_empty() && self.exponent == 0
    }

    pub fn value(&self, budget: &Budget) -> Option<Scalar> {
        let whole = |digits: &str| digits.parse::<BigInt>().ok().map(Number::whole);
        let digits = ["0", &self.whole, &self.decimals].concat();
        let mut number = whole(&digits)?;
        if !self.recurring.is_empty() {
            let nines = whole(&"9".repeat(self.recurring.len()))?;
            number = number.plus(&whole(&self.recurring)?.over(&nines, budget)?, budget)?;
        }
        let places = self.decimals.len() as i32 - self.exponent;
        if places != 0 {
            number = number.over(&Number::whole(10).power(&Number::whole(places), budget)?, budget)?;
        }
        let is_long = digits.trim_start_matches('0').len() >= ROUNDED_FROM.0 && places >= ROUNDED_FROM.1 as i32;
        Some(if is_long && self.recurring.is_empty() { Scalar::rounded(number, places as u32) } else { number.into() })
    }
}

/// The digits that `text` starts with, and the rest.
fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// A command's argument, if that is one digit or digits in braces, and the rest.
fn argument(text: &str) -> Option<(&str, &str)> {
    let Some(braced) = text.strip_prefix('{') else {
        return text.split_at_checked(1).filter(|(digit, _)| digits(digit).1.is_empty());
    };
    let (inside, rest) = digits(braced);
    Some((inside, rest.strip_prefix('}').filter(|_| !inside.is_empty())?))
}
