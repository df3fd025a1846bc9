//! The memory plan: what a workload takes on a device, and the batch sizes that make it fit.
//!
//! Sampling and the update take turns, so the cache and the update's activations share the same memory.

use super::adapter::factors_of;
use super::config::ModelConfig;
use super::layout::{Axis, GATE_UP, MLP_OUT, Stack};
use crate::device::{DeviceInfo, DeviceKind};
use crate::ops::decode_attention::Contexts;
use crate::ops::heads::PAGE;
use crate::ops::weight::{LARGEST_SHARD_BYTES, packed_bytes};
use anyhow::{Result, bail};
use bytesize::ByteSize;
use serde::Serialize;
use std::{collections::BTreeSet, fmt};
use uopsd_core::settings::{MemorySize, WeightFormat};

/// More rows than this no longer make a decode step cheaper for each.
const MOST_ROWS: usize = 128;
/// Likewise for the tokens of a prefill, of an update's batch, and of a chunk of the loss.
const MOST_PREFILL_TOKENS: usize = 1024;
const MOST_BATCH_TOKENS: usize = 2048;
const LOSS_ROWS: [usize; 3] = [192, 64, 16];
/// Without `--memory`, the update takes no more than sampling does, or than this. It recomputes layers to stay within it.
const UPDATE_ALLOWANCE: usize = 3 << 29;

/// The largest of each thing that a model will be asked to do.
#[derive(Clone, Debug)]
pub struct Workload {
    pub format: WeightFormat,
    /// 0 for no adapter.
    pub rank: usize,
    pub sampling: Vec<SamplingLoad>,
    pub update: Option<UpdateLoad>,
}

