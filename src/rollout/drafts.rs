//! Drafts for speculative decoding: what followed the same n-gram before.
//!
//! Three scopes each predict from their longest match, and the likeliest prediction is drafted. How likely one is
//! depends on the model and the temperature, so it is counted as tokens are drawn.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// The n-gram lengths, each with a doubt that is added to the count of what has followed it.
const ORDERS: [(usize, f32); 6] = [(1, 3.5), (2, 1.5), (3, 0.9), (5, 0.55), (9, 0.3), (20, 0.1)];
const LONGEST: usize = ORDERS[ORDERS.len() - 1].0;
/// Counts from here on are alike to the calibration.
const MANY: usize = 4;
/// How many predictions the doubts count for, against those that have been checked.
const PRIOR_WEIGHT: f32 = 16.0;
/// The n-grams of all groups are forgotten at this many, which bounds their memory.
const MOST_COMMON_NGRAMS: usize = 400_000;

#[derive(Clone, Copy, Debug)]
pub struct Draft {
    pub token: u32,
    /// That it is accepted, along with all drafts before it.
    pub chance: f32,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// One rollout's own tokens.
    Rollout,
    /// The prompt and all its rollouts.
    Group,
    /// The rollouts of every prompt, which share their phrases.
    Common,
}

const SCOPES: [Scope; 3] = [Scope::Rollout, Scope::Group, Scope::Common];

impl Scope {
    /// How many of `ORDERS` it keeps. Longer matches are too rare outside the group, or are found in it too.
    fn orders(self) -> usize {
        if self == Self::Group { ORDERS.len() } else { 4 }
    }
}

/// What followed each n-gram. They are keyed by a hash alone, as a collision only costs a draft.
#[derive(Default)]
pub struct NGrams(HashMap<u64, Followers, BuildHasherDefault<Prehashed>>);

#[derive(Clone, Copy, Default)]
struct Followers {
    /// The commonest two, as tokens and counts.
    leaders: [(u32, u32); 2],
    total: u32,
}

/// A scope's longest match: its index in `ORDERS`, and what followed it.
type Match = Option<(usize, Followers)>;

pub struct Drafter {
    common: NGrams,
    /// For each kind of prediction, how many were right and how many were checked.
    calibration: Vec<[f32; 2]>,
}

struct Prediction {
    token: u32,
    kind: usize,
    prior: f32,
}

impl NGrams {
    /// A new group's.
    pub fn of_prompt(prompt: &[u32]) -> Self {
        let mut ngrams = Self::default();
        for (length, &token) in prompt.iter().enumerate() {
            ngrams.add(Hashes::of(&prompt[..length]).keys(Scope::Group, 0), token);
        }
        ngrams
    }

    fn longest_match(&self, keys: impl Iterator<Item = u64>) -> Match {
        keys.map_while(|key| self.0.get(&key).copied()).enumerate().last()
    }

    /// Returns the longest match as it was before.
    fn add(&mut self, keys: impl Iterator<Item = u64>, token: u32) -> Match {
        let mut longest = None;
        for (order, key) in keys.enumerate() {
            let followers = self.0.entry(key).or_default();
            longest = (followers.total > 0).then_some((order, *followers)).or(longest);
            followers.add(token);
        }
        longest
    }
}

impl Default for Drafter {
    fn default() -> Self {
        Self { common: NGrams::default(), calibration: vec![[0.0; 2]; SCOPES.len() * ORDERS.len() * MANY * MANY * 3] }
    }
}

impl Drafter {
    /// Notes that `token` followed `context` in one of `group`'s rollouts, and whether that was predicted.
    pub fn learn(&mut self, group: &mut NGrams, rollout: usize, context: &[u32], token: u32) {
        if self.common.0.len() >= MOST_COMMON_NGRAMS {
            self.common.0.clear();
        }
        let hashes = Hashes::of(context);
        let matches = SCOPES.map(|scope| {
            let ngrams = if scope == Scope::Common { &mut self.common } else { &mut *group };
            ngrams.add(hashes.keys(scope, rollout), token)
        });
        for prediction in predictions(&matches) {
            let [right, checked] = &mut self.calibration[prediction.kind];
            *right += f32::from(prediction.token == token);
            *checked += 1.0;
        }
    }

