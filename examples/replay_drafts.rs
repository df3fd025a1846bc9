//! What speculative decoding saves on real completions, counted with no model: eight problems at a time go through the
//! scheduler, and a draft is accepted for as long as it equals what the rollout really wrote.
//!
//!     cargo run --release --example replay_drafts -- COMPLETIONS.jsonl TOKENIZER.json [NEW_TOKENS]

use anyhow::{Context, Result};
use std::time::Instant;
use uopsd::bench::replay;
use uopsd::core::settings::SpeculativeTokens;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (file, tokenizer) = arguments.next().zip(arguments.next()).context("give completions and a tokenizer")?;
    let new_tokens = arguments.next().map_or(Ok(usize::MAX), |limit| limit.parse())?;
    let requests = replay::requests(file.as_ref(), tokenizer.as_ref(), u32::MAX as usize, usize::MAX, new_tokens)?;
    for drafts in [0, 3, 7] {
        let (started, mut totals) = (Instant::now(), [0.0; 3]);
        for step in requests.chunks(8) {
            let counts = replay::without_model(step, SpeculativeTokens::UpTo(drafts))?;
            let added = [counts.drawn_tokens, counts.decode_steps, counts.decode_rows];
            totals.iter_mut().zip(added).for_each(|(total, count)| *total += count as f64);
        }
        let [tokens, steps, rows] = totals;
        println!(
            "up to {drafts} drafts: {:.2} tokens a step, for {:.2}× the arithmetic; the host takes {:.2} µs a token",
            tokens / steps,
            rows / tokens,
            1e6 * started.elapsed().as_secs_f64() / tokens
        );
    }
    Ok(())
}
