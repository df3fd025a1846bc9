//! The order in which training visits problems.

use crate::random::{Purpose, generator};
use rand::seq::SliceRandom;

/// The indices of the problems that `step` (from 1) visits. Each epoch is a fresh shuffle of all `count`.
pub fn visited_at(step: usize, per_step: usize, count: usize, seed: u64) -> Vec<usize> {
    let first = (step - 1) * per_step;
    let epochs = (first / count..).flat_map(|epoch| {
        let mut order: Vec<usize> = (0..count).collect();
        order.shuffle(&mut generator(seed, Purpose::Shuffle, epoch, 0));
        order
    });
    epochs.skip(first % count).take(per_step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_epoch_visits_every_problem_once() {
        let visits: Vec<usize> = (1..=5).flat_map(|step| visited_at(step, 4, 10, 3)).collect();
        assert_ne!(visits[..10], visits[10..]);
        for epoch in visits.chunks(10) {
            let mut sorted = epoch.to_vec();
            sorted.sort();
            assert_eq!(sorted, Vec::from_iter(0..10));
        }
    }
}
