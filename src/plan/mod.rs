//! The memory plan: what a workload takes on a device, and the batch sizes that make it fit.
//!
//! Sampling and the update take turns, so the cache and the update's activations share the same memory.

mod sampling;
mod sizes;
mod update;

pub use sampling::{ROW_BUCKETS, SamplingLimits, SamplingLoad, SamplingPlan, row_bucket};
pub use update::{UpdateLoad, UpdatePlan};

use crate::device::{DeviceInfo, DeviceKind, all_of_host};
use crate::model::config::ModelConfig;
use crate::ops::cache::CacheFormat;
use anyhow::{Result, bail};
use bytesize::ByteSize;
use serde::Serialize;
use sizes::Sizes;
use std::fmt;
use uopsd_core::settings::{KvCacheChoice, MemorySize, Settings, WeightFormat};

/// Without `--memory`, the update takes no more than sampling does, or than this, by gradient checkpointing.
const UPDATE_ALLOWANCE: usize = 3 << 29;

/// The largest of each thing that a model will be asked to do.
#[derive(Clone, Debug)]
pub struct Workload {
    pub format: WeightFormat,
    /// 0 for no adapter.
    pub rank: usize,
    pub kv_cache: KvCacheChoice,
    /// For each sequence.
    pub speculative_tokens: usize,
    pub forces_answers: bool,
    pub sampling: SamplingLoad,
    pub evaluation: Option<SamplingLoad>,
    pub update: Option<UpdateLoad>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub budget_bytes: usize,
    pub peak_bytes: usize,
    pub weight_bytes: usize,
    pub adapter_bytes: usize,
    /// The adapter's master copy, its gradient and AdamW's moments, which stay on the host.
    pub host_optimiser_bytes: usize,
    pub sampling: SamplingPlan,
    pub evaluation: Option<SamplingPlan>,
    pub update: Option<UpdatePlan>,
    /// The longest sequence.
    pub positions: usize,
    /// Whether `auto` took an int8 KV cache, as f16 would have limited the batch.
    pub is_kv_cache_narrowed: bool,
}

/// Why a phase does not fit.
enum Shortfall {
    Memory,
    Binding { tokens: usize },
}

struct Planner<'a> {
    config: &'a ModelConfig,
    device: &'a DeviceInfo,
    is_budget_given: bool,
}

impl Plan {
    /// Refuses what cannot fit, with settings that would.
    pub fn new(
        config: &ModelConfig,
        workload: &Workload,
        device: &DeviceInfo,
        memory: Option<MemorySize>,
    ) -> Result<Self> {
        // The driver needs some for pipelines and staging. Memory that the host shares must also hold everything else.
        let share = if device.kind == DeviceKind::Discrete { 0.9 } else { 0.8 };
        let free = device.free_bytes.map(|bytes| (bytes as f64 * share) as u64);
        let Some(budget) = memory.map(|size| size.0).or(free) else {
            bail!("{device} does not report its memory; give --memory")
        };
        let (planner, budget) = (Planner { config, device, is_budget_given: memory.is_some() }, budget as usize);
        // The rest of a computer that shares its memory keeps half, if that leaves room for one problem's rollouts.
        let half = (all_of_host() / 2) as usize;
        if memory.is_none()
            && device.kind != DeviceKind::Discrete
            && let Ok(plan) = planner.plan(workload, half.min(budget))
            && plan.sampling.resident_sequences >= workload.sampling.rollouts.min(8)
        {
            return Ok(plan);
        }
        let problem = match planner.plan(workload, budget) {
            Ok(plan) => return Ok(plan),
            Err(Shortfall::Memory) => {
                format!(
                    "this needs at least {} on {device}, and {} is available",
                    shown(planner.least_budget(workload)),
                    shown(budget)
                )
            }
            Err(Shortfall::Binding { tokens }) => {
                format!("a sequence of {tokens} tokens needs a larger buffer than {device} can bind")
            }
        };
        bail!("{problem}; {}", planner.remedy(workload, budget))
    }

