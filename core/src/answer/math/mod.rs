//! The arithmetic behind comparing answers: exact where it can be, and otherwise with a known error.

mod approximate;
mod exact;
mod functions;
mod number;
mod rational;
mod scalar;

pub use functions::Function;
pub use number::Number;
pub use scalar::Scalar;
