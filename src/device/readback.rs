//! Values on their way from the device, so that the host can queue more work before it waits for them.

use super::{Gpu, device_error};
use anyhow::Result;
use bytemuck::Pod;
use cubecl::server::Handle;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;

pub struct Readback<'a, T>(Pin<Box<dyn Future<Output = Result<Vec<T>>> + 'a>>);

impl<T: 'static> Readback<'_, T> {
    pub(super) fn ready(values: Vec<T>) -> Self {
        Self(Box::pin(std::future::ready(Ok(values))))
    }

    /// Also reports any failure of the work behind the values.
    pub fn wait(self) -> Result<Vec<T>> {
        pollster::block_on(self.0)
    }
}

impl Gpu {
    /// The copy is queued at once, so later work does not change what is read.
    pub fn start_reading<T: Pod>(&self, handle: &Handle) -> Readback<'_, T> {
        self.readbacks.fetch_add(1, Relaxed);
        let bytes = self.client.read_async(vec![handle.clone()]);
        Readback(Box::pin(async { Ok(bytemuck::pod_collect_to_vec(&bytes.await.map_err(device_error)?[0][..])) }))
    }
}
