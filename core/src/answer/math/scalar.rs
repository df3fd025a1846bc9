//! An expression as its values at fixed points: one value for a constant, five for an expression with variables.

use super::functions::Function;
use super::number::Number;
use crate::answer::budget::{Budget, STEP};
use num_bigint::BigInt;
use num_traits::Zero;
use std::hash::{DefaultHasher, Hash, Hasher};

const POINTS: usize = 5;
/// The denominator of every variable's value: a prime, so that no value is a round number.
const GRID: u64 = 10_007;
/// A constant longer than this may not enter floating point, where it could not be told from its neighbours.
const MOST_BITS_ROUNDED: u64 = 40;

#[derive(Clone, Debug)]
struct Sample {
    number: Number,
    /// It passed through a root or logarithm of a negative number, where the usual identities fail.
    left_the_reals: bool,
    /// It passed through the absolute value of a negative number, so it is meant to hold at this point.
    dropped_a_sign: bool,
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// `None` at a point where it is undefined or out of range.
    samples: Vec<Option<Sample>>,
    /// The places of a decimal so long that it is taken to be rounded.
    rounded_to: Option<u32>,
}

impl From<Number> for Scalar {
    fn from(number: Number) -> Self {
        Self::at_points([number])
    }
}

impl Scalar {
    fn at_points(numbers: impl IntoIterator<Item = Number>) -> Self {
        let samples =
            numbers.into_iter().map(|number| Some(Sample { number, left_the_reals: false, dropped_a_sign: false }));
        Self { samples: samples.collect(), rounded_to: None }
    }

    pub fn rounded(number: Number, places: u32) -> Self {
        Self { rounded_to: Some(places), ..number.into() }
    }

    /// Takes a value below 1, a middling one, its negative, a large one, and one whose sign alternates with `letter`.
    pub fn variable(letter: char, subscript: impl Hash) -> Self {
        let draw = |point: u8, low, high| arbitrary((letter, &subscript, point), low, high);
        let (middling, last) = (draw(1, GRID, 6 * GRID), draw(3, GRID / 2, 3 * GRID));
        let last = if u32::from(letter).is_multiple_of(2) { last } else { last.negated() };
        let negative = middling.negated();
        Self::at_points([draw(0, GRID / 4, GRID), middling, negative, draw(2, 3000 * GRID, 9000 * GRID), last])
    }

    /// An arbitrary function that obeys no identity, and is the same one wherever `name` is.
    pub fn unknown_function(name: impl Hash, arguments: &[Self], budget: &Budget) -> Option<Self> {
        let coefficient = |which: u8| Self::from(arbitrary((&name, which), GRID, 100 * GRID));
        arguments.iter().try_fold(coefficient(0), |result, argument| {
            let below = argument.combine(Number::plus, &coefficient(1), budget)?;
            result.combine(Number::plus, &coefficient(2), budget)?.combine(Number::over, &below, budget)
        })
    }

    pub fn is_constant(&self) -> bool {
        self.samples.len() == 1
    }

    fn constant(&self) -> Option<&Number> {
        self.sample(0).filter(|_| self.is_constant()).map(|sample| &sample.number)
    }

    fn sample(&self, point: usize) -> Option<&Sample> {
        self.samples[if self.is_constant() { 0 } else { point }].as_ref()
    }

    /// A number that any two scalars that are the same share to at least six digits.
    pub fn estimate(&self) -> Option<f64> {
        let sample = self.sample(0).filter(|sample| !sample.left_the_reals)?;
        sample.number.approximate().filter(|near| near.is_precise()).map(|near| near.value.norm())
    }

    /// `None` unless both are real constants that can be told apart or are exactly equal.
    pub fn is_below(&self, other: &Self, budget: &Budget) -> Option<bool> {
        self.constant()?.minus(other.constant()?, budget)?.is_negative()
    }

    pub fn negated(mut self) -> Self {
        self.samples.iter_mut().flatten().for_each(|sample| sample.number = sample.number.negated());
        self
    }

