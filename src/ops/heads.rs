//! The layout that RoPE, attention and the cache share; see shaders/common/heads.wgsl.

use super::ALIGNMENT;
use crate::kernel::Constants;
use burn::tensor::Tensor;
use bytemuck::{Pod, Zeroable};

/// Tokens in a page of the cache.
pub const PAGE: usize = 16;

/// A row of `qkv` holds the query heads, then the key heads, then the value heads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heads {
    pub queries: usize,
    pub key_values: usize,
    /// The model's `head_dim`.
    pub dim: usize,
}

/// Where a row lies in its sequence and in the cache.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Position {
    pub index: u32,
    /// Rows after this one in its sequence.
    pub remaining: u32,
    /// Negative for a row that is not cached.
    pub slot: i32,
}

impl Position {
    pub const UNCACHED: i32 = -1;
    pub const PADDING: Self = Self { index: 0, remaining: 0, slot: Self::UNCACHED };

    /// The positions of uncached sequences laid end to end.
    pub fn packed(lengths: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let sequence = |length: usize| {
            (0..length as u32).map(move |index| Self {
                index,
                remaining: length as u32 - 1 - index,
                slot: Self::UNCACHED,
            })
        };
        lengths.into_iter().flat_map(sequence).collect()
    }
}

impl Heads {
    /// A head with its padding, which is spread over the two halves that RoPE pairs.
    pub fn width(&self) -> usize {
        self.dim.next_multiple_of(ALIGNMENT)
    }

    pub fn query_width(&self) -> usize {
        self.queries * self.width()
    }

    pub fn key_width(&self) -> usize {
        self.key_values * self.width()
    }

    pub fn qkv_width(&self) -> usize {
        self.query_width() + 2 * self.key_width()
    }

    /// Query heads that share a key and value head.
    pub fn group(&self) -> usize {
        self.queries / self.key_values
    }

    pub(super) fn scale(&self) -> f32 {
        (self.dim as f32).sqrt().recip()
    }

    /// The queries, keys and values of `qkv`.
    pub(super) fn split(&self, qkv: &Tensor<2>) -> [Tensor<2>; 3] {
        let (queries, keys) = (self.query_width(), self.key_width());
        [(0, queries), (queries, keys), (queries + keys, keys)]
            .map(|(start, width)| qkv.clone().narrow(1, start, width))
    }

    pub(super) fn constants(&self) -> Constants {
        vec![("heads", self.queries), ("kv_heads", self.key_values), ("head_width", self.width()), ("page", PAGE)]
    }
}
