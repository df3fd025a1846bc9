//! Preparing a run. An [`Experiment`] is all that is known before the weights are loaded, so that mistakes show at once.

mod adapter_source;
mod data;
mod history;
mod inputs;
mod problems;
mod workload;

pub use adapter_source::AdapterSource;
pub use data::Data;
pub use problems::{ProblemSet, read as read_problems};
pub use workload::longest_solution;

use crate::chat::Chat;
use crate::device::DeviceInfo;
use crate::formats::{peft, source::Source};
use crate::model::{adapter::Adapter, config::ModelConfig};
use crate::plan::Plan;
use anyhow::Result;
use history::History;
use std::{path::Path, sync::Arc};
use uopsd_core::run::RunFolder;
use uopsd_core::settings::Settings;
use workload::Lengths;

/// What a plan assumes of a prompt when it has no problems, or no tokenizer, to measure.
const ASSUMED_PROMPT_TOKENS: usize = 256;

/// Finds the answer in a completion without its thinking, given whether it finished.
pub type Extractor = dyn Fn(&str, bool) -> Option<String> + Send + Sync;

pub struct Experiment {
    /// With every default and path resolved.
    pub settings: Settings,
    pub config: ModelConfig,
    pub plan: Plan,
    pub data: Data,
    /// The adapter to start from, or to evaluate.
    pub adapter: Option<Adapter>,
    pub(crate) extractor: Option<Arc<Extractor>>,
    pub(crate) source: Source,
    pub(crate) chat: Chat,
    /// What the chat template is told of the date.
    clock: jiff::civil::DateTime,
}

#[derive(Clone, Copy, Default)]
pub struct Start<'a> {
    /// False for an evaluation alone.
    pub trains: bool,
    /// The folder that this goes on in.
    pub resumed: Option<&'a RunFolder>,
    /// The run whose config an evaluation was given. It is measured as that run was.
    pub configured_by: Option<&'a RunFolder>,
    /// It takes the place of the settings' adapter.
    pub checkpoint: Option<&'a Path>,
    /// An earlier plan's budget. If that plan still fits it is kept, as other batches would round differently.
    pub budget: Option<usize>,
}

impl Start<'_> {
    pub const TRAINING: Self =
        Self { trains: true, resumed: None, configured_by: None, checkpoint: None, budget: None };
}

impl Experiment {
    pub fn new(mut settings: Settings, device: &DeviceInfo, start: Start) -> Result<Self> {
        settings.check()?;
        let history = History::of(&settings, start)?;
        let mut data = Data::read(&mut settings, &history)?;
        let source = Source::new(&settings.model)?;
        let config = source.config()?;
        let (mut chat, clock) = (Chat::load(&source, &config)?, history.clock()?);
        chat.template.set_clock(clock);
        data.training.make_prompts(&chat, &settings, settings.student_thinking, config.context)?;
        for set in &mut data.evaluation {
            set.make_prompts(&chat, &settings, settings.eval_thinking, config.context)?;
        }
        let adapter =
            start.checkpoint.or(settings.adapter.as_deref()).map(|path| peft::load(path, &config)).transpose()?;
        if let Some(adapter) = &adapter {
            (settings.rank, settings.alpha) = (adapter.rank, adapter.alpha);
        }

        settings.model = source.name();
        settings.device = device.choice();
        settings.adapter = settings.adapter.map(std::path::absolute).transpose()?;
        settings.eval_temperature = Some(settings.eval_temperature());
        settings.eval_max_new_tokens = Some(settings.eval_max_new_tokens().min(config.context));

        let rank = if start.trains || adapter.is_some() { settings.rank } else { 0 };
        let workload = Lengths::measured(&data, &chat, &settings)?.workload(&settings, &config, rank);
        let plan = Plan::new(&config, &workload, device, settings.memory)?;
        let earlier =
            start.budget.and_then(|budget| Plan::with_budget(&config, &workload, device, settings.memory, budget));
        let plan = earlier.filter(|earlier| earlier.peak_bytes <= plan.budget_bytes).unwrap_or(plan);
        Ok(Self { settings, config, plan, data, adapter, extractor: None, source, chat, clock })
    }

    /// Refuses weights that are on this computer and damaged, before a folder is made for the run.
    pub fn check_local_weights(&self) -> Result<()> {
        if matches!(self.source, Source::Folder(_)) { self.source.tensors().map(drop) } else { Ok(()) }
    }
}

/// A run's memory plan, and the prompt length that it had to assume if it could not measure the prompts.
pub fn plan_for(settings: Settings, device: &DeviceInfo) -> Result<(Plan, Option<usize>)> {
    let source = Source::new(&settings.model)?;
    if settings.problems.is_some() && source.file("tokenizer.json")?.is_some() {
        return Ok((Experiment::new(settings, device, Start::TRAINING)?.plan, None));
    }
    let config = source.config()?;
    let tokens = ASSUMED_PROMPT_TOKENS.min(config.context.div_ceil(2));
    let mut counts = Vec::from_iter((settings.holdout > 0).then_some(settings.holdout));
    for name in &settings.eval_problems {
        counts.push(problems::read_beside(name, &settings.columns())?.problems.len());
    }
    let workload =
        Lengths::assumed(tokens, counts.into_iter().max(), &settings).workload(&settings, &config, settings.rank);
    Ok((Plan::new(&config, &workload, device, settings.memory)?, Some(tokens)))
}
