//! Where a model's stored entries lie on the device. Widths are padded with zeros to what the shaders need, and the
//! projections that share an input are stacked into one matrix.

use super::config::ModelConfig;
use crate::ops::{ALIGNMENT, RANK_ALIGNMENT};

/// A dimension made of equal blocks, each padded at its end.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    blocks: usize,
    block: usize,
    padded_block: usize,
}

impl Axis {
    pub fn flat(size: usize) -> Self {
        Self { blocks: 1, block: size, padded_block: size.next_multiple_of(ALIGNMENT) }
    }

    /// RoPE pairs the two halves of a head, so each half is a block.
    pub fn of_heads(config: &ModelConfig, count: usize) -> Self {
        Self { blocks: 2 * count, block: config.heads.dim / 2, padded_block: config.heads.width() / 2 }
    }

    pub fn size(&self) -> usize {
        self.blocks * self.block
    }

    pub fn padded(&self) -> usize {
        self.blocks * self.padded_block
    }

    /// Where the stored entry `index` lies.
    pub fn place(&self, index: usize) -> usize {
        index / self.block * self.padded_block + index % self.block
    }

    /// The stored entry at `place`, or None in the padding.
    pub fn index_at(&self, place: usize) -> Option<usize> {
        let (block, offset) = (place / self.padded_block, place % self.padded_block);
        (block < self.blocks && offset < self.block).then_some(block * self.block + offset)
    }

    pub fn pad<T: Copy>(&self, values: &[T], padded: &mut [T]) {
        for (block, target) in values.chunks(self.block).zip(padded.chunks_mut(self.padded_block)) {
            target[..self.block].copy_from_slice(block);
        }
    }
}

/// The four matrices of a layer, in the order in which they are used.
pub const QKV: usize = 0;
pub const ATTENTION_OUT: usize = 1;
pub const GATE_UP: usize = 2;
pub const MLP_OUT: usize = 3;

/// One of a model's linear modules, within its stack.
pub struct Projection {
    /// Its path below the layer.
    pub name: &'static str,
    pub outputs: Axis,
    /// Its first row in the stack.
    pub offset: usize,
}

pub struct Stack {
    pub inputs: Axis,
    pub projections: Vec<Projection>,
}

impl Stack {
    pub fn of_layer(config: &ModelConfig) -> [Self; 4] {
        let (hidden, intermediate) = (Axis::flat(config.hidden), Axis::flat(config.intermediate));
        let [queries, keys] =
            [config.heads.queries, config.heads.key_values].map(|count| Axis::of_heads(config, count));
        [
            Self::new(hidden, &[("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)]),
            Self::new(queries, &[("self_attn.o_proj", hidden)]),
            Self::new(hidden, &[("mlp.gate_proj", intermediate), ("mlp.up_proj", intermediate)]),
            Self::new(intermediate, &[("mlp.down_proj", hidden)]),
        ]
    }

    pub fn new(inputs: Axis, parts: &[(&'static str, Axis)]) -> Self {
        let offset_of = |count: usize| parts[..count].iter().map(|(_, outputs)| outputs.padded()).sum();
        let projections = parts.iter().enumerate().map(|(index, &(name, outputs))| Projection {
            name,
            outputs,
            offset: offset_of(index),
        });
        Self { inputs, projections: projections.collect() }
    }

    /// Outputs by inputs, with padding.
    pub fn shape(&self) -> [usize; 2] {
        [self.projections.iter().map(|projection| projection.outputs.padded()).sum(), self.inputs.padded()]
    }

    /// The ranks of all its projections, with padding.
    pub fn stacked_rank(&self, rank: usize) -> usize {
        (self.projections.len() * rank).next_multiple_of(RANK_ALIGNMENT)
    }
}
