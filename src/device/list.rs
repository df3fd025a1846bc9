//! The devices of this computer, and which one a `--device` value means.

use super::{capacity, cuda};
use anyhow::{Result, bail};
use cubecl::wgpu::{RuntimeOptions, WgpuSetup, try_init_device};
use serde::Serialize;
use std::fmt;
use uopsd_core::device_choice::{Api, DeviceChoice};

/// A decode pass takes about three submissions, so the GPU starts on the first while the host encodes the rest.
const SUBMISSION_DISPATCHES: usize = 128;

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    Discrete,
    Integrated,
    Cpu,
    /// A GPU API that runs on the CPU, such as lavapipe.
    Software,
}

/// What decides which shader variants can run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Features {
    pub subgroups: bool,
    pub narrowest_subgroup: usize,
    pub widest_subgroup: usize,
    /// The side of a cooperative matrix with f16 inputs and f32 sums.
    pub cooperative_tile: Option<usize>,
    pub workgroup_bytes: usize,
    /// The largest buffer that a shader can bind.
    pub binding_bytes: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct DeviceInfo {
    pub api: Api,
    /// Among this API's devices.
    pub index: usize,
    pub name: String,
    pub driver: String,
    pub kind: DeviceKind,
    /// What a new program could take, where the driver says.
    pub free_bytes: Option<u64>,
    /// None for the CPU, which runs no shaders.
    pub features: Option<Features>,
    #[serde(skip)]
    pub(super) adapter: Option<(wgpu::Instance, wgpu::Adapter)>,
}

/// Shaders index with 32 bits, and some drivers treat sizes as signed.
pub(super) const LARGEST_BINDING: usize = (1 << 31) - 4096;

const APIS: [Api; 5] = [Api::Vulkan, Api::Metal, Api::Dx12, Api::Cuda, Api::Cpu];

pub fn list() -> Vec<DeviceInfo> {
    APIS.into_iter().flat_map(devices_of).collect()
}

pub fn choose(choice: DeviceChoice) -> Result<DeviceInfo> {
    let candidates = choice.api.map_or_else(list, devices_of);
    let count = candidates.len();
    let matching = candidates.into_iter().filter(|info| choice.index.is_none_or(|index| info.index == index));
    match (matching.min_by_key(|info| info.kind), choice.api) {
        (Some(info), _) => Ok(info),
        (None, Some(api)) if count == 0 => bail!("there is no {api} device: {}", remedy(api)),
        (None, _) => bail!("there is no device {choice}; `uopsd devices` lists them"),
    }
}

fn remedy(api: Api) -> &'static str {
    match api {
        Api::Vulkan => {
            "install your GPU's Vulkan driver (on Debian or Ubuntu, mesa-vulkan-drivers), or use --device cpu"
        }
        Api::Metal => "Metal needs macOS",
        Api::Dx12 => "DX12 needs Windows 10 or later",
        Api::Cuda => "install NVIDIA's driver, release 535 or later",
        Api::Cpu => unreachable!("there is always a CPU"),
    }
}

fn devices_of(api: Api) -> Vec<DeviceInfo> {
    let backends = match api {
        Api::Vulkan => wgpu::Backends::VULKAN,
        Api::Metal => wgpu::Backends::METAL,
        Api::Dx12 => wgpu::Backends::DX12,
        Api::Cuda => return cuda::devices(),
        Api::Cpu => return vec![DeviceInfo::cpu()],
    };
    let flags = wgpu::InstanceFlags::empty().with_env();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = pollster::block_on(instance.enumerate_adapters(backends));
    adapters.into_iter().enumerate().map(|(index, adapter)| describe(api, index, &instance, adapter)).collect()
}

fn describe(api: Api, index: usize, instance: &wgpu::Instance, adapter: wgpu::Adapter) -> DeviceInfo {
    let (info, limits) = (adapter.get_info(), adapter.limits());
    let kind = match info.device_type {
        wgpu::DeviceType::DiscreteGpu => DeviceKind::Discrete,
        wgpu::DeviceType::Cpu => DeviceKind::Software,
        _ => DeviceKind::Integrated,
    };
    let binding_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    let features = Features {
        subgroups: adapter.features().contains(wgpu::Features::SUBGROUP),
        narrowest_subgroup: info.subgroup_min_size as usize,
        widest_subgroup: info.subgroup_max_size as usize,
        cooperative_tile: cooperative_tile(&adapter),
        workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
        binding_bytes: (binding_bytes as usize).min(LARGEST_BINDING),
    };
    DeviceInfo {
        api,
        index,
        name: info.name,
        driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
        kind,
        free_bytes: capacity::of_adapter(&adapter, kind),
        features: Some(features),
        adapter: Some((instance.clone(), adapter)),
    }
}

fn cooperative_tile(adapter: &wgpu::Adapter) -> Option<usize> {
    use wgpu::{CooperativeScalarType as Scalar, Features};
    let needed = Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
    let shapes = adapter.cooperative_matrix_properties();
    // Lavapipe lists its shape whatever its subgroups are. With narrower ones it does not open, and with wider it crashes.
    let info = adapter.get_info();
    let suits_subgroups = |side: u32| info.device_type != wgpu::DeviceType::Cpu || side == info.subgroup_max_size;
    let is_offered = |side: &u32| {
        suits_subgroups(*side)
            && shapes.iter().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [*side; 3]
                    && (shape.ab_type, shape.cr_type) == (Scalar::F16, Scalar::F32)
            })
    };
    [16, 8].into_iter().find(is_offered).filter(|_| adapter.features().contains(needed)).map(|side| side as usize)
}

impl DeviceInfo {
    pub(super) fn cpu() -> Self {
        Self {
            api: Api::Cpu,
            index: 0,
            name: format!("CPU, {} threads", rayon::current_num_threads()),
            driver: String::new(),
            kind: DeviceKind::Cpu,
            free_bytes: Some(capacity::of_host()),
            features: None,
            adapter: None,
        }
    }

    /// The largest buffer that an op can use.
    pub fn binding_bytes(&self) -> usize {
        self.features.map_or(usize::MAX, |features| features.binding_bytes)
    }

    /// The `--device` value that means exactly this device.
    pub fn choice(&self) -> DeviceChoice {
        DeviceChoice { api: Some(self.api), index: (self.api != Api::Cpu).then_some(self.index) }
    }

    pub(super) fn start_runtime(&self) -> Result<Option<super::Runtime>> {
        let Some((instance, adapter)) = self.adapter.clone() else {
            return (self.api == Api::Cuda).then(|| Ok((cuda::start_runtime(self.index)?, None))).transpose();
        };
        let mut unwanted = wgpu::Features::all_experimental_mask() | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
        unwanted.set(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX, cooperative_tile(&adapter).is_none());
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            label: Some("uopsd"),
            required_features: adapter.features() - unwanted,
            required_limits: adapter.limits(),
            // With larger blocks, a buffer of just over half a block would take a whole one.
            memory_hints: wgpu::MemoryHints::Manual { suballocated_device_memory_block_size: 4 << 20..4 << 20 },
            trace: wgpu::Trace::Off,
            // SAFETY: of these only cooperative matrices are used, and only after a check of their results.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        }))?;
        let setup = WgpuSetup { backend: adapter.get_info().backend, instance, adapter, device: device.clone(), queue };
        let options = RuntimeOptions::with_tasks_max(Some(SUBMISSION_DISPATCHES))?;
        Ok(Some((cubecl::Device::Wgpu(try_init_device(setup, options)?), Some(device))))
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.choice(), self.name)
    }
}
