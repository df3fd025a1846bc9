//! Number words, and the words that change the number before them.

use super::phrase::{folded, is_word_letter};
use super::unit_names::unit;
use crate::answer::pattern;
use regex::Regex;
use std::sync::LazyLock;

/// Folded spellings, and their factor. Words that differ between languages, as `billón` and `mil` do, are left out.
const SCALES: [(&str, u64); 13] = [
    ("dozen douzaine docena dutzend", 12),
    ("hundred hundert honderd hundra hundrede cien ciento 百 सौ 백", 100),
    (
        "thousand mille mila tausend duizend tusen tusind tisic ezer ribu nghin тыс тысяча тысячи тысяч \
        千 हज़ार हजार 천 ألف",
        1000,
    ),
    ("万 萬 만", 10_000),
    ("lakh lac 十万 लाख", 100_000),
    (
        "million millionen mio millon millones milione milioni milhao milhoes miljoen miljon miljoner \
        miljoona miljoonaa millio milion milyon juta trieu млн миллион миллиона миллионов 百万 백만 مليون",
        1_000_000,
    ),
    ("crore 千万 करोड़ 천만", 10_000_000),
    ("亿 億 억", 100_000_000),
    (
        "billion bn milliard milliarde milliarden mrd miliardo miliardi bilhao bilhoes miljard miliar \
        milyar млрд миллиард миллиарда миллиардов अरब مليار",
        1_000_000_000,
    ),
    ("trillion трлн", 1_000_000_000_000),
    ("quadrillion", 1_000_000_000_000_000),
    ("quintillion", 1_000_000_000_000_000_000),
    ("gross", 144),
];

pub fn singular(word: &str) -> &str {
    word.strip_suffix('s').filter(|stem| stem.len() >= 2).unwrap_or(word)
}

/// The factor that `million` and its like stand for.
pub fn scale(word: &str) -> Option<u64> {
    let word = folded(word);
    let spells = |spellings: &str| spellings.split(' ').any(|known| known == word || known == singular(&word));
    SCALES.iter().find(|(spellings, _)| spells(spellings)).map(|(_, factor)| *factor)
}

/// The scale word that `text` starts with, and the rest. Chinese and Korean put no space after it.
pub fn leading_scale(text: &str) -> Option<(&str, &str)> {
    let first = text.chars().next()?;
    let start = &text[..text.ceil_char_boundary(2 * first.len_utf8())];
    let is_unspaced = is_chinese(first) || is_korean(first);
    let length =
        if is_unspaced { first.len_utf8() } else { text.len() - text.trim_start_matches(is_word_letter).len() };
    // `千米` is a kilometre, and `百分点` a percentage point.
    let starts_unit = is_unspaced && (unit(start).is_some() || start == "百分");
    Some(text.split_at(length)).filter(|(word, _)| !starts_unit && scale(word).is_some())
}

fn number_word(word: &str) -> Option<u64> {
    const UNITS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
        sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    const CHINESE: &str = "零 一 二 三 四 五 六 七 八 九 十";
    let place = |numbers: &str| numbers.split(' ').zip(0..).find_map(|(known, at)| (known == word).then_some(at));
    place(UNITS).or_else(|| place(CHINESE)).or_else(|| place(TENS).map(|at| 20 + 10 * at))
}

/// `seven`, `forty two` or `two hundred and five`.
pub fn number_in_words(words: &[String]) -> Option<u64> {
    // The finished groups of three digits, and the one being read.
    let (mut total, mut group) = (0u64, number_word(words.first()?)?);
    let room = |number: u64| if number >= 20 { 10 } else { 0 };
    let mut below = room(group);
    for word in &words[1..] {
        match (number_word(word), scale(word)) {
            (Some(number), _) if (1..below).contains(&number) => {
                (group, below) = (group.checked_add(number)?, room(number))
            }
            (_, Some(factor @ ..1000)) => (group, below) = (group.checked_mul(factor)?, 100),
            (_, Some(factor)) if group > 0 => {
                (total, group, below) = (total.checked_add(group.checked_mul(factor)?)?, 0, 100)
            }
            _ if word == "and" && below == 100 => {}
            _ => return None,
        }
    }
    total.checked_add(group)
}

/// Whether a number followed by these words may no longer be that number, so that they cannot be dropped.
pub fn changes_number(words: &[String]) -> bool {
    // As in `4 more apples` and `7 third graders`.
    let only_describes =
        |word: &str, next: &String| next.starts_with("grade") || (["more", "fewer"].contains(&word) && next.len() > 2);
    (words.iter().enumerate()).any(|(at, word)| {
        word_changes_number(word) && !words.get(at + 1).is_some_and(|next| only_describes(word, next))
    })
}

fn word_changes_number(word: &str) -> bool {
    const WORDS: &str = "not no never if unless than least most more less fewer greater over under above below plus \
        minus negative divided multiplied doubled tripled halved twice half halve quarter third \
        factorial root power repeating recurring choose mod modulo wrong incorrect impossible bc bce \
        mil mn mln bln tn cr arab grand score kharab thou myriad googol permille inverse reciprocal ty \
        demi tiers medio tercio cuarto quinto halb meio mezzo terzi moins menos weniger mehr pas nicht \
        не более менее больше меньше";
    // Large numbers and fractions in the languages of Europe.
    static FAMILIES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"illion(?:th)?s?$|^(?:m|b|tr)il+[ihjy]?(?:on|oe|ao|ard)(?:e?s|e[nr]?|i|y|ow)?$|^tysi|^(?:три|квадри)ллион",
            r"|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|teen|tie|hundred|thousand)ths?$|iemes?$|avos?$|esimos?$",
            r"|^(?:drit|vier|funf|sechs|sieb|ach|neun|zehn|hunderts|tausends)tel$|^(?:трет|четверт|десят|сот)",
            r"|以上|以下|不|半|多|分之|次方|[十百千万亿兆萬億成折打割负십백천만억조]",
        ))
    });
    if word.starts_with(|digit: char| digit.is_ascii_digit()) || unit(word).is_some() {
        return false;
    }
    let word = folded(word);
    // In any other script, a scale word could not be told from a noun.
    let is_known_script =
        |letter| matches!(letter, ..'\u{530}' | '\u{3040}'..='\u{30ff}') || is_chinese(letter) || is_korean(letter);
    WORDS.split(' ').any(|known| known == word || known == singular(&word))
        || FAMILIES.is_match(&word)
        || !word.chars().all(is_known_script)
        || number_word(singular(&word)).is_some()
        || scale(&word).is_some()
}

pub fn is_chinese(character: char) -> bool {
    ('\u{4e00}'..='\u{9fff}').contains(&character)
}

fn is_korean(character: char) -> bool {
    ('\u{ac00}'..='\u{d7a3}').contains(&character)
}
