//! Sets of problems: holding some out, finding the ones that two sets share, and the order of visits.

use super::{Problem, instruction::bare_text};
use crate::random::{Purpose, generator};
use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use std::collections::{HashMap, HashSet};

/// Splits `problems` into those to train on and `count` to evaluate on, each in the file's order. Only the problems'
/// text and the seed decide. Copies of one problem stay together, so a few more than `count` may be held out.
pub fn hold_out(problems: Vec<Problem>, count: usize, seed: u64) -> Result<(Vec<Problem>, Vec<Problem>)> {
    if count == 0 {
        return Ok((problems, Vec::new()));
    }
    let mut groups = copies(&problems);
    let different = groups.len();
    groups.shuffle(&mut generator(seed, Purpose::Holdout, 0, 0));
    let mut held: HashSet<usize> = HashSet::new();
    let mut passed_over = Vec::new();
    for group in groups {
        if held.len() + group.len() <= count { held.extend(group) } else { passed_over.push(group) }
    }
    if held.len() < count {
        held.extend(passed_over.into_iter().min_by_key(Vec::len).unwrap_or_default());
    }
    ensure!(
        held.len() < problems.len(),
        "holding out {count} leaves nothing to train on: there are {different} different problems"
    );
    let mut sides = (Vec::new(), Vec::new());
    for (index, problem) in problems.into_iter().enumerate() {
        if held.contains(&index) { sides.1.push(problem) } else { sides.0.push(problem) }
    }
    Ok(sides)
}

/// The indices of each different problem's copies, in order of first appearance.
fn copies(problems: &[Problem]) -> Vec<Vec<usize>> {
    let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, problem) in problems.iter().enumerate() {
        groups.entry(Identity::of(problem).words).or_default().push(index);
    }
    let mut groups: Vec<Vec<usize>> = groups.into_values().collect();
    groups.sort_unstable();
    groups
}

/// How many evaluation problems are also training problems, whatever their spacing, case and answer instruction.
pub fn overlap(training: &[Problem], evaluation: &[Problem]) -> usize {
    let mut trained: HashMap<String, HashSet<String>> = HashMap::new();
    for Identity { words, drawings } in training.iter().map(Identity::of) {
        trained.entry(words).or_default().insert(drawings);
    }
    let is_trained = |Identity { words, drawings }: &Identity| {
        trained.get(words).is_some_and(|known| drawings.is_empty() || known.contains("") || known.contains(drawings))
    };
    evaluation.iter().map(Identity::of).filter(is_trained).count()
}

/// What copies of one problem share. Some sets leave out a contest problem's `[asy]` drawings.
#[derive(Default)]
struct Identity {
    words: String,
    drawings: String,
}

impl Identity {
    fn of(problem: &Problem) -> Self {
        let mut identity = Self::default();
        for piece in bare_text(&problem.problem).split("[/asy]") {
            let (words, drawing) = piece.split_once("[asy]").unwrap_or((piece, ""));
            identity.words += words;
            identity.drawings += drawing;
        }
        identity
    }
}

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
