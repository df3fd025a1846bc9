//! Following run folders from worker threads. The screens see only what these publish.

pub mod index;
pub mod summary;
pub mod tally;