    /// The plan that `budget` gives, or if that is too little the smallest. It repeats an earlier plan, or shrinks one.
    pub fn with_budget(
        config: &ModelConfig,
        workload: &Workload,
        device: &DeviceInfo,
        memory: Option<MemorySize>,
        budget: usize,
    ) -> Option<Self> {
        let planner = Planner { config, device, is_budget_given: memory.is_some() };
        planner.plan(workload, budget).or_else(|_| planner.plan(workload, planner.least_budget(workload))).ok()
    }

    /// For the commands that do not print the plan.
    pub fn remark(&self) -> Option<&'static str> {
        self.is_kv_cache_narrowed.then_some("The KV cache is int8, as f16 would limit the batch.")
    }
}

impl Planner<'_> {
    fn plan(&self, workload: &Workload, budget: usize) -> Result<Plan, Shortfall> {
        let [wide, narrow] = CacheFormat::ALL.map(|format| self.plan_with(workload, format, budget));
        let resident = |plan: &Result<Plan, _>| plan.as_ref().map_or(0, |plan| plan.sampling.resident_sequences);
        match workload.kv_cache {
            KvCacheChoice::Int8 => narrow,
            KvCacheChoice::Auto if wide.is_err() || resident(&narrow) > resident(&wide) => {
                narrow.map(|plan| Plan { is_kv_cache_narrowed: true, ..plan })
            }
            KvCacheChoice::Auto | KvCacheChoice::F16 => wide,
        }
    }

    fn plan_with(&self, workload: &Workload, kv_cache: CacheFormat, budget: usize) -> Result<Plan, Shortfall> {
        let sizes = Sizes::of(self.config, workload.format, workload.rank, self.device);
        let sampled = [Some(workload.sampling), workload.evaluation]
            .into_iter()
            .flatten()
            .map(|load| load.prompt_tokens + load.new_tokens + sampling::CLOSING_TOKENS);
        // A reference is decoded and encoded again, which can lengthen it.
        let taught = workload.update.map(|load| 2 * load.longest());
        let positions = sampled.chain(taught).max().expect("there is sampling").min(self.config.context);
        let weight_bytes = sizes.weights + positions * sizes.angles;
        let room = budget.saturating_sub(weight_bytes + sizes.adapter);

        let sampling = workload.sampling.plan(workload, &sizes, kv_cache, room, usize::MAX)?;
        // Evaluation has a higher limit, but its answers are about as long.
        let evaluation = workload
            .evaluation
            .map(|load| load.plan(workload, &sizes, kv_cache, room, sampling.limits.pages))
            .transpose()?;
        let sampling_bytes = sampling.bytes().max(evaluation.map_or(0, |plan| plan.bytes()));
        let wanted = if self.is_budget_given { room } else { sampling_bytes.max(UPDATE_ALLOWANCE) };
        let update = workload.update.map(|load| load.plan(&sizes, room, wanted)).transpose()?;
        Ok(Plan {
            budget_bytes: budget,
            peak_bytes: weight_bytes + sizes.adapter + sampling_bytes.max(update.map_or(0, |plan| plan.bytes())),
            weight_bytes,
            adapter_bytes: sizes.adapter,
            host_optimiser_bytes: workload
                .update
                .map_or(0, |load| (4 + usize::from(load.teacher_has_adapter)) * sizes.factors),
            sampling,
            evaluation,
            update,
            positions,
            is_kv_cache_narrowed: false,
        })
    }

    fn least_budget(&self, workload: &Workload) -> usize {
        let is_short = |budget| matches!(self.plan(workload, budget), Err(Shortfall::Memory));
        1 + (0..50).rev().fold(0, |short, bit| if is_short(short | 1 << bit) { short | 1 << bit } else { short })
    }

    /// The mildest change that fits.
    fn remedy(&self, workload: &Workload, budget: usize) -> String {
        let longest = workload.sampling.new_tokens;
        let lengths =
            std::iter::successors(Some(longest), |&tokens| (tokens > 64).then(|| tokens.next_power_of_two() / 2));
        let formats = lengths.flat_map(|tokens| [workload.format, WeightFormat::Int8].map(|format| (tokens, format)));
        let mut options = formats.flat_map(|(tokens, format)| {
            [4, 1].map(|times| Workload { format, ..workload.shortened(tokens, times * tokens) })
        });
        let Some(fitting) = options.find(|option| self.plan(option, budget).is_ok()) else {
            return "use a smaller model".into();
        };
        let mut flags = Vec::new();
        flags.extend((fitting.format != workload.format).then(|| "--weights int8".to_owned()));
        flags.extend(
            (fitting.sampling.new_tokens != longest)
                .then(|| format!("--max-new-tokens {}", fitting.sampling.new_tokens)),
        );
        let evaluations = fitting
            .evaluation
            .zip(workload.evaluation)
            .filter(|(shorter, given)| shorter.new_tokens < given.new_tokens);
        flags.extend(evaluations.map(|(shorter, _)| format!("--eval-max-new-tokens {}", shorter.new_tokens)));
        format!("it would fit with {}", flags.join(" "))
    }
}

