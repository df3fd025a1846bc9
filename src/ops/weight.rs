//! A frozen matrix, which stays packed: on a GPU in shards of rows that each fit one binding, and on the CPU in panels.

use super::ALIGNMENT;
use super::host::panels::{Panel, panel_width};
use crate::device::{Device, host_tensor};
use anyhow::Result;
use burn::tensor::Tensor;
use cubecl::server::Handle;
use half::bf16;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rayon::prelude::*;
use uopsd_core::settings::WeightFormat;

/// Entries of a row that share one int8 scale.
pub(super) const INT8_GROUP: usize = 32;
/// Also bounds the host memory that loading takes.
const LARGEST_SHARD_BYTES: usize = 128 << 20;

/// The backward product loops over a shard's rows, and Mesa 22 silently ends a shader after 65,535 iterations.
const MOST_SHARD_ROWS: usize = 1 << 16;

pub struct Weight {
    /// Outputs by inputs, both multiples of `ALIGNMENT`.
    pub shape: [usize; 2],
    pub format: WeightFormat,
    pub(super) storage: Storage,
}

pub(super) enum Storage {
    Panels(Vec<Panel>),
    Shards(Vec<Shard>),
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
        let (mut shards, mut panels) = (Vec::new(), Vec::new());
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
                (None, _) => panels.extend(Panel::all_of(&entries, columns, format)),
            }
            // Otherwise the uploads queue up in host memory.
            device.wait()?;
        }
        let storage = if device.gpu.is_some() { Storage::Shards(shards) } else { Storage::Panels(panels) };
        Ok(Self { shape, format, storage })
    }

    /// Some of its rows on the CPU, in f32.
    pub(super) fn plain(&self, rows: impl ExactSizeIterator<Item = usize>) -> Tensor<2> {
        let (shape, width) = ([rows.len(), self.shape[1]], panel_width());
        let entries =
            |row: usize| (0..shape[1]).map(move |input| self.panels()[row / width].at(width, input, row % width));
        host_tensor(rows.flat_map(entries).collect(), shape)
    }

    pub(super) fn panels(&self) -> &[Panel] {
        let Storage::Panels(panels) = &self.storage else { unreachable!("the weight is on a GPU") };
        panels
    }

    pub(super) fn shards(&self) -> &[Shard] {
        let Storage::Shards(shards) = &self.storage else { unreachable!("the weight is on the CPU") };
        shards
    }
}

/// What `entries` of a weight take.
pub fn packed_bytes(entries: usize, format: WeightFormat) -> usize {
    match format {
        WeightFormat::Bf16 => 2 * entries,
        WeightFormat::Int8 => entries + 4 * entries / INT8_GROUP,
    }
}

/// Symmetric, with each group's largest magnitude at 127.
pub(super) fn quantise(entries: &[bf16]) -> (Vec<[i8; INT8_GROUP]>, Vec<f32>) {
    let groups = entries.as_chunks::<INT8_GROUP>().0.par_iter().with_min_len(1 << 10).map(|group| {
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
