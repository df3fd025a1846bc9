//! Numbers in running text, with all that belongs to them: sign, separators, fraction, power, root and scale.

use super::pattern;
use crate::answer::read::{changes_number, leading_scale, unit, words};
use regex::Regex;
use std::sync::LazyLock;

/// A number, or else a raised or lowered one that belongs to something before it, as in `cm^2`.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let braced = r"\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]*\})*\})*\}";
    let argument = format!(r" ?(?:{braced}|[0-9])");
    let raised = format!(r"(?:\^(?:{braced}|-?[0-9]+|\\circ)|[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+)");
    let digits = r"(?:[0-9]{1,3}(?:(?:,|\{,\}|,\\! ?|\\,|[\u{a0}\u{202f}\u{2009}])[0-9]{3})+(?-u:\b)|[0-9]+)";
    let decimal = format!(r"(?:{digits}(?:\.[0-9]+)*(?:\.?\\overline{braced})?(?:[eE][-+]?[0-9]+)?|(?-u:\B)\.[0-9]+)");
    let symbol = format!(r"(?:\\[dt]?frac{argument}{argument}|\\sqrt(?:\[[0-9]+\])?{argument}|√[0-9]+|[½⅓⅔¼¾])");
    let factor = format!(r"(?:{decimal}|{symbol})");
    let more =
        format!(r" ?(?:{symbol}|\\pi|π)|[/:]{factor}|{raised}| [0-9]+/[0-9]+| ?(?:\\times|\\cdot|[×x*]) ?10{raised}");
    let date = "[0-9]+(?:-[0-9]+){2,}";
    pattern(&format!(r"{date}|{factor}(?:{more})*(?:\\?%)?|{raised}|_(?:{braced}|[0-9]+)"))
});

pub fn last_number(text: &str) -> Option<String> {
    let number = NUMBER.find_iter(text).filter(|found| !found.as_str().starts_with(is_script)).last()?;
    let before = text[..number.start()].trim_end_matches(['$', '\\', '€', '£']);
    // The minus of `7-3` is a subtraction, not a sign.
    let is_negative = (before.strip_suffix(['-', '−']))
        .is_some_and(|before| !before.ends_with(|last: char| last.is_ascii_alphanumeric() || last == ')'));
    let mut answer = [if is_negative { "-" } else { "" }, number.as_str()].concat();
    let mut rest = &text[number.end()..];
    while let Some((word, after)) = leading_scale(without_spacing(rest)) {
        answer.extend([" ", word]);
        rest = after;
    }
    Some(answer)
}

fn is_script(first: char) -> bool {
    "^_⁰¹²³⁴⁵⁶⁷⁸⁹⁻".contains(first)
}

fn without_spacing(text: &str) -> &str {
    static SPACING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[ $*~}]|\\[ ,;)]|\\text\{)*"));
    &text[SPACING.find(text).map_or(0, |spacing| spacing.end())..]
}

/// The number in a marked line. `72 clips in all` is 72, so that it votes with `72 sold`, and a sentence is its last
/// number. Mathematics, units and words that change a number stay.
pub fn number_in(answer: &str) -> String {
    static COUNT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ([a-z]{4,})(?:,? [A-Za-z']+)*(?: \([^()]*\))?$"));
    static SENTENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Z][a-z]+ .*[a-z]{2} [a-z]{2,} [a-z]"));
    let words = words(answer);
    let count = || {
        let number = NUMBER.find(answer).filter(|it| answer[..it.start()].chars().all(|sign| "-$\\".contains(sign)))?;
        let noun = COUNT.captures(&answer[number.end()..])?;
        unit(&noun[1]).is_none().then(|| answer[..number.end()].to_owned())
    };
    let reduced = || count().or_else(|| SENTENCE.is_match(answer).then(|| last_number(answer))?);
    (!changes_number(&words)).then(reduced).flatten().unwrap_or_else(|| answer.to_owned())
}
