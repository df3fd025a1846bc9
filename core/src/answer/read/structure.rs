//! Reads an answer's outline: lists, sets, tuples, intervals, unions, matrices, ratios and words.

use super::expression::evaluate;
use super::phrase;
use super::relation::{is_relation_sign, relation, system};
use super::sets::{infinity, interval, joined, set, union, without};
use super::tidy::{MATRIX, NEW_ROW, SET};
use super::tokens::Token::{self, Group, Letter, Sign, Word};
use super::tokens::{AND, OR};
use super::units::measure;
use crate::answer::budget::{Budget, STEP};
use crate::answer::math::{Number, Scalar};
use crate::answer::value::{Shape, Value};
use num_integer::Integer;

/// Bounds the time to compare two sets, which is quadratic.
pub const MOST_MEMBERS: usize = 256;
const MOST_PLUS_MINUS_SIGNS: usize = 4;

/// A whole answer: one item, or several joined by commas, semicolons, `and` or `or`.
pub fn value(tokens: &[Token], budget: &Budget) -> Option<Value> {
    let is_joint = |token: &Token| matches!(token, Sign(',' | AND | NEW_ROW));
    let rows: Vec<Vec<&[Token]>> = tokens
        .split(|token| matches!(token, Sign(';' | OR)))
        .map(|row| row.split(is_joint).filter(|item| !item.is_empty()).collect())
        .collect();
    // `p=5, q=2; p=7, q=2` is two solutions, while `1, 2 or 3` is one list.
    let is_table = rows.len() > 1 && rows.iter().all(|row| row.len() > 1);
    let members = if is_table {
        rows.iter().map(|row| members(row, budget).and_then(listed)).collect::<Option<_>>()?
    } else {
        members(&rows.concat(), budget)?
    };
    if tokens.contains(&Sign(OR)) && tokens.iter().any(|token| matches!(token, Sign('<' | '>' | '≤' | '≥' | '∈')))
    {
        return Some(joined(members));
    }
    // Alternatives are never a point's coordinates or an interval's ends.
    let has_signs = !is_table && members.len() > rows.iter().map(Vec::len).sum();
    if members.len() > 1 && (has_signs || tokens.contains(&Sign(OR))) {
        return Some(Value::Many(Shape::Set, members));
    }
    listed(members)
}

fn listed(mut members: Vec<Value>) -> Option<Value> {
    if members.len() <= 1 { members.pop() } else { Some(system(members)) }
}

/// An item with `±` is one member for each choice of signs.
pub fn members(items: &[&[Token]], budget: &Budget) -> Option<Vec<Value>> {
    let mut members = Vec::new();
    for tokens in items {
        let mut signs = Vec::new();
        let size = visit_signs(&mut tokens.to_vec(), &mut |sign| signs.push(*sign));
        // With a `∓`, all the signs move together.
        let are_tied = signs.contains(&'∓');
        let choices = Some(if are_tied { 1 } else { signs.len() }).filter(|&count| count <= MOST_PLUS_MINUS_SIGNS)?;
        for mut choice in 0..1u32 << choices {
            budget.spend(STEP * size)?;
            let mut chosen = tokens.to_vec();
            visit_signs(&mut chosen, &mut |sign| {
                *sign = if choice.is_even() == (*sign == '±') { '+' } else { '-' };
                choice >>= u32::from(!are_tied);
            });
            members.push(item(&chosen, budget)?);
        }
    }
    (members.len() <= MOST_MEMBERS).then_some(members)
}

/// Visits each `±` and `∓` that is not within a set of its own, and counts all the tokens.
fn visit_signs(tokens: &mut [Token], visit: &mut dyn FnMut(&mut char)) -> u64 {
    let mut size = tokens.len() as u64;
    for token in tokens {
        match token {
            Sign(sign @ ('±' | '∓')) => visit(sign),
            Group(open, inside, _) if *open == SET[0] || inside.contains(&Sign(',')) && *open == '{' => {
                size += visit_signs(inside, &mut |_| {});
            }
            Group(_, inside, _) => size += visit_signs(inside, visit),
            _ => {}
        }
    }
    size
}

/// One member of a list, or one side of a relation.
pub fn item(tokens: &[Token], budget: &Budget) -> Option<Value> {
    budget.nested(tokens.len(), || match tokens {
        _ if tokens.iter().any(is_relation_sign) => relation(tokens, budget),
        _ if tokens.contains(&Sign('∪')) => union(tokens, budget),
        [whole @ .., Sign('∖' | '-'), Group(open, points, _)] if *open == SET[0] => without(whole, points, budget),
        [Group(open, inside, close)] if !"⌊⌈".contains(*open) => bracketed([*open, *close], inside, budget),
        [scale @ .., Group(open, inside, _)] if *open == MATRIX[0] => matrix(scale, inside, budget),
        _ => named_thing(tokens).or_else(|| measure(tokens, budget)),
    })
}

