//! The named functions that answers use.

use super::approximate::Approximate;
use super::number::Number;
use crate::answer::budget::{Budget, STEP};
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};
use statrs::function::gamma::gamma;

const LARGEST_FACTORIAL: u32 = 3000;
/// Nearer to zero than this, floating point cannot tell a cosine from 1, nor a sine from its argument.
const SMALLEST_ANGLE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Sin,
    Cos,
    Tan,
    Cot,
    Sec,
    Csc,
    Arcsin,
    Arccos,
    Arctan,
    Sinh,
    Cosh,
    Tanh,
    Exp,
    Ln,
    Log10,
    Abs,
    Floor,
    Ceiling,
    Factorial,
    DoubleFactorial,
}

impl Function {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "sin" => Self::Sin,
            "cos" => Self::Cos,
            "tan" => Self::Tan,
            "cot" => Self::Cot,
            "sec" => Self::Sec,
            "csc" => Self::Csc,
            "arcsin" | "asin" => Self::Arcsin,
            "arccos" | "acos" => Self::Arccos,
            "arctan" | "atan" => Self::Arctan,
            "sinh" => Self::Sinh,
            "cosh" => Self::Cosh,
            "tanh" => Self::Tanh,
            "exp" => Self::Exp,
            "ln" => Self::Ln,
            "log" | "lg" => Self::Log10,
            "abs" => Self::Abs,
            "floor" => Self::Floor,
            "ceil" => Self::Ceiling,
            _ => return None,
        })
    }

    /// What `\sin^{-1}` and its like mean.
    pub fn inverse(self) -> Option<Self> {
        match self {
            Self::Sin => Some(Self::Arcsin),
            Self::Cos => Some(Self::Arccos),
            Self::Tan => Some(Self::Arctan),
            _ => None,
        }
    }

    pub fn is_logarithm(self) -> bool {
        matches!(self, Self::Ln | Self::Log10)
    }

    /// Whether it is known only at whole numbers or constant between them, so that a few points say little about it.
    pub(super) fn is_stepwise(self) -> bool {
        matches!(self, Self::Floor | Self::Ceiling | Self::DoubleFactorial)
    }

    pub(super) fn at(self, argument: &Number, budget: &Budget) -> Option<Number> {
        let is_tiny = |angle: &Approximate| angle.is_clear_of_zero() && angle.value.norm() < SMALLEST_ANGLE;
        let real = |function| {
            argument.approximate().filter(|angle| !is_tiny(angle))?.through_real(function).map(Number::Approximate)
        };
        let ln = |number: &Number| number.approximate()?.ln().map(Number::Approximate);
        match self {
            Self::Sin => real(f64::sin),
            Self::Cos => real(f64::cos),
            Self::Tan => real(f64::tan),
            Self::Cot => real(f64::cos)?.over(&real(f64::sin)?, budget),
            Self::Sec => Number::whole(1).over(&real(f64::cos)?, budget),
            Self::Csc => Number::whole(1).over(&real(f64::sin)?, budget),
            Self::Arcsin => real(f64::asin),
            Self::Arccos => real(f64::acos),
            Self::Arctan => real(f64::atan),
            Self::Sinh => real(f64::sinh),
            Self::Cosh => real(f64::cosh),
            // Far from zero it could not be told from ±1.
            Self::Tanh => real(f64::tanh).filter(|_| argument.approximate().is_some_and(|far| far.value.norm() < 15.0)),
            Self::Exp => Number::constant('e')?.power(argument, budget),
            Self::Ln => ln(argument),
            Self::Log10 => ln(argument)?.over(&ln(&Number::whole(10))?, budget),
            Self::Abs => match argument.is_negative() {
                Some(true) => Some(argument.negated()),
                Some(false) => Some(argument.clone()),
                None => argument.approximate()?.abs().map(Number::Approximate),
            },
            Self::Floor => floor(argument, budget),
            Self::Ceiling => Some(floor(&argument.negated(), budget)?.negated()),
            Self::Factorial if argument.integer().is_some() => factorial(argument, 1, budget),
            Self::Factorial => {
                let Approximate { value, error } = argument.approximate()?.through_real(|x| gamma(x + 1.0))?;
                // The gamma function is less accurate than the standard library's functions.
                Approximate::new(value, error + 1e-12 * value.norm()).map(Number::Approximate)
            }
            Self::DoubleFactorial => factorial(argument, 2, budget),
        }
    }
}

fn floor(argument: &Number, budget: &Budget) -> Option<Number> {
    if let Some(value) = argument.rational() {
        budget.spend(STEP + (argument.exact()?.bits() / 64).pow(2))?;
        return Some(value.floor().into());
    }
    let near = argument.approximate()?;
    let (low, high) = ((near.real()? - near.error).floor(), (near.real()? + near.error).floor());
    (low == high).then_some(Number::whole(low.to_i64()?))
}

fn factorial(argument: &Number, stride: usize, budget: &Budget) -> Option<Number> {
    let last = argument.integer()?.to_u32().filter(|&last| last <= LARGEST_FACTORIAL)?;
    budget.spend(STEP + u64::from(last) * (20 + u64::from(last) / 8))?;
    Some(Number::whole((1..=last).rev().step_by(stride).product::<BigInt>()))
}

impl Number {
    /// The binomial coefficient.
    pub fn choose(&self, chosen: &Self, budget: &Budget) -> Option<Self> {
        let factorial = |number| Function::Factorial.at(number, budget);
        let rest = self.minus(chosen, budget)?;
        let counts = [chosen, &rest].map(|count| count.integer().filter(|count| !count.is_negative()));
        let Some(count) = counts.into_iter().flatten().min() else {
            return factorial(self)?.over(&factorial(chosen)?.times(&factorial(&rest)?, budget)?, budget);
        };
        let count = count.to_u32().filter(|&count| count <= LARGEST_FACTORIAL)?;
        if let Some(total) = self.integer().filter(|total| total.bits() <= 32) {
            budget.spend(STEP + u64::from(count) * (STEP + u64::from(count)))?;
            return Some(Self::whole(
                (0..count).fold(BigInt::from(1), |ways, taken| ways * (&total - taken) / (taken + 1)),
            ));
        }
        (0..count).try_fold(Self::whole(1), |ways, taken| {
            budget.spend(STEP)?;
            ways.times(&self.minus(&Self::whole(taken), budget)?, budget)?.over(&Self::whole(taken + 1), budget)
        })
    }
}
