//! Reads sets: listed, given by a condition, joined by `∪`, or with points taken out.

use super::relation::is_relation_sign;
use super::structure::{MOST_MEMBERS, item, members, value};
use super::tokens::Token::{self, Letter, Sign};
use crate::answer::budget::Budget;
use crate::answer::value::{Shape, Value};

pub fn infinity(is_negative: bool) -> Value {
    Value::Words(if is_negative { "-∞" } else { "∞" }.into())
}

/// Each end comes with its sign, `<` or `≤`. A missing one is infinite.
pub fn interval(low: Option<(Value, char)>, high: Option<(Value, char)>) -> Value {
    let ((low, low_sign), (high, high_sign)) =
        (low.unwrap_or((infinity(true), '<')), high.unwrap_or((infinity(false), '<')));
    Value::Many(Shape::Interval { closed: [low_sign == '≤', high_sign == '≤'] }, vec![low, high])
}

/// Repeats do not count, and a set of one point is that point.
pub fn set(inside: &[Token], budget: &Budget) -> Option<Value> {
    match inside {
        [] => Some(Value::Many(Shape::Set, Vec::new())),
        [name @ Letter(_), Sign('|' | ':'), condition @ ..]
        | [name @ Letter(_), Sign('∈'), Sign('ℝ'), Sign('|' | ':'), condition @ ..]
            if condition.iter().any(is_relation_sign) =>
        {
            value(condition, budget).filter(|_| condition.contains(name))
        }
        _ => {
            let items: Vec<&[Token]> = inside.split(|token| matches!(token, Sign(',' | ';'))).collect();
            let (written, mut members) = (members(&items, budget)?, Vec::new());
            for member in written {
                if !members.iter().any(|known| member.same(known)) {
                    members.push(member);
                }
            }
            let is_one_point = members.len() == 1 && !matches!(members[0], Value::Many(Shape::Set, _));
            if is_one_point { members.pop() } else { Some(Value::Many(Shape::Set, members)) }
        }
    }
}

pub fn union(tokens: &[Token], budget: &Budget) -> Option<Value> {
    let mut parts = Vec::new();
    for part in tokens.split(|token| *token == Sign('∪')) {
        match item(part, budget)? {
            Value::Many(Shape::Set, points) => parts.extend(points),
            part => parts.push(part),
        }
    }
    (parts.len() <= MOST_MEMBERS).then(|| joined(parts))
}

/// A union, with the intervals that touch made one: `(0,1] ∪ (1,2)` is `(0,2)`.
pub fn joined(parts: Vec<Value>) -> Value {
    let mut apart: Vec<Value> = Vec::new();
    for mut part in parts {
        let touching = |part: &Value, (at, known): (usize, &Value)| {
            Some((at, followed(known, part).or_else(|| followed(part, known))?))
        };
        while let Some((at, both)) = apart.iter().enumerate().find_map(|known| touching(&part, known)) {
            apart.remove(at);
            part = both;
        }
        apart.push(part);
    }
    if apart.len() == 1 { apart.remove(0) } else { Value::Many(Shape::Union, apart) }
}

/// One interval for two, if the second starts where the first ends and that point is in either.
fn followed(first: &Value, second: &Value) -> Option<Value> {
    let ((first_closed, [low, end]), (second_closed, [start, high])) = (ends(first)?, ends(second)?);
    let closed = [first_closed[0], second_closed[1]];
    ((first_closed[1] || second_closed[0]) && end.same(start))
        .then(|| Value::Many(Shape::Interval { closed }, vec![low.clone(), high.clone()]))
}

/// Whether an interval holds each of its ends, and those ends.
fn ends(interval: &Value) -> Option<([bool; 2], &[Value; 2])> {
    match interval {
        Value::Many(Shape::Interval { closed }, ends) => Some((*closed, ends.as_array()?)),
        Value::Many(Shape::Tuple, ends) => Some(([false; 2], ends.as_array()?)),
        _ => None,
    }
}

/// An interval less some points inside it, as the union of what is left.
pub fn without(whole: &[Token], points: &[Token], budget: &Budget) -> Option<Value> {
    let (closed, [low, high]) = ends(&item(whole, budget)?).map(|(closed, ends)| (closed, ends.clone()))?;
    let is_below = |a: &Value, b: &Value| match (a, b) {
        (Value::Scalar(a), Value::Scalar(b)) => a.is_below(b, budget) == Some(true),
        _ => a.same(&infinity(true)) || b.same(&infinity(false)),
    };
    let mut cuts = Vec::new();
    for point in members(&points.split(|token| *token == Sign(',')).collect::<Vec<_>>(), budget)? {
        cuts.insert(cuts.partition_point(|cut| is_below(cut, &point)), point);
    }
    cuts.insert(0, low);
    cuts.push(high);
    let piece = |(at, ends): (usize, &[Value])| {
        let closed = [at == 0 && closed[0], at + 2 == cuts.len() && closed[1]];
        let is_number = |end: &Value| matches!(end, Value::Scalar(_) | Value::Words(_));
        (ends.iter().all(is_number) && is_below(&ends[0], &ends[1]))
            .then(|| Value::Many(Shape::Interval { closed }, ends.to_vec()))
    };
    cuts.windows(2).enumerate().map(piece).collect::<Option<_>>().map(|pieces| Value::Many(Shape::Union, pieces))
}
