//! Exact numbers: sums of rational multiples of square roots, i, and powers of π and e. Each has one form, so equal
//! numbers are equal term by term. An operation gives `None` where its result has no such form or is too large.

use super::approximate::Approximate;
use super::rational::{MOST_BITS, bits, product, sum};
use crate::answer::budget::{Budget, STEP};
use num_bigint::BigInt;
use num_complex::Complex64;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};
use std::f64::consts::{E, PI};

const MOST_TERMS: usize = 16;
/// Square factors are found by trial division, up to the cube root of this.
const LARGEST_RADICAND: u64 = 1 << 40;

/// √radicand · i^imaginary · π^pi · e^e, where the radicand has no square factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Basis {
    radicand: u64,
    imaginary: bool,
    pi: i16,
    e: i16,
}

impl Basis {
    const ONE: Self = Self { radicand: 1, imaginary: false, pi: 0, e: 0 };
    pub const I: Self = Self { imaginary: true, ..Self::ONE };
    pub const PI: Self = Self { pi: 1, ..Self::ONE };
    pub const E: Self = Self { e: 1, ..Self::ONE };

    /// The product, and the whole number that comes out of it.
    fn times(self, other: Self) -> Option<(Self, i64)> {
        let shared = self.radicand.gcd(&other.radicand);
        let radicand = (self.radicand / shared).checked_mul(other.radicand / shared)?;
        let (pi, e) = (self.pi.checked_add(other.pi)?, self.e.checked_add(other.e)?);
        let sign = if self.imaginary && other.imaginary { -1 } else { 1 };
        Some((Self { radicand, imaginary: self.imaginary != other.imaginary, pi, e }, sign * shared.to_i64()?))
    }
}

/// Terms in order of their basis, none of them zero.
#[derive(Clone, Debug, Default)]
pub struct Exact(Vec<(Basis, BigRational)>);

impl PartialEq for Exact {
    /// `BigRational`'s own comparison recurses as deep as a continued fraction is long.
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|((a_basis, a), (b_basis, b))| {
                a_basis == b_basis && a.numer() == b.numer() && a.denom() == b.denom()
            })
    }
}

impl From<BigRational> for Exact {
    fn from(value: BigRational) -> Self {
        Self(if value.is_zero() { Vec::new() } else { vec![(Basis::ONE, value)] })
    }
}

impl From<Basis> for Exact {
    fn from(basis: Basis) -> Self {
        Self(vec![(basis, BigRational::one())])
    }
}

impl Exact {
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_real(&self) -> bool {
        self.0.iter().all(|(basis, _)| !basis.imaginary)
    }

    pub fn rational(&self) -> Option<BigRational> {
        match &self.0[..] {
            [] => Some(BigRational::zero()),
            [(Basis::ONE, value)] => Some(value.clone()),
            _ => None,
        }
    }

    /// The size of its longest numerator or denominator.
    pub fn bits(&self) -> u64 {
        self.0.iter().map(|(_, value)| bits(value)).max().unwrap_or(0)
    }

    pub fn negated(&self) -> Self {
        self.with_signs_flipped(|_| true)
    }

    fn with_signs_flipped(&self, flips: impl Fn(&Basis) -> bool) -> Self {
        Self(self.0.iter().map(|(basis, value)| (*basis, if flips(basis) { -value } else { value.clone() })).collect())
    }

    fn add_term(&mut self, basis: Basis, value: BigRational, budget: &Budget) -> Option<()> {
        match self.0.binary_search_by_key(&basis, |term| term.0) {
            Ok(at) => {
                self.0[at].1 = sum(&self.0[at].1, &value, budget)?;
                self.0.retain(|(_, value)| !value.is_zero());
            }
            Err(at) => self.0.insert(at, (basis, value)),
        }
        (self.0.len() <= MOST_TERMS).then_some(())
    }

    pub fn plus(&self, other: &Self, budget: &Budget) -> Option<Self> {
        let mut total = self.clone();
        other.0.iter().try_for_each(|(basis, value)| total.add_term(*basis, value.clone(), budget))?;
        Some(total)
    }

    pub fn times(&self, other: &Self, budget: &Budget) -> Option<Self> {
        let mut total = Self::default();
        for (a_basis, a) in &self.0 {
            for (b_basis, b) in &other.0 {
                let (basis, whole) = a_basis.times(*b_basis)?;
                let mut value = product(a, b, budget)?;
                if whole != 1 {
                    value = product(&value, &BigInt::from(whole).into(), budget)?;
                }
                total.add_term(basis, value, budget)?;
            }
        }
        Some(total)
    }

