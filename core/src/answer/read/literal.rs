//! Digits and signs that are no sum: dates, ranges, scores, phone numbers, versions and chemical formulas.

use super::phrase;
use super::senses::Senses;
use super::unit_names::unit;
use super::vocabulary::changes_number;
use crate::answer::pattern;
use crate::answer::value::{Shape, Value};
use regex::Regex;
use std::sync::LazyLock;

const MONTHS: &str = "january february march april may june july august september october november december";

/// One such thing, or a list of them. `as_arithmetic` gives the second sense of those that may be meant so.
pub fn read(plain: &str, as_arithmetic: impl FnOnce() -> Option<Value>) -> Option<Senses> {
    static FORMULA: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[A-Z][a-z]?(?:_?[0-9]+|_\{[0-9]+\})?){2,}$"));
    if !plain.contains(|digit: char| digit.is_ascii_digit()) {
        return None;
    }
    if FORMULA.is_match(plain) {
        let spelling = phrase::spelling(&plain.replace(['_', '{', '}'], ""));
        return Some(Senses { usual: Some(Value::Words(spelling)), other: as_arithmetic() });
    }
    let one = |text: &str| date(text).or_else(|| code(text)).map(Value::Words).or_else(|| range(text));
    let list = || {
        plain
            .split(", ")
            .flat_map(|part| part.split(" and "))
            .map(one)
            .collect::<Option<_>>()
            .map(|members| Value::Many(Shape::List, members))
    };
    let usual = one(plain).or_else(list)?;
    // `7 - 3` is 4, but it is not `8 - 4`.
    let may_subtract = plain.contains(" - ") && !plain.contains(" - 0");
    Some(Senses { usual: Some(usual), other: may_subtract.then(as_arithmetic).flatten() })
}

fn fields(text: &str) -> impl Iterator<Item = &str> {
    text.split(|sign: char| !sign.is_ascii_digit()).filter(|field| !field.is_empty())
}

/// As year, month and day, with 0 for one that is not given.
fn date(text: &str) -> Option<String> {
    static IN_DIGITS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:[0-9]{4}(?: ?- ?|[/.年])[0-9]{1,2}(?: ?- ?|[/.月])[0-9]{1,2}日?",
            r"|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4})$",
        ))
    });
    static IN_WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let day = "([0-9]{1,2})(?:st|nd|rd|th)?";
        pattern(&format!(
            r"^(?:(?:the )?{day}(?: of |[ -]))?([A-Za-z]{{3,9}})\.?(?: {day})?(?:(?:,? |-)([0-9]{{4}}))?$"
        ))
    });
    let [year, month, day] = if IN_DIGITS.is_match(text) {
        match fields(text).flat_map(str::parse::<usize>).collect::<Vec<_>>()[..] {
            [year @ (100..), month, day] | [day @ (13..), month, year] | [month, day @ (13..), year] => {
                [year, month, day]
            }
            // Nobody can tell which of the two is the month.
            [first, second, year] if first != second => return Some(format!("{first}/{second}/{year}")),
            [day, month, year] => [year, month, day],
            _ => return None,
        }
    } else {
        let text = text.replace(['^', '{', '}'], "");
        let found = IN_WORDS.captures(&text).filter(|found| found.get(1).is_none() || found.get(3).is_none())?;
        let number = |group| found.get(group).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0);
        let name = found[2].to_ascii_lowercase();
        [number(4), 1 + MONTHS.split(' ').position(|month| month.starts_with(&name))?, number(1) + number(3)]
    };
    Some(format!("{year}-{month}-{day}"))
}

/// A phone number, a version, or digits whose leading zero shows that they are no amount.
fn code(text: &str) -> Option<String> {
    static PHONE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:\+[0-9]{1,3}[ .-]?)?(?:\([0-9]{2,4}\) ?",
            r"|[0-9]{2,4}[ .-])[0-9]{3,4}[ .-][0-9]{4}$|^\+[0-9]+(?:-[0-9]+){2,}$",
        ))
    });
    static VERBATIM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:(?:[vV]|[vV]ersion )?([0-9]+(?:\.[0-9]+){2,})|([0-9]+(?:/[0-9]+){2,}|0[0-9]/[0-9]+|0[0-9]{3,}))$")
    });
    if PHONE.is_match(text) {
        return Some(fields(text).collect::<Vec<_>>().join("-"));
    }
    Some(VERBATIM.captures(text)?.iter().skip(1).flatten().next()?.as_str().to_owned())
}

/// Numbers joined by hyphens, as in `1914-1918`, `3-1` or `10 to 20 cm`.
fn range(text: &str) -> Option<Value> {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| {
        let number = r"\$?[0-9]+(?:[,⸴][0-9]{3})*(?:\.[0-9]+|:[0-9]{2})?%?";
        pattern(&format!(r"^({number}(?:(?:--| ?- ?| to ){number})+)(|°[CF]?| ?[^0-9^+*/=\\(){{}}]{{2,}})$"))
    });
    let found = RANGE.captures(text)?;
    let ends = found[1].replace(" to ", "-").replace("--", "-").replace([' ', ',', '⸴', '$', '%'], "");
    let after = found[2].trim();
    if !(after.is_empty() || after.starts_with('°') || unit(after).is_some() || phrase::has_word(after)) {
        return None;
    }
    let words = phrase::words(after);
    Some(if words.is_empty() || changes_number(&words) {
        Value::Words(ends + &words.join(" "))
    } else {
        Value::Described(Box::new(Value::Words(ends)), words)
    })
}
