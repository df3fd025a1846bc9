//! Timing prefill, decode and the update, beside what the device can do at best.

pub mod peaks;
pub mod profile;
pub mod replay;

use crate::formats::tensors::TensorFiles;
use crate::kernel::Engine;
use crate::model::{adapter::Adapter, config::ModelConfig, decoder::Decoder, layer::LayerCosts};
use crate::ops::{head::Objective, kl::Divergence, weight::packed_bytes};
use crate::plan::{Plan, SamplingLoad, UpdateLoad, Workload};
use crate::rollout::{Counts, Request, Sampler, Sampling, TokenSource, Vocabulary};
use crate::train::{distil::Example, learner::Learner};
use anyhow::{Result, ensure};
use rand::RngExt;
use std::time::Instant;
use uopsd_core::random::{self, Purpose, generator};
use uopsd_core::settings::Settings;

/// What is sampled, and how many targets are trained on. Their teacher also sees a reference as long as a target.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub sampling: SamplingLoad,
    pub targets: usize,
}

pub struct Bench {
    pub plan: Plan,
    shape: Shape,
    settings: Settings,
    decoder: Decoder,
    learner: Learner,
}

#[derive(Clone, Copy, Debug)]
pub struct Timed {
    pub tokens: usize,
    pub seconds: f64,
    /// What the model's definition asks for. Padding, gradient checkpointing and rejected drafts are not counted.
    pub flops: f64,
}

pub struct Sampled {
    pub prefill: Timed,
    pub decode: Timed,
    /// What decoding had to read from a GPU's memory: the weights in each pass, and the KV cache.
    pub decode_bytes: f64,
    pub counts: Counts,
}

impl Timed {
    pub fn rate(&self) -> f64 {
        self.tokens as f64 / self.seconds
    }
}

impl Shape {
    /// One prompt, shared by all rollouts.
    pub fn of_one_prompt(rollouts: usize, prompt_tokens: usize, new_tokens: usize, targets: usize) -> Self {
        Self { sampling: SamplingLoad { prompts: 1, rollouts, prompt_tokens, new_tokens }, targets }
    }

    pub fn of_requests(requests: &[Request], targets: usize) -> Self {
        let most = |size: fn(&Request) -> usize| requests.iter().map(size).max().unwrap_or(1);
        let sampling = SamplingLoad {
            prompts: requests.len(),
            rollouts: most(|request| request.rollouts),
            prompt_tokens: most(|request| request.prompt.len()),
            new_tokens: most(|request| request.max_new_tokens),
        };
        Self { sampling, targets }
    }

    pub fn workload(&self, settings: &Settings) -> Workload {
        let Self { sampling: SamplingLoad { prompt_tokens, new_tokens, .. }, targets } = *self;
        let update = UpdateLoad {
            targets,
            student_tokens: prompt_tokens + new_tokens,
            teacher_tokens: prompt_tokens + 2 * new_tokens,
            teacher_has_adapter: settings.teacher_ema < 1.0,
        };
        Workload {
            forces_answers: false,
            update: (targets > 0).then_some(update),
            ..Workload::of_sampling(settings, settings.rank, self.sampling)
        }
    }
}

impl Bench {
    /// `tensors` is only asked for once the plan fits.
    pub fn new(
        engine: &Engine,
        config: &ModelConfig,
        tensors: impl FnOnce() -> Result<TensorFiles>,
        settings: Settings,
        shape: Shape,
    ) -> Result<Self> {
        let device = engine.device();
        let longest = shape.sampling.prompt_tokens + shape.sampling.new_tokens * (1 + usize::from(shape.targets > 0));
        ensure!(
            longest <= config.context,
            "a sequence of {longest} tokens does not fit the model's context of {}",
            config.context
        );
        let plan = Plan::new(config, &shape.workload(&settings), &device.info, settings.memory)?;
        let decoder = Decoder::load(device, config, &tensors()?, settings.weights, plan.positions)?;
        let adapter =
            Adapter::new(config, settings.rank, settings.alpha, &mut generator(settings.seed, Purpose::Adapter, 0, 0));
        Ok(Self { learner: Learner::new(device, config, adapter, &settings), plan, shape, settings, decoder })
    }

    /// Its shape's one prompt, of random tokens.
    pub fn synthetic_request(&self) -> Request {
        let SamplingLoad { rollouts, prompt_tokens, new_tokens, .. } = self.shape.sampling;
        let source = TokenSource::Sampled(random::key(self.settings.seed, Purpose::Rollouts, 0, 0));
        Request { prompt: self.tokens(0, prompt_tokens), rollouts, max_new_tokens: new_tokens, source }
    }

