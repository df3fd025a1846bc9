//! Counting answers. A tally knows nothing of rollouts, golds or training.

use crate::answer::{self, AnswerKey};
use rand::{Rng, seq::IndexedRandom};

pub struct Tally {
    /// The indices of each set of equivalent answers, in the order of their first.
    pub groups: Vec<Vec<usize>>,
    /// With those who gave no answer.
    pub voters: usize,
}

impl Tally {
    pub fn of<'a>(answers: impl ExactSizeIterator<Item = Option<&'a str>>) -> Self {
        let voters = answers.len();
        let (answering, keys): (Vec<usize>, Vec<AnswerKey>) =
            answers.enumerate().filter_map(|(index, answer)| Some((index, AnswerKey::of(answer?)))).unzip();
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, group) in answering.into_iter().zip(answer::group(&keys)) {
            groups.resize(groups.len().max(group + 1), Vec::new());
            groups[group].push(index);
        }
        Self { groups, voters }
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.groups.iter().map(Vec::len).collect()
    }

    /// The members of the largest group, or of a random one among several. Empty if there is no answer.
    pub fn winners(&self, ties: &mut impl Rng) -> &[usize] {
        let largest = self.groups.iter().map(Vec::len).max();
        let leaders = Vec::from_iter(self.groups.iter().filter(|members| Some(members.len()) == largest));
        leaders.choose(ties).map_or(&[], |members| members)
    }

    /// Whether all have answered, and alike.
    pub fn all_agree(&self) -> bool {
        self.sizes() == [self.voters]
    }
}
