//! The scheduler and the drafter, with a stand-in for the model that checks what the cache would hold.

use crate::{Need, Suite, fixtures, register};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use std::collections::{BTreeMap, VecDeque};
use uopsd::bench::replay;
use uopsd::core::settings::SpeculativeTokens::{self, Auto, UpTo};
use uopsd::ops::draw::{Drawn, Pick};
use uopsd::ops::heads::PAGE;
use uopsd::ops::paged_attention::Context;
use uopsd::plan::{ROW_BUCKETS, SamplingLimits};
use uopsd::rollout::{Batch, Completion, CostModel, Extension, Request, RequestId, Scheduler, SequenceId, TokenSource};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]): no_schedule_changes_a_rollout);
    register!(suite.add(&[Need::Data]): real_completions_accept_their_drafts);
}

const END: u32 = 0;

/// A model whose next token depends on all tokens before it, as it finds them in the cache.
struct Cache(Vec<u32>);

impl Cache {
    fn run(&mut self, batch: &Batch) -> Vec<Drawn> {
        let positions = batch.contexts.iter().flat_map(Context::positions);
        positions.zip(&batch.tokens).for_each(|(position, &token)| self.0[position.slot as usize] = token);
        let mut drawn = Vec::new();
        for Context { table, tokens } in batch.contexts.iter().filter(|_| !batch.is_prefill()) {
            let whole = Context { table: table.clone(), tokens: 0..tokens.end };
            let seen = Vec::from_iter(whole.positions().map(|position| self.0[position.slot as usize]));
            for index in tokens.clone() {
                let hash = seen[..=index].iter().fold(0, |hash, token| (hash * 31 + token + 1) % 9973);
                let token = match batch.picks[drawn.len()] {
                    Pick::Given(token) => token,
                    Pick::Sampled(uniform) if uniform < 0.01 => END,
                    Pick::Sampled(uniform) if uniform > 0.3 => 1 + seen[index] % 9,
                    Pick::Sampled(_) | Pick::Greedy => 1 + hash % 9,
                };
                drawn.push(Drawn { token: token as f32, logprob: -(hash as f32) });
            }
        }
        drawn
    }
}

#[derive(Default)]
struct Simulated {
    /// Each time that a sequence finished.
    results: BTreeMap<SequenceId, Vec<Completion>>,
    prefilled: usize,
    preemptions: usize,
    overlapped: usize,
}

/// Requests arrive one by one. The second is cancelled on its way, and every other grows by a rollout. Each first
/// rollout is extended.
fn simulate(requests: &[Request], limits: SamplingLimits, drafts: SpeculativeTokens, costs: CostModel) -> Simulated {
    let (mut scheduler, mut cache) =
        (Scheduler::new(limits, drafts, costs, &[END]), Cache(vec![99; limits.pages * PAGE]));
    let (mut seen, mut in_flight, mut arriving) = (Simulated::default(), VecDeque::new(), requests.iter());
    for step in 0.. {
        assert!(step < 100_000, "it does not end");
        let has_arrived = arriving.next().map(|request| scheduler.add(request.clone()).unwrap()).is_some();
        if step == 5 {
            scheduler.cancel(RequestId(1));
        }
        while in_flight.len() < 2
            && let Some(batch) = scheduler.schedule()
        {
            let most_rows = if batch.is_prefill() { limits.prefill_rows } else { limits.decode_rows };
            assert!(batch.tokens.len() <= most_rows && batch.sequences.len() <= limits.sequences);
            let drawn = cache.run(&batch);
            if batch.is_prefill() {
                seen.prefilled += batch.tokens.len();
            } else {
                seen.overlapped += in_flight.len();
                in_flight.push_back((batch, drawn));
            }
        }
        let Some((batch, drawn)) = in_flight.pop_front() else { if has_arrived { continue } else { break } };
        for id in scheduler.collect(&batch, &drawn).unwrap() {
            let (completion, results) = (scheduler.completion(id), seen.results.entry(id).or_default());
            if id.rollout == 0 && results.is_empty() {
                let kept = completion.tokens.len() - 1;
                scheduler.extend(id, Extension { kept, given: vec![3; 11], greedy: 4 });
                scheduler.add_rollouts(id.request, 1);
            }
            results.push(Completion { decode_steps: 0, ..completion });
        }
    }
    seen.results.retain(|id, _| id.request != RequestId(1));
    Simulated { preemptions: scheduler.preemptions, ..seen }
}

