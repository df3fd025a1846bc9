//! Keeping training and evaluation problems apart: holding some out, and finding the ones that two sets share.

use super::{Problem, instruction::bare_text};
use crate::random::{Purpose, generator};
use anyhow::{Result, ensure};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::num::ParseIntError;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The problems to train on and those held out, each in the file's order.
pub type Sides = (Vec<Problem>, Vec<Problem>);

/// What copies of one problem share, whatever their spacing, case and answer instruction. Stored runs depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ProblemKey {
    words: u64,
    /// Some sets leave out a contest problem's `[asy]` drawings.
    drawings: Option<u64>,
}

impl ProblemKey {
    pub fn of(problem: &Problem) -> Self {
        let (mut words, mut drawings) = (String::new(), String::new());
        for piece in bare_text(&problem.problem).split("[/asy]") {
            let (before, drawing) = piece.split_once("[asy]").unwrap_or((piece, ""));
            words += before;
            drawings += drawing;
        }
        let drawings = (!drawings.is_empty()).then(|| xxh3_64(drawings.as_bytes()));
        Self { words: xxh3_64(words.as_bytes()), drawings }
    }

    pub fn of_each(problems: &[Problem]) -> Vec<Self> {
        problems.iter().map(Self::of).collect()
    }
}

impl From<ProblemKey> for String {
    fn from(ProblemKey { words, drawings }: ProblemKey) -> Self {
        drawings.map_or(format!("{words:016x}"), |drawings| format!("{words:016x}-{drawings:016x}"))
    }
}

impl TryFrom<String> for ProblemKey {
    type Error = ParseIntError;

    fn try_from(text: String) -> Result<Self, ParseIntError> {
        let mut hashes = text.split('-').map(|hash| u64::from_str_radix(hash, 16));
        Ok(Self { words: hashes.next().expect("a split has a first part")?, drawings: hashes.next().transpose()? })
    }
}

/// Sets `count` problems aside. Only their text and the seed decide, and not their order. Copies of one problem stay
/// together, so a few more than `count` may be held out.
pub fn hold_out(problems: Vec<Problem>, count: usize, seed: u64) -> Result<Sides> {
    hold_out_avoiding(problems, count, seed, &[])
}

/// As [`hold_out`], but it takes problems that were `trained` on before only when there are no others.
pub fn hold_out_avoiding(problems: Vec<Problem>, count: usize, seed: u64, trained: &[ProblemKey]) -> Result<Sides> {
    let (mut groups, trained) = (copies(&problems), words_of(trained));
    groups.sort_by_cached_key(|(words, _)| xxh3_64_with_seed(&words.to_le_bytes(), seed));
    let untrained = || groups.iter().filter(|(words, _)| !trained.contains(words)).cloned();
    if untrained().map(|(_, group)| group.len()).sum::<usize>() >= count {
        groups = untrained().collect();
    } else {
        groups.sort_by_key(|(words, _)| trained.contains(words));
    }
    take_first(problems, groups, count)
}

/// The split of uopsd 0.2.0, which depends on the file's order. Its runs keep it.
pub fn hold_out_by_position(problems: Vec<Problem>, count: usize) -> Result<Sides> {
    let mut groups = copies(&problems);
    groups.shuffle(&mut generator(0, Purpose::Holdout, 0, 0));
    take_first(problems, groups, count)
}

/// Repeats an earlier split, wherever its `held` problems now stand.
pub fn hold_out_again(problems: Vec<Problem>, held: &[ProblemKey]) -> Result<Sides> {
    let keys = ProblemKey::of_each(&problems);
    let (present, wanted) = (words_of(&keys), words_of(held));
    let missing = held.iter().filter(|key| !present.contains(&key.words)).count();
    ensure!(missing == 0, "it lacks {missing} of the {} problems that were held out", held.len());
    Ok(sides(problems, |index| wanted.contains(&keys[index].words)))
}

