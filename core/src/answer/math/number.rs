//! A number, kept exact for as long as the operations on it allow. `None` stands for undefined or out of range.

use super::approximate::Approximate;
use super::exact::{Basis, Exact};
use crate::answer::budget::Budget;
use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};

#[derive(Clone, Debug)]
pub enum Number {
    Exact(Exact),
    Approximate(Approximate),
}

impl From<BigRational> for Number {
    fn from(value: BigRational) -> Self {
        Self::Exact(value.into())
    }
}

impl Number {
    pub fn whole(value: impl Into<BigInt>) -> Self {
        BigRational::from(value.into()).into()
    }

    pub fn fraction(above: u64, below: u64) -> Self {
        BigRational::new(above.into(), below.into()).into()
    }

    pub fn constant(letter: char) -> Option<Self> {
        let basis = match letter {
            'π' => Basis::PI,
            'e' => Basis::E,
            'i' => Basis::I,
            _ => return None,
        };
        Some(Self::Exact(basis.into()))
    }

    pub(super) fn exact(&self) -> Option<&Exact> {
        match self {
            Self::Exact(exact) => Some(exact),
            Self::Approximate(_) => None,
        }
    }

    pub(super) fn approximate(&self) -> Option<Approximate> {
        match self {
            Self::Exact(exact) => exact.approximate(),
            Self::Approximate(approximate) => Some(*approximate),
        }
    }

    pub(super) fn rational(&self) -> Option<BigRational> {
        self.exact()?.rational()
    }

    pub(super) fn integer(&self) -> Option<BigInt> {
        self.rational().filter(BigRational::is_integer).map(|value| value.into_raw().0)
    }

    pub(super) fn is_real(&self) -> bool {
        match self {
            Self::Exact(exact) => exact.is_real(),
            Self::Approximate(approximate) => approximate.real().is_some(),
        }
    }

    /// `None` if it is not real, or too near zero to tell.
    pub(super) fn is_negative(&self) -> Option<bool> {
        match self.rational() {
            Some(value) => Some(value.is_negative()),
            None => Some(self.approximate().filter(|value| value.is_clear_of_zero())?.real()? < 0.0),
        }
    }

    /// The number as it is compared, if enough of it is known.
    pub(super) fn settled(self) -> Option<Self> {
        match self {
            Self::Approximate(value) if value.is_zero() => Some(Self::whole(0)),
            Self::Approximate(value) if !value.is_precise() => None,
            number => Some(number),
        }
    }

    pub(super) fn same(&self, other: &Self) -> bool {
        if let (Self::Exact(a), Self::Exact(b)) = (self, other) {
            return a == b;
        }
        let precise = |number: &Self| number.approximate().filter(|value| value.is_precise());
        precise(self).zip(precise(other)).is_some_and(|(a, b)| a.same(b))
    }

    pub(super) fn negated(&self) -> Self {
        match self {
            Self::Exact(exact) => Self::Exact(exact.negated()),
            Self::Approximate(approximate) => Self::Approximate(approximate.negated()),
        }
    }

    pub fn plus(&self, other: &Self, budget: &Budget) -> Option<Self> {
        let exact = self.exact().zip(other.exact()).and_then(|(a, b)| a.plus(b, budget));
        exact_or(exact, || self.approximate()?.plus(other.approximate()?))
    }

    pub fn minus(&self, other: &Self, budget: &Budget) -> Option<Self> {
        self.plus(&other.negated(), budget)
    }

    pub fn times(&self, other: &Self, budget: &Budget) -> Option<Self> {
        let exact = self.exact().zip(other.exact()).and_then(|(a, b)| a.times(b, budget));
        exact_or(exact, || self.approximate()?.times(other.approximate()?))
    }

    pub fn over(&self, other: &Self, budget: &Budget) -> Option<Self> {
        let exact = other.exact().and_then(|exact| exact.inverse(budget));
        self.times(&exact_or(exact, || other.approximate()?.inverse())?, budget)
    }

    /// The principal value, except that odd roots of negative numbers are real.
    pub fn power(&self, exponent: &Self, budget: &Budget) -> Option<Self> {
        if self.exact().is_some_and(Exact::is_zero) {
            let is_positive = !exponent.is_negative()? && !exponent.exact().is_some_and(Exact::is_zero);
            return is_positive.then(|| self.clone());
        }
        let ratio = exponent.rational();
        let exact = self.exact().zip(ratio.as_ref()).and_then(|(base, ratio)| base.power(ratio, budget));
        exact_or(exact, || {
            let raised = |base: Approximate| base.ln()?.times(exponent.approximate()?)?.exp();
            let odd_root = ratio.filter(|ratio| ratio.denom().to_u8().is_some_and(|degree| degree.is_odd()));
            match odd_root.filter(|_| self.is_negative() == Some(true)) {
                Some(ratio) if ratio.numer().is_odd() => {
                    raised(self.approximate()?.negated()).map(Approximate::negated)
                }
                Some(_) => raised(self.approximate()?.negated()),
                None => raised(self.approximate()?),
            }
        })
    }
}

fn exact_or(exact: Option<Exact>, approximate: impl FnOnce() -> Option<Approximate>) -> Option<Number> {
    exact.map(Number::Exact).or_else(|| approximate().map(Number::Approximate))
}
