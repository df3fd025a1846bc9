//! The limit on the work and the recursion that reading one answer may take. It counts steps, never time, so an
//! answer reads the same on every machine.

use std::cell::Cell;

/// In units of about one operation on a 64-bit word.
const WORK: u64 = 8_000_000;
/// What handling one token or one small number costs.
pub const STEP: u64 = 200;
pub const DEEPEST: usize = 32;

pub struct Budget {
    work: Cell<u64>,
    depth: Cell<usize>,
}

impl Budget {
    pub fn new() -> Self {
        Self { work: Cell::new(WORK), depth: Cell::new(0) }
    }

    /// After one refusal it refuses everything.
    pub fn spend(&self, work: u64) -> Option<()> {
        self.work.set(self.work.get().saturating_sub(work));
        (!self.is_spent()).then_some(())
    }

    pub fn is_spent(&self) -> bool {
        self.work.get() == 0
    }

    /// Runs `read`, which looks at `tokens` tokens, one level deeper.
    pub fn nested<T>(&self, tokens: usize, read: impl FnOnce() -> Option<T>) -> Option<T> {
        self.spend(STEP * tokens as u64)?;
        let depth = self.depth.get();
        if depth == DEEPEST {
            return None;
        }
        self.depth.set(depth + 1);
        let result = read();
        self.depth.set(depth);
        result
    }
}
