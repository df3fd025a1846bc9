//! Timing prefill, decode and the update on synthetic tokens, beside what the device can do at best.

pub mod peaks;
pub mod profile;

use crate::formats::{checkpoint::Checkpoint, source::Source};
use crate::kernel::Engine;
use crate::model::layout::{Axis, Stack};
use crate::model::{adapter::Adapter, config::ModelConfig, decoder::Decoder};
use crate::ops::{head::Objective, kl::Divergence, weight::packed_bytes};
use crate::plan::{Plan, SamplingLoad, UpdateLoad, Workload};
use crate::sample::{Progress, Request, Sampler, Sampling, Vocabulary};
use crate::train::{distil::Example, learner::Learner};
use anyhow::{Result, ensure};
use rand::RngExt;
use std::time::Instant;
use uopsd_core::random::{self, Purpose, generator};
use uopsd_core::settings::Settings;

/// One prompt shared by all rows. The update's teacher also sees a reference of `new_tokens`.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub batch: usize,
    pub prompt_tokens: usize,
    pub new_tokens: usize,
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
}

impl Timed {
    pub fn rate(&self) -> f64 {
        self.tokens as f64 / self.seconds
    }
}

impl Shape {
    pub fn workload(&self, settings: &Settings) -> Workload {
        let Self { batch, prompt_tokens, new_tokens, targets } = *self;
        let (student_tokens, teacher_tokens) = (prompt_tokens + new_tokens, prompt_tokens + 2 * new_tokens);
        Workload {
            format: settings.weights,
            rank: settings.rank,
            sampling: SamplingLoad { prompts: 1, rollouts: batch, prompt_tokens, new_tokens },
            evaluation: None,
            update: (targets > 0).then_some(UpdateLoad {
                targets,
                student_tokens,
                teacher_tokens,
                teacher_has_adapter: settings.teacher_ema < 1.0,
            }),
        }
    }
}

impl Bench {
    pub fn load(engine: &Engine, settings: Settings, shape: Shape) -> Result<Self> {
        let source = Source::new(&settings.model)?;
        Self::new(engine, &source.config()?, || source.checkpoint(), settings, shape)
    }

    /// `checkpoint` is only asked for once the plan fits.
    pub fn new(
        engine: &Engine,
        config: &ModelConfig,
        checkpoint: impl FnOnce() -> Result<Checkpoint>,
        settings: Settings,
        shape: Shape,
    ) -> Result<Self> {
        let device = engine.device();
        let longest =
            shape.new_tokens.saturating_mul(1 + usize::from(shape.targets > 0)).saturating_add(shape.prompt_tokens);
        ensure!(
            longest <= config.context,
            "a sequence of {longest} tokens does not fit the model's context of {}",
            config.context
        );
        let plan = Plan::new(config, &shape.workload(&settings), &device.info, settings.memory)?;
        let decoder = Decoder::load(device, config, &checkpoint()?, settings.weights, plan.positions)?;
        let adapter =
            Adapter::new(config, settings.rank, settings.alpha, &mut generator(settings.seed, Purpose::Adapter, 0, 0));
        Ok(Self { learner: Learner::new(device, config, adapter, &settings), plan, shape, settings, decoder })
    }

    /// Prefill and decode, with every row run to `new_tokens`.
    pub fn sample(&self, engine: &Engine, new_tokens: usize) -> Result<[Timed; 2]> {
        let vocabulary = self.decoder.config.vocabulary;
        let sampler = Sampler {
            engine,
            decoder: &self.decoder,
            lora: Some(self.learner.lora()),
            plan: self.plan.sampling,
            sampling: Sampling::of(&self.settings, self.settings.temperature),
            vocabulary: Vocabulary { head_rows: vocabulary, drawable: vocabulary },
            stop_tokens: &[],
        };
        let key = random::key(self.settings.seed, Purpose::Rollouts, 0, 0);
        let request = Request {
            prompt: self.tokens(0, self.shape.prompt_tokens),
            rollouts: self.shape.batch,
            max_new_tokens: new_tokens,
            key,
        };
        let (started, mut last) = (Instant::now(), Progress::default());
        sampler.sample(&[request], |progress| {
            last = progress;
            Ok(())
        })?;
        let decode = Timed { tokens: last.tokens, seconds: started.elapsed().as_secs_f64() - last.prefill_seconds };
        Ok([Timed { tokens: last.prefilled_tokens, seconds: last.prefill_seconds }, decode])
    }

