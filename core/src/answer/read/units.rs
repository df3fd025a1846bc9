//! Amounts with a unit: `5 cm`, `\$18`, `50\%`, `90°`, `2 million people`, and digits in another base.

use super::structure::amount;
use super::tokens::Token::{self, Group, Sign, Word};
use super::vocabulary::{changes_a_number, scale, singular, unit};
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
    if let Some(at) = number.iter().take(2).position(|token| matches!(token, Sign('$' | '€' | '£' | '¥'))) {
        let mut currency = Vec::new();
        spell(&[number.remove(at)], &mut currency)?;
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
    let (base_unit, factor) = in_base_units(words, budget)?;
    let converted = match factor {
        Some(factor) => scaled(&written, &factor, budget)?,
        None => written.clone(),
    };
    Some(if base_unit.is_empty() { written } else { measured(written, base_unit, converted) })
}

fn measured(written: Value, base_unit: String, in_base_unit: Value) -> Value {
    let is_pure = base_unit == "%" || base_unit == "rad";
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
        [Word(_), ..] | [Sign('^'), Word(_), ..] | [Sign('$' | '€' | '£' | '¥' | '¢')] => true,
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
            (Word(word), _) => words.push(word.clone()),
            (Sign('^'), [Token::Number(power), after @ ..]) => {
                words.push(["squared", "cubed"].get(power.count()?.checked_sub(2)? as usize)?.to_string());
                tokens = after;
            }
            // The raised end of an ordinal.
            (Sign('^'), [Word(ending), ..]) if ["st", "nd", "rd", "th"].contains(&ending.as_str()) => {}
            (Sign('/'), [_, ..]) => words.push("per".into()),
            (Sign(sign @ ('%' | '°' | '$' | '€' | '£' | '¥' | '¢')), _) => words.push(sign.to_string()),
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
            // `3 times` and `3 times a day` count, but `3 times x` multiplies.
            "times" if !is_last && !["per", "a", "each"].contains(&words[at + 1].as_str()) => return None,
            word if changes_a_number(word) => return None,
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
