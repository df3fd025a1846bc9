//! How many rollouts are decoded at once, and how large their KV cache is.

use super::{Shortfall, Sizes, Workload};
use crate::ops::{cache::CacheFormat, heads::PAGE, paged_attention::Contexts};
use serde::Serialize;

/// The row counts of recorded decode passes.
pub const ROW_BUCKETS: [usize; 10] = [1, 4, 8, 16, 32, 64, 96, 128, 192, 256];
/// Beyond these, a larger decode pass or prefill is no cheaper for each token.
const MOST_SEQUENCES: usize = 128;
const MOST_PREFILL_ROWS: usize = 1024;
const FEWEST_PREFILL_ROWS: usize = 16;
/// What a preempted sequence may prefill at a time, where the prompts alone would need less.
const RESUMING_ROWS: usize = 256;
/// Most rollouts end early, so this many may run for each that has room to reach the limit.
const SEQUENCES_PER_RESIDENT: usize = 8;
/// Room after a rollout's limit for a closing cue and its answer.
pub const CLOSING_TOKENS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct SamplingLoad {
    pub prompts: usize,
    pub rollouts: usize,
    pub prompt_tokens: usize,
    pub new_tokens: usize,
}

/// What the scheduler keeps to.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SamplingLimits {
    pub pages: usize,
    /// Decoded at once, if their pages fit.
    #[serde(rename = "rows")]
    pub sequences: usize,
    /// In one pass, with drafts.
    pub decode_rows: usize,
    #[serde(rename = "prefill_tokens")]
    pub prefill_rows: usize,
    /// The most tokens in a sequence, with its prompt.
    pub longest: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SamplingPlan {
    pub kv_cache: CacheFormat,
    #[serde(rename = "kv_pool_bytes")]
    pub kv_cache_bytes: usize,
    pub activation_bytes: usize,
    /// How many sequences fit at full length.
    #[serde(rename = "resident_rows")]
    pub resident_sequences: usize,
    #[serde(flatten)]
    pub limits: SamplingLimits,
}

impl SamplingLimits {
    /// The longest completion of a prompt of this many tokens.
    pub fn room_after(&self, prompt_tokens: usize) -> usize {
        let own_pages = self.pages.saturating_sub((prompt_tokens - 1).div_ceil(PAGE));
        self.longest.saturating_sub(prompt_tokens).min(own_pages * PAGE)
    }
}

impl SamplingPlan {
    pub(super) fn bytes(&self) -> usize {
        self.kv_cache_bytes + self.activation_bytes
    }
}

/// The rows of the recorded pass that takes `rows`.
pub fn row_bucket(rows: usize) -> usize {
    ROW_BUCKETS.into_iter().find(|&bucket| bucket >= rows).unwrap_or(rows)
}

impl SamplingLoad {
    /// The cache passes `wanted_pages` only to give an eighth of the sequences their full length.
    pub(super) fn plan(
        &self,
        workload: &Workload,
        sizes: &Sizes,
        kv_cache: CacheFormat,
        room: usize,
        wanted_pages: usize,
    ) -> Result<SamplingPlan, Shortfall> {
        let load =
            Self { new_tokens: self.new_tokens + usize::from(workload.forces_answers) * CLOSING_TOKENS, ..*self };
        let (longest, key_page) = ((load.prompt_tokens + load.new_tokens).min(sizes.context), sizes.key_page(kv_cache));
        let (page_bytes, bindable_pages) = (2 * sizes.layers * key_page, sizes.binding / key_page);
        if load.pages_for(1) > bindable_pages {
            return Err(Shortfall::Binding { tokens: longest });
        }
        let partials = |rows| Contexts::scratch_bytes(sizes.heads, rows, longest);
        let is_bindable = |rows, widest: usize| partials(rows).max(rows * widest.max(sizes.widest)) <= sizes.binding;

        // Fewer sequences and smaller prefills leave more for the cache.
        let (mut sequences, mut prefill_rows) = ((load.prompts * load.rollouts).min(MOST_SEQUENCES), MOST_PREFILL_ROWS);
        loop {
            prefill_rows = prefill_rows.min(load.new_tokens.min(RESUMING_ROWS).max(load.prompts * load.prompt_tokens));
            while prefill_rows > 1 && !is_bindable(prefill_rows, 0) {
                prefill_rows /= 2;
            }
            let wanted_rows = row_bucket(sequences * (1 + workload.speculative_tokens));
            let decode_rows =
                ROW_BUCKETS.into_iter().rfind(|&rows| rows <= wanted_rows && is_bindable(rows, sizes.logits));
            let decode_rows = decode_rows.ok_or(Shortfall::Binding { tokens: longest })?;
            let decode = decode_rows * (sizes.passing() + sizes.logits + sizes.staging) + partials(decode_rows);
            let activation_bytes = decode + prefill_rows * (sizes.passing() + sizes.staging) + partials(prefill_rows);

            let least_pages = load.pages_for(sequences.div_ceil(SEQUENCES_PER_RESIDENT)).min(bindable_pages);
            let pages = load.pages_for(sequences).min(wanted_pages.max(least_pages)).min(bindable_pages);
            let pages = pages.min(room.saturating_sub(activation_bytes) / page_bytes);
            if sequences <= decode_rows && pages >= least_pages {
                return Ok(SamplingPlan {
                    kv_cache,
                    kv_cache_bytes: pages * page_bytes,
                    activation_bytes,
                    resident_sequences: (1..=sequences).take_while(|&count| load.pages_for(count) <= pages).count(),
                    limits: SamplingLimits { pages, sequences, decode_rows, prefill_rows, longest },
                });
            }
            if sequences == 1 && prefill_rows <= FEWEST_PREFILL_ROWS {
                return Err(Shortfall::Memory);
            }
            (sequences, prefill_rows) = (sequences.div_ceil(2), (prefill_rows / 2).max(FEWEST_PREFILL_ROWS));
        }
    }

    /// For `count` consecutive rollouts at full length, and every prompt that they may span.
    fn pages_for(&self, count: usize) -> usize {
        let prompts = (1 + (count - 1).div_ceil(self.rollouts)).min(self.prompts);
        prompts * (self.prompt_tokens - 1).div_ceil(PAGE) + count * self.new_tokens.div_ceil(PAGE)
    }
}
