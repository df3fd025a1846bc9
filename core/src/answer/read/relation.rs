//! Reads equations and inequalities. Those that solve for a name also stand for the value or range that they give.

use super::expression::evaluate;
use super::sets::interval;
use super::structure::item;
use super::tokens::Token::{self, Group, Letter, Sign, Word};
use crate::answer::budget::Budget;
use crate::answer::math::Number;
use crate::answer::value::{Labelled, Shape, Value};

pub fn is_relation_sign(token: &Token) -> bool {
    matches!(token, Sign('=' | '≈' | '≠' | '<' | '>' | '≤' | '≥' | '∈'))
}

pub fn relation(tokens: &[Token], budget: &Budget) -> Option<Value> {
    if let [Sign('≈'), rounded @ ..] = tokens {
        return item(rounded, budget);
    }
    let mut sides: Vec<&[Token]> = tokens.split(is_relation_sign).collect();
    let sign = |token: &Token| if let Sign(sign) = token { Some(*sign) } else { None };
    let mut signs: Vec<char> = tokens.iter().filter(|token| is_relation_sign(token)).filter_map(sign).collect();
    // A rounded value after the exact one adds nothing.
    while signs.last() == Some(&'≈') && (signs.len() > 1 || !is_name(sides[0])) {
        signs.pop();
        sides.pop();
    }
    match signs[..] {
        [] => item(sides[0], budget),
        ['∈'] if is_unknown(sides[0]) => Some(labelled(sides[0], item(sides[1], budget)?, None)),
        ['≠'] => exclusion(&sides, budget),
        _ if signs.iter().all(|sign| "=≈".contains(*sign)) => equation(&sides, budget),
        _ if signs.iter().all(|sign| "<≤".contains(*sign)) => inequality(&sides, &signs, budget),
        _ if signs.iter().all(|sign| ">≥".contains(*sign)) => {
            sides.reverse();
            let signs: Vec<char> = signs.iter().rev().map(|&sign| if sign == '>' { '<' } else { '≤' }).collect();
            inequality(&sides, &signs, budget)
        }
        _ => None,
    }
}

fn labelled(name: &[Token], value: Value, whole: Option<Value>) -> Value {
    Value::Labelled(Box::new(Labelled { label: name.to_vec(), value, whole }))
}

/// `x`, `a_n` or `f(x)`.
fn is_unknown(tokens: &[Token]) -> bool {
    let is_argument = |inside: &[Token]| !inside.iter().any(|token| matches!(token, Sign('+' | '-')));
    match tokens {
        [Letter(letter)] => Number::constant(*letter).is_none(),
        [Letter(_), Sign('_'), _] => true,
        [Letter(_), Group('(', inside, ')')] | [Letter(_), Sign('_' | '^'), _, Group('(', inside, ')')] => {
            is_argument(inside)
        }
        _ => false,
    }
}

/// Whether this only names a quantity, as `x`, `|AB|`, `V_1:V_2` and `\text{Area}` do, and `2x` and `x+y` do not.
fn is_name(tokens: &[Token]) -> bool {
    let is_length = tokens.iter().any(|token| matches!(token, Letter('A'..='Z')));
    let only_names = |(at, token): (usize, &Token)| match token {
        _ if at > 0 && tokens[at - 1] == Sign('_') => true,
        Letter('π') => false,
        Letter(_) | Word(_) | Token::Function(_) | Token::Fraction | Token::Command(_) => true,
        Sign(sign) => "_:/∠△'".contains(*sign) || (*sign == '|' && is_length),
        Group(_, inside, _) => is_name(inside),
        _ => false,
    };
    let has_name = tokens.iter().any(|token| matches!(token, Letter(_) | Word(_) | Group(..)));
    is_unknown(tokens) || (has_name && tokens.iter().enumerate().all(only_names))
}

/// `greater − lesser`, compared with zero by `sign`.
fn compared(greater: &[Token], sign: char, lesser: &[Token], budget: &Budget) -> Option<Value> {
    let difference = evaluate(greater, budget)?.combine(Number::minus, &evaluate(lesser, budget)?, budget)?;
    Some(Value::Relation(sign, difference.settled()?.without_scale(">≥".contains(sign), budget)?))
}

