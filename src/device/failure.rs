//! A device that was lost or ran out of memory. A new process may well succeed where this one failed.

use super::Device;
use anyhow::{Result, anyhow, bail};
use cubecl::server::ServerError;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

/// Where the first panic since the last `catching_failure` began.
static PANIC_PLACE: Mutex<Option<String>> = Mutex::new(None);

#[derive(Debug, thiserror::Error)]
#[error("the device failed: {0}")]
pub struct DeviceFailure(String);

impl DeviceFailure {
    fn reported_as(report: &str) -> Self {
        let causes = report.split("Backtrace:").next().unwrap_or_default().lines().map(str::trim);
        let causes: Vec<&str> =
            causes.filter(|line| !["", "Caused by:", "No backtrace available"].contains(line)).collect();
        Self(causes.join(": "))
    }

    /// Each driver words it differently.
    pub fn is_out_of_memory(&self) -> bool {
        let words = self.0.to_lowercase().replace([' ', '-', '_'], "");
        ["outofmemory", "devicememory", "hostmemory", "enoughmemory", "allocate", "allocation"]
            .iter()
            .any(|sign| words.contains(sign))
    }
}

pub fn device_error(error: ServerError) -> anyhow::Error {
    DeviceFailure::reported_as(&error.to_string()).into()
}

/// Silences panics and notes their places, by which [`Device::catching_failure`] tells a bug from a device's failure.
pub fn watch_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        PANIC_PLACE.lock().unwrap().get_or_insert(place);
    }));
}

impl Device {
    /// The GPU runtime panics on some failures, such as a staging buffer that it cannot allocate.
    pub fn catching_failure<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.gpu.is_none() {
            return work();
        }
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let message = message.unwrap_or("its runtime stopped");
            let is_ours =
                |place: &String| !["cubecl", "wgpu", "cudarc", "gpu-allocator"].iter().any(|name| place.contains(name));
            Err(match PANIC_PLACE.lock().unwrap().take().filter(is_ours) {
                Some(place) => anyhow!("uopsd has a bug at {place}: {message}. Please report it"),
                None => DeviceFailure::reported_as(message).into(),
            })
        })
    }

    /// For tests: loses the device as a driver's reset would. Where that cannot be done, it only says so.
    pub fn provoke_loss(&self) -> Result<()> {
        let Some(device) = self.gpu.as_ref().and_then(|gpu| gpu.wgpu.as_ref()) else {
            bail!(DeviceFailure("it was lost".into()))
        };
        device.destroy();
        Ok(())
    }

    /// For tests: asks for more memory than there is.
    pub fn provoke_out_of_memory(&self) -> Result<()> {
        let Some(gpu) = &self.gpu else { bail!(DeviceFailure("it is out of memory".into())) };
        gpu.read::<u8>(&gpu.allocate(1 << 46)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::DeviceFailure;

    #[test]
    fn only_a_lack_of_memory_is_one() {
        let reports =
            ["CUDA_ERROR_OUT_OF_MEMORY", "Not enough memory left.", "an illegal memory access was encountered"];
        assert_eq!(reports.map(|report| DeviceFailure::reported_as(report).is_out_of_memory()), [true, true, false]);
    }
}