    /// Multiplies by conjugates until the denominator is rational.
    pub fn inverse(&self, budget: &Budget) -> Option<Self> {
        let (mut above, mut below) = (Self::from(Basis::ONE), self.clone());
        loop {
            let multiplier = match &below.0[..] {
                [] => return None,
                [(Basis::ONE, value)] if above == Basis::ONE.into() => return Some(value.recip().into()),
                [(Basis::ONE, value)] => return above.times(&value.recip().into(), budget),
                [(basis, _)] => Basis { pi: basis.pi.checked_neg()?, e: basis.e.checked_neg()?, ..*basis }.into(),
                terms if terms.iter().any(|(basis, _)| (basis.pi, basis.e) != (0, 0)) => return None,
                _ if !below.is_real() => below.with_signs_flipped(|basis| basis.imaginary),
                terms => {
                    // A factor that each radicand either has whole or shares nothing with, as if it were a prime.
                    let radicands = terms.iter().map(|(basis, _)| basis.radicand).filter(|&radicand| radicand > 1);
                    let factor = radicands.reduce(|a, b| Some(a.gcd(&b)).filter(|&shared| shared > 1).unwrap_or(a))?;
                    below.with_signs_flipped(|basis| basis.radicand.is_multiple_of(factor))
                }
            };
            (above, below) = (above.times(&multiplier, budget)?, below.times(&multiplier, budget)?);
        }
    }

    pub fn power(&self, exponent: &BigRational, budget: &Budget) -> Option<Self> {
        let mut base =
            if exponent.is_integer() { self.clone() } else { self.root(exponent.denom().to_u32()?, budget)? };
        if exponent.is_negative() {
            base = base.inverse(budget)?;
        }
        let mut count = exponent.numer().magnitude().to_u64()?;
        if let Some(value) = base.rational().filter(|value| bits(value) > 1) {
            // Powers of a reduced fraction need no reducing.
            let size = (bits(&value) - 1).checked_mul(count).filter(|&size| size <= MOST_BITS)?;
            budget.spend(STEP + (size / 64).pow(2))?;
            return Some(value.pow(count as i32).into());
        }
        let mut result = Self::from(Basis::ONE);
        while count > 0 {
            if count.is_odd() {
                result = result.times(&base, budget)?;
            }
            count /= 2;
            if count > 0 {
                base = base.times(&base, budget)?;
            }
        }
        Some(result)
    }

    /// Odd roots of negative numbers are real.
    fn root(&self, degree: u32, budget: &Budget) -> Option<Self> {
        let value = self.rational().filter(|_| degree < 100)?;
        budget.spend(STEP + (bits(&value) / 8).pow(2))?;
        let whole_root = |whole: &BigInt| Some(whole.nth_root(degree)).filter(|root| root.pow(degree) == *whole);
        if (degree.is_odd() || !value.is_negative())
            && let (Some(above), Some(below)) = (whole_root(value.numer()), whole_root(value.denom()))
        {
            return Some(BigRational::new_raw(above, below).into());
        }
        let under = (value.numer() * value.denom()).magnitude().to_u64();
        let (outside, radicand) =
            split_square(under.filter(|&under| degree == 2 && under <= LARGEST_RADICAND)?, budget)?;
        let basis = Basis { radicand, imaginary: value.is_negative(), ..Basis::ONE };
        Some(Self(vec![(basis, BigRational::new(outside.into(), value.denom().clone()))]))
    }

    pub fn approximate(&self) -> Option<Approximate> {
        if let Some(whole) = self.rational().filter(|value| value.is_integer() && bits(value) < 53) {
            return Approximate::new(whole.to_f64()?.into(), 0.0);
        }
        let (mut total, mut error) = (Complex64::ZERO, 0.0);
        for (basis, value) in &self.0 {
            let (pi, e) = (i32::from(basis.pi), i32::from(basis.e));
            let term = value.to_f64()? * (basis.radicand as f64).sqrt() * PI.powi(pi) * E.powi(e);
            if !term.is_normal() {
                return None;
            }
            total += if basis.imaginary { Complex64::new(0.0, term) } else { term.into() };
            error += term.abs() * f64::EPSILON * f64::from(2 + pi.abs() + e.abs());
        }
        Approximate::new(total, error)
    }
}

/// `(a, b)` such that `whole` is a²b and b has no square factor.
fn split_square(mut whole: u64, budget: &Budget) -> Option<(u64, u64)> {
    let (mut outside, mut inside, mut divisor) = (1, 1, 2);
    while divisor * divisor * divisor <= whole {
        while whole.is_multiple_of(divisor * divisor) {
            (whole, outside) = (whole / (divisor * divisor), outside * divisor);
        }
        if whole.is_multiple_of(divisor) {
            (whole, inside) = (whole / divisor, inside * divisor);
        }
        divisor += 1;
    }
    budget.spend(10 * divisor)?;
    // What is left has at most two prime factors.
    Some(if whole.isqrt().pow(2) == whole { (outside * whole.isqrt(), inside) } else { (outside, inside * whole) })
}
