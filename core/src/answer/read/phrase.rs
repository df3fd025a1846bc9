//! Answers in words, which are the same whatever their accents, leading article, capitals and punctuation.

use super::senses::Senses;
use super::sets::interval;
use super::tokens::is_math_name;
use super::vocabulary::{is_chinese, number_in_words};
use crate::answer::math::Number;
use crate::answer::pattern;
use crate::answer::value::{Shape, Value};
use regex::Regex;
use std::sync::LazyLock;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const QUOTES: [char; 13] = ['`', '"', '\'', '“', '”', '‘', '’', '«', '»', '「', '」', '《', '》'];

/// A phrase or a list of them. Letters that may be mathematics, as `xy` may, have that for their second sense.
pub fn read(plain: &str, as_mathematics: impl FnOnce() -> Option<Value>) -> Option<Senses> {
    static JOINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"[,;]? (?:and|or|&) |[,;和或]"));
    if !is_phrase(plain) {
        return None;
    }
    let items: Vec<&str> = JOINT.split(plain).map(str::trim).filter(|item| !item.is_empty()).collect();
    let is_mathematics = |item: &&str| {
        item.len() == 1 || is_math_name(item) || !item.trim_start_matches(QUOTES).starts_with(char::is_alphabetic)
    };
    if items.iter().any(is_mathematics) {
        return None;
    }
    let usual = match items[..] {
        [] => return None,
        [only] => meaning(only),
        _ if number_in_words(&words(plain)).is_some() && !plain.contains(',') => meaning(plain),
        _ => Value::Many(Shape::List, items.into_iter().map(meaning).collect()),
    };
    // As in `π radians`.
    let starts_with_amount = runs(plain).next().is_some_and(|first| first.chars().count() == 1 || is_math_name(first));
    Some(Senses { usual: Some(usual), other: (starts_with_amount || !has_word(plain)).then(as_mathematics).flatten() })
}

/// Whether this starts with a letter, and holds nothing that only mathematics would.
pub fn is_phrase(plain: &str) -> bool {
    let text = plain.trim_start_matches(QUOTES).trim_start_matches(['¿', '¡']);
    if !text.starts_with(char::is_alphabetic) {
        return false;
    }
    let holds_only = |marks: &str| {
        text.chars().all(|sign| {
            sign.is_alphanumeric() || is_combining_mark(sign) || marks.contains(sign) || QUOTES.contains(&sign)
        })
    };
    if has_word(text) {
        // In `abx - c` and `ab + c`, letters are factors.
        let has_long_word = runs(text).any(|run| run.len() > 3 || run.starts_with(char::is_uppercase));
        return holds_only(if has_long_word { " .,;:&!?-_" } else { " .,;&!?" });
    }
    let is_letters =
        runs(text).count() > 0 && text.chars().all(|sign| sign.is_ascii_alphabetic() || " .,".contains(sign));
    is_letters && !runs(text).any(is_math_name) && (text.contains('.') || runs(text).any(|run| run.len() > 1))
}

/// Whether some run of letters is a word, and neither a product nor a function's name.
pub fn has_word(text: &str) -> bool {
    runs(text).filter(|run| !is_math_name(run)).any(|run| {
        let is_foreign = run.chars().any(|letter| !letter.is_ascii() && is_word_letter(letter));
        let count = run.chars().count();
        if run.is_ascii() {
            looks_like_a_word(run) || (count > 3 && looks_like_a_word(&run.to_ascii_lowercase()))
        } else {
            (is_foreign && (count > 1 || run.starts_with(is_chinese))) || count > 3
        }
    })
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|sign: char| !sign.is_alphabetic() || "或和且与及".contains(sign)).filter(|run| !run.is_empty())
}

/// Any letter but the Greek and ornate ones, which are variables.
pub fn is_word_letter(letter: char) -> bool {
    let is_variable = matches!(letter, '\u{370}'..='\u{3ff}' | '\u{2100}'..='\u{214f}' | '\u{1d400}'..='\u{1d7ff}');
    (letter.is_alphabetic() || is_combining_mark(letter)) && !is_variable
}

