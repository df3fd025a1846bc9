//! A frozen matrix as the CPU keeps it: packed, and laid out in the order that its product reads it.

use crate::ops::weight::{INT8_GROUP, quantise};
use half::bf16;
use pulp::Simd;
use rayon::prelude::*;
use uopsd_core::settings::WeightFormat;

/// A panel has as many outputs as this many of the processor's vectors have lanes.
pub const PANEL_VECTORS: usize = 2;

/// Each panel has a line for every input, which holds that input's weight in each of the panel's outputs.
pub enum Panel {
    Bf16(Vec<bf16>),
    /// Only ever part of a transpose.
    F32(Vec<f32>),
    /// With a line of scales for every `INT8_GROUP` lines of codes.
    Int8 {
        codes: Vec<i8>,
        scales: Vec<f32>,
    },
}

/// The outputs of one panel.
pub fn panel_width() -> usize {
    struct Lanes;
    impl pulp::WithSimd for Lanes {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    PANEL_VECTORS * pulp::Arch::new().dispatch(Lanes)
}

impl Panel {
    /// `entries` has a row of `inputs` for each output.
    pub fn all_of(entries: &[bf16], inputs: usize, format: WeightFormat) -> Vec<Self> {
        let width = panel_width();
        let of_rows = |rows: &[bf16]| match format {
            WeightFormat::Bf16 => Self::Bf16(transposed(rows, width)),
            WeightFormat::Int8 => {
                let (codes, scales) = quantise(rows);
                Self::Int8 { codes: transposed(codes.as_flattened(), width), scales: transposed(&scales, width) }
            }
        };
        entries.par_chunks(width * inputs).map(of_rows).collect()
    }

    /// The panel at `index` of the transpose of `panels`.
    pub fn transposed(panels: &[Self], index: usize) -> Self {
        let width = panel_width();
        let mut entries = vec![0.0; panels.len() * width * width];
        for (panel, square) in panels.iter().zip(entries.chunks_mut(width * width)) {
            for input in 0..width {
                (0..width)
                    .for_each(|output| square[output * width + input] = panel.at(width, index * width + input, output));
            }
        }
        Self::F32(entries)
    }

    pub fn lines(&self, width: usize) -> usize {
        match self {
            Self::Bf16(entries) => entries.len() / width,
            Self::F32(entries) => entries.len() / width,
            Self::Int8 { codes, .. } => codes.len() / width,
        }
    }

    pub fn start(&self) -> *const u8 {
        match self {
            Self::Bf16(entries) => entries.as_ptr().cast(),
            Self::F32(entries) => entries.as_ptr().cast(),
            Self::Int8 { codes, .. } => codes.as_ptr().cast(),
        }
    }

    #[inline(always)]
    pub fn at(&self, width: usize, input: usize, output: usize) -> f32 {
        match self {
            Self::Bf16(entries) => widened(entries[input * width + output]),
            Self::F32(entries) => entries[input * width + output],
            Self::Int8 { codes, scales } => {
                f32::from(codes[input * width + output]) * scales[input / INT8_GROUP * width + output]
            }
        }
    }
}

/// `bf16::to_f32` tests for NaN, which is slower than the product itself.
#[inline(always)]
pub fn widened(entry: bf16) -> f32 {
    f32::from_bits(u32::from(entry.to_bits()) << 16)
}

fn transposed<T: Copy>(entries: &[T], rows: usize) -> Vec<T> {
    let columns = entries.len() / rows;
    let mut out = Vec::with_capacity(entries.len());
    (0..columns).for_each(|column| out.extend((0..rows).map(|row| entries[row * columns + column])));
    out
}
