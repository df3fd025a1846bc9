//! Finding the gold answer in what a file gives as the answer or the solution.

use crate::answer::AnswerStyle;
use anyhow::{Result, ensure};
use regex::Regex;

/// What tables write for a missing value.
const MISSING: [&str; 4] = ["nan", "null", "n/a", "#n/a"];
const SPREADSHEET_ERRORS: [&str; 6] = ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#ERROR!"];

/// `n/a` is also a quotient, but as an answer that is far rarer.
pub fn is_missing(text: &str) -> bool {
    text.trim().is_empty() || MISSING.iter().any(|missing| text.trim().eq_ignore_ascii_case(missing))
}

/// The gold in an answer cell, and the cell's text if that is a worked solution.
pub fn from_answer(answer: &str) -> Result<(String, Option<String>)> {
    let answer = answer.trim();
    ensure!(!SPREADSHEET_ERRORS.contains(&answer), "the answer is the spreadsheet error {answer}");
    let opening = answer.trim_start_matches(['$', ' ']);
    let is_bare = opening.starts_with("\\boxed") || (opening.starts_with("####") && !answer.contains('\n'));
    // `\boxed{1}, \boxed{2}` is one answer with two parts.
    let has_parts = is_bare && answer.matches("\\boxed").count() > 1;
    Ok(match marked_answer(answer).filter(|_| !has_parts) {
        Some(gold) => (plain_number(&gold).into(), (!is_bare).then(|| answer.into())),
        None => (plain_number(answer).into(), None),
    })
}

pub fn from_solution(solution: &str) -> Option<String> {
    let solution = solution.trim();
    let gold = marked_answer(solution).or_else(|| is_decimal(solution).then(|| solution.into()))?;
    Some(plain_number(&gold).into())
}

/// What follows `####` on the last line, or else the last box.
fn marked_answer(text: &str) -> Option<String> {
    let after_hashes = text.rsplit_once("####").map(|(_, after)| after.trim());
    let last_line = after_hashes.filter(|after| !after.is_empty() && !after.contains('\n'));
    AnswerStyle::Boxed.extract(last_line.unwrap_or(text), true).or(last_line.map(String::from))
}

/// `27.0` is 27, and AIME's `025` is 25. Zeros that may be part of a string of digits stay: `011`, `0250`.
fn plain_number(gold: &str) -> &str {
    match gold.split_once('.') {
        Some((whole, "0")) if is_decimal(gold) => whole,
        None if gold.len() == 3 && is_digits(gold) && gold.bytes().any(|digit| digit > b'1') => {
            gold.trim_start_matches('0')
        }
        _ => gold,
    }
}

/// Rewrites `1.234,5` as 1234.5 if no gold has another kind of decimal, and some comma cannot be one that groups
/// thousands.
pub fn read_decimal_commas(mut golds: Vec<&mut String>) {
    let pattern = |pattern| Regex::new(pattern).expect("valid");
    let continental = pattern(r"^-?(?:[0-9]+|[1-9][0-9]{0,2}(?:[.\s][0-9]{3})+)(?:,[0-9]+)?$");
    let thousands = pattern(r"^-?[1-9][0-9]{0,2},[0-9]{3}$");
    let separated = pattern("[0-9][.,][0-9]");
    golds.retain(|gold| continental.is_match(gold) || separated.is_match(gold));
    let is_surely_decimal = |gold: &str| gold.contains(',') && !thousands.is_match(gold);
    if golds.iter().all(|gold| continental.is_match(gold)) && golds.iter().any(|gold| is_surely_decimal(gold)) {
        for gold in golds {
            let ungrouped = gold.replace(|sign: char| sign == '.' || sign.is_whitespace(), "");
            *gold = plain_number(&ungrouped.replace(',', ".")).into();
        }
    }
}

fn is_decimal(text: &str) -> bool {
    text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(is_digits)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