    /// Prefill and decode, of at most `new_tokens`. No token ends a rollout.
    pub fn sample(&self, engine: &Engine, requests: &[Request], new_tokens: usize) -> Result<Sampled> {
        let config = &self.decoder.config;
        let sampler = Sampler {
            engine,
            decoder: &self.decoder,
            lora: Some(self.learner.lora()),
            plan: self.plan.sampling,
            sampling: Sampling::of(&self.settings, self.settings.temperature),
            speculative_tokens: self.settings.speculative_tokens,
            vocabulary: Vocabulary { head_rows: config.vocabulary, drawable: config.vocabulary },
            stop_tokens: &[],
        };
        let shortened =
            |request: &Request| Request { max_new_tokens: request.max_new_tokens.min(new_tokens), ..request.clone() };
        let (started, mut counts) = (Instant::now(), Counts::default());
        let completions = sampler.sample(&Vec::from_iter(requests.iter().map(shortened)), |so_far| {
            counts = so_far;
            Ok(())
        })?;
        let seconds = started.elapsed().as_secs_f64() - counts.prefill_seconds;

        let layer = LayerCosts::of(config, self.settings.rank);
        let (mut prefill_flops, mut decode_flops) = (0, counts.drawn_tokens * self.head_flops());
        for (request, completions) in requests.iter().zip(completions) {
            let through =
                |new_tokens: usize| config.layers * layer.forward_flops(request.prompt.len() - 1 + new_tokens);
            prefill_flops += through(0);
            decode_flops += completions.iter().map(|one| through(one.tokens.len()) - through(0)).sum::<usize>();
        }
        let weights = packed_bytes(
            config.layers * layer.padded_entries + config.vocabulary * config.hidden,
            self.settings.weights,
        );
        let cache = self.plan.sampling.kv_cache.bytes(2 * config.layers * config.heads.key_width());
        Ok(Sampled {
            prefill: Timed {
                tokens: counts.prefilled_tokens,
                seconds: counts.prefill_seconds,
                flops: prefill_flops as f64,
            },
            decode: Timed { tokens: counts.drawn_tokens, seconds, flops: decode_flops as f64 },
            decode_bytes: (counts.passes * (weights + self.plan.adapter_bytes) + counts.cached_tokens_read * cache)
                as f64,
            counts,
        })
    }

    /// A whole update, from the teacher's pass to the new adapter on the device. Counts the targets' tokens.
    pub fn update(&mut self, engine: &Engine, targets: usize, new_tokens: usize) -> Result<Option<Timed>> {
        let Some(plan) = self.plan.update else { return Ok(None) };
        let prompt_tokens = self.shape.sampling.prompt_tokens;
        let example = |index: usize| Example {
            student_prompt: self.tokens(0, prompt_tokens),
            teacher_prompt: self.tokens(0, prompt_tokens + new_tokens),
            target: self.tokens(1 + index, new_tokens),
            weight: 1.0 / targets as f32,
            rollout: None,
        };
        let examples: Vec<Example> = (0..targets).map(example).collect();
        let objective = Objective::Divergence(Divergence::of(&self.settings, self.decoder.config.vocabulary));
        let started = Instant::now();
        let gradient = self.learner.gradient(engine, &self.decoder, plan, objective, &examples, &mut |_| Ok(()))?;
        self.learner.apply(engine.device(), &self.decoder.config, gradient);
        engine.device().wait()?;
        let (seconds, flops) =
            (started.elapsed().as_secs_f64(), targets * self.update_flops(prompt_tokens, new_tokens));
        Ok(Some(Timed { tokens: targets * new_tokens, seconds, flops: flops as f64 }))
    }

    fn tokens(&self, stream: usize, count: usize) -> Vec<u32> {
        let mut rng = generator(self.settings.seed, Purpose::Shuffle, 0, stream);
        (0..count).map(|_| rng.random_range(0..self.decoder.config.vocabulary as u32)).collect()
    }

    /// For one target.
    fn update_flops(&self, prompt_tokens: usize, new_tokens: usize) -> usize {
        let (config, rank, tokens) = (&self.decoder.config, self.settings.rank, prompt_tokens + new_tokens - 1);
        let teacher = LayerCosts::of(config, if self.learner.teacher.is_some() { rank } else { 0 });
        let student = LayerCosts::of(config, rank);
        let layer =
            teacher.forward_flops(tokens + new_tokens) + student.forward_flops(tokens) + student.backward_flops(tokens);
        config.layers * layer + 3 * new_tokens * self.head_flops()
    }

    fn head_flops(&self) -> usize {
        2 * self.decoder.config.vocabulary * self.decoder.config.hidden
    }
}
