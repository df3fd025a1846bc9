//! The draws, the effect of batching and drafts on them, and what a decode pass costs.

use crate::fixtures::{self, Model, PROBLEM, random_adapter};
use crate::{Need, Suite, register};
use anyhow::Result;
use half::bf16;
use std::sync::{Arc, Mutex};
use uopsd::core::random::{self, Purpose};
use uopsd::core::settings::SpeculativeTokens::{Auto, UpTo};
use uopsd::core::settings::{KernelFamily, WeightFormat};
use uopsd::device::Gpu;
use uopsd::kernel::{Dispatch, Engine, Observer};
use uopsd::model::lora::Lora;
use uopsd::ops::cache::CacheFormat;
use uopsd::ops::draw::{Draws, Pick};
use uopsd::ops::linear::{Direction, Linear};
use uopsd::rollout::{Completion, Counts, Extension, Request, Sampler, Sampling, SequenceId, TokenSource, Vocabulary};

pub fn register(suite: &mut Suite) {
    register!(suite.on_both: draws_follow_temperature_top_k_and_top_p, ids_past_the_tokenizer_are_never_drawn, every_end_token_stops, batch_mates_and_preemption_change_no_draw);
    register!(suite.on_both: drafts_change_no_draw_and_share_their_reads, drafted_positions_follow_the_model, an_extension_is_scored_like_a_rollout, an_int8_cache_bears_outliers_in_the_keys);
    register!(suite.on_shaders: a_decode_pass_is_few_dispatches, decoding_allocates_nothing_and_reads_back_once_a_pass, a_gpu_variant_reads_weights_once_for_64_rows);
    register!(suite.add(&[Need::Shaders]): short_submissions_change_no_bit);
}

/// Each token's count over `rollouts` × `positions` draws from one row of logits, with the product's own numbers.
fn counts(engine: &Engine, logits: &[f32], sampling: Sampling, drawable: usize, positions: usize) -> Vec<usize> {
    let (device, rollouts, key) = (engine.device(), 500, random::key(0, Purpose::Rollouts, 1, 0));
    let mut draws = Draws::new(device, sampling, Vocabulary { head_rows: logits.len(), drawable }, rollouts);
    let rows = device.upload(logits.repeat(rollouts), [rollouts, logits.len()]);
    let log_sum = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
    let mut counts = vec![0; logits.len()];
    for position in 0..positions {
        draws
            .set(device, (0..rollouts).map(|rollout| Pick::Sampled(random::uniform(key, rollout, position))).collect());
        draws.draw(engine, &rows).unwrap();
        for drawn in draws.drawn.read(device).wait().unwrap() {
            assert!((drawn.logprob - (logits[drawn.token as usize] - log_sum)).abs() < 1e-3);
            counts[drawn.token as usize] += 1;
        }
    }
    counts
}

fn draws_follow_temperature_top_k_and_top_p(engine: &Engine) {
    // The ranks are scattered over the ids, and past the length of the shader's short list.
    let id_of = |rank: usize| rank * 37 % 640;
    let mut logits = vec![0.0; 640];
    (0..640).for_each(|rank| logits[id_of(rank)] = 3.0 - 0.11 * rank as f32);
    for (temperature, top_k, top_p) in [(1.1, 20, 0.95), (0.5, 0, 0.9), (2.0, 7, 1.0), (0.7, 300, 0.99)] {
        let mut masses: Vec<f64> =
            (0..if top_k == 0 { 640 } else { top_k }).map(|rank| (-0.11 * rank as f64 / temperature).exp()).collect();
        let total: f64 = masses.iter().sum();
        masses.truncate(
            (1..masses.len()).find(|&kept| masses[..kept].iter().sum::<f64>() >= top_p * total).unwrap_or(masses.len()),
        );

        let counts =
            counts(engine, &logits, Sampling { temperature: temperature as f32, top_k, top_p: top_p as f32 }, 640, 16);
        let kept: Vec<f64> = (0..masses.len()).map(|rank| counts[id_of(rank)] as f64).collect();
        assert_eq!(kept.iter().sum::<f64>(), 8000.0, "a filtered token was drawn");
        assert_fits(&kept, &masses);
    }
}

/// Pearson's chi-squared test of `counts` against shares in proportion to `masses`.
fn assert_fits(counts: &[f64], masses: &[f64]) {
    let expected = masses.iter().map(|mass| counts.iter().sum::<f64>() * mass / masses.iter().sum::<f64>());
    let chi_squared: f64 =
        counts.iter().zip(expected).map(|(count, expected)| (count - expected).powi(2) / expected).sum();
    // The 99.9th percentile, by Wilson and Hilferty's approximation.
    let (freedom, spread) = (counts.len() as f64 - 1.0, 2.0 / (9.0 * (counts.len() as f64 - 1.0)));
    assert!(
        chi_squared < freedom * (1.0 - spread + 3.09 * spread.sqrt()).powi(3),
        "χ² is {chi_squared} with {freedom} degrees of freedom"
    );
}

