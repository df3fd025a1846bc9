//! How many rollouts are decoded at once, and how large their cache is.

use super::{Shortfall, Sizes};
use crate::ops::{decode_attention::Contexts, heads::PAGE};
use serde::Serialize;

/// Beyond these, a larger decode step or prefill is no cheaper for each token.
const MOST_ROWS: usize = 128;
const MOST_PREFILL_TOKENS: usize = 1024;
/// Most rollouts end early, so this many may run for each that has room to reach the limit.
const ROWS_PER_RESIDENT: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct SamplingLoad {
    pub prompts: usize,
    pub rollouts: usize,
    pub prompt_tokens: usize,
    pub new_tokens: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SamplingPlan {
    pub kv_pool_bytes: usize,
    pub activation_bytes: usize,
    pub pages: usize,
    /// Decoded at once, if their pages fit.
    pub rows: usize,
    /// How many of those fit at full length.
    pub resident_rows: usize,
    pub prefill_tokens: usize,
}

impl SamplingPlan {
    pub(super) fn bytes(&self) -> usize {
        self.kv_pool_bytes + self.activation_bytes
    }
}

/// The row count of the graph that decodes `rows` rows: rounded up, so that a graph lasts while rows finish.
pub fn graph_rows(rows: usize) -> usize {
    if rows <= 32 { rows.next_power_of_two() } else { rows.next_multiple_of(32) }
}

impl SamplingLoad {
    /// The pool passes `wanted_pages` only to give an eighth of the rows their full length.
    pub(super) fn plan(&self, sizes: &Sizes, room: usize, wanted_pages: usize) -> Result<SamplingPlan, Shortfall> {
        let (page_bytes, bindable_pages) = (2 * sizes.layers * sizes.key_page, sizes.binding / sizes.key_page);
        if self.prompt_tokens > sizes.bindable_tokens() || self.pages_for(1) > bindable_pages {
            return Err(Shortfall::Binding { tokens: self.prompt_tokens + self.new_tokens });
        }
        let spans = (self.pages_for(1) * PAGE).div_ceil(Contexts::span(sizes.heads));
        let partials = Contexts::scratch_bytes(sizes.heads, 1, spans);
        let bindable_rows = sizes.binding / sizes.logits.max(partials).max(sizes.widest);

        // Fewer rows and smaller prefills leave more for the pool.
        let (mut rows, mut prefill_tokens) = ((self.prompts * self.rollouts).min(MOST_ROWS), MOST_PREFILL_TOKENS);
        loop {
            prefill_tokens = prefill_tokens
                .min(sizes.bindable_tokens())
                .min(self.prompts * self.prompt_tokens)
                .max(self.prompt_tokens);
            let decode = graph_rows(rows) * (sizes.passing() + sizes.logits + partials);
            let prefill = prefill_tokens * (sizes.passing() + sizes.staging);
            // Only a later prompt is prefilled beside a live decode step.
            let activation_bytes = if self.prompts == 1 { decode.max(prefill) } else { decode + prefill };
            let least_pages = self.pages_for(rows.div_ceil(ROWS_PER_RESIDENT)).min(bindable_pages);
            let pages = self.pages_for(rows).min(wanted_pages.max(least_pages)).min(bindable_pages);
            let pages = pages.min(room.saturating_sub(activation_bytes) / page_bytes);
            if graph_rows(rows) <= bindable_rows && pages >= least_pages {
                let resident_rows = (1..=rows).take_while(|&rows| self.pages_for(rows) <= pages).count();
                return Ok(SamplingPlan {
                    kv_pool_bytes: pages * page_bytes,
                    activation_bytes,
                    pages,
                    rows,
                    resident_rows,
                    prefill_tokens,
                });
            }
            if rows == 1 && prefill_tokens == self.prompt_tokens {
                return Err(Shortfall::Memory);
            }
            (rows, prefill_tokens) = (rows.div_ceil(2), prefill_tokens / 2);
        }
    }

    /// For `rows` consecutive rollouts at full length, and every prompt that they may span.
    fn pages_for(&self, rows: usize) -> usize {
        let prompts = (1 + (rows - 1).div_ceil(self.rollouts)).min(self.prompts);
        prompts * (self.prompt_tokens - 1).div_ceil(PAGE) + rows * self.new_tokens.div_ceil(PAGE)
    }
}