#[derive(Clone, Copy, Debug)]
pub struct SamplingLoad {
    pub prompts: usize,
    pub rollouts: usize,
    pub prompt_tokens: usize,
    pub new_tokens: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct UpdateLoad {
    pub targets: usize,
    /// A prompt and a target.
    pub student_tokens: usize,
    pub teacher_tokens: usize,
    pub teacher_has_adapter: bool,
}

/// Sizes are in bytes.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub budget_bytes: usize,
    pub peak_bytes: usize,
    pub weight_bytes: usize,
    pub adapter_bytes: usize,
    /// The adapter's master copy, its gradient and AdamW's moments, which stay on the host.
    pub host_optimiser_bytes: usize,
    /// One for each of the workload's.
    pub sampling: Vec<SamplingPlan>,
    pub update: Option<UpdatePlan>,
    /// The longest sequence.
    pub positions: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SamplingPlan {
    pub kv_pool_bytes: usize,
    pub activation_bytes: usize,
    pub pages: usize,
    /// Decoded at once, if their pages fit.
    pub rows: usize,
    /// How many of those fit at full length.
    pub resident_rows: usize,
    pub prefill_tokens: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct UpdatePlan {
    pub gradient_bytes: usize,
    pub activation_bytes: usize,
    /// Targets are batched up to this many student tokens, and up to `teacher_tokens`. A longer one goes alone.
    pub batch_tokens: usize,
    pub teacher_tokens: usize,
    pub loss_rows: usize,
    /// The longest sequence that the device can bind.
    #[serde(skip)]
    pub bindable_tokens: usize,
    /// For the longest target.
    pub recomputed_layers: usize,
    #[serde(skip)]
    pub row: RowBytes,
    /// What the student's rows may take.
    #[serde(skip)]
    pub student_bytes: usize,
}

/// What one token takes in activations.
#[derive(Clone, Copy, Debug)]
pub struct RowBytes {
    layers: usize,
    hidden: usize,
    /// All that one layer computes.
    tape: usize,
    /// The rounded inputs and unfinished products of one layer, where Burn's matmul is used.
    staging: usize,
    logits: usize,
    /// In the widest tensor of a layer.
    widest: usize,
}

impl RowBytes {
    fn of(config: &ModelConfig, rank: usize, has_staging: bool) -> Self {
        let (stacks, heads) = (Stack::of_layer(config), config.heads);
        let ([gate_up, hidden], intermediate) = (stacks[GATE_UP].shape(), stacks[MLP_OUT].shape()[1]);
        let lows: usize = stacks.iter().map(|stack| stack.stacked_rank(rank)).sum();
        let within = 2 * heads.qkv_width() + heads.query_width() + heads.queries + gate_up + intermediate + lows;
        Self {
            layers: config.layers,
            hidden: 4 * hidden,
            tape: 4 * (4 * hidden + within),
            staging: usize::from(has_staging)
                * 6
                * stacks.iter().flat_map(Stack::shape).collect::<BTreeSet<_>>().iter().sum::<usize>(),
            logits: 4 * Axis::flat(config.vocabulary).padded(),
            widest: 4 * gate_up.max(heads.qkv_width()).max(hidden),
        }
    }

    /// A forward pass that keeps nothing.
    fn passing(&self) -> usize {
        self.tape + self.hidden
    }

    /// The student's pass. A recomputed layer reuses the buffers of a kept one that is done.
    fn traced(&self, kept_layers: usize) -> usize {
        let recomputed = self.layers - kept_layers;
        // One more tape's worth holds the gradients within a layer.
        (kept_layers.max(1) + 1) * self.tape + self.staging + (recomputed + 3) * self.hidden
    }
}

impl UpdatePlan {
    /// How many layers of a batch of `tokens` need no recomputing.
    pub fn kept_layers(&self, tokens: usize) -> usize {
        (0..=self.row.layers).rfind(|&kept| tokens * self.row.traced(kept) <= self.student_bytes).unwrap_or(0)
    }
}

struct Planner<'a> {
    config: &'a ModelConfig,
    is_cpu: bool,
    has_staging: bool,
    binding_bytes: usize,
    budget: usize,
    is_budget_given: bool,
}

/// Why a workload does not fit.
enum Shortfall {
    Memory { needed: usize },
    Binding { tokens: usize },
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
        let planner = Planner {
            config,
            is_cpu: device.features.is_none(),
            has_staging: device.features.is_some_and(|features| features.bf16_matmul),
            binding_bytes: device.features.map_or(usize::MAX, |features| features.binding_bytes),
            budget: budget as usize,
            is_budget_given: memory.is_some(),
        };
        match planner.plan(workload) {
            Ok(plan) => Ok(plan),
            Err(Shortfall::Memory { needed }) => bail!(
                "this needs at least {} on {device}, and {} is available; {}",
                ByteSize(needed as u64),
                ByteSize(budget),
                planner.remedy(workload)
            ),
            Err(Shortfall::Binding { tokens }) => bail!(
                "a sequence of {tokens} tokens needs a larger buffer than the {} that {device} can bind; {}",
                ByteSize(planner.binding_bytes as u64),
                planner.remedy(workload)
            ),
        }
    }
}