fn ids_past_the_tokenizer_are_never_drawn(engine: &Engine) {
    let logits: Vec<f32> = (0..64).map(|id| if id >= 41 { 9.0 } else { 0.0 }).collect();
    for (temperature, top_k) in [(1.0, 20), (1.0, 0), (0.0, 0)] {
        let counts = counts(engine, &logits, Sampling { temperature, top_k, top_p: 1.0 }, 41, 1);
        assert_eq!(counts[..41].iter().sum::<usize>(), 500);
        assert_eq!(counts[0] == 500, temperature == 0.0, "greedy takes the first of tied tokens");
    }
}

fn sample(sampler: Sampler, requests: &[Request]) -> (Vec<Vec<Completion>>, Counts) {
    let mut last = Counts::default();
    let completions = sampler.sample(requests, |progress| {
        last = progress;
        Ok(())
    });
    (completions.unwrap(), last)
}

fn every_end_token_stops(engine: &Engine) {
    let model = Model::demo(engine);
    let request = [model.request(PROBLEM, 1, 64)];
    let whole = sample(model.sampler(engine, None), &request).0.remove(0).remove(0);
    assert!(whole.finished && whole.tokens.last() == Some(&2));
    let stop_tokens = &[2, whole.tokens[4]];
    let cut = sample(Sampler { stop_tokens, ..model.sampler(engine, None) }, &request).0.remove(0).remove(0);
    assert!(cut.finished && cut.tokens.len() <= 5 && whole.tokens.starts_with(&cut.tokens));
    let limited = sample(model.sampler(engine, None), &[model.request(PROBLEM, 1, 3)]).0.remove(0).remove(0);
    assert!(!limited.finished && limited.tokens == whole.tokens[..3]);
}

const MESSAGES: [&str; 3] =
    [PROBLEM, "Mia has 12 coins, loses 3. How many now?", "Theo has 40 books, sells 9, buys 14 more. How many now?"];

fn assert_same_draws(completions: &[Vec<Completion>], expected: &[Vec<Completion>]) {
    for (other, expected) in completions.concat().iter().zip(expected.concat()) {
        assert_eq!(other.tokens, expected.tokens);
        assert!(other.logprobs.iter().zip(&expected.logprobs).all(|(left, right)| (left - right).abs() < 0.02));
    }
}

fn batch_mates_and_preemption_change_no_draw(engine: &Engine) {
    let model = Model::demo(engine);
    let requests = MESSAGES.map(|message| model.request(message, 3, 70));
    let mut sampler = Sampler {
        stop_tokens: &[],
        sampling: Sampling { temperature: 0.6, top_k: 5, top_p: 1.0 },
        ..model.sampler(engine, None)
    };
    let (together, counts) = sample(sampler, &requests);
    let prompt_tokens = requests.iter().map(|request| request.prompt.len() - 1).sum();
    assert_eq!((counts.prefilled_tokens, counts.preemptions), (prompt_tokens, 0));
    assert_ne!(together[0][0].tokens, together[0][1].tokens);
    assert_same_draws(&Vec::from_iter(requests.chunks(1).flat_map(|request| sample(sampler, request).0)), &together);

    (sampler.plan.limits.pages, sampler.plan.limits.prefill_rows) = (13, 20);
    let (cramped, counts) = sample(sampler, &requests);
    assert!(counts.preemptions > 0 && counts.prefilled_tokens > prompt_tokens);
    assert_eq!(counts.decode_rows, 9 * 70, "a token was drawn twice");
    assert_same_draws(&cramped, &together);
}

fn drafts_change_no_draw_and_share_their_reads(engine: &Engine) {
    let model = Model::demo(engine);
    let (sampler, requests) = (model.sampler(engine, None), MESSAGES.map(|message| model.request(message, 8, 64)));
    let (plain, before) = sample(sampler, &requests);
    for speculative_tokens in [UpTo(3), UpTo(7), Auto] {
        let (drafted, counts) = sample(Sampler { speculative_tokens, ..sampler }, &requests);
        let same =
            drafted.concat().iter().zip(plain.concat()).filter(|(one, other)| one.tokens == other.tokens).count();
        assert!(same >= 23, "{same} of 24 rollouts are the same with {speculative_tokens:?}");
        assert_eq!(drafted.concat().iter().map(|one| one.decode_steps).sum::<usize>(), counts.decode_steps);

        let accepted = counts.drawn_tokens as f64 / counts.decode_steps as f64;
        let [read, read_before] = [counts, before].map(|of| of.cached_tokens_read as f64 / of.drawn_tokens as f64);
        assert!(accepted > 1.1 || speculative_tokens == Auto, "{accepted} tokens a step");
        assert!(
            read_before / read > 0.93 * accepted,
            "reads fell from {read_before} to {read}, at {accepted} tokens a step"
        );
    }
}

