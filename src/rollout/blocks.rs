//! The block manager: which pages of the KV cache are free, and how many block tables hold each of the others.

use crate::ops::paged_attention::BlockTable;

pub struct BlockManager {
    free: Vec<u32>,
    holders: Vec<u32>,
}

impl BlockManager {
    pub fn new(pages: usize) -> Self {
        Self { free: (0..pages as u32).rev().collect(), holders: vec![0; pages] }
    }

    pub fn free_pages(&self) -> usize {
        self.free.len()
    }

    /// Gives `table` the pages for `tokens` in all. If too few are free it gets none, and this is false.
    pub fn allocate(&mut self, table: &mut BlockTable, tokens: usize) -> bool {
        let missing = table.pages_for(tokens).saturating_sub(table.pages.len());
        let Some(left) = self.free.len().checked_sub(missing) else { return false };
        for page in self.free.drain(left..).rev() {
            self.holders[page as usize] = 1;
            table.pages.push(page);
        }
        true
    }

    /// A table that reads the pages of `prefix`, and gets pages of its own for what follows.
    pub fn fork(&mut self, prefix: &BlockTable) -> BlockTable {
        prefix.pages.iter().for_each(|&page| self.holders[page as usize] += 1);
        prefix.clone()
    }

    pub fn is_forked(&self, prefix: &BlockTable) -> bool {
        prefix.pages.first().is_some_and(|&page| self.holders[page as usize] > 1)
    }

    /// Lets go of the pages that its first `tokens` do not need.
    pub fn truncate(&mut self, table: &mut BlockTable, tokens: usize) {
        let kept = table.pages_for(tokens).min(table.pages.len());
        for page in table.pages.drain(kept..).rev() {
            self.holders[page as usize] -= 1;
            self.free.extend((self.holders[page as usize] == 0).then_some(page));
        }
    }

    pub fn free(&mut self, table: &mut BlockTable) {
        self.truncate(table, 0);
    }
}
