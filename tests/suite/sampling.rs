//! The draws, the scheduler's effect on them, and what a decode step costs.

use crate::fixtures::{self, Model, PROBLEM, random_adapter};
use crate::{Need, Suite, register};
use anyhow::Result;
use std::sync::{Arc, Mutex};
use uopsd::core::random::{self, Purpose};
use uopsd::core::settings::{KernelFamily, WeightFormat};
use uopsd::device::Gpu;
use uopsd::kernel::{Action, Dispatch, Engine, Observer};
use uopsd::model::lora::Lora;
use uopsd::ops::draw::Draws;
use uopsd::ops::linear::{Direction, Linear};
use uopsd::plan::SamplingPlan;
use uopsd::sample::{BLOCK, Completion, Progress, Request, Sampler, Sampling, Vocabulary};

pub fn register(suite: &mut Suite) {
    register!(suite.on_both: draws_follow_temperature_top_k_and_top_p, ids_past_the_tokenizer_are_never_drawn, every_end_token_stops, batch_mates_and_setbacks_change_no_draw);
    register!(suite.on_shaders: a_decode_step_is_few_dispatches, decoding_allocates_nothing_and_reads_back_in_blocks, gpu_variants_read_weights_once_for_64_rows);
    register!(suite.add(&[Need::Shaders]): short_submissions_change_no_bit);
}

/// Each token's count over `rollouts` × `positions` draws from one row of logits, with the product's own numbers.
fn counts(engine: &Engine, logits: &[f32], sampling: Sampling, drawable: usize, positions: usize) -> Vec<usize> {
    let (device, rollouts, key) = (engine.device(), 500, random::key(0, Purpose::Rollouts, 1, 0));
    let mut draws = Draws::new(device, sampling, Vocabulary { head_rows: logits.len(), drawable }, rollouts, positions);
    let rows = device.upload(logits.repeat(rollouts), [rollouts, logits.len()]);
    for position in 0..positions {
        draws.roll(
            device,
            position,
            &Vec::from_iter((0..rollouts).map(|rollout| random::uniform(key, rollout, position))),
        );
        draws.draw(engine, &rows).unwrap();
    }
    let log_sum = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
    let mut counts = vec![0; logits.len()];
    for drawn in draws.drawn.read(device).unwrap() {
        assert!((drawn.logprob - (logits[drawn.token as usize] - log_sum)).abs() < 1e-3);
        counts[drawn.token as usize] += 1;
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
        let expected = masses.iter().map(|mass| 8000.0 * mass / masses.iter().sum::<f64>());
        let chi_squared: f64 =
            kept.iter().zip(expected).map(|(count, expected)| (count - expected).powi(2) / expected).sum();
        // The 99.9th percentile, by Wilson and Hilferty's approximation.
        let (freedom, spread) = (kept.len() as f64 - 1.0, 2.0 / (9.0 * (kept.len() as f64 - 1.0)));
        assert!(
            chi_squared < freedom * (1.0 - spread + 3.09 * spread.sqrt()).powi(3),
            "χ² is {chi_squared} with {freedom} degrees of freedom"
        );
    }
}

fn ids_past_the_tokenizer_are_never_drawn(engine: &Engine) {
    let logits: Vec<f32> = (0..64).map(|id| if id >= 41 { 9.0 } else { 0.0 }).collect();
    for (temperature, top_k) in [(1.0, 20), (1.0, 0), (0.0, 0)] {
        let counts = counts(engine, &logits, Sampling { temperature, top_k, top_p: 1.0 }, 41, 1);
        assert_eq!(counts[..41].iter().sum::<usize>(), 500);
        assert_eq!(counts[0] == 500, temperature == 0.0, "greedy takes the first of tied tokens");
    }
}

fn sample(sampler: Sampler, requests: &[Request]) -> (Vec<Vec<Completion>>, Progress) {
    let mut last = Progress::default();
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

fn batch_mates_and_setbacks_change_no_draw(engine: &Engine) {
    let model = Model::demo(engine);
    let messages = [
        PROBLEM,
        "Mia has 12 coins, loses 3. How many now?",
        "Theo has 40 books, sells 9, buys 14 more. How many now?",
    ];
    let requests = messages.map(|message| model.request(message, 3, 70));
    let sampler = Sampler {
        stop_tokens: &[],
        sampling: Sampling { temperature: 0.6, top_k: 5, top_p: 1.0 },
        ..model.sampler(engine, None)
    };
    let (together, progress) = sample(sampler, &requests);
    assert_eq!(
        (progress.prefilled_tokens, progress.setbacks),
        (requests.iter().map(|request| request.prompt.len() - 1).sum(), 0)
    );

    let alone: Vec<_> = requests.chunks(1).flat_map(|request| sample(sampler, request).0).collect();
    let (cramped, progress) =
        sample(Sampler { plan: SamplingPlan { pages: 13, ..sampler.plan }, ..sampler }, &requests);
    assert!(progress.setbacks > 0);
    assert_ne!(together[0][0].tokens, together[0][1].tokens);
    for other in [alone, cramped] {
        for (other, expected) in other.concat().iter().zip(together.concat()) {
            assert_eq!(other.tokens, expected.tokens);
            assert!(other.logprobs.iter().zip(&expected.logprobs).all(|(left, right)| (left - right).abs() < 0.02));
        }
    }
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
        let groups = if let Action::Shader { groups, .. } = dispatch.action { groups } else { 1 };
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

fn a_decode_step_is_few_dispatches(engine: &Engine) {
    let ((model, lora), log) = (adapted_demo(engine), Arc::new(Log::default()));
    sample(model.sampler(&engine.observed(log.clone()), Some(&lora)), &[model.request(PROBLEM, 8, 2)]);
    let shaders: Vec<&str> = log.0.lock().unwrap().concat().iter().map(|dispatch| dispatch.0).collect();
    let second_step = shaders.split_inclusive(|&shader| shader == "draw").nth(1).unwrap();
    // Around the layers are the embedding, the last norm, the head and the draw.
    assert!(second_step.len() - 4 <= 12 * model.decoder.config.layers, "{second_step:?}");
}

fn decoding_allocates_nothing_and_reads_back_in_blocks(engine: &Engine) {
    let ((model, lora), gpu) = (adapted_demo(engine), engine.device().gpu.as_ref().unwrap());
    let sampler = Sampler { stop_tokens: &[], ..model.sampler(engine, Some(&lora)) };
    let mut seen = Vec::new();
    let note = |progress: Progress| {
        seen.push((progress.tokens / 8, gpu.readbacks(), gpu.allocations(), gpu.reserved_bytes()));
        Ok(())
    };
    sampler.sample(&[model.request(PROBLEM, 8, 6 * BLOCK)], note).unwrap();
    assert_eq!(seen.len(), 6);
    for pair in seen.windows(2) {
        let (tokens, readbacks, allocations, bytes) = pair[0];
        assert_eq!(pair[1], (tokens + 8, readbacks + 1, allocations, bytes));
    }
}

fn gpu_variants_read_weights_once_for_64_rows(engine: &Engine) {
    for rows in 1..=64 {
        for width in [1024, 151_936] {
            let variants = engine.variants(&Linear::for_shape(Direction::Forward, WeightFormat::Bf16, rows, width));
            let for_gpus: Vec<_> = variants.iter().filter(|variant| variant.family != KernelFamily::Direct).collect();
            assert!(
                !for_gpus.is_empty() && for_gpus.iter().all(|variant| variant.rows >= rows),
                "{rows} rows: {variants:?}"
            );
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
