//! Amounts with a unit: `5 cm`, `\$18`, `50\%`, `90°`, `2 million people`, and digits in another base.

use super::numeral::Numeral;
use super::phrase::folded;
use super::structure::amount;
use super::tokens::Token::{self, Group, Sign, Word};
use super::unit_names::{is_symbol, unit};
use super::vocabulary::{changes_number, is_chinese, scale, singular};
use crate::answer::budget::Budget;
use crate::answer::math::Number;
use crate::answer::value::{Measure, Value};

/// An amount and the unit around it, if it has one.
pub fn measure(tokens: &[Token], budget: &Budget) -> Option<Value> {
    if let [digits @ .., Sign('_'), Token::Number(base)] = tokens
        && matches!(digits, [Token::Number(_)] | [Sign('-'), Token::Number(_)])
    {
        let written = amount(digits, budget)?;
        return Some(measured(written.clone(), format!("base {}", base.count()?), written));
    }
    let (number, after) = tokens.split_at(unit_start(tokens).unwrap_or(tokens.len()));
    let (mut number, mut words) = (number.to_vec(), Vec::new());
    spell(after, &mut words)?;
    if let Some(at) = number.iter().take(2).position(|token| matches!(token, Sign('$' | '€' | '£' | '₹' | '¥'))) {
        let mut currency = Vec::new();
        spell(&[number.remove(at)], &mut currency)?;
        // Of money, these are neither kelvins nor metres.
        match words.first().map(String::as_str) {
            Some("K") => words[0] = "thousand".into(),
            Some("m") => words[0] = "million".into(),
            _ => {}
        }
        let scales = words.iter().take_while(|word| scale(word).is_some()).count();
        // `\$5 dollars` names it twice.
        if words.get(scales).is_none_or(|word| unit(word) != unit(&currency[0]) || unit(word).is_none()) {
            words.splice(scales..scales, currency);
        }
    }
    let mut written = amount(&number, budget)?;
    let mut words = &words[..];
    while let Some(factor) = words.first().and_then(|word| scale(word)) {
        (written, words) = (scaled(&written, &Number::whole(factor), budget)?, &words[1..]);
    }
    if words.is_empty() {
        return Some(written);
    }
    // In `x is odd`, the words are no unit.
    let has_variable = matches!(&written, Value::Scalar(scalar) if !scalar.is_constant());
    if has_variable && unit(&words[0]).is_none() {
        return None;
    }
    if let [half] = words
        && let Some(time) = on_the_clock(&number, half, budget)
    {
        return Some(measured(written, "clock".into(), time));
    }
    // `3 times` and `3 times a day` count, but `3 times x` multiplies.
    let multiplies = |pair: &[String]| pair[0] == "times" && !["per", "a", "each"].contains(&pair[1].as_str());
    if changes_number(words) || words.windows(2).any(multiplies) {
        return None;
    }
    let (unit_words, nouns) = words.split_at(unit_length(words));
    let (base_unit, factor) = in_base_units(unit_words, budget)?;
    let converted = match factor {
        Some(factor) => scaled(&written, &factor, budget)?,
        None => written.clone(),
    };
    let value = if base_unit.is_empty() { written } else { measured(written, base_unit, converted) };
    Some(if nouns.is_empty() {
        value
    } else {
        Value::Described(Box::new(value), nouns.iter().flat_map(|noun| stems(noun)).collect())
    })
}

/// Chinese has no spaces, so each of its characters counts as a word.
fn stems(noun: &str) -> Vec<String> {
    if noun.starts_with(is_chinese) { noun.chars().map(String::from).collect() } else { vec![folded(singular(noun))] }
}

/// `4:30 pm` as `16:30`.
fn on_the_clock(time: &[Token], half: &str, budget: &Budget) -> Option<Value> {
    let offset = 12 * ["am", "pm"].iter().position(|known| half.eq_ignore_ascii_case(known))? as u64;
    let number = |digits: &str| Token::Number(Box::new(Numeral::of_digits(digits)));
    let [Token::Number(hours), minutes @ ..] = time else { return None };
    let hours = hours.count().filter(|hours| (1..=12).contains(hours))? % 12 + offset;
    let minutes = match minutes {
        [] => vec![Sign(':'), number("00")],
        [Sign(':'), ..] => minutes.to_vec(),
        _ => return None,
    };
    amount(&[vec![number(&hours.to_string())], minutes].concat(), budget)
}

/// How many of these words are the unit. The rest say what is counted or measured.
fn unit_length(words: &[String]) -> usize {
    let word = |at: usize| words.get(at).map_or("", String::as_str);
    let takes_next = |word: &str| ["per", "square", "sq", "cubic", "cu"].contains(&word);
    let is_power = |word: &str| ["squared", "cubed"].contains(&word);
    let belongs = |at: usize| match word(at) {
        _ if (at > 0 && takes_next(word(at - 1))) || is_power(word(at + 1)) => true,
        // As in `5 in total`.
        "in" => ["", "per"].contains(&word(at + 1)),
        own if own.starts_with("平方") || own.starts_with("立方") => true,
        own => takes_next(own) || is_power(own) || singular(own) == "unit" || is_symbol(own) || unit(own).is_some(),
    };
    (0..words.len()).take_while(|&at| belongs(at)).count()
}

