//! One layer's paged KV cache. A GPU packs it as shaders/common/cache.wgsl describes, and the CPU keeps f32.

use super::heads::{Heads, PAGE, Position};
use super::plain::host_indices;
use crate::device::{Device, host_tensor, host_values};
use crate::kernel::Constants;
use burn::tensor::Tensor;
use cubecl::server::Handle;
use serde::Serialize;

/// Entries of a key or a value that share one int8 scale.
const INT8_GROUP: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheFormat {
    F16,
    /// With a bf16 scale for every `INT8_GROUP` entries.
    Int8,
}

impl CacheFormat {
    pub const ALL: [Self; 2] = [Self::F16, Self::Int8];

    /// What `entries` of keys or values take on a GPU.
    pub fn bytes(self, entries: usize) -> usize {
        match self {
            Self::F16 => 2 * entries,
            Self::Int8 => entries + 2 * entries / INT8_GROUP,
        }
    }

    pub(super) fn constants(self) -> Constants {
        vec![("int8_cache", (self == Self::Int8).into())]
    }

    /// What a GPU would read back, but for f16's rounding.
    fn rounded(self, rows: Tensor<2>) -> Tensor<2> {
        if self == Self::F16 {
            return rows;
        }
        let mut values = host_values(&rows);
        for group in values.chunks_mut(INT8_GROUP) {
            let least_scale = group.iter().fold(1e-30, |peak: f32, value| peak.max(value.abs())) * (1.0 / 127.0);
            let scale = f32::from_bits(least_scale.to_bits().wrapping_add(0xffff) & 0xffff_0000);
            group.iter_mut().for_each(|value| *value = (*value / scale).round_ties_even() * scale);
        }
        host_tensor(values, rows.dims())
    }
}

pub struct LayerCache {
    pub format: CacheFormat,
    storage: Storage,
}

/// Keys, then values.
enum Storage {
    /// With a row for each slot.
    Plain(Box<[Tensor<2>; 2]>),
    Packed([Handle; 2]),
}

impl LayerCache {
    pub fn new(device: &Device, heads: Heads, format: CacheFormat, pages: usize) -> Self {
        let [slots, width] = [pages * PAGE, heads.key_width()];
        let storage = match &device.gpu {
            Some(gpu) => Storage::Packed([(); 2].map(|()| gpu.allocate(format.bytes(slots * width)))),
            None => Storage::Plain(Box::new([(); 2].map(|()| device.zeros([slots, width])))),
        };
        Self { format, storage }
    }

    pub(super) fn handles(&self) -> [Handle; 2] {
        let Storage::Packed(handles) = &self.storage else { unreachable!("the cache is on the CPU") };
        handles.clone()
    }

    pub(super) fn store_plain(&mut self, keys_and_values: [Tensor<2>; 2], positions: &[Position]) {
        let Storage::Plain(stores) = &mut self.storage else { unreachable!("the cache is on a GPU") };
        for (store, rows) in stores.iter_mut().zip(keys_and_values) {
            let (rows, mut first) = (self.format.rounded(rows), 0);
            for run in positions.chunk_by(|left, right| left.slot >= 0 && right.slot == left.slot + 1) {
                if let Ok(slot) = usize::try_from(run[0].slot) {
                    store.inplace(|store| {
                        store.slice_assign(slot..slot + run.len(), rows.clone().narrow(0, first, run.len()))
                    });
                }
                first += run.len();
            }
        }
    }

    pub(super) fn load_plain(&self, slots: impl Iterator<Item = usize>) -> [Tensor<2>; 2] {
        let Storage::Plain(stores) = &self.storage else { unreachable!("the cache is on a GPU") };
        let slots = host_indices(slots);
        stores.each_ref().map(|store| store.clone().select(0, slots.clone()))
    }
}
