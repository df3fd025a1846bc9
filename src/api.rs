//! The library's front: sampling, voting and training, each from a [`Settings`].

use crate::chat::Chat;
use crate::device::{self, Device};
use crate::experiment::{Experiment, Extractor, Start};
use crate::formats::{peft, source::Source};
use crate::kernel::{Engine, EngineOptions};
use crate::model::{decoder::Decoder, lora::Lora};
use crate::monitor::{Event, Monitor};
use crate::plan::{Plan, SamplingLoad, Workload};
use crate::rollout::{Completion, Request, Sampler, Sampling, TokenSource};
use crate::train;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::{path::Path, sync::Arc};
use uopsd_core::problems::{Completed, Problem, ReadyCompletion};
use uopsd_core::prompt::Conversation;
use uopsd_core::random::{self, Purpose};
use uopsd_core::run::{RunFolder, RunKind, RunWriter};
use uopsd_core::{settings::Settings, vote::Vote};

/// One completion of a message.
#[derive(Clone, Debug, Serialize)]
pub struct Sample {
    /// With the end token, if there was one.
    pub tokens: Vec<u32>,
    /// The model's own, at temperature 1.
    pub logprobs: Vec<f32>,
    pub text: String,
    pub prompt_tokens: Vec<u32>,
    /// False if it was cut off.
    pub finished: bool,
}

fn open_engine(settings: &Settings) -> Result<Engine> {
    Ok(Engine::new(Device::open(device::choose(settings.device)?)?, EngineOptions::of(settings)))
}

/// `settings.rollouts` completions of one user message, by `settings.model` with `settings.adapter`.
/// Each call loads the model.
pub fn sample(settings: &Settings, message: &str) -> Result<Vec<Sample>> {
    sample_on(&open_engine(settings)?, settings, message, |_| ())
}

/// `report` is told how many tokens there are so far.
#[doc(hidden)]
pub fn sample_on(
    engine: &Engine,
    settings: &Settings,
    message: &str,
    mut report: impl FnMut(usize),
) -> Result<Vec<Sample>> {
    settings.check()?;
    let (device, source) = (engine.device(), Source::new(&settings.model)?);
    let config = source.config()?;
    let adapter = settings.adapter.as_ref().map(|folder| peft::load(folder, &config)).transpose()?;
    let chat = Chat::load(&source, &config)?;
    let conversation = Conversation { system: settings.system_prompt.clone(), user: message.into() };
    let prompt = chat.prompt_of(&conversation, settings.student_thinking)?.tokens;
    let (length, context) = (prompt.len(), config.context);
    ensure!(length < context, "the prompt's {length} tokens do not fit the model's context of {context}");

    let (rollouts, max_new_tokens) = (settings.rollouts, settings.max_new_tokens.min(context - length));
    let sampling = SamplingLoad { prompts: 1, rollouts, prompt_tokens: length, new_tokens: max_new_tokens };
    let rank = adapter.as_ref().map_or(0, |adapter| adapter.rank);
    let workload = Workload { forces_answers: false, ..Workload::of_sampling(settings, rank, sampling) };
    let plan = Plan::new(&config, &workload, &device.info, settings.memory)?;
    plan.remark().into_iter().for_each(|remark| engine.notify(remark));
    let decoder = Decoder::of(&source, device, settings.weights, plan.positions)?;
    let lora = adapter.map(|adapter| Lora::upload(device, &config, &adapter));

    let sampler = Sampler {
        engine,
        decoder: &decoder,
        lora: lora.as_ref(),
        plan: plan.sampling,
        sampling: Sampling::of(settings, settings.temperature),
        speculative_tokens: settings.speculative_tokens,
        vocabulary: chat.vocabulary,
        stop_tokens: &chat.stop_tokens,
    };
    let source = TokenSource::Sampled(random::key(settings.seed, Purpose::Rollouts, 0, 0));
    let completions =
        sampler.sample(&[Request { prompt: prompt.clone(), rollouts, max_new_tokens, source }], |counts| {
            report(counts.drawn_tokens);
            Ok(())
        })?;
    let as_sample = |Completion { tokens, logprobs, finished, .. }| {
        Ok(Sample { text: chat.text(&tokens)?, tokens, logprobs, prompt_tokens: prompt.clone(), finished })
    };
    completions.into_iter().flatten().map(as_sample).collect()
}

/// The vote on finished completions of `problem`, graded if there is a `gold` answer. It needs no model.
pub fn vote(settings: &Settings, problem: &str, gold: Option<&str>, completions: &[impl AsRef<str>]) -> Vote {
    let problem = Problem { problem: problem.into(), gold: gold.map(String::from), ..Problem::default() };
    let completions = completions.iter().map(|text| ReadyCompletion { text: text.as_ref().into(), finished: true });
    Vote::on_completions(Completed { problem, completions: completions.collect() }, 0, settings)
}

/// A training run. Creating `stop` in its folder, or [`RunFolder::request_stop`], ends it after saving.
pub struct Training {
    settings: Settings,
    extractor: Option<Arc<Extractor>>,
}

impl Training {
    pub fn new(settings: Settings) -> Self {
        Self { settings, extractor: None }
    }

    /// Finds answers with `extract` in place of `settings.answer_style`. It is given a completion without its think
    /// blocks, and whether that finished. `uopsd resume` refuses such a run; use [`Self::resume`].
    pub fn with_extractor(self, extract: impl Fn(&str, bool) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { extractor: Some(Arc::new(extract)), ..self }
    }

    /// Trains into `out`, a new or empty folder.
    pub fn run(self, out: &Path, observe: impl FnMut(Event) + Send + 'static) -> Result<RunFolder> {
        let engine = open_engine(&self.settings)?;
        let mut experiment = Experiment::new(self.settings, &engine.device().info, Start::TRAINING)?;
        experiment.extractor = self.extractor;
        experiment.check_local_weights()?;
        let writer = RunWriter::create(out, RunKind::Train, |_| Ok(experiment.settings.clone()))?;
        finish(&engine, &experiment, writer, observe)
    }

    /// Goes on from the last whole checkpoint of `run`. The settings must be its own, as from [`RunFolder::settings`],
    /// but for those that `uopsd resume` may change.
    pub fn resume(self, run: RunFolder, observe: impl FnMut(Event) + Send + 'static) -> Result<RunFolder> {
        ensure!(run.kind() == RunKind::Train, "{} is not a training run", run.path().display());
        let (engine, writer) = (open_engine(&self.settings)?, RunWriter::reopen(run)?);
        let experiment = train::resume(&writer, self.settings, &engine.device().info, None, self.extractor)?;
        finish(&engine, &experiment, writer, observe)
    }
}

fn finish(
    engine: &Engine,
    experiment: &Experiment,
    writer: RunWriter,
    observe: impl FnMut(Event) + Send + 'static,
) -> Result<RunFolder> {
    let monitor = Monitor::new(engine, experiment, Some(writer), Arc::default(), observe)?;
    train::run(experiment, &monitor)?;
    Ok(monitor.writer().expect("it was given one").folder())
}
