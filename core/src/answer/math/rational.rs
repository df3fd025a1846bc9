//! Sums and products of big rationals that pay for their work. `BigRational`'s own operators reduce in time quadratic
//! in the longer number, even for a whole one, and cannot be stopped.

use crate::answer::budget::{Budget, STEP};
use num_bigint::{BigInt, BigUint};
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, ToPrimitive, Zero};

/// Enough for the factorial of 3000.
pub const MOST_BITS: u64 = 1 << 15;

pub fn bits(value: &BigRational) -> u64 {
    value.numer().bits().max(value.denom().bits())
}

pub fn sum(a: &BigRational, b: &BigRational, budget: &Budget) -> Option<BigRational> {
    pay(a, b, budget)?;
    reduced(a.numer() * b.denom() + b.numer() * a.denom(), a.denom() * b.denom(), budget)
}

pub fn product(a: &BigRational, b: &BigRational, budget: &Budget) -> Option<BigRational> {
    pay(a, b, budget)?;
    if a.is_one() || b.is_one() {
        return Some(if a.is_one() { b } else { a }.clone());
    }
    reduced(a.numer() * b.numer(), a.denom() * b.denom(), budget)
}

fn pay(a: &BigRational, b: &BigRational, budget: &Budget) -> Option<()> {
    budget.spend(STEP + 2 * words(bits(a)) * words(bits(b)))
}

fn words(bits: u64) -> u64 {
    bits / 64 + 1
}

/// `below` is positive.
fn reduced(above: BigInt, below: BigInt, budget: &Budget) -> Option<BigRational> {
    let divisor = BigInt::from(gcd(above.magnitude().clone(), below.magnitude().clone(), budget)?);
    budget.spend(2 * words(divisor.bits()) * words(above.bits().max(below.bits())))?;
    Some(BigRational::new_raw(above / &divisor, below / divisor)).filter(|value| bits(value) <= MOST_BITS)
}

fn gcd(mut a: BigUint, mut b: BigUint, budget: &Budget) -> Option<BigUint> {
    while !b.is_zero() {
        if let (Some(a), Some(b)) = (a.to_u128(), b.to_u128()) {
            return Some(a.gcd(&b).into());
        }
        budget.spend(STEP + 12 * words(b.bits()) * words(a.bits().saturating_sub(b.bits())))?;
        a %= &b;
        std::mem::swap(&mut a, &mut b);
    }
    Some(a)
}
