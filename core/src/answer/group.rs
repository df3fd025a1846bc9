//! Sorting answers into groups that vote together.

use super::AnswerKey;
use std::collections::HashMap;

/// A group number for each key, counted from 0 by first appearance. The partition does not depend on the keys' order.
pub fn group(keys: &[AnswerKey]) -> Vec<usize> {
    let mut numbers = HashMap::new();
    keys.iter()
        .map(|key| {
            let next = numbers.len();
            *numbers.entry(key).or_insert(next)
        })
        .collect()
}