/// Infinity, the empty set, the real line, or words.
fn named_thing(tokens: &[Token]) -> Option<Value> {
    Some(match tokens {
        [Sign('∞')] | [Sign('+'), Sign('∞')] => infinity(false),
        [Sign('-'), Sign('∞')] => infinity(true),
        [Sign('∅')] => Value::Many(Shape::Set, Vec::new()),
        [Sign('ℝ')] => interval(None, None),
        // The order of the letters in `BAC` matters.
        [_, _, ..] if tokens.iter().all(|token| matches!(token, Letter('A'..='Z'))) => {
            let letters =
                tokens.iter().filter_map(|token| if let Letter(letter) = token { Some(letter) } else { None });
            Value::Words(phrase::spelling(&letters.collect::<String>()))
        }
        _ => {
            let words = tokens.iter().map(|token| if let Word(word) = token { Some(word.as_str()) } else { None });
            phrase::meaning(&words.collect::<Option<Vec<_>>>().filter(|words| !words.is_empty())?.join(" "))
        }
    })
}

fn bracketed(brackets: [char; 2], inside: &[Token], budget: &Budget) -> Option<Value> {
    match brackets {
        ['{', _] => return value(inside, budget),
        SET => return set(inside, budget),
        MATRIX => return matrix(&[], inside, budget),
        _ => {}
    }
    let parts = inside.split(|token| matches!(token, Sign(',' | ';')));
    let mut members: Vec<Value> = parts.map(|part| item(part, budget)).collect::<Option<_>>()?;
    let closed = [brackets[0] == '[', brackets[1] == ']'];
    match members.len() {
        2 if closed != [false; 2] => Some(Value::Many(Shape::Interval { closed }, members)),
        _ if closed[0] != closed[1] => None,
        1 => members.pop().filter(|_| brackets[0] != '⟨'),
        _ => Some(Value::Many(Shape::Tuple, members)),
    }
}

fn matrix(scale: &[Token], inside: &[Token], budget: &Budget) -> Option<Value> {
    let scale = match scale {
        [] => None,
        [Sign('-')] => Some(Number::whole(-1).into()),
        // The last term of a sum is not the matrix's factor.
        _ if scale[1..].iter().any(|token| matches!(token, Sign('+' | '-'))) => return None,
        _ => Some(evaluate(scale, budget)?),
    };
    let cell = |tokens: &[Token]| {
        let cell = evaluate(tokens, budget)?;
        let scaled = scale.as_ref().map_or(Some(cell.clone()), |scale| cell.combine(Number::times, scale, budget));
        scaled?.settled().map(Value::Scalar)
    };
    let (mut cells, mut columns) = (Vec::new(), None);
    for row in inside.split(|token| *token == Sign(NEW_ROW)).filter(|row| !row.is_empty()) {
        let row: Vec<Value> = row.split(|token| *token == Sign('&')).map(cell).collect::<Option<_>>()?;
        if *columns.get_or_insert(row.len()) != row.len() {
            return None;
        }
        cells.extend(row);
    }
    Some(Value::Many(Shape::Matrix { columns: columns? }, cells))
}

/// An expression, a ratio or a time of day.
pub fn amount(tokens: &[Token], budget: &Budget) -> Option<Value> {
    // Three bare numbers with hyphens are a date or a code, wherever they stand.
    let fields = || tokens.split(|token| *token == Sign('-'));
    if fields().count() > 2 && fields().all(|field| matches!(field, [Token::Number(_)])) {
        return None;
    }
    let terms: Vec<&[Token]> = tokens.split(|token| *token == Sign(':')).collect();
    if let Some(time) = time_of_day(&terms) {
        return Some(Value::Words(time));
    }
    let mut terms: Vec<Scalar> = terms.iter().map(|term| evaluate(term, budget)).collect::<Option<_>>()?;
    let last = terms.pop()?;
    if terms.is_empty() {
        return last.settled().map(Value::Scalar);
    }
    let shares = terms.iter().map(|term| term.combine(Number::over, &last, budget)?.settled().map(Value::Scalar));
    let mut shares: Vec<Value> = shares.collect::<Option<_>>()?;
    if shares.len() == 1 { shares.pop() } else { Some(Value::Many(Shape::Ratio, shares)) }
}

/// What looks like a time is never reduced, for `4:30` is not `2:15`. In lowest terms it may as well be a ratio.
fn time_of_day(terms: &[&[Token]]) -> Option<String> {
    let field = |term: &[Token], widths: &[usize], limit| match term {
        [Token::Number(numeral)] if widths.contains(&numeral.whole.len()) => numeral.count().filter(|&n| n < limit),
        _ => None,
    };
    let (hours, others) = terms.split_first().filter(|(_, others)| matches!(others.len(), 1 | 2))?;
    let hours = field(hours, &[1, 2], 25)?;
    let others: Vec<u64> = others.iter().map(|term| field(term, &[2], 60)).collect::<Option<_>>()?;
    let is_reduced = others.iter().all(|&field| field >= 10) && others.iter().fold(hours, |a, b| a.gcd(b)) == 1;
    (!is_reduced).then(|| format!("{hours}:{others:?}"))
}
