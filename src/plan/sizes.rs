//! What each piece of a model takes on a device, in bytes.

use crate::device::{DeviceInfo, DeviceKind};
use crate::model::adapter::factors_of;
use crate::model::config::ModelConfig;
use crate::model::layer::LayerCosts;
use crate::model::layout::{Axis, Stack};
use crate::ops::cache::CacheFormat;
use crate::ops::heads::{Heads, PAGE};
use crate::ops::weight::packed_bytes;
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
    pub context: usize,
    /// The CPU keeps the KV cache in f32.
    is_cpu: bool,

    // The rest are for one token.
    pub angles: usize,
    pub hidden: usize,
    /// All that one layer computes.
    pub tape: usize,
    /// The widest tensor outside the MLP, which can take its rows in chunks.
    pub widest: usize,
    pub logits: usize,
    /// For tensor cores: one layer's inputs in f16, and the head's gradient.
    pub staging: usize,
    pub head_staging: usize,
}

impl Sizes {
    pub fn of(config: &ModelConfig, format: WeightFormat, rank: usize, device: &DeviceInfo) -> Self {
        let (stacks, heads, is_cpu) = (Stack::of_layer(config), config.heads, device.features.is_none());
        let [hidden, vocabulary] = [config.hidden, config.vocabulary].map(|size| Axis::flat(size).padded());
        let layer = LayerCosts::of(config, rank);
        let entries = if config.tied_head { 1 } else { 2 } * vocabulary * hidden + config.layers * layer.padded_entries;
        // Buffers are reused at their exact size, so staging takes one of each size.
        let has_tensor_cores = device.features.is_some_and(|features| features.cooperative_tile.is_some());
        let is_halved = usize::from(has_tensor_cores && device.kind != DeviceKind::Software);
        let staged_bytes = 2 * is_halved;
        let widths: BTreeSet<usize> = stacks.iter().flat_map(Stack::shape).collect();

        Self {
            layers: config.layers,
            heads,
            binding: device.binding_bytes(),
            weights: packed_bytes(entries, format) + config.layers * layer.norm_bytes + 4 * hidden,
            adapter: config.layers * layer.adapter_bytes,
            factors: factors_of(config, rank).iter().map(|factor| 4 * factor.shape[0] * factor.shape[1]).sum(),
            context: config.context,
            is_cpu,
            angles: 4 * heads.width(),
            hidden: 4 * hidden,
            tape: layer.tape_bytes,
            widest: 4 * heads.qkv_width().max(hidden),
            logits: 4 * vocabulary,
            staging: staged_bytes * widths.iter().sum::<usize>(),
            head_staging: staged_bytes * vocabulary,
        }
    }

    /// A page of one layer's keys.
    pub fn key_page(&self, format: CacheFormat) -> usize {
        let entries = PAGE * self.heads.key_width();
        if self.is_cpu { 4 * entries } else { format.bytes(entries) }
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
