//! Finding, choosing and opening a device, and moving data to and from it.

mod capacity;
mod cuda;
mod failure;
mod host;
mod list;
mod readback;
mod table;

pub use capacity::all_of_host;
pub use cuda::{CUDA_FEATURES, check_toolkit as check_cuda_toolkit};
pub use failure::{DeviceFailure, device_error, watch_panics};
pub use host::{HostView, host_tensor, host_values};
pub use list::{DeviceInfo, DeviceKind, Features, choose, list};
pub use readback::Readback;
pub use table::Table;

use anyhow::{Context, Result};
use burn::backend::StreamId;
use burn::tensor::{DType, Tensor};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use bytemuck::Pod;
use cubecl::server::Handle;
use cubecl::{MemoryAllocationMode, MemoryScope, bytes::Bytes, client::Client};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

type Runtime = (cubecl::Device, Option<wgpu::Device>);

/// An open device. On the CPU, tensors are Burn's `flex` tensors and there is no [`Gpu`].
pub struct Device {
    pub info: DeviceInfo,
    pub gpu: Option<Gpu>,
}

/// Burn's runtime for one GPU.
pub struct Gpu {
    pub client: Client,
    runtime: cubecl::Device,
    /// None on CUDA.
    wgpu: Option<wgpu::Device>,
    peak_bytes: AtomicU64,
    allocations: AtomicUsize,
    readbacks: AtomicUsize,
}

impl Device {
    pub fn open(info: DeviceInfo) -> Result<Self> {
        let runtime = info.start_runtime().with_context(|| format!("cannot open {info}"))?;
        Ok(Self { gpu: runtime.map(Gpu::new), info })
    }

    pub fn cpu() -> Self {
        Self { info: DeviceInfo::cpu(), gpu: None }
    }

    pub fn upload(&self, values: Vec<f32>, shape: [usize; 2]) -> Tensor<2> {
        match &self.gpu {
            Some(gpu) => gpu.tensor(gpu.upload(values), shape),
            None => host_tensor(values, shape),
        }
    }

    pub fn zeros(&self, shape: [usize; 2]) -> Tensor<2> {
        self.upload(vec![0.0; shape[0] * shape[1]], shape)
    }

    /// Waits for the tensor, and reports any failure of the work behind it.
    pub fn read(&self, tensor: &Tensor<2>) -> Result<Vec<f32>> {
        match &self.gpu {
            Some(gpu) => gpu.read(&handle_of(tensor)),
            None => Ok(host_values(tensor)),
        }
    }

    /// The same for several, with one wait.
    pub fn read_all<'a>(&self, tensors: impl Iterator<Item = &'a Tensor<2>>) -> Result<Vec<Vec<f32>>> {
        let Some(gpu) = &self.gpu else { return Ok(tensors.map(host_values).collect()) };
        gpu.readbacks.fetch_add(1, Relaxed);
        let all = pollster::block_on(gpu.client.read_async(tensors.map(handle_of).collect())).map_err(device_error)?;
        Ok(all.iter().map(|bytes| bytemuck::pod_collect_to_vec(&bytes[..])).collect())
    }

    /// What is held on the device now; on the CPU, by the whole process.
    pub fn used_bytes(&self) -> Option<u64> {
        self.gpu.as_ref().map_or_else(capacity::used_by_process, |gpu| Some(gpu.driver_bytes()))
    }

    pub fn wait(&self) -> Result<()> {
        self.gpu.as_ref().map_or(Ok(()), Gpu::wait)
    }

    /// Returns unused buffers to the driver. They are reused only at their exact size, so this is due whenever
    /// the shapes of the work change.
    pub fn release_unused(&self) -> Result<()> {
        let Some(gpu) = &self.gpu else { return Ok(()) };
        gpu.wait()?;
        gpu.peak_bytes();
        gpu.client.memory_cleanup().map_err(device_error)
    }
}

impl Gpu {
    fn new((runtime, wgpu): Runtime) -> Self {
        let mut client = runtime.client();
        // SAFETY: all work goes to one stream, whichever thread asks, so it runs in the order it was asked for.
        // Exact-size buffers make the memory plan exact; `release_unused` frees them.
        unsafe {
            client.set_stream(StreamId::current());
            client.allocation_mode(MemoryAllocationMode::Persistent);
        }
        Self { client, runtime, wgpu, peak_bytes: 0.into(), allocations: 0.into(), readbacks: 0.into() }
    }

    /// A buffer with arbitrary content.
    pub fn allocate(&self, bytes: usize) -> Handle {
        self.allocations.fetch_add(1, Relaxed);
        self.client.empty(bytes)
    }

    pub fn upload<T: Pod + Send + Sync>(&self, values: Vec<T>) -> Handle {
        self.allocations.fetch_add(1, Relaxed);
        self.client.create(Bytes::from_elems(values))
    }

    pub fn read<T: Pod>(&self, handle: &Handle) -> Result<Vec<T>> {
        self.start_reading(handle).wait()
    }

    pub fn wait(&self) -> Result<()> {
        pollster::block_on(self.client.sync()).map_err(device_error)
    }

    /// A buffer of f32 as a row-major Burn tensor.
    pub fn tensor(&self, handle: Handle, shape: [usize; 2]) -> Tensor<2> {
        let (client, runtime) = (self.client.clone(), self.runtime.clone());
        Tensor::from_primitive::<CubeBackend>(CubeTensor::new_contiguous(
            client,
            runtime,
            shape.into(),
            handle,
            DType::F32,
        ))
    }

    /// What the driver has given out, with the unused parts of its blocks, where wgpu can tell.
    pub fn driver_bytes(&self) -> u64 {
        let report = self.wgpu.as_ref().and_then(wgpu::Device::generate_allocator_report);
        report.map_or_else(|| self.reserved_bytes(), |report| report.total_reserved_bytes)
    }

    /// What the runtime's buffers take now.
    pub fn reserved_bytes(&self) -> u64 {
        self.client.memory_report(MemoryScope::Device).usage().bytes_reserved
    }

    /// The most that it has held since the last `reset_peak`.
    pub fn peak_bytes(&self) -> u64 {
        let now = self.reserved_bytes();
        self.peak_bytes.fetch_max(now, Relaxed).max(now)
    }

    pub fn reset_peak(&self) {
        self.peak_bytes.store(0, Relaxed);
    }

    pub fn allocations(&self) -> usize {
        self.allocations.load(Relaxed)
    }

    pub fn readbacks(&self) -> usize {
        self.readbacks.load(Relaxed)
    }
}

/// The buffer of a tensor that is on a GPU.
pub fn handle_of(tensor: &Tensor<2>) -> Handle {
    tensor.clone().try_into_primitive::<CubeBackend>().expect("the tensor is on a GPU").handle
}