/// In a chain of working, only the two ends count.
fn equation(sides: &[&[Token]], budget: &Budget) -> Option<Value> {
    let (first, last) = (sides[0], sides[sides.len() - 1]);
    if let ([Group('(', names, ')')], [Group('(', values, ')')]) = (first, last)
        && names.contains(&Sign(','))
    {
        let [names, values] = [names, values].map(|list| list.split(|token| *token == Sign(',')).collect::<Vec<_>>());
        let assigned =
            |(name, value): (&&[Token], &&[Token])| equation(&[name, value], budget).filter(|_| is_name(name));
        let members = budget.nested(names.len(), || names.iter().zip(&values).map(assigned).collect())?;
        return (names.len() == values.len()).then_some(Value::Many(Shape::System, members));
    }
    let whole = compared(first, '=', last, budget);
    if is_name(first) {
        // `x = 1 \quad y = 2` is no chain.
        let is_working = |side: &&[Token]| {
            let step = evaluate(side, budget);
            is_unknown(side)
                || step
                    .is_some_and(|step| step.is_constant() || evaluate(last, budget).is_some_and(|end| end.same(&step)))
        };
        let middle = Some(&sides[1..sides.len() - 1]).filter(|middle| middle.iter().all(is_working))?;
        // `x = y = 0` says more than `x = 0`.
        let mut label = first.to_vec();
        middle.iter().filter(|side| is_unknown(side)).for_each(|side| label.extend_from_slice(side));
        let whole = whole.filter(|_| label.len() == first.len());
        return Some(labelled(&label, item(last, budget)?, whole));
    }
    if whole.is_some() {
        return whole.filter(|_| sides.len() == 2);
    }
    // Working such as `2 + 3 = 5`, if it is true.
    let (working, result) = (item(first, budget)?, item(last, budget)?);
    working.same(&result).then_some(result)
}

fn exclusion(sides: &[&[Token]], budget: &Budget) -> Option<Value> {
    let whole = compared(sides[0], '≠', sides[1], budget)?;
    if !is_unknown(sides[0]) {
        return Some(whole);
    }
    let point = Some((item(sides[1], budget)?, '<'));
    let halves = vec![interval(None, point.clone()), interval(point, None)];
    Some(labelled(sides[0], Value::Many(Shape::Union, halves), Some(whole)))
}

/// `sides` rise from left to right.
fn inequality(sides: &[&[Token]], signs: &[char], budget: &Budget) -> Option<Value> {
    let step =
        |(pair, &sign): (&[&[Token]], &char)| compared(pair[1], if sign == '<' { '>' } else { '≥' }, pair[0], budget);
    let steps: Option<Vec<Value>> = sides.windows(2).zip(signs).map(step).collect();
    let whole =
        steps.and_then(|mut steps| if steps.len() == 1 { steps.pop() } else { Some(Value::Many(Shape::List, steps)) });
    let end = |side: usize, sign: usize| Some((item(sides[side], budget)?, signs[sign]));
    let (name, range) = match *sides {
        [name, _] if is_unknown(name) => (name, interval(None, Some(end(1, 0)?))),
        [_, name] if is_unknown(name) => (name, interval(Some(end(0, 0)?), None)),
        [_, name, _] if is_unknown(name) => (name, interval(Some(end(0, 0)?), Some(end(2, 1)?))),
        _ => return whole,
    };
    Some(labelled(name, range, whole))
}

/// A list, or a system if each member gives a different unknown. `x_1` and `x_2` are roots of one unknown.
pub fn system(mut members: Vec<Value>) -> Value {
    fn label(member: &Value) -> Option<&[Token]> {
        if let Value::Labelled(labelled) = member { Some(&labelled.label) } else { None }
    }
    let labels: Vec<&[Token]> = members.iter().filter_map(label).collect();
    let are_distinct = labels.iter().enumerate().all(|(at, label)| !labels[..at].contains(label));
    let are_roots = labels.iter().all(|label| matches!(label, [Letter('x' | 'z'), Sign('_'), _]));
    if !are_distinct {
        return Value::Many(Shape::Set, members);
    }
    if labels.len() < members.len() || are_roots {
        return Value::Many(Shape::List, members);
    }
    // `y = 2, x = 1` is the point (1, 2). Letters that are not neighbours have no order but the written one.
    let letter =
        |member: &Value| if let Some([Letter(letter)]) = label(member) { Some(*letter as usize) } else { None };
    if let Some(letters) = members.iter().map(letter).collect::<Option<Vec<_>>>()
        && letters.iter().all(|a| letters.iter().all(|b| a.abs_diff(*b) < letters.len()))
    {
        members.sort_by_key(letter);
    }
    Value::Many(Shape::System, members)
}
