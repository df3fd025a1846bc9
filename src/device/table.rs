//! Small arrays that steer an op: token ids, positions, page lists.

use super::{Device, Readback};
use bytemuck::Pod;
use cubecl::{bytes::Bytes, server::Handle};

/// Plain forms use the host's copy. A GPU has its own, at a fixed address, so that a replayed graph sees each `set`.
pub struct Table<T> {
    pub host: Vec<T>,
    on_gpu: Option<Handle>,
}

impl<T: Pod + Send + Sync> Table<T> {
    pub fn new(device: &Device, values: Vec<T>) -> Self {
        Self { on_gpu: device.gpu.as_ref().map(|gpu| gpu.upload(values.clone())), host: values }
    }

    pub fn set(&mut self, device: &Device, values: Vec<T>) {
        assert_eq!(values.len(), self.host.len());
        self.set_start(device, values);
    }

    /// The entries after `values` stay as they are.
    pub fn set_start(&mut self, device: &Device, values: Vec<T>) {
        self.host[..values.len()].copy_from_slice(&values);
        if let Some(gpu) = &device.gpu {
            let rest = size_of_val(&self.host[values.len()..]);
            gpu.client.write(&self.handle().offset_end(rest as u64), Bytes::from_elems(values));
        }
    }

    /// The values after the work that has been queued so far.
    pub fn read<'a>(&self, device: &'a Device) -> Readback<'a, T> {
        match &device.gpu {
            Some(gpu) => gpu.start_reading(&self.handle()),
            None => Readback::ready(self.host.clone()),
        }
    }

    pub fn handle(&self) -> Handle {
        self.on_gpu.clone().expect("the table is on a GPU")
    }
}
