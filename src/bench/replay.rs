//! Replaying real completions, so that a benchmark has their uneven lengths and accepts the drafts that they would.

use crate::chat::plain_tokenizer;
use crate::ops::draw::{Drawn, Pick};
use crate::ops::heads::PAGE;
use crate::plan::SamplingLimits;
use crate::rollout::{CostModel, Counts, Request, Scheduler, TokenSource};
use anyhow::{Result, ensure};
use std::path::Path;
use uopsd_core::problems::{Completed, read_completions};
use uopsd_core::settings::SpeculativeTokens;

/// The first `rollouts` completions of `file`, each cut at `new_tokens`. `tokenizer` is a `tokenizer.json`, and
/// `vocabulary` the size of the model's.
pub fn requests(
    file: &Path,
    tokenizer: &Path,
    vocabulary: usize,
    mut rollouts: usize,
    new_tokens: usize,
) -> Result<Vec<Request>> {
    let (tokens_of, mut requests) = (plain_tokenizer(tokenizer, vocabulary)?, Vec::new());
    for Completed { problem, completions } in read_completions(file, &Default::default())? {
        let mut recorded =
            completions.iter().take(rollouts).map(|one| tokens_of(&one.text)).collect::<Result<Vec<_>>>()?;
        recorded.retain(|tokens| !tokens.is_empty());
        let Some(longest) = recorded.iter().map(Vec::len).max() else { continue };
        let prompt = tokens_of(&problem.problem)?;
        ensure!(!prompt.is_empty(), "problem {} of {} has no tokens", problem.id, file.display());
        rollouts -= recorded.len();
        let max_new_tokens = longest.min(new_tokens);
        requests.push(Request {
            prompt,
            rollouts: recorded.len(),
            max_new_tokens,
            source: TokenSource::Replayed(recorded),
        });
    }
    ensure!(!requests.is_empty(), "{} has no completion to replay", file.display());
    Ok(requests)
}

/// Takes replayed `requests` through the scheduler and the drafter, with no model and as if memory were no limit.
pub fn without_model(requests: &[Request], speculative_tokens: SpeculativeTokens) -> Result<Counts> {
    let sequences: usize = requests.iter().map(|request| request.rollouts).sum();
    let longest = requests.iter().map(|request| request.prompt.len() + request.max_new_tokens).max().unwrap_or(1);
    let decode_rows = sequences * (1 + speculative_tokens.most());
    let limits = SamplingLimits {
        pages: sequences * (longest / PAGE + 2),
        sequences,
        decode_rows,
        prefill_rows: longest,
        longest,
    };
    let (mut scheduler, mut counts) =
        (Scheduler::new(limits, speculative_tokens, CostModel::default(), &[]), Counts::default());
    requests.iter().try_for_each(|request| scheduler.add(request.clone()).map(drop))?;
    while let Some(batch) = scheduler.schedule() {
        let given = |pick: &Pick| match *pick {
            Pick::Given(token) => Drawn { token: token as f32, logprob: 0.0 },
            Pick::Sampled(_) | Pick::Greedy => unreachable!("the requests are replayed"),
        };
        counts.add(&batch);
        scheduler.collect(&batch, &Vec::from_iter(batch.picks.iter().map(given)))?;
    }
    Ok(Counts { drawn_tokens: scheduler.drawn_tokens, ..counts })
}
