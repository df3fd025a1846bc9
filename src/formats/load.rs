//! From a model's stored tensors to a decoder on the device. Their names and quirks live here.

use super::source::Source;
use super::tensors::{EMBEDDING, HEAD, Rows, TensorFiles, check_finite};
use crate::device::Device;
use crate::model::config::ModelConfig;
use crate::model::layout::{Axis, QKV, Stack};
use crate::model::{decoder::Decoder, layer::Layer};
use crate::ops::{activate::Norm, rope::angle_table, weight::Weight};
use anyhow::{Context, Result};
use burn::tensor::Tensor;
use std::sync::OnceLock;
use uopsd_core::settings::WeightFormat;

impl Decoder {
    /// Downloads the weights if need be, and puts them on the device.
    pub fn of(source: &Source, device: &Device, format: WeightFormat, positions: usize) -> Result<Self> {
        Self::load(device, &source.config()?, &source.tensors()?, format, positions)
            .with_context(|| format!("cannot load the weights of {}", source.name()))
    }

    /// `positions` is the longest sequence that it will be given. Weights are rounded to bf16 first, whatever `format`.
    pub fn load(
        device: &Device,
        config: &ModelConfig,
        tensors: &TensorFiles,
        format: WeightFormat,
        positions: usize,
    ) -> Result<Self> {
        let loader = Loader { device, config, tensors, format };
        let table = |name| Stack::new(Axis::flat(config.hidden), &[(name, Axis::flat(config.vocabulary))]);
        let has_own_head = tensors.has_own_head(config)?;
        let decoder = Self {
            embedding: loader.weight("", &table(EMBEDDING))?,
            own_head: has_own_head.then(|| loader.weight("", &table(HEAD))).transpose()?,
            layers: (0..config.layers)
                .map(|layer| loader.layer(&format!("model.layers.{layer}.")))
                .collect::<Result<_>>()?,
            final_norm: loader.norm("model.", "norm", Axis::flat(config.hidden))?,
            angles: angle_table(device, config.heads, &config.rope_frequencies, positions),
            config: config.clone(),
        };
        tensors.check_all_used()?;
        Ok(decoder)
    }
}

struct Loader<'a> {
    device: &'a Device,
    config: &'a ModelConfig,
    tensors: &'a TensorFiles,
    format: WeightFormat,
}

impl Loader<'_> {
    fn layer(&self, prefix: &str) -> Result<Layer> {
        let (config, stacks) = (self.config, Stack::of_layer(self.config));
        let hidden = Axis::flat(config.hidden);
        Ok(Layer {
            attention_norm: self.norm(prefix, "input_layernorm", hidden)?,
            head_norm: config.head_norm.then(|| self.head_norm(prefix)).transpose()?,
            mlp_norm: self.norm(prefix, "post_attention_layernorm", hidden)?,
            qkv_bias: config.qkv_bias.then(|| self.bias(prefix, &stacks[QKV])).transpose()?,
            weights: stacks.iter().map(|stack| self.weight(prefix, stack)).collect::<Result<_>>()?,
        })
    }

    fn weight(&self, prefix: &str, stack: &Stack) -> Result<Weight> {
        let name_of = |part: usize| format!("{prefix}{}.weight", stack.projections[part].name);
        let sources = stack.projections.iter().enumerate().map(|(part, projection)| {
            self.tensors.rows(&name_of(part), &[projection.outputs.size(), stack.inputs.size()])
        });
        let (sources, broken_part): (Vec<Rows>, _) = (sources.collect::<Result<_>>()?, OnceLock::new());
        let weight = Weight::build(self.device, stack.shape(), self.format, |place, row| {
            let part = stack.projections.partition_point(|projection| projection.offset <= place) - 1;
            let projection = &stack.projections[part];
            if let Some(index) = projection.outputs.index_at(place - projection.offset) {
                stack.inputs.pad(&sources[part].rounded(index), row);
            }
            // Unlike `all`, a fold is vectorised.
            if !row.iter().fold(true, |is_finite, value| is_finite & value.is_finite()) {
                broken_part.get_or_init(|| part);
            }
        })?;
        broken_part.get().map_or(Ok(()), |&part| check_finite(&name_of(part), false))?;
        Ok(weight)
    }

    fn bias(&self, prefix: &str, stack: &Stack) -> Result<Tensor<2>> {
        let mut bias = vec![0.0; stack.shape()[0]];
        for projection in &stack.projections {
            let values =
                self.tensors.floats(&format!("{prefix}{}.bias", projection.name), &[projection.outputs.size()])?;
            projection.outputs.pad(&values, &mut bias[projection.offset..]);
        }
        Ok(self.device.upload(bias, [1, stack.shape()[0]]))
    }

    fn norm(&self, prefix: &str, name: &str, axis: Axis) -> Result<Norm> {
        Ok(self.uploaded(&[self.gains(prefix, name, axis)?], axis))
    }

    /// The queries' gains, then the keys'.
    fn head_norm(&self, prefix: &str) -> Result<Norm> {
        let axis = Axis::of_heads(self.config, 1);
        let mut queries = self.gains(prefix, "self_attn.q_norm", axis)?;
        let mut keys = self.gains(prefix, "self_attn.k_norm", axis)?;
        smooth_keys(&mut queries, &mut keys);
        Ok(self.uploaded(&[queries, keys], axis))
    }

    fn gains(&self, prefix: &str, name: &str, axis: Axis) -> Result<Vec<f32>> {
        self.tensors.floats(&format!("{prefix}{name}.weight"), &[axis.size()])
    }

    fn uploaded(&self, rows: &[Vec<f32>], axis: Axis) -> Norm {
        let mut gains = vec![0.0; rows.len() * axis.padded()];
        rows.iter().zip(gains.chunks_mut(axis.padded())).for_each(|(row, padded)| axis.pad(row, padded));
        Norm {
            gain: self.device.upload(gains, [rows.len(), axis.padded()]),
            width: axis.size(),
            epsilon: self.config.epsilon,
        }
    }
}

/// A few large gains make outliers in Qwen3's keys, which would leave their neighbours no int8 precision. This moves
/// the size of each pair of channels that RoPE mixes to the queries. It is a power of two, so no score changes.
fn smooth_keys(queries: &mut [f32], keys: &mut [f32]) {
    let half = keys.len() / 2;
    for pair in (0..half).map(|channel| [channel, half + channel]) {
        let size = keys[pair[0]].abs().max(keys[pair[1]].abs()).log2().round().clamp(-16.0, 16.0).exp2();
        for channel in pair {
            (queries[channel], keys[channel]) = (queries[channel] * size, keys[channel] / size);
        }
    }
}
