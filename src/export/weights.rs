//! The base model's tensors with the adapter added: W + (alpha / rank)·BA in f32, rounded once.

use super::Progress;
use super::origin::Origin;
use super::precision::{Drift, Precision, encode, size_in, sum_of_squares};
use crate::device::{host_tensor, host_values};
use crate::formats::tensors::{EMBEDDING, HEAD, TensorFiles, blocks, check_finite};
use crate::model::layout::{QKV, Stack};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::io::Write;

pub struct Weights<'a> {
    pub origin: &'a Origin,
    pub tensors: Vec<Entry>,
    pub has_own_head: bool,
    checkpoint: TensorFiles,
    progress: Progress<'a>,
}

/// A tensor, as the checkpoint names it.
pub struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
}

/// How one tensor is written.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub precision: Precision,
    /// Each head's rows go in the order of [`interleaved`].
    pub interleaves: bool,
}

impl Entry {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl<'a> Weights<'a> {
    pub fn open(origin: &'a Origin, progress: Progress<'a>) -> Result<Self> {
        Self::list(origin, progress).with_context(|| format!("cannot load the weights of {}", origin.source.name()))
    }

    fn list(origin: &'a Origin, progress: Progress<'a>) -> Result<Self> {
        let (config, checkpoint) = (&origin.config, origin.source.tensors()?);
        let has_own_head = checkpoint.has_own_head(config)?;
        let mut tensors = Vec::new();
        let mut add = |name: String, shape: &[usize]| tensors.push(Entry { name, shape: shape.to_vec() });
        add(format!("{EMBEDDING}.weight"), &[config.vocabulary, config.hidden]);
        for prefix in (0..config.layers).map(|layer| format!("model.layers.{layer}")) {
            for norm in ["input_layernorm", "post_attention_layernorm"] {
                add(format!("{prefix}.{norm}.weight"), &[config.hidden]);
            }
            for norm in ["q_norm", "k_norm"].into_iter().filter(|_| config.head_norm) {
                add(format!("{prefix}.self_attn.{norm}.weight"), &[config.heads.dim]);
            }
            for (index, stack) in Stack::of_layer(config).iter().enumerate() {
                for projection in &stack.projections {
                    let outputs = projection.outputs.size();
                    add(format!("{prefix}.{}.weight", projection.name), &[outputs, stack.inputs.size()]);
                    if config.qkv_bias && index == QKV {
                        add(format!("{prefix}.{}.bias", projection.name), &[outputs]);
                    }
                }
            }
        }
        add("model.norm.weight".into(), &[config.hidden]);
        if has_own_head {
            add(format!("{HEAD}.weight"), &[config.vocabulary, config.hidden]);
        }
        for tensor in &tensors {
            checkpoint.find(&tensor.name, &tensor.shape)?;
        }
        checkpoint.check_all_used()?;
        Ok(Self { origin, tensors, has_own_head, checkpoint, progress })
    }

    /// Writes every tensor in order, each padded with zeros to a multiple of `alignment` bytes.
    pub fn write(
        &self,
        out: &mut impl Write,
        alignment: usize,
        encoding: impl Fn(&Entry) -> Encoding,
    ) -> Result<Drift> {
        let total: usize = self.tensors.iter().map(Entry::len).sum();
        let (mut drift, mut written) = (Drift::default(), 0);
        for tensor in &self.tensors {
            let (encoding, mut bytes) = (encoding(tensor), 0usize);
            drift += self.merge(tensor, encoding, |block, entries| {
                (bytes, written) = (bytes + block.len(), written + entries);
                out.write_all(block)?;
                (self.progress)(written as f64 / total as f64)
            })?;
            out.write_all(&vec![0; bytes.next_multiple_of(alignment) - bytes])?;
        }
        Ok(drift)
    }

    /// `emit` is given each block of rows, and the number of entries in it.
    fn merge(
        &self,
        Entry { name, shape }: &Entry,
        Encoding { precision, interleaves }: Encoding,
        mut emit: impl FnMut(&[u8], usize) -> Result<()>,
    ) -> Result<Drift> {
        let (adapter, head_dim, width) = (&self.origin.adapter, self.origin.config.heads.dim, shape[shape.len() - 1]);
        let (rank, scale) = (adapter.rank, (adapter.alpha / adapter.rank as f64) as f32);
        let factors = match name.strip_suffix(".weight").and_then(|module| adapter.factors_of(module)) {
            Some([a, b]) => Some((host_tensor(adapter.values(a)?, a.shape), adapter.values(b)?)),
            None => None,
        };
        let (mut drift, mut encoded, row_bytes) = (Drift::default(), Vec::new(), size_in(precision, width));
        for block in blocks(shape, head_dim) {
            let rows = self.checkpoint.block(name, shape, &block)?;
            let changes = factors.as_ref().map(|(a, b)| {
                let b = b[block.start * rank..block.end * rank].iter().map(|value| scale * value).collect();
                host_values(&host_tensor(b, [block.len(), rank]).matmul(a.clone()))
            });
            encoded.resize(block.len() * row_bytes, 0);
            let costs = encoded.par_chunks_mut(row_bytes).enumerate().map(|(place, out)| {
                let row = if interleaves { interleaved(place, head_dim) } else { place };
                let mut values = rows.floats(row);
                let change = changes.as_ref().map_or(&[][..], |changes| &changes[row * width..][..width]);
                values.iter_mut().zip(change).for_each(|(value, change)| *value += change);
                check_finite(name, sum_of_squares(&values).is_finite())?;
                encode(precision, &mut values, out);
                let cost = Drift { error: sum_of_squares(&values), change: sum_of_squares(change) };
                ensure!(cost.error.is_finite(), "the tensor {name} holds values too large for {precision}");
                Ok(cost)
            });
            costs.collect::<Result<Vec<_>>>()?.into_iter().for_each(|cost| drift += cost);
            emit(&encoded, block.len() * width)?;
        }
        Ok(if factors.is_some() { drift } else { Drift::default() })
    }
}

/// The checkpoint's row that belongs at `place`, for a reader whose RoPE pairs neighbours and not a head's halves.
pub fn interleaved(place: usize, head_dim: usize) -> usize {
    let within = place % head_dim;
    place - within + within / 2 + within % 2 * (head_dim / 2)
}
