//! A frozen matrix. On a GPU it stays packed, in shards of rows that each fit one binding.

use super::ALIGNMENT;
use crate::device::{Device, host_tensor};
use anyhow::Result;
use burn::tensor::Tensor;
use cubecl::server::Handle;
use half::{bf16, slice::HalfFloatSliceExt};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rayon::prelude::*;
use uopsd_core::settings::WeightFormat;

/// Entries of a row that share one int8 scale.
const INT8_GROUP: usize = 32;
/// Also bounds the host memory that loading takes.
pub const LARGEST_SHARD_BYTES: usize = 128 << 20;

/// The backward product loops over a shard's rows, and Mesa 22 silently ends a shader after 65,535 iterations.
const MOST_SHARD_ROWS: usize = 1 << 16;

pub struct Weight {
    /// Outputs by inputs, both multiples of `ALIGNMENT`.
    pub shape: [usize; 2],
    pub format: WeightFormat,
    pub(super) storage: Storage,
}

pub(super) enum Storage {
    /// The same values as a GPU would use, widened to f32.
    Plain(Box<Tensor<2>>),
    Packed(Vec<Shard>),
}

pub(super) struct Shard {
    pub first_row: usize,
    pub rows: usize,
    /// The entries, and for int8 their scales.
    pub buffers: Vec<Handle>,
}

impl Weight {
    /// `fill` is given each row's number and the row, zeroed.
    pub fn build(
        device: &Device,
        shape: [usize; 2],
        format: WeightFormat,
        fill: impl Fn(usize, &mut [bf16]) + Sync,
    ) -> Result<Self> {
        Self::in_shards(device, shape, format, LARGEST_SHARD_BYTES, fill)
    }

    pub(super) fn in_shards(
        device: &Device,
        shape @ [rows, columns]: [usize; 2],
        format: WeightFormat,
        shard_bytes: usize,
        fill: impl Fn(usize, &mut [bf16]) + Sync,
    ) -> Result<Self> {
        let shard_bytes = shard_bytes.min(device.info.binding_bytes());
        let shard_rows = (shard_bytes / (2 * columns) / ALIGNMENT).clamp(1, MOST_SHARD_ROWS / ALIGNMENT) * ALIGNMENT;
        let (mut shards, mut plain) = (Vec::new(), Vec::new());
        for first_row in (0..rows).step_by(shard_rows) {
            let rows = shard_rows.min(rows - first_row);
            let mut entries = vec![bf16::ZERO; rows * columns];
            entries.par_chunks_mut(columns).enumerate().for_each(|(row, out)| fill(first_row + row, out));
            match (&device.gpu, format) {
                (Some(gpu), WeightFormat::Bf16) => {
                    shards.push(Shard { first_row, rows, buffers: vec![gpu.upload(entries)] })
                }
                (Some(gpu), WeightFormat::Int8) => {
                    let (codes, scales) = quantise(&entries);
                    shards.push(Shard { first_row, rows, buffers: vec![gpu.upload(codes), gpu.upload(scales)] });
                }
                (None, WeightFormat::Bf16) => plain.extend(entries.to_f32_vec()),
                (None, WeightFormat::Int8) => {
                    let (codes, scales) = quantise(&entries);
                    plain.extend(
                        codes.iter().zip(scales).flat_map(|(group, scale)| group.map(|code| f32::from(code) * scale)),
                    );
                }
            }
            // Otherwise the uploads queue up in host memory.
            device.wait()?;
        }
        let storage = if device.gpu.is_some() {
            Storage::Packed(shards)
        } else {
            Storage::Plain(Box::new(host_tensor(plain, shape)))
        };
        Ok(Self { shape, format, storage })
    }

    pub(super) fn plain(&self) -> Tensor<2> {
        let Storage::Plain(tensor) = &self.storage else { unreachable!("the weight is on a GPU") };
        Tensor::clone(tensor)
    }

    pub(super) fn shards(&self) -> &[Shard] {
        let Storage::Packed(shards) = &self.storage else { unreachable!("the weight is on the CPU") };
        shards
    }
}

/// What `entries` of a weight take on a GPU.
pub fn packed_bytes(entries: usize, format: WeightFormat) -> usize {
    match format {
        WeightFormat::Bf16 => 2 * entries,
        WeightFormat::Int8 => entries + 4 * entries / INT8_GROUP,
    }
}

/// Symmetric, with each group's largest magnitude at 127.
fn quantise(entries: &[bf16]) -> (Vec<[i8; INT8_GROUP]>, Vec<f32>) {
    let groups = entries.as_chunks::<INT8_GROUP>().0.par_iter().map(|group| {
        let values = group.map(bf16::to_f32);
        let scale = values.iter().fold(0.0, |largest: f32, value| largest.max(value.abs())) / 127.0;
        let inverse = if scale > 0.0 { scale.recip() } else { 0.0 };
        (values.map(|value| (value * inverse + 0.5f32.copysign(value)) as i8), scale)
    });
    groups.unzip()
}

/// Uniform in ±`bound`.
pub fn fill_randomly(seed: u64, bound: f32, row: &mut [bf16]) {
    let mut rng = SmallRng::seed_from_u64(seed);
    row.fill_with(|| bf16::from_f32(bound * (2.0 * rng.random::<f32>() - 1.0)));
}
