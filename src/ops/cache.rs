//! One layer's paged KV cache. A GPU packs it as shaders/common/cache.wgsl describes, and the CPU keeps f32.

use super::heads::{Heads, PAGE, Position};
use crate::device::{Device, HostView, host_tensor};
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

    /// To what a GPU would read back, but for f16's rounding.
    fn round(self, values: &mut [f32]) {
        if self == Self::F16 {
            return;
        }
        for group in values.chunks_mut(INT8_GROUP) {
            let least_scale = group.iter().fold(1e-30, |peak: f32, value| peak.max(value.abs())) * (1.0 / 127.0);
            let scale = f32::from_bits(least_scale.to_bits().wrapping_add(0xffff) & 0xffff_0000);
            group.iter_mut().for_each(|value| *value = (*value / scale).round_ties_even() * scale);
        }
    }
}

pub struct LayerCache {
    pub format: CacheFormat,
    heads: Heads,
    storage: Storage,
}

/// Keys, then values.
enum Storage {
    /// With a row for each slot.
    Plain([Vec<f32>; 2]),
    Packed([Handle; 2]),
}

impl LayerCache {
    pub fn new(device: &Device, heads: Heads, format: CacheFormat, pages: usize) -> Self {
        let [slots, width] = [pages * PAGE, heads.key_width()];
        let storage = match &device.gpu {
            Some(gpu) => Storage::Packed([(); 2].map(|()| gpu.allocate(format.bytes(slots * width)))),
            None => Storage::Plain([(); 2].map(|()| vec![0.0; slots * width])),
        };
        Self { format, heads, storage }
    }

    pub(super) fn handles(&self) -> [Handle; 2] {
        let Storage::Packed(handles) = &self.storage else { unreachable!("the cache is on the CPU") };
        handles.clone()
    }

    pub(super) fn store_plain(&mut self, qkv: &Tensor<2>, positions: &[Position]) {
        let Storage::Plain(stores) = &mut self.storage else { unreachable!("the cache is on a GPU") };
        let (heads, width) = (self.heads, self.heads.key_width());
        for (row, position) in HostView::of(qkv).chunks(heads.qkv_width()).zip(positions) {
            let Ok(slot) = usize::try_from(position.slot) else { continue };
            for (store, entries) in stores.iter_mut().zip(row[heads.query_width()..].chunks(width)) {
                let stored = &mut store[slot * width..][..width];
                stored.copy_from_slice(entries);
                self.format.round(stored);
            }
        }
    }

    pub(super) fn host_entries(&self) -> [&[f32]; 2] {
        let Storage::Plain(stores) = &self.storage else { unreachable!("the cache is on a GPU") };
        stores.each_ref().map(Vec::as_slice)
    }

    pub(super) fn load_plain(&self, slots: &[usize]) -> [Tensor<2>; 2] {
        let width = self.heads.key_width();
        self.host_entries().map(|store| {
            host_tensor(
                Vec::from_iter(slots.iter().map(|slot| &store[slot * width..][..width])).concat(),
                [slots.len(), width],
            )
        })
    }
}