    /// The likeliest continuation of `context`, for as long as it has `least_chance`.
    pub fn propose(
        &self,
        group: &NGrams,
        rollout: usize,
        context: &[u32],
        most: usize,
        least_chance: f32,
    ) -> Vec<Draft> {
        let mut context = context[context.len().saturating_sub(LONGEST)..].to_vec();
        let (mut drafts, mut chance) = (Vec::new(), 1.0);
        while drafts.len() < most {
            let hashes = Hashes::of(&context);
            let matches = SCOPES.map(|scope| {
                (if scope == Scope::Common { &self.common } else { group }).longest_match(hashes.keys(scope, rollout))
            });
            let candidates = predictions(&matches).map(|Prediction { token, kind, prior }| {
                let [right, checked] = self.calibration[kind];
                Draft { token, chance: chance * (right + PRIOR_WEIGHT * prior) / (checked + PRIOR_WEIGHT) }
            });
            let best = candidates.max_by(|left, right| left.chance.total_cmp(&right.chance));
            let Some(draft) = best.filter(|draft| draft.chance >= least_chance) else { break };
            chance = draft.chance;
            context.push(draft.token);
            drafts.push(draft);
        }
        drafts
    }
}

fn predictions(matches: &[Match; SCOPES.len()]) -> impl Iterator<Item = Prediction> {
    SCOPES.into_iter().zip(matches).filter_map(|(scope, found)| {
        let (order, Followers { leaders: [(token, count), _], total }) = (*found)?;
        let rivals = matches.iter().flatten().filter(|(_, other)| other.leaders[0].0 != token);
        // Another scope predicts otherwise: from no match, from one no longer, or from a longer one.
        let dispute = rivals.map(|&(other_order, _)| 1 + usize::from(other_order > order)).max().unwrap_or(0);
        let [hits, misses] = [count - 1, total - count].map(|count| (count as usize).min(MANY - 1));
        let doubt = ORDERS[order].1 * if scope == Scope::Common { 2.0 } else { 1.0 };
        Some(Prediction {
            token,
            kind: (((scope as usize * ORDERS.len() + order) * MANY + hits) * MANY + misses) * 3 + dispute,
            prior: [1.0, 0.8, 0.5][dispute] * count as f32 / (total as f32 + doubt),
        })
    })
}

impl Followers {
    /// Among equals the latest leads.
    fn add(&mut self, token: u32) {
        let [first, second] = &mut self.leaders;
        self.total += 1;
        if first.0 == token {
            first.1 += 1;
            return;
        }
        *second = (token, if second.0 == token { second.1 + 1 } else { 1 });
        if second.1 >= first.1 {
            std::mem::swap(first, second);
        }
    }
}

/// Of the n-grams that end a context, shortest first.
struct Hashes {
    all: [u64; ORDERS.len()],
    count: usize,
}

impl Hashes {
    fn of(context: &[u32]) -> Self {
        let (mut hashes, mut hash) = (Self { all: [0; ORDERS.len()], count: 0 }, 0);
        for (length, &token) in (1..=LONGEST).zip(context.iter().rev()) {
            hash = mixed(hash, token.into());
            if length == ORDERS[hashes.count].0 {
                hashes.all[hashes.count] = hash;
                hashes.count += 1;
            }
        }
        hashes
    }

    /// A rollout's own n-grams lie among its group's, under keys of their own.
    fn keys(&self, scope: Scope, rollout: usize) -> impl Iterator<Item = u64> {
        let salt = if scope == Scope::Rollout { mixed(0, rollout as u64) } else { 0 };
        self.all[..self.count.min(scope.orders())].iter().map(move |hash| hash ^ salt.rotate_left(32))
    }
}

fn mixed(hash: u64, value: u64) -> u64 {
    (hash ^ (value + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

#[derive(Default)]
struct Prehashed(u64);

impl Hasher for Prehashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("only hashes are keys")
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens_of(drafts: Vec<Draft>) -> Vec<u32> {
        drafts.into_iter().map(|draft| draft.token).collect()
    }

    #[test]
    fn drafts_come_from_the_prompt_and_from_siblings() {
        let (mut drafter, mut group) = (Drafter::default(), NGrams::of_prompt(&[1, 2, 3, 4, 5, 6]));
        assert_eq!(tokens_of(drafter.propose(&group, 0, &[9, 1, 2, 3], 7, 0.0)), [4, 5, 6]);
        let sibling = [7, 8, 9, 10, 11];
        (1..sibling.len()).for_each(|at| drafter.learn(&mut group, 1, &sibling[..at], sibling[at]));
        assert_eq!(tokens_of(drafter.propose(&group, 0, &[7, 8], 2, 0.0)), [9, 10]);
        assert_eq!(tokens_of(drafter.propose(&group, 0, &[12], 7, 0.0)), [0; 0]);
    }

    #[test]
    fn predictions_that_keep_failing_lose_their_chance() {
        let (mut drafter, mut group) = (Drafter::default(), NGrams::of_prompt(&Vec::from_iter(0..400)));
        let chance = |drafter: &Drafter, group: &NGrams| drafter.propose(group, 0, &[397, 398], 1, 0.0)[0].chance;
        let before = chance(&drafter, &group);
        (0..100).for_each(|at| drafter.learn(&mut group, 0, &[3 * at, 3 * at + 1], 999));
        assert!(chance(&drafter, &group) < before / 5.0);
    }
}