    /// `None` if the result is defined nowhere.
    pub fn combine(
        &self,
        operation: impl Fn(&Number, &Number, &Budget) -> Option<Number>,
        other: &Self,
        budget: &Budget,
    ) -> Option<Self> {
        let points = self.samples.len().max(other.samples.len());
        let is_long =
            |side: &Self| side.constant().and_then(Number::exact).is_some_and(|c| c.bits() > MOST_BITS_ROUNDED);
        let must_stay_exact = is_long(self) || is_long(other);
        let at = |point| {
            budget.spend(STEP)?;
            let (a, b) = (self.sample(point)?, other.sample(point)?);
            let number = operation(&a.number, &b.number, budget).filter(|n| !must_stay_exact || n.exact().is_some())?;
            let leaves_now = points > 1 && a.number.is_real() && b.number.is_real() && !number.is_real();
            let left_the_reals = a.left_the_reals || b.left_the_reals || leaves_now;
            Some(Sample { number, left_the_reals, dropped_a_sign: a.dropped_a_sign || b.dropped_a_sign })
        };
        Self { samples: (0..points).map(at).collect(), rounded_to: None }.if_defined()
    }

    pub fn through(&self, function: Function, budget: &Budget) -> Option<Self> {
        if function.is_stepwise() && !self.is_constant() {
            return Self::unknown_function(function, std::slice::from_ref(self), budget);
        }
        let mut result = self.combine(|argument, _, budget| function.at(argument, budget), self, budget)?;
        if function == Function::Abs && !self.is_constant() {
            for (after, before) in result.samples.iter_mut().zip(&self.samples) {
                let Some((after, before)) = after.as_mut().zip(before.as_ref()) else { continue };
                after.dropped_a_sign |= before.number.is_negative() == Some(true);
            }
        }
        Some(result)
    }

    fn if_defined(self) -> Option<Self> {
        self.samples.iter().any(Option::is_some).then_some(self)
    }

    /// Ready to compare: without the samples that cancellation has ruined.
    pub fn settled(mut self) -> Option<Self> {
        for slot in &mut self.samples {
            *slot = slot.take().and_then(|sample| Some(Sample { number: sample.number.settled()?, ..sample }));
        }
        self.if_defined()
    }

    /// The same for all its multiples, or with `keeps_sign` for its positive ones. `None` for a constant.
    pub fn without_scale(&self, keeps_sign: bool, budget: &Budget) -> Option<Self> {
        let first = self.samples.iter().position(Option::is_some).filter(|_| !self.is_constant())?;
        let mut scale = self.sample(first)?.number.clone();
        if keeps_sign {
            scale = Function::Abs.at(&scale, budget)?;
        }
        let mut scaled = self.combine(|number, _, budget| number.over(&scale, budget), self, budget)?;
        // That one is now 1 whatever the expression was, and is no evidence.
        scaled.samples[first] = None;
        scaled.settled()
    }

    /// Whether they agree at some point, and differ at none where both are real throughout or one is meant to be:
    /// `\ln|x|` is not `\ln x`.
    pub fn same(&self, other: &Self) -> bool {
        let mut agree_somewhere = false;
        for point in 0..if self.is_constant() && other.is_constant() { 1 } else { POINTS } {
            let (Some(a), Some(b)) = (self.sample(point), other.sample(point)) else { continue };
            let is_meant = |sample: &Sample| sample.dropped_a_sign && !sample.left_the_reals;
            if a.number.same(&b.number) {
                agree_somewhere = true;
            } else if (!a.left_the_reals && !b.left_the_reals) || is_meant(a) || is_meant(b) {
                return self.is_rounding_of(other).or_else(|| other.is_rounding_of(self)).unwrap_or(false);
            }
        }
        agree_somewhere
    }

    fn is_rounding_of(&self, other: &Self) -> Option<bool> {
        let places = self.rounded_to.filter(|_| other.rounded_to.is_none())?;
        let (decimal, full) = (self.constant()?.approximate()?, other.constant()?.approximate()?);
        let is_near = decimal.same(full) || (decimal.value - full.value).norm() < 0.1f64.powi(places as i32);
        let needs_no_rounding = || {
            let value = other.constant().and_then(Number::rational);
            value.is_some_and(|value| (BigInt::from(10).pow(places) % value.denom()).is_zero())
        };
        Some(is_near && full.is_precise() && !needs_no_rounding())
    }
}

/// A fraction from `low / GRID` to `high / GRID` that depends only on `seed`.
fn arbitrary(seed: impl Hash, low: u64, high: u64) -> Number {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    Number::fraction(low + hasher.finish() % (high - low), GRID)
}