/// The first tokens of many rollouts, most of them drawn in drafted rows, against their own log-probabilities.
fn drafted_positions_follow_the_model(engine: &Engine) {
    const ROLLOUTS: usize = 400;
    let model = Model::demo(engine);
    let sampling = Sampling { temperature: 1.0, top_k: 0, top_p: 1.0 };
    let sampler = Sampler { sampling, speculative_tokens: UpTo(7), ..model.sampler(engine, None) };
    let (completions, counts) = sample(sampler, &[model.request(PROBLEM, ROLLOUTS, 16)]);
    assert!(counts.drawn_tokens > 2 * counts.decode_steps);
    let mut by_tokens = std::collections::BTreeMap::new();
    for completion in &completions[0] {
        let chance = f64::from(completion.logprobs.iter().sum::<f32>()).exp();
        by_tokens.entry(&completion.tokens).or_insert((0.0, chance)).0 += 1.0;
    }
    let (mut seen, mut chances): (Vec<f64>, Vec<f64>) = by_tokens.into_values().filter(|one| one.1 > 0.01).unzip();
    seen.push(ROLLOUTS as f64 - seen.iter().sum::<f64>());
    chances.push(1.0 - chances.iter().sum::<f64>());
    assert_fits(&seen, &chances);
}

fn an_extension_is_scored_like_a_rollout(engine: &Engine) {
    let model = Model::demo(engine);
    let greedy = Sampling { temperature: 0.0, top_k: 1, top_p: 1.0 };
    let sampler = model.sampler(engine, None);
    let whole = sample(Sampler { sampling: greedy, ..sampler }, &[model.request(PROBLEM, 1, 20)]).0;
    // At once it still has its pages. After other work they are gone.
    for is_at_once in [true, false] {
        let hot =
            Sampler { sampling: Sampling { temperature: 50.0, top_k: 0, top_p: 1.0 }, stop_tokens: &[], ..sampler };
        let extended = hot.run(|rollouts| {
            let source = TokenSource::Replayed(vec![[&whole[0][0].tokens[..5], &[7, 7]].concat()]);
            let id = SequenceId {
                request: rollouts.scheduler.add(Request { source, ..model.request(PROBLEM, 1, 7) })?,
                rollout: 0,
            };
            let other = rollouts.scheduler.add(model.request(MESSAGES[1], 2, 60))?;
            while rollouts.step()?.is_some_and(|finished| !(is_at_once && finished.contains(&id))) {}
            let prefilled = rollouts.counts().prefilled_tokens;
            rollouts.scheduler.extend(id, Extension { kept: 5, given: whole[0][0].tokens[5..14].into(), greedy: 6 });
            rollouts.step()?;
            rollouts.scheduler.cancel(other);
            while rollouts.step()?.is_some() {}
            assert_eq!(rollouts.counts().prefilled_tokens - prefilled, if is_at_once { 0 } else { 5 });
            Ok(rollouts.scheduler.completion(id))
        });
        assert_same_draws(&[vec![extended.unwrap()]], &whole);
    }
}

fn an_int8_cache_bears_outliers_in_the_keys(engine: &Engine) {
    // The same model, with two channels of every key 1,024 times as large, and those of every query as much smaller.
    let folder = fixtures::copy_of_demo_model();
    fixtures::edit_tensors(&folder.path().join("model.safetensors"), |tensors| {
        for (name, dtype, _, bytes) in
            tensors.iter_mut().filter(|tensor| tensor.0.contains("self_attn") && tensor.2.len() == 1)
        {
            assert_eq!(*dtype, safetensors::Dtype::BF16);
            let mut gains: Vec<bf16> = bytemuck::pod_collect_to_vec(bytes);
            let factor = bf16::from_f32(if name.contains("k_norm") { 1024.0 } else { 1.0 / 1024.0 });
            let half = gains.len() / 2;
            gains.iter_mut().step_by(half).for_each(|gain| *gain *= factor);
            *bytes = bytemuck::cast_slice(&gains).into();
        }
    });
    let model = Model::load(engine, folder.path()).unwrap();
    let mut sampler = model.sampler(engine, None);
    let wide = sample(sampler, &[model.request(PROBLEM, 4, 64)]).0.remove(0);
    sampler.plan.kv_cache = CacheFormat::Int8;
    let source = TokenSource::Replayed(wide.iter().map(|completion| completion.tokens.clone()).collect());
    let narrow = sample(sampler, &[Request { source, ..model.request(PROBLEM, 4, 64) }]).0.remove(0);
    let pairs = wide.iter().zip(&narrow).flat_map(|(wide, narrow)| wide.logprobs.iter().zip(&narrow.logprobs));
    let largest = pairs.fold(0.0, |largest: f32, (wide, narrow)| largest.max((wide - narrow).abs()));
    assert!(largest > 0.0 && largest < 0.1, "{largest}");
}

