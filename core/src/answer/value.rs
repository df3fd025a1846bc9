//! What an answer means, and when two meanings are the same.

use super::math::Scalar;
use super::read::Token;

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Scalar),
    /// Words, infinity, a date, a code or a time of day, in one spelling.
    Words(String),
    Measure(Box<Measure>),
    /// With words that only say what it is, as in `6 red hats` and `Paris (France)`.
    Described(Box<Value>, Vec<String>),
    Labelled(Box<Labelled>),
    /// One of `=`, `≠`, `>` and `≥` between zero and an expression whose scale has been divided out.
    Relation(char, Scalar),
    Many(Shape, Vec<Value>),
}

/// An amount with a unit.
#[derive(Clone, Debug)]
pub struct Measure {
    pub written: Value,
    pub base_unit: String,
    pub in_base_unit: Value,
    /// True of percent, angles and times of day, whose converted amount means the same with no unit at all.
    pub is_pure: bool,
}

/// `x = 5`, `x > 5` or `(B) 5`.
#[derive(Clone, Debug)]
pub struct Labelled {
    pub label: Vec<Token>,
    pub value: Value,
    /// What else it can stand for: the relation as a whole, or the choice's letter.
    pub whole: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// With no brackets.
    List,
    Set,
    /// Values for several different unknowns.
    System,
    /// Or, with two members, an open interval.
    Tuple,
    Interval {
        closed: [bool; 2],
    },
    Union,
    Matrix {
        columns: usize,
    },
    Ratio,
}

impl Value {
    pub fn same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => a.same(b),
            (Self::Words(a), Self::Words(b)) => a == b,
            // `6 hats` may be `6 red hats`, but `6 blue hats` is not.
            (Self::Described(a, a_words), Self::Described(b, b_words)) => {
                let is_within = |few: &[String], many: &[String]| few.iter().all(|word| many.contains(word));
                a.same_kind(b) && (is_within(a_words, b_words) || is_within(b_words, a_words))
            }
            (Self::Labelled(a), Self::Labelled(b)) => {
                (a.label == b.label && a.value.same(&b.value))
                    || matches!((&a.whole, &b.whole), (Some(a), Some(b)) if a.same(b))
            }
            (Self::Labelled(labelled), bare) | (bare, Self::Labelled(labelled)) => {
                labelled.value.same(bare) || labelled.whole.as_ref().is_some_and(|whole| whole.same(bare))
            }
            (Self::Described(value, _), measure @ Self::Measure(_))
            | (measure @ Self::Measure(_), Self::Described(value, _)) => value.same_kind(measure),
            (Self::Described(value, _), bare) | (bare, Self::Described(value, _)) => value.same(bare),
            (Self::Measure(a), Self::Measure(b)) => a.base_unit == b.base_unit && a.in_base_unit.same(&b.in_base_unit),
            (Self::Measure(measure), bare) | (bare, Self::Measure(measure)) => {
                measure.written.same(bare) || (measure.is_pure && measure.in_base_unit.same(bare))
            }
            (Self::Relation(a_sign, a), Self::Relation(b_sign, b)) => a_sign == b_sign && a.same(b),
            (Self::Many(a_shape, a), Self::Many(b_shape, b)) if a.len() == b.len() => {
                let pairing = |first, second| pairing(first, second, a.len());
                match pairing(*a_shape, *b_shape).or_else(|| pairing(*b_shape, *a_shape)) {
                    Some(Pairing::InOrder) => a.iter().zip(b).all(|(a, b)| a.same(b)),
                    Some(Pairing::AnyOrder) => same_in_any_order(a, b),
                    None => false,
                }
            }
            _ => false,
        }
    }

    /// The same, and with a unit on both sides or on neither: `5 apples` is not `5 cm`.
    fn same_kind(&self, other: &Self) -> bool {
        matches!(self, Self::Measure(_)) == matches!(other, Self::Measure(_)) && self.same(other)
    }
}

enum Pairing {
    InOrder,
    AnyOrder,
}

/// How the members of two shapes are matched, if the shapes can mean the same.
fn pairing(a: Shape, b: Shape, members: usize) -> Option<Pairing> {
    use Shape::*;
    match (a, b) {
        (List | Set, List | Set) | (System, System) | (Union, Union) => Some(Pairing::AnyOrder),
        (Tuple, List | System | Interval { closed: [false, false] }) | (System, List) => Some(Pairing::InOrder),
        (Tuple | System, Matrix { columns }) if columns == 1 || columns == members => Some(Pairing::InOrder),
        _ => (a == b).then_some(Pairing::InOrder),
    }
}

fn same_in_any_order(a: &[Value], b: &[Value]) -> bool {
    // Most pairs fail here, before anything is allocated.
    let Some((first, rest)) = a.split_first() else { return true };
    let Some(partner) = b.iter().position(|member| first.same(member)) else { return false };
    let mut unpaired: Vec<&Value> = b[..partner].iter().chain(&b[partner + 1..]).collect();
    rest.iter()
        .all(|member| unpaired.iter().position(|other| member.same(other)).map(|at| unpaired.remove(at)).is_some())
}