/// Each different problem's words, and the indices of its copies, in order of first appearance.
fn copies(problems: &[Problem]) -> Vec<(u64, Vec<usize>)> {
    let mut groups: HashMap<u64, Vec<usize>> = HashMap::new();
    for (index, problem) in problems.iter().enumerate() {
        groups.entry(ProblemKey::of(problem).words).or_default().push(index);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_unstable_by_key(|(_, group)| group[0]);
    groups
}

fn take_first(problems: Vec<Problem>, groups: Vec<(u64, Vec<usize>)>, count: usize) -> Result<Sides> {
    let different = groups.len();
    let mut held: HashSet<usize> = HashSet::new();
    let mut passed_over = Vec::new();
    for (_, group) in groups {
        if held.len() + group.len() <= count { held.extend(group) } else { passed_over.push(group) }
    }
    if held.len() < count {
        held.extend(passed_over.into_iter().min_by_key(Vec::len).unwrap_or_default());
    }
    ensure!(
        count == 0 || held.len() < problems.len(),
        "holding out {count} leaves nothing to train on: there are {different} different problems"
    );
    Ok(sides(problems, |index| held.contains(&index)))
}

fn sides(problems: Vec<Problem>, is_held: impl Fn(usize) -> bool) -> Sides {
    let (mut training, mut held) = Sides::default();
    for (index, problem) in problems.into_iter().enumerate() {
        if is_held(index) { held.push(problem) } else { training.push(problem) }
    }
    (training, held)
}

fn words_of(keys: &[ProblemKey]) -> HashSet<u64> {
    keys.iter().map(|key| key.words).collect()
}

/// How many evaluation problems are also training problems.
pub fn overlap(training: &[Problem], evaluation: &[Problem]) -> usize {
    overlap_with(&ProblemKey::of_each(training), evaluation)
}

/// As [`overlap`], for training problems of which only the keys are left.
pub fn overlap_with(training: &[ProblemKey], evaluation: &[Problem]) -> usize {
    let mut trained: HashMap<u64, HashSet<Option<u64>>> = HashMap::new();
    for key in training {
        trained.entry(key.words).or_default().insert(key.drawings);
    }
    let is_trained = |ProblemKey { words, drawings }: &ProblemKey| {
        trained.get(words).is_some_and(|known| drawings.is_none() || known.contains(&None) || known.contains(drawings))
    };
    evaluation.iter().map(ProblemKey::of).filter(is_trained).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(numbers: impl IntoIterator<Item = usize>) -> Vec<Problem> {
        numbers.into_iter().map(|number| Problem { problem: format!("Add {number}"), ..Problem::default() }).collect()
    }

    #[test]
    fn the_order_and_the_other_problems_do_not_decide() {
        let (training, held) = hold_out(numbered(0..100), 10, 0).unwrap();
        let reversed = hold_out(numbered((0..100).rev()), 10, 0).unwrap().1;
        assert!(held.iter().eq(reversed.iter().rev()));
        assert_eq!(hold_out([&training[30..], &held].concat(), 10, 0).unwrap().1, held);
    }

    #[test]
    fn a_split_is_repeated_in_a_longer_file_or_refused() {
        let held = hold_out(numbered(0..100), 10, 0).unwrap().1;
        let keys = ProblemKey::of_each(&held);
        assert_eq!(hold_out_again(numbered(0..1000), &keys).unwrap().1, held);
        assert!(hold_out_again(held[1..].to_vec(), &keys).unwrap_err().to_string().contains("1 of the 10"));
    }

    #[test]
    fn trained_problems_are_held_out_last() {
        let trained = ProblemKey::of_each(&numbered(0..95));
        let shared =
            |count| overlap_with(&trained, &hold_out_avoiding(numbered(0..100), count, 0, &trained).unwrap().1);
        assert_eq!([shared(3), shared(5), shared(8)], [0, 0, 3]);
    }

    #[test]
    fn keys_stay_as_runs_have_stored_them() {
        let problem = Problem { problem: "Problem: Find X. [asy] a [/asy]".into(), ..Problem::default() };
        let (key, stored) = (ProblemKey::of(&problem), format!("{:016x}-{:016x}", xxh3_64(b"findx."), xxh3_64(b"a")));
        assert_eq!((String::from(key), ProblemKey::try_from(stored.clone())), (stored, Ok(key)));
    }
}
