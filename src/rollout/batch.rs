//! What one forward pass is given: some tokens of each of several sequences, laid end to end.

use super::SequenceId;
use crate::ops::draw::Pick;
use crate::ops::paged_attention::{BlockTable, Context};

#[derive(Clone, Default)]
pub struct Batch {
    /// One for each row.
    pub tokens: Vec<u32>,
    pub contexts: Vec<Context>,
    /// For a decode pass, one for each row. A prefill draws nothing.
    pub picks: Vec<Pick>,
    /// For a decode pass, one for each context.
    pub sequences: Vec<SequenceId>,
}

impl Batch {
    pub fn is_prefill(&self) -> bool {
        self.picks.is_empty()
    }

    /// Adds a row for each of `tokens`, of which the first is at index `first` of its sequence.
    pub(super) fn push(&mut self, table: &BlockTable, first: usize, tokens: &[u32]) {
        self.contexts.push(Context { table: table.clone(), tokens: first..first + tokens.len() });
        self.tokens.extend(tokens);
    }

    /// The tokens of its longest context.
    pub(super) fn longest(&self) -> usize {
        self.contexts.iter().map(|context| context.tokens.end).max().unwrap_or(1)
    }
}
