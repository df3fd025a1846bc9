//! Complex floating-point numbers that carry a bound on their error. An operation gives `None` where it would
//! overflow, underflow or lose an operand, since different answers would then look alike.

use num_complex::Complex64;

/// What one operation may add, relative to its result.
const ROUNDING: f64 = 2.0 * f64::EPSILON;
/// A value counts as told apart from an error when it is this many times as large.
const MARGIN: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub struct Approximate {
    pub value: Complex64,
    pub error: f64,
}

impl Approximate {
    pub fn new(mut value: Complex64, error: f64) -> Option<Self> {
        // Noise, or the sign of a zero, must not choose the side of a branch cut.
        if value.im.abs() <= error {
            value.im = 0.0;
        }
        (value.norm().is_finite() && error.is_finite()).then_some(Self { value, error })
    }

    fn rounded(value: Complex64, error: f64) -> Option<Self> {
        Self::new(value, error + ROUNDING * value.norm())
    }

    pub fn real(self) -> Option<f64> {
        (self.value.im == 0.0).then_some(self.value.re)
    }

    pub fn is_clear_of_zero(self) -> bool {
        self.value.norm() > MARGIN * self.error
    }

    /// As `\sin\pi` is.
    pub fn is_zero(self) -> bool {
        self.value.norm() <= self.error && self.error < 1e-12
    }

    /// Whether ten digits are left.
    pub fn is_precise(self) -> bool {
        self.error < 1e-10 * self.value.norm()
    }

    pub fn same(self, other: Self) -> bool {
        (self.value - other.value).l1_norm() <= 2.0 * (self.error + other.error)
    }

    pub fn negated(self) -> Self {
        Self { value: Complex64::ZERO - self.value, ..self }
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let total = Self::rounded(self.value + other.value, self.error + other.error)?;
        let is_lost = |term: Self| term.is_clear_of_zero() && term.value.norm() < MARGIN * total.error;
        (!is_lost(self) && !is_lost(other)).then_some(total)
    }

    pub fn times(self, other: Self) -> Option<Self> {
        let (a, b) = (self.value.norm(), other.value.norm());
        let error = a * other.error + b * self.error + self.error * other.error;
        Self::rounded(self.value * other.value, error).filter(|_| a == 0.0 || b == 0.0 || (a * b).is_normal())
    }

    pub fn inverse(self) -> Option<Self> {
        self.is_clear_of_zero().then(|| self.through(Complex64::finv))?
    }

    pub fn exp(self) -> Option<Self> {
        self.through(Complex64::exp).filter(|result| result.value.norm().is_normal())
    }

    pub fn ln(self) -> Option<Self> {
        self.is_clear_of_zero().then(|| self.through(Complex64::ln))?
    }

    pub fn abs(self) -> Option<Self> {
        Self::rounded(self.value.norm().into(), self.error)
    }

    pub fn through_real(self, function: fn(f64) -> f64) -> Option<Self> {
        self.real()?;
        self.through(|value| function(value.re).into())
    }

    /// The new error is how far the result moves when the argument moves by the old one.
    fn through(self, function: impl Fn(Complex64) -> Complex64) -> Option<Self> {
        let result = function(self.value);
        let moved = |shift: f64| (function(self.value + shift) - result).norm();
        Self::rounded(result, moved(self.error).max(moved(-self.error)))
    }
}