/// Of ASCII letters: true of `odd` and `Evelyn`; false of `xy`, `abc`, `mgh` and `ABD`.
pub fn looks_like_a_word(run: &str) -> bool {
    let mut letters = run.as_bytes().to_ascii_lowercase();
    letters.sort_unstable();
    let is_alphabet = letters.windows(2).all(|pair| pair[1] == pair[0] + 1);
    let has_vowel = letters.iter().any(|letter| b"aeiou".contains(letter));
    let is_lower_case = run.bytes().skip(1).all(|letter| letter.is_ascii_lowercase());
    // As in `DVDs`.
    let is_plural_acronym =
        run.strip_suffix('s').is_some_and(|stem| stem.len() > 1 && !stem.contains(char::is_lowercase));
    run.eq_ignore_ascii_case("no")
        || is_plural_acronym
        || (run.len() >= 3 && is_lower_case && has_vowel && !is_alphabet)
}

/// The words themselves, unless they name a number or a set.
pub fn meaning(phrase: &str) -> Value {
    if let Some(number) = number_in_words(&words(phrase)) {
        return Value::Scalar(Number::whole(number).into());
    }
    let spelling = spelling(phrase);
    match spelling.as_str() {
        "emptyset" | "nosolution" | "nosolutions" | "无解" | "空集" => Value::Many(Shape::Set, Vec::new()),
        "allrealnumbers" | "allreals" => interval(None, None),
        _ => Value::Words(spelling),
    }
}

/// What is compared of a phrase.
pub fn spelling(phrase: &str) -> String {
    let bare = phrase.replace(QUOTES, "").replace(['.', '_'], "");
    if is_symbol(&bare) {
        return bare;
    }
    let mut words = words(&phrase.replace('&', " and "));
    if words.len() > 1
        && ["the", "a", "an"].contains(&words[0].as_str())
        && !phrase.starts_with("A.")
        && words[1].len() > 1
    {
        words.remove(0);
    }
    let mut spelling = String::new();
    for word in &words {
        // `Apollo 1 1` is not `Apollo 11`.
        if spelling.ends_with(char::is_numeric) && word.starts_with(char::is_numeric) {
            spelling.push(' ');
        }
        spelling += match word.as_str() {
            "st" => "saint",
            "mt" => "mount",
            word => word,
        };
    }
    // As in the blood group `O-`.
    spelling + if phrase.ends_with('-') { "-" } else { "" }
}

/// Whether capitals are part of the meaning, as in `Co`, `NaCl` and `Aabb`.
fn is_symbol(word: &str) -> bool {
    static FORMULA: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[A-Z][a-z]?[0-9]*)+$"));
    let lower = word.to_ascii_lowercase();
    let is_genotype = lower.len().is_multiple_of(2) && lower.as_bytes().chunks(2).all(|pair| pair[0] == pair[1]);
    let is_short = word.len() <= 2 && !["no", "ok", "uk", "us", "eu", "un", "tv", "ja", "si"].contains(&lower.as_str());
    let is_formula = word.len() > 2 && word.contains(char::is_lowercase) && FORMULA.is_match(word);
    word.bytes().all(|byte| byte.is_ascii_alphanumeric()) && (is_short || is_genotype || is_formula)
}

/// Folded, and without punctuation but for what belongs to a number.
pub fn words(phrase: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?: -)?[0-9]+(?:[.:-][0-9]+)*|[\w&&[^0-9_]]+"));
    WORD.find_iter(&folded(&phrase.replace(QUOTES, ""))).map(|word| word.as_str().trim().to_owned()).collect()
}

/// In lower case, and without the accents of Latin letters. In other scripts a mark makes another letter.
pub fn folded(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for letter in text.to_lowercase().nfd() {
        match letter {
            'ß' => plain += "ss",
            'æ' => plain += "ae",
            'œ' => plain += "oe",
            'ø' => plain.push('o'),
            'ł' => plain.push('l'),
            'đ' | 'ð' => plain.push('d'),
            'ı' => plain.push('i'),
            'ʻ' | 'ʼ' => {}
            _ if is_combining_mark(letter) && plain.ends_with(|base: char| base.is_ascii_alphabetic()) => {}
            _ => plain.push(letter),
        }
    }
    plain.nfc().collect()
}