impl Workload {
    /// With no evaluation and no update. `rank` is 0 for no adapter.
    pub fn of_sampling(settings: &Settings, rank: usize, sampling: SamplingLoad) -> Self {
        Self {
            format: settings.weights,
            rank,
            kv_cache: settings.kv_cache,
            speculative_tokens: settings.speculative_tokens.most(),
            forces_answers: settings.force_answers,
            sampling,
            evaluation: None,
            update: None,
        }
    }

    fn shortened(&self, new_tokens: usize, eval_new_tokens: usize) -> Self {
        let (saved, student_tokens) = (self.sampling.new_tokens - new_tokens, self.sampling.prompt_tokens + new_tokens);
        let update = |load: UpdateLoad| UpdateLoad {
            student_tokens: load.student_tokens.min(student_tokens),
            teacher_tokens: load
                .teacher_tokens
                .saturating_sub(2 * saved)
                .max(student_tokens + new_tokens)
                .min(load.teacher_tokens),
            ..load
        };
        Self {
            sampling: SamplingLoad { new_tokens, ..self.sampling },
            evaluation: self
                .evaluation
                .map(|load| SamplingLoad { new_tokens: load.new_tokens.min(eval_new_tokens), ..load }),
            update: self.update.map(update),
            ..*self
        }
    }
}

fn shown(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string()
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |name: &str, bytes: usize, note: &str| {
            writeln!(formatter, "{}", format!("  {name:<21}{:>11}  {note}", shown(bytes)).trim_end())
        };
        line("weights", self.weight_bytes, "")?;
        line(
            "adapter",
            self.adapter_bytes,
            &format!("and {} on the host for the optimiser", shown(self.host_optimiser_bytes)),
        )?;
        for (phase, plan) in [("sampling", Some(self.sampling)), ("evaluation", self.evaluation)] {
            let Some(plan) = plan else { continue };
            let format = match plan.kv_cache {
                CacheFormat::F16 => "",
                CacheFormat::Int8 if self.is_kv_cache_narrowed => "; int8, as f16 would limit the batch",
                CacheFormat::Int8 => "; int8",
            };
            let (sequences, resident) = (plan.limits.sequences, plan.resident_sequences);
            let note = format!("up to {sequences} rollouts at once; {resident} at full length{format}");
            line(&format!("{phase}: KV cache"), plan.kv_cache_bytes, &note)?;
            line("  activations", plan.activation_bytes, "")?;
        }
        if let Some(plan) = &self.update {
            line("update: gradients", plan.gradient_bytes, "in the KV cache's place")?;
            line(
                "  activations",
                plan.activation_bytes,
                &format!("gradient checkpointing in at most {} layers", plan.recomputed_layers),
            )?;
        }
        line("peak", self.peak_bytes, &format!("of {}", shown(self.budget_bytes)))
    }
}
