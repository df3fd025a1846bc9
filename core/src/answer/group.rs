//! Sorting answers into groups that vote together.

use super::AnswerKey;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// A group number for each key, counted from 0 by first appearance.
///
/// Every two members of a group are equal, so `50%` never unites `50` with `0.5`. The partition does not depend on
/// the keys' order: spellings are placed from the most frequent down, each in the first group that it fits.
pub fn group(keys: &[AnswerKey]) -> Vec<usize> {
    let mut places: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (place, key) in keys.iter().enumerate() {
        places.entry(&key.tidied).or_default().push(place);
    }
    let mut spellings: Vec<Vec<usize>> = places.into_values().collect();
    spellings.sort_by_key(|places| Reverse(places.len()));

    let mut groups: Vec<Vec<&AnswerKey>> = Vec::new();
    let mut group_at = vec![0; keys.len()];
    for places in spellings {
        let key = &keys[places[0]];
        let fitting = groups.iter().position(|members| members.iter().all(|member| *member == key));
        let group = fitting.unwrap_or_else(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[group].push(key);
        places.into_iter().for_each(|place| group_at[place] = group);
    }

    let mut numbers = HashMap::new();
    let renumber = |group| {
        let next = numbers.len();
        *numbers.entry(group).or_insert(next)
    };
    group_at.into_iter().map(renumber).collect()
}
