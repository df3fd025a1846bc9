//! What each piece of a model takes on a device, in bytes.

use crate::device::DeviceInfo;
use crate::model::adapter::factors_of;
use crate::model::config::ModelConfig;
use crate::model::layout::{Axis, GATE_UP, MLP_OUT, Stack};
use crate::ops::heads::{Heads, PAGE};
use crate::ops::weight::{LARGEST_SHARD_BYTES, packed_bytes};
use std::collections::BTreeSet;
use uopsd_core::settings::WeightFormat;

#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub layers: usize,
    pub heads: Heads,
    /// The largest buffer.
    pub binding: usize,
    pub weights: usize,
    /// On the device, with its padding.
    pub adapter: usize,
    /// The adapter on the host.
    pub factors: usize,
    /// A page of one layer's keys.
    pub key_page: usize,

    // The rest are for one token.
    pub angles: usize,
    pub hidden: usize,
    /// All that one layer computes.
    pub tape: usize,
    /// The widest tensor outside the MLP, which can take its rows in chunks.
    pub widest: usize,
    pub logits: usize,
    /// Where Burn's matmul is used: one layer's rounded inputs and unfinished products, and the head's.
    pub staging: usize,
    pub head_staging: usize,
}

impl Sizes {
    pub fn of(config: &ModelConfig, format: WeightFormat, rank: usize, device: &DeviceInfo) -> Self {
        let (stacks, heads, is_cpu) = (Stack::of_layer(config), config.heads, device.features.is_none());
        let ([gate_up, hidden], intermediate) = (stacks[GATE_UP].shape(), stacks[MLP_OUT].shape()[1]);
        let vocabulary = Axis::flat(config.vocabulary).padded();
        let over_stacks = |size: &dyn Fn(&Stack) -> usize| stacks.iter().map(size).sum::<usize>();

        let layer_entries = over_stacks(&|stack| stack.shape().iter().product());
        let entries = if config.tied_head { 1 } else { 2 } * vocabulary * hidden + config.layers * layer_entries;
        let matrices = if is_cpu { 4 * entries } else { packed_bytes(entries, format) };
        // Buffers are reused at their exact size, so staging takes one of each size: bf16 in, f32 out.
        let is_staged = usize::from(device.features.is_some_and(|features| features.bf16_matmul));
        let widths: BTreeSet<usize> = stacks.iter().flat_map(Stack::shape).collect();
        let widened = is_staged * usize::from(format == WeightFormat::Int8) * 2 * (layer_entries + LARGEST_SHARD_BYTES);

        let attention = 2 * heads.qkv_width() + heads.query_width() + heads.queries;
        Self {
            layers: config.layers,
            heads,
            binding: device.binding_bytes(),
            weights: matrices + widened + 4 * (2 * config.layers + 1) * hidden,
            adapter: 4
                * config.layers
                * over_stacks(&|stack| stack.stacked_rank(rank) * stack.shape().iter().sum::<usize>()),
            factors: factors_of(config, rank).iter().map(|factor| 4 * factor.shape[0] * factor.shape[1]).sum(),
            key_page: PAGE * heads.key_width() * if is_cpu { 4 } else { 2 },
            angles: 4 * heads.width(),
            hidden: 4 * hidden,
            tape: 4
                * (4 * hidden + attention + gate_up + intermediate + over_stacks(&|stack| stack.stacked_rank(rank))),
            widest: 4 * heads.qkv_width().max(hidden),
            logits: 4 * vocabulary,
            staging: is_staged * 6 * widths.iter().sum::<usize>(),
            head_staging: is_staged * 6 * vocabulary,
        }
    }

    /// For a token of a forward pass that keeps nothing.
    pub fn passing(&self) -> usize {
        self.tape + self.hidden
    }

    /// The most tokens that one pass can bind.
    pub fn bindable_tokens(&self) -> usize {
        self.binding / self.widest
    }
}