    /// A whole update, from the teacher's pass to the new adapter on the device. Counts the targets' tokens.
    pub fn update(&mut self, engine: &Engine, targets: usize, new_tokens: usize) -> Result<Option<Timed>> {
        let Some(plan) = self.plan.update else { return Ok(None) };
        let example = |index: usize| Example {
            student_prompt: self.tokens(0, self.shape.prompt_tokens),
            teacher_prompt: self.tokens(0, self.shape.prompt_tokens + new_tokens),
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
        Ok(Some(Timed { tokens: targets * new_tokens, seconds: started.elapsed().as_secs_f64() }))
    }

    fn tokens(&self, stream: usize, count: usize) -> Vec<u32> {
        let mut rng = generator(self.settings.seed, Purpose::Shuffle, 0, stream);
        (0..count).map(|_| rng.random_range(0..self.decoder.config.vocabulary as u32)).collect()
    }

    /// The arithmetic that the model's definition asks for: recomputed and padded work is not counted.
    pub fn prefill_flops(&self) -> f64 {
        self.forward_flops(self.shape.prompt_tokens - 1, true)
    }

    pub fn update_flops(&self) -> f64 {
        let Shape { prompt_tokens, new_tokens, targets, .. } = self.shape;
        let (config, student_tokens) = (&self.decoder.config, prompt_tokens + new_tokens - 1);
        let teacher = self.forward_flops(student_tokens + new_tokens, self.learner.teacher.is_some());
        let (student, frozen) =
            (self.forward_flops(student_tokens, true), 2.0 * (student_tokens * layer_entries(config, None)) as f64);
        // Frozen weights have no gradient of their own; attention's and the adapter's backward passes cost twice their forward.
        let backward = frozen + 2.0 * (student - frozen);
        let heads = 3.0 * 2.0 * (new_tokens * config.vocabulary * config.hidden) as f64;
        targets as f64 * (teacher + student + backward + heads)
    }

    fn forward_flops(&self, tokens: usize, adapted: bool) -> f64 {
        let config = &self.decoder.config;
        let entries =
            layer_entries(config, None) + if adapted { layer_entries(config, Some(self.settings.rank)) } else { 0 };
        let attention = 2 * config.layers * config.heads.queries * config.heads.dim * tokens * (tokens + 1);
        (2 * tokens * entries + attention) as f64
    }

    /// What decoding must read from a GPU's memory: the weights at each step, the prompt's cache, and each row's own.
    pub fn decode_bytes(&self) -> f64 {
        let (Shape { batch, prompt_tokens, new_tokens, .. }, config) = (self.shape, &self.decoder.config);
        let weights =
            packed_bytes(layer_entries(config, None) + config.vocabulary * config.hidden, self.settings.weights);
        let cached_tokens = prompt_tokens + batch * new_tokens.div_ceil(2);
        new_tokens as f64
            * (weights + self.plan.adapter_bytes + 4 * config.layers * config.heads.key_width() * cached_tokens) as f64
    }

    pub fn decode_flops(&self) -> f64 {
        let (Shape { batch, prompt_tokens, new_tokens, .. }, config) = (self.shape, &self.decoder.config);
        let layers = self.forward_flops(prompt_tokens - 1 + new_tokens, true) - self.prefill_flops();
        batch as f64 * (layers + (2 * new_tokens * config.vocabulary * config.hidden) as f64)
    }
}

/// The entries of all layers' frozen matrices, or of their factors at a rank.
fn layer_entries(config: &ModelConfig, rank: Option<usize>) -> usize {
    let entries = |inputs: Axis, outputs: Axis| {
        rank.map_or(inputs.size() * outputs.size(), |rank| rank * (inputs.size() + outputs.size()))
    };
    let of_stack = |stack: &Stack| {
        stack.projections.iter().map(|projection| entries(stack.inputs, projection.outputs)).sum::<usize>()
    };
    config.layers * Stack::of_layer(config).iter().map(of_stack).sum::<usize>()
}