impl Planner<'_> {
    fn plan(&self, workload: &Workload) -> Result<Plan, Shortfall> {
        let (config, row) = (self.config, RowBytes::of(self.config, workload.rank, self.has_staging));
        let stacks = Stack::of_layer(config);
        let sampled = workload.sampling.iter().map(|load| load.prompt_tokens + load.new_tokens);
        // A reference is decoded and encoded again, which can lengthen it.
        let taught = workload.update.map(|load| 2 * load.teacher_tokens.max(load.student_tokens));
        let positions = sampled.chain(taught).max().unwrap_or(1).min(config.context);

        let tables = if config.tied_head { 1 } else { 2 } * (row.logits / 4) * (row.hidden / 4);
        let layer_entries: usize = stacks.iter().map(|stack| stack.shape().iter().product::<usize>()).sum();
        let entries = tables + config.layers * layer_entries;
        let matrices = if self.is_cpu { 4 * entries } else { packed_bytes(entries, workload.format) };
        // For Burn's matmul, int8 is widened into one buffer for each size of shard.
        let is_widened = self.has_staging && workload.format == WeightFormat::Int8;
        let widened = usize::from(is_widened) * (2 * layer_entries + 2 * LARGEST_SHARD_BYTES);
        let weight_bytes =
            matrices + widened + (2 * config.layers + 1) * row.hidden + 4 * positions * config.heads.width();
        let stacked = |stack: &Stack| stack.stacked_rank(workload.rank) * stack.shape().iter().sum::<usize>();
        let adapter_bytes = 4 * config.layers * stacks.iter().map(stacked).sum::<usize>();
        let fixed = weight_bytes + adapter_bytes;

        let sampling = workload.sampling.iter().map(|load| self.sampling(load, row, fixed));
        let sampling: Vec<Result<SamplingPlan, Shortfall>> = sampling.collect();
        let sampling_bytes =
            sampling.iter().flatten().map(|plan| plan.kv_pool_bytes + plan.activation_bytes).max().unwrap_or(0);
        let update =
            workload.update.map(|load| self.update(&load, row, fixed, adapter_bytes, sampling_bytes)).transpose();
        let shortfalls = sampling.iter().filter_map(|plan| plan.as_ref().err()).chain(update.as_ref().err());
        if let Some(needed) = shortfalls.filter_map(Shortfall::needed).max() {
            return Err(Shortfall::Memory { needed });
        }
        let (sampling, update) = (sampling.into_iter().collect::<Result<_, _>>()?, update?);

        let factor_bytes: usize =
            factors_of(config, workload.rank).iter().map(|factor| 4 * factor.shape[0] * factor.shape[1]).sum();
        Ok(Plan {
            budget_bytes: self.budget,
            peak_bytes: fixed
                + sampling_bytes.max(update.map_or(0, |plan| plan.gradient_bytes + plan.activation_bytes)),
            weight_bytes,
            adapter_bytes,
            host_optimiser_bytes: workload
                .update
                .map_or(0, |load| (4 + usize::from(load.teacher_has_adapter)) * factor_bytes),
            sampling,
            update,
            positions,
        })
    }

    fn sampling(&self, load: &SamplingLoad, row: RowBytes, fixed: usize) -> Result<SamplingPlan, Shortfall> {
        let heads = self.config.heads;
        let layer_page_bytes = PAGE * heads.key_width() * if self.is_cpu { 4 } else { 2 };
        let page_bytes = 2 * self.config.layers * layer_page_bytes;
        let (prompt_pages, own_pages) = ((load.prompt_tokens - 1).div_ceil(PAGE), load.new_tokens.div_ceil(PAGE));
        let pages_for =
            |rows: usize| (rows.div_ceil(load.rollouts) + 1).min(load.prompts) * prompt_pages + rows * own_pages;
        let bindable_pages = self.binding_bytes / layer_page_bytes;
        if load.prompt_tokens * row.widest > self.binding_bytes || prompt_pages + own_pages > bindable_pages {
            return Err(Shortfall::Binding { tokens: load.prompt_tokens + load.new_tokens });
        }

        let spans = ((prompt_pages + own_pages) * PAGE).div_ceil(Contexts::span(heads));
        let partials = Contexts::scratch_bytes(heads, 1, spans);
        let bindable_rows = self.binding_bytes / row.logits.max(partials).max(row.widest);
        // Fewer rows and smaller prefills leave more for the cache. They are cut until an eighth of the rows fit at full length.
        let (mut rows, mut prefill_tokens) = ((load.prompts * load.rollouts).min(MOST_ROWS), MOST_PREFILL_TOKENS);
        loop {
            prefill_tokens = prefill_tokens
                .min(self.binding_bytes / row.widest)
                .min(load.prompts * load.prompt_tokens)
                .max(load.prompt_tokens);
            // A batch's rows are rounded up, for their graph to be reused.
            let graph_rows = graph_rows(rows);
            let (decode, prefill) =
                (graph_rows * (row.passing() + row.logits + partials), prefill_tokens * (row.passing() + row.staging));
            // Only a later prompt is prefilled beside a live decode step.
            let activation_bytes = if load.prompts == 1 { decode.max(prefill) } else { decode + prefill };
            let room = self.budget.saturating_sub(fixed + activation_bytes);
            let pages = pages_for(rows).min(room / page_bytes).min(bindable_pages);
            let resident_rows = (1..=rows)
                .rfind(|&rows| pages_for(rows) <= pages)
                .unwrap_or(usize::from(pages >= prompt_pages + own_pages));
            if graph_rows <= bindable_rows
                && resident_rows > 0
                && (pages == bindable_pages || 8 * resident_rows >= rows)
            {
                return Ok(SamplingPlan {
                    kv_pool_bytes: pages * page_bytes,
                    activation_bytes,
                    pages,
                    rows,
                    resident_rows,
                    prefill_tokens,
                });
            }
            if rows == 1 && prefill_tokens == load.prompt_tokens {
                return Err(Shortfall::Memory {
                    needed: fixed + activation_bytes + (prompt_pages + own_pages) * page_bytes,
                });
            }
            (rows, prefill_tokens) = (rows.div_ceil(2), prefill_tokens / 2);
        }
    }

    fn update(
        &self,
        load: &UpdateLoad,
        row: RowBytes,
        fixed: usize,
        adapter_bytes: usize,
        sampling_bytes: usize,
    ) -> Result<UpdatePlan, Shortfall> {
        let bindable_tokens = self.binding_bytes / row.widest;
        if load.teacher_tokens.max(load.student_tokens) > bindable_tokens {
            return Err(Shortfall::Binding { tokens: load.teacher_tokens.max(load.student_tokens) });
        }
        let gradient_bytes = adapter_bytes * (1 + usize::from(load.teacher_has_adapter));
        let loss_bytes = |rows: usize| {
            rows.min(load.targets * load.student_tokens)
                * (if self.has_staging { 4 } else { 2 } * row.logits + 4 * row.hidden)
        };
        let teacher_bytes = |tokens: usize| tokens * (row.passing() + row.staging + row.hidden);
        let least = |loss_rows| {
            teacher_bytes(load.teacher_tokens).max(load.student_tokens * row.traced(0) + loss_bytes(loss_rows))
        };

        let available = self.budget.saturating_sub(fixed + gradient_bytes);
        let fits = |&rows: &usize| rows * row.logits <= self.binding_bytes && least(rows) <= available;
        let Some(loss_rows) = LOSS_ROWS.into_iter().find(fits) else {
            return Err(Shortfall::Memory { needed: fixed + gradient_bytes + least(LOSS_ROWS[2]) });
        };
        let wanted = sampling_bytes.max(UPDATE_ALLOWANCE).saturating_sub(gradient_bytes).max(least(loss_rows));
        let allowance = if self.is_budget_given { available } else { available.min(wanted) };

        let room = allowance - loss_bytes(loss_rows);
        let batch_tokens = (room / row.traced(row.layers))
            .min(MOST_BATCH_TOKENS)
            .min(bindable_tokens)
            .min(load.targets * load.student_tokens);
        let teacher_tokens = (allowance / teacher_bytes(1))
            .min(bindable_tokens)
            .min(4 * batch_tokens)
            .min(load.targets * load.teacher_tokens);
        let mut plan = UpdatePlan {
            gradient_bytes,
            activation_bytes: 0,
            batch_tokens,
            teacher_tokens,
            loss_rows,
            bindable_tokens,
            recomputed_layers: 0,
            row,
            student_bytes: room,
        };
        let longest = batch_tokens.max(load.student_tokens);
        plan.recomputed_layers = row.layers - plan.kept_layers(longest);
        // Where layers are recomputed, a shorter target keeps more of them and may fill the room.
        let student_bytes = if plan.recomputed_layers == 0 { longest * row.traced(row.layers) } else { room };
        plan.activation_bytes =
            (student_bytes + loss_bytes(loss_rows)).max(teacher_bytes(teacher_tokens.max(load.teacher_tokens)));
        Ok(plan)
    }

    /// The mildest change that fits.
    fn remedy(&self, workload: &Workload) -> String {
        let longest = workload.sampling.first().map_or(0, |load| load.new_tokens);
        let lengths =
            std::iter::successors(Some(longest), |&tokens| (tokens > 64).then(|| tokens.next_power_of_two() / 2));
        let mut options =
            lengths.flat_map(|tokens| [workload.format, WeightFormat::Int8].map(|format| (tokens, format)));
        let fitting = options
            .find(|&(tokens, format)| self.plan(&Workload { format, ..workload.shortened(longest, tokens) }).is_ok());
        let Some((tokens, format)) = fitting else { return "use a smaller model".into() };
        let mut flags = Vec::new();
        flags.extend((format != workload.format).then(|| "--weights int8".to_owned()));
        flags.extend((tokens != longest).then(|| format!("--max-new-tokens {tokens}")));
        flags.extend(
            workload
                .sampling
                .get(1)
                .filter(|_| tokens != longest)
                .map(|load| format!("--eval-max-new-tokens {}", load.new_tokens.min(4 * tokens))),
        );
        format!("it would fit with {}", flags.join(" "))
    }
}