fn measured(written: Value, base_unit: String, in_base_unit: Value) -> Value {
    let is_pure = ["%", "rad", "clock"].contains(&base_unit.as_str());
    Value::Measure(Box::new(Measure { written, base_unit, in_base_unit, is_pure }))
}

fn scaled(value: &Value, factor: &Number, budget: &Budget) -> Option<Value> {
    let Value::Scalar(scalar) = value else { return None };
    scalar.combine(Number::times, &factor.clone().into(), budget)?.settled().map(Value::Scalar)
}

pub fn degree(budget: &Budget) -> Option<Number> {
    Number::constant('π')?.over(&Number::whole(180), budget)
}

fn unit_start(tokens: &[Token]) -> Option<usize> {
    (1..tokens.len()).find(|&at| match &tokens[at..] {
        [Word(_), ..] | [Sign('^'), Word(_), ..] | [Sign('$' | '€' | '£' | '₹' | '¥' | '¢')] => true,
        [Group('(', inside, ')')] => matches!(inside.first(), Some(Word(_))),
        // In `\sin 30°` and `1 + 50%`, the sign belongs to the last number alone.
        [Sign('%' | '°')] | [Sign('%' | '°'), Word(_), ..] => {
            !tokens[1..at].iter().any(|token| matches!(token, Sign('+' | '-' | '%' | '°')))
                && !tokens[..at].iter().any(|token| matches!(token, Token::Function(_)))
        }
        _ => false,
    })
}

/// Adds a unit's words to `words`, with a power as `squared` or `cubed` and a division as `per`.
fn spell(mut tokens: &[Token], words: &mut Vec<String>) -> Option<()> {
    while let [first, rest @ ..] = tokens {
        tokens = rest;
        match (first, rest) {
            (Word(per), [Word(cent), after @ ..]) if per == "per" && cent == "cent" => {
                words.push("%".into());
                tokens = after;
            }
            (Word(word), _) => words.push(word.clone()),
            (Sign('^'), [Token::Number(power), after @ ..]) => {
                words.push(["squared", "cubed"].get(power.count()?.checked_sub(2)? as usize)?.to_string());
                tokens = after;
            }
            // The raised end of an ordinal.
            (Sign('^'), [Word(ending), ..]) if ["st", "nd", "rd", "th"].contains(&ending.as_str()) => {}
            (Sign('*'), [Word(_), ..]) => {}
            (Sign('/'), [_, ..]) => words.push("per".into()),
            (Sign(sign @ ('%' | '°' | '$' | '€' | '£' | '₹' | '¥' | '¢')), _) => words.push(sign.to_string()),
            (Group('(' | '{', inside, _), _) => spell(inside, words)?,
            _ => return None,
        }
    }
    Some(())
}

/// One name for all units of a kind, and the factor that converts to it unless that is 1.
fn in_base_units(words: &[String], budget: &Budget) -> Option<(String, Option<Number>)> {
    // Each with whether it divides, and its power.
    let mut parts: Vec<(&str, bool, u8)> = Vec::new();
    let (mut divides, mut power) = (false, 1);
    for (at, word) in words.iter().enumerate() {
        let is_last = at + 1 == words.len();
        match word.as_str() {
            "per" => divides = true,
            "square" | "sq" if !is_last => power = 2,
            "cubic" | "cu" if !is_last => power = 3,
            "squared" => parts.last_mut()?.2 = 2,
            "cubed" => parts.last_mut()?.2 = 3,
            word => match (word.strip_prefix("平方"), word.strip_prefix("立方")) {
                (Some(length), _) if !length.is_empty() => parts.push((length, divides, 2)),
                (_, Some(length)) if !length.is_empty() => parts.push((length, divides, 3)),
                (None, None) => parts.push((word, divides, std::mem::replace(&mut power, 1))),
                _ => return None,
            },
        }
    }
    parts.retain(|(word, ..)| singular(word) != "unit");
    if matches!(parts[..], [(word, false, 1)] if unit(word).is_some_and(|(base, ..)| base == "°")) {
        return Some(("rad".into(), Some(degree(budget)?)));
    }
    let (mut name, mut factor) = (String::new(), None::<Number>);
    for (word, divides, power) in parts {
        let (base, above, below) = unit(word).unwrap_or((singular(word), 1, 1));
        for _ in 0..power {
            name.extend([
                if divides {
                    "/"
                } else if name.is_empty() {
                    ""
                } else {
                    " "
                },
                base,
            ]);
            if above != below {
                let step = if divides { Number::fraction(below, above) } else { Number::fraction(above, below) };
                factor = Some(factor.map_or(Some(step.clone()), |factor| factor.times(&step, budget))?);
            }
        }
    }
    Some((name, factor))
}
