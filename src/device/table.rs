//! Small arrays that steer an op: token ids, positions, page lists.

use super::Device;
use anyhow::Result;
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
        if let Some(gpu) = &device.gpu {
            gpu.client.write(&self.handle(), Bytes::from_elems(values.clone()));
        }
        self.host = values;
    }

    /// The values after an op has written to the table.
    pub fn read(&self, device: &Device) -> Result<Vec<T>> {
        device.gpu.as_ref().map_or_else(|| Ok(self.host.clone()), |gpu| gpu.read(&self.handle()))
    }

    pub fn handle(&self) -> Handle {
        self.on_gpu.clone().expect("the table is on a GPU")
    }
}
