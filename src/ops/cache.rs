//! One layer's paged keys and values: f16 on a GPU, f32 on the CPU.

use super::heads::{Heads, PAGE, Place};
use super::plain::host_indices;
use crate::device::Device;
use burn::tensor::Tensor;
use cubecl::server::Handle;

pub enum LayerCache {
    /// Keys and values, with a row for each slot.
    Plain(Box<[Tensor<2>; 2]>),
    Packed([Handle; 2]),
}

impl LayerCache {
    pub fn new(device: &Device, heads: Heads, pages: usize) -> Self {
        match &device.gpu {
            Some(gpu) => Self::Packed([(); 2].map(|()| gpu.allocate(2 * pages * PAGE * heads.key_width()))),
            None => Self::Plain(Box::new([(); 2].map(|()| device.zeros([pages * PAGE, heads.key_width()])))),
        }
    }

    pub(super) fn handles(&self) -> [Handle; 2] {
        let Self::Packed(handles) = self else { unreachable!("the cache is on the CPU") };
        handles.clone()
    }

    pub(super) fn store_plain(&mut self, keys_and_values: [Tensor<2>; 2], places: &[Place]) {
        let Self::Plain(stores) = self else { unreachable!("the cache is on a GPU") };
        for (store, rows) in stores.iter_mut().zip(keys_and_values) {
            let mut first = 0;
            for run in places.chunk_by(|left, right| left.slot >= 0 && right.slot == left.slot + 1) {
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
        let Self::Plain(stores) = self else { unreachable!("the cache is on a GPU") };
        let slots = host_indices(slots);
        stores.each_ref().map(|store| store.clone().select(0, slots.clone()))
    }
}