fn no_schedule_changes_a_rollout() {
    let (mut preemptions, mut overlapped) = (0, 0);
    for seed in 0..150 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let requests = Vec::from_iter((0..rng.random_range(2..7)).map(|index| Request {
            prompt: (0..rng.random_range(1..70)).map(|_| rng.random_range(1..10)).collect(),
            rollouts: rng.random_range(1..7),
            max_new_tokens: rng.random_range(1..120),
            source: TokenSource::Sampled([seed as u8 ^ index; 32]),
        }));
        let roomy = SamplingLimits { pages: 1000, sequences: 64, decode_rows: 256, prefill_rows: 1024, longest: 210 };
        let expected = simulate(&requests, roomy, UpTo(0), CostModel::default());
        let rollouts: usize = requests.iter().map(|request| request.rollouts + 1).sum();
        assert_eq!(expected.results.len(), rollouts - requests[1].rollouts - 1);
        let prompt_tokens = requests.iter().map(|request| request.prompt.len() - 1).sum();
        assert_eq!((expected.prefilled, expected.preemptions), (prompt_tokens, 0));

        let pages_for = |request: &Request| {
            (request.prompt.len() - 1).div_ceil(PAGE) + (request.max_new_tokens + 14).div_ceil(PAGE)
        };
        let sequences = rng.random_range(1..20);
        let limits = SamplingLimits {
            pages: requests.iter().map(pages_for).max().unwrap() + 9 * rng.random_range(0..3),
            sequences,
            decode_rows: sequences * rng.random_range(1..5),
            prefill_rows: rng.random_range(1..100),
            ..roomy
        };
        let passes = ROW_BUCKETS.map(|rows| (rows, rows.max(8) as f64)).into();
        let costs = CostModel { passes, round_trip_seconds: (seed % 2 == 0).then_some(0.5), ..CostModel::default() };
        let cramped = simulate(&requests, limits, [UpTo(0), UpTo(3), Auto][seed as usize % 3], costs);
        assert!(cramped.results == expected.results, "seed {seed}");
        (preemptions, overlapped) = (preemptions + cramped.preemptions, overlapped + cramped.overlapped);
    }
    assert!(preemptions > 100 && overlapped > 100, "{preemptions} preemptions, {overlapped} overlapped passes");
}

fn real_completions_accept_their_drafts() {
    let tokenizer = fixtures::data("qwen3/tokenizer/tokenizer.json");
    for name in ["qwen25_math_cot_100x8", "qwen3_4b_opsd_aime25"] {
        let file = fixtures::data(&format!("completions/{name}.jsonl"));
        let requests = replay::requests(&file, &tokenizer, 151_936, usize::MAX, 1024).unwrap();
        for (drafts, least_accepted) in [(3, 1.8), (7, 2.0)] {
            let steps =
                Vec::from_iter(requests.chunks(8).map(|step| replay::without_model(step, UpTo(drafts)).unwrap()));
            let tokens = steps.iter().map(|counts| counts.drawn_tokens).sum::<usize>() as f64;
            let accepted = tokens / steps.iter().map(|counts| counts.decode_steps).sum::<usize>() as f64;
            let arithmetic = steps.iter().map(|counts| counts.decode_rows).sum::<usize>() as f64 / tokens;
            assert!(
                accepted >= least_accepted && arithmetic < 2.3,
                "{name}, {drafts} drafts: {accepted} for {arithmetic}"
            );
        }
    }
}