impl Shortfall {
    fn needed(&self) -> Option<usize> {
        if let Self::Memory { needed } = self { Some(*needed) } else { None }
    }
}

impl Workload {
    /// With rollouts of `to` tokens in place of `from`.
    fn shortened(&self, from: usize, to: usize) -> Self {
        let mut shorter = self.clone();
        for (index, load) in shorter.sampling.iter_mut().enumerate().filter(|_| to < from) {
            load.new_tokens = load.new_tokens.min(if index == 0 { to } else { 4 * to });
        }
        if let (Some(update), Some(sampling)) = (&mut shorter.update, self.sampling.first()) {
            update.student_tokens = update.student_tokens.min(sampling.prompt_tokens + to);
            update.teacher_tokens =
                update.teacher_tokens.saturating_sub(2 * (from - to)).max(update.student_tokens + to);
        }
        shorter
    }
}

/// The row count of the graph that decodes `rows` rows.
pub fn graph_rows(rows: usize) -> usize {
    if rows <= 32 { rows.next_power_of_two() } else { rows.next_multiple_of(32) }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |name: &str, bytes: usize, note: String| {
            writeln!(formatter, "  {name:<22}{:>10}  {note}", ByteSize(bytes as u64).to_string())
        };
        line("weights", self.weight_bytes, String::new())?;
        line(
            "adapter",
            self.adapter_bytes,
            format!("and {} on the host for the optimiser", ByteSize(self.host_optimiser_bytes as u64)),
        )?;
        for (plan, phase) in self.sampling.iter().zip(["sampling", "evaluation"]) {
            line(
                &format!("{phase}: KV pool"),
                plan.kv_pool_bytes,
                format!("{} rows at once; {} fit at full length", plan.rows, plan.resident_rows),
            )?;
            line("  activations", plan.activation_bytes, String::new())?;
        }
        if let Some(plan) = &self.update {
            line("update: gradients", plan.gradient_bytes, "the update reuses the KV pool's memory".into())?;
            line(
                "  activations",
                plan.activation_bytes,
                format!("at most {} of {} layers recomputed", plan.recomputed_layers, plan.row.layers),
            )?;
        }
        line("peak", self.peak_bytes, format!("of {}", ByteSize(self.budget_bytes as u64)))
    }
}
