//! NVIDIA GPUs through the CUDA driver, which is loaded at run time.

use super::list::LARGEST_BINDING;
use super::{DeviceInfo, DeviceKind, Features};
use anyhow::{Result, bail, ensure};
use cudarc::driver::{CudaContext, result, sys};
use uopsd_core::device_choice::Api;

/// The release that cudarc's bindings are built for, as the driver counts.
const OLDEST_DRIVER: i32 = 12_020;

pub const CUDA_FEATURES: Features = Features {
    subgroups: true,
    narrowest_subgroup: 32,
    widest_subgroup: 32,
    cooperative_tile: Some(16),
    workgroup_bytes: 48 << 10,
    binding_bytes: LARGEST_BINDING,
};

pub fn devices() -> Vec<DeviceInfo> {
    // SAFETY: this only tries to load the library. Every other call panics without it.
    if !unsafe { sys::is_culib_present() } {
        return Vec::new();
    }
    (0..CudaContext::device_count().unwrap_or(0) as usize).filter_map(describe).collect()
}

fn driver_version() -> Option<i32> {
    let mut version = 0;
    // SAFETY: the driver is only called once it has been found, and writes one integer.
    unsafe { sys::is_culib_present() && sys::cuDriverGetVersion(&mut version).result().is_ok() }.then_some(version)
}

fn release(version: i32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

fn describe(index: usize) -> Option<DeviceInfo> {
    let version = driver_version().filter(|&version| version >= OLDEST_DRIVER)?;
    let context = CudaContext::new(index).ok()?;
    Some(DeviceInfo {
        api: Api::Cuda,
        index,
        name: context.name().ok()?,
        driver: release(version),
        kind: DeviceKind::Discrete,
        free_bytes: result::mem_get_info().ok().map(|(free, _total)| free as u64),
        features: Some(match context.compute_capability().ok()? {
            (8.., _) => CUDA_FEATURES,
            _ => Features { cooperative_tile: None, ..CUDA_FEATURES },
        }),
        adapter: None,
    })
}

/// What compiling kernels needs beyond the driver. cubecl panics without either.
pub fn check_toolkit() -> Result<()> {
    // SAFETY: this only tries to load the library.
    let has_nvrtc = unsafe { cudarc::nvrtc::sys::is_culib_present() };
    ensure!(
        has_nvrtc,
        "NVRTC is missing: install the CUDA toolkit 12 and put its libraries on the library path, or use --device vulkan"
    );
    let (mut major, mut minor) = (0, 0);
    // SAFETY: NVRTC is loaded, and writes two integers.
    unsafe { cudarc::nvrtc::sys::nvrtcVersion(&mut major, &mut minor) }.result()?;
    let nvrtc = 1000 * major + 10 * minor;
    if let Some(driver) = driver_version().filter(|&driver| driver < nvrtc) {
        let [nvrtc, driver] = [nvrtc, driver].map(release);
        bail!(
            "the driver is for {driver}, and cannot load code from the toolkit's {nvrtc}: update the driver, install the toolkit of {driver}, or use --device vulkan"
        );
    }
    let toolkit = cubecl::cuda::install::cuda_path();
    ensure!(
        toolkit.is_some_and(|path| path.join("include").join("cuda_runtime.h").exists()),
        "the CUDA headers are missing: install the CUDA toolkit 12 and set CUDA_PATH to its folder, or use --device vulkan"
    );
    Ok(())
}

pub fn start_runtime(index: usize) -> Result<cubecl::Device> {
    check_toolkit()?;
    Ok(cubecl::Device::cuda(index)?)
}