/// Each dispatch's name, estimated seconds and workgroups.
type Submission = Vec<(&'static str, f64, u32)>;

#[derive(Default)]
struct Log(Mutex<Vec<Submission>>);

impl Observer for Log {
    fn dispatch(&self, _: &Gpu, dispatch: &Dispatch, run: &dyn Fn() -> anyhow::Result<()>) -> Result<()> {
        let mut submissions = self.0.lock().unwrap();
        if submissions.is_empty() {
            submissions.push(Vec::new());
        }
        let groups = dispatch.groups;
        submissions.last_mut().unwrap().push((dispatch.name(), dispatch.seconds, groups));
        run()
    }

    fn submitted(&self) {
        self.0.lock().unwrap().push(Vec::new());
    }
}

fn adapted_demo(engine: &Engine) -> (Model, Lora) {
    let model = Model::demo(engine);
    let lora = Lora::upload(engine.device(), &model.decoder.config, &random_adapter(&model.decoder.config, 16, 32.0));
    (model, lora)
}

fn a_decode_pass_is_few_dispatches(engine: &Engine) {
    let ((model, lora), log) = (adapted_demo(engine), Arc::new(Log::default()));
    sample(model.sampler(&engine.observed(log.clone()), Some(&lora)), &[model.request(PROBLEM, 8, 2)]);
    let shaders: Vec<&str> = log.0.lock().unwrap().concat().iter().map(|dispatch| dispatch.0).collect();
    let second_step = shaders.split_inclusive(|&shader| shader == "draw").nth(1).unwrap();
    // Around the layers are the embedding, the last norm, the head and the draw.
    assert!(second_step.len() - 4 <= 12 * model.decoder.config.layers, "{second_step:?}");
}

fn decoding_allocates_nothing_and_reads_back_once_a_pass(engine: &Engine) {
    let ((model, lora), gpu) = (adapted_demo(engine), engine.device().gpu.as_ref().unwrap());
    let sampler = Sampler { stop_tokens: &[], ..model.sampler(engine, Some(&lora)) };
    let mut seen = Vec::new();
    let note = |counts: Counts| {
        seen.extend(
            (counts.passes > 0)
                .then(|| (counts.drawn_tokens, gpu.readbacks(), gpu.allocations(), gpu.reserved_bytes())),
        );
        Ok(())
    };
    sampler.sample(&[model.request(PROBLEM, 8, 20)], note).unwrap();
    assert_eq!(seen.len(), 20);
    for pair in seen.windows(2) {
        let (tokens, readbacks, allocations, bytes) = pair[0];
        assert_eq!(pair[1], (tokens + 8, readbacks + 1, allocations, bytes));
    }
}

fn a_gpu_variant_reads_weights_once_for_64_rows(engine: &Engine) {
    for rows in 1..=64 {
        for width in [1024, 151_936] {
            let variants =
                engine.variants(&Linear::for_shape(Direction::Forward, WeightFormat::Bf16, [rows, 1024, width]));
            let for_gpus: Vec<_> = variants.iter().filter(|variant| variant.family != KernelFamily::Direct).collect();
            assert!(for_gpus.iter().any(|variant| variant.rows >= rows), "{rows} rows: {variants:?}");
        }
    }
}

fn short_submissions_change_no_bit() {
    const LIMIT: f64 = 2e-6;
    let run = |engine: &Engine| {
        let (model, lora) = adapted_demo(engine);
        let plain = sample(model.sampler(engine, Some(&lora)), &[model.request(PROBLEM, 4, 3)]).0;
        let log = Arc::new(Log::default());
        assert_eq!(
            sample(model.sampler(&engine.observed(log.clone()), Some(&lora)), &[model.request(PROBLEM, 4, 3)]).0,
            plain,
            "a replayed graph differs"
        );
        (plain, std::mem::take(&mut *log.0.lock().unwrap()))
    };
    // A cache of its own, so that another test's tuning cannot give the two engines different variants.
    let cache = tempfile::tempdir().unwrap();
    let [(whole, few), (split, many)] = [0.1, LIMIT].map(|seconds| {
        run(&fixtures::gpu(|options| {
            (options.cache_folder, options.submission_seconds) = (Some(cache.path().into()), seconds)
        }))
    });
    assert_eq!(whole, split);
    assert!(many.concat().len() > few.concat().len());
    for submission in many {
        let is_one_workgroup = matches!(submission[..], [(_, _, 1)]);
        assert!(
            is_one_workgroup || submission.iter().map(|dispatch| dispatch.1).sum::<f64>() <= LIMIT,
            "{submission:?}"
        );
    }
}
