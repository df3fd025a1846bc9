//! Every random choice is a function of the seed and of where it is made, never of what ran before.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

/// What a generator is for. Stored runs depend on these numbers.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Adapter = 1,
    Shuffle = 2,
    Rollouts = 3,
    Vote = 4,
    EvalRollouts = 5,
    Holdout = 6,
    Selection = 7,
}

/// The generator for one purpose at one step (or epoch) and one problem.
pub fn generator(seed: u64, purpose: Purpose, step: usize, problem: usize) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(key(seed, purpose, step, problem))
}

/// That generator's key.
pub fn key(seed: u64, purpose: Purpose, step: usize, problem: usize) -> [u8; 32] {
    let mut key = [0; 32];
    for (bytes, word) in key.chunks_mut(8).zip([seed, purpose as u64, step as u64, problem as u64]) {
        bytes.copy_from_slice(&word.to_le_bytes());
    }
    key
}

/// The number in [0, 1) that draws the token at one position of one rollout.
pub fn uniform(key: [u8; 32], rollout: usize, position: usize) -> f32 {
    let mut generator = ChaCha8Rng::from_seed(key);
    generator.set_stream(rollout as u64);
    generator.set_word_pos(position as u128);
    generator.random()
}
