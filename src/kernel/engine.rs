//! The engine launches shaders on Burn's stream, in submissions short enough for a driver's watchdog.

use super::choices::Choices;
use super::program::Recording;
use super::{Choice, Constants, Shader, Variant};
use crate::device::{Device, Gpu, device_error};
use anyhow::{Result, ensure};
use burn::tensor::Tensor;
use cubecl::ir::{UIntKind, metadata::Info};
use cubecl::prelude::*;
use cubecl::server::{BufferBinding, Handle, KernelArguments, MetadataBindingInfo};
use cubecl::{CubeKernel, PrecompiledSource};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use uopsd_core::settings::KernelFamily;

/// WebGPU's limit on one dimension of a dispatch.
const MOST_GROUPS: usize = 65_535;

pub struct EngineOptions {
    pub family: KernelFamily,
    /// Where the chosen variants are remembered.
    pub cache_folder: Option<PathBuf>,
    /// Windows, macOS and amdgpu reset a GPU whose submission takes about 2 s.
    pub submission_seconds: f64,
    /// Told of a first-use tuning, and of variants that compute wrongly.
    pub notify: Box<dyn Fn(&str) + Send + Sync>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self { family: KernelFamily::Auto, cache_folder: None, submission_seconds: 0.1, notify: Box::new(|_| ()) }
    }
}

/// Runs ops on one device. Clones share it.
#[derive(Clone)]
pub struct Engine {
    pub(super) shared: Arc<Shared>,
    /// The variant that one kernel, by name, must use.
    pub(super) forced: Option<(&'static str, Variant)>,
    pub(super) recording: Option<Arc<Mutex<Recording>>>,
    pub(super) observer: Option<Arc<dyn Observer>>,
}

pub(super) struct Shared {
    pub device: Device,
    pub options: EngineOptions,
    pub choices: Mutex<Choices>,
    shaders: Mutex<HashMap<(&'static str, Constants), Compiled>>,
    /// The estimated length of the open submission.
    pending_seconds: Mutex<f64>,
}

/// One shader over a one-dimensional grid.
pub struct Launch {
    pub shader: &'static str,
    /// Beyond those of the variant.
    pub constants: Constants,
    pub groups: usize,
    pub buffers: Vec<Handle>,
    /// The fields of the shader's `Params` after `first_group`.
    pub params: Vec<u32>,
    pub flops: usize,
    /// Read or written in device memory.
    pub bytes: usize,
}

/// A launch, or the part of one that fits a submission.
pub struct Dispatch {
    compiled: Compiled,
    pub variant: Variant,
    pub groups: u32,
    pub buffers: Vec<BufferBinding>,
    pub params: Vec<u32>,
    pub flops: f64,
    pub bytes: f64,
    /// Estimated from the speed that tuning measured.
    pub seconds: f64,
}

/// Sees each dispatch on its way to the device, and calls `run` to let it go. For profiles and tests.
pub trait Observer: Send + Sync {
    fn dispatch(&self, gpu: &Gpu, dispatch: &Dispatch, run: &dyn Fn()) -> Result<()>;

    /// The open submission was closed.
    fn submitted(&self) {}
}

impl Engine {
    pub fn new(device: Device, options: EngineOptions) -> Self {
        let choices = Mutex::new(Choices::open(&device.info, options.cache_folder.as_deref()));
        let shared = Shared { device, options, choices, shaders: Mutex::default(), pending_seconds: Mutex::default() };
        Self { shared: Arc::new(shared), forced: None, recording: None, observer: None }
    }

    pub fn cpu() -> Self {
        Self::new(Device::cpu(), EngineOptions::default())
    }

    /// An engine on the same device whose dispatches pass through `observer`, and are never replayed as graphs.
    pub fn observed(&self, observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self.clone() }
    }

    pub fn device(&self) -> &Device {
        &self.shared.device
    }

    pub(super) fn gpu(&self) -> &Gpu {
        self.device().gpu.as_ref().expect("only a GPU runs shaders")
    }

    /// A tensor for a shader to fill.
    pub fn output(&self, shape: [usize; 2]) -> Tensor<2> {
        self.gpu().tensor(self.scratch(4 * shape[0] * shape[1]), shape)
    }

    pub fn scratch(&self, bytes: usize) -> Handle {
        match &self.recording {
            Some(recording) => recording.lock().unwrap().scratch(self.gpu(), bytes),
            None => self.gpu().allocate(bytes),
        }
    }

    /// Workgroups are independent, so cutting the grid into several dispatches changes no arithmetic.
    pub fn launch(&self, choice: Choice, launch: Launch) -> Result<()> {
        let compiled = self.compiled(launch.shader, choice.variant, launch.constants)?;
        let seconds = (launch.flops + launch.bytes) as f64 * choice.seconds_per_work;
        let fitting = (launch.groups as f64 * self.shared.options.submission_seconds / seconds) as usize;
        let most_groups = launch.groups.div_ceil(launch.groups.div_ceil(fitting.clamp(1, MOST_GROUPS)));
        let buffers: Vec<BufferBinding> = launch.buffers.into_iter().map(Handle::binding).collect();
        for first_group in (0..launch.groups).step_by(most_groups) {
            let groups = most_groups.min(launch.groups - first_group);
            let share = groups as f64 / launch.groups as f64;
            let dispatch = Dispatch {
                compiled: compiled.clone(),
                variant: choice.variant,
                groups: groups as u32,
                buffers: buffers.clone(),
                params: [&[first_group as u32], &launch.params[..]].concat(),
                flops: share * launch.flops as f64,
                bytes: share * launch.bytes as f64,
                seconds: share * seconds,
            };
            match &self.recording {
                Some(recording) => recording.lock().unwrap().dispatches.push(dispatch),
                None => self.dispatch(&dispatch)?,
            }
        }
        Ok(())
    }

    pub(super) fn dispatch(&self, dispatch: &Dispatch) -> Result<()> {
        self.make_room(dispatch.seconds)?;
        let run = || dispatch.enqueue(self.gpu());
        match &self.observer {
            Some(observer) => observer.dispatch(self.gpu(), dispatch, &run)?,
            None => run(),
        }
        Ok(())
    }

    /// Closes the open submission if `seconds` more would make it too long.
    pub(super) fn make_room(&self, seconds: f64) -> Result<()> {
        let mut pending = self.shared.pending_seconds.lock().unwrap();
        if *pending + seconds > self.shared.options.submission_seconds {
            self.gpu().client.flush().map_err(device_error)?;
            self.observer.iter().for_each(|observer| observer.submitted());
            *pending = 0.0;
        }
        *pending += seconds;
        Ok(())
    }

    fn compiled(&self, name: &'static str, variant: Variant, mut constants: Constants) -> Result<Compiled> {
        let features = self.device().info.features.expect("only a GPU runs shaders");
        constants.extend(variant.constants(&features));
        let mut shaders = self.shared.shaders.lock().unwrap();
        let key = (name, constants);
        if let Some(compiled) = shaders.get(&key) {
            return Ok(compiled.clone());
        }
        let shader = Shader::compose(name, &key.1)?;
        ensure!(shader.workgroup_bytes() <= features.workgroup_bytes, TooLarge);
        let source = self.source_of(&shader)?;
        let id = BuildHasherDefault::<DefaultHasher>::new().hash_one(&source.source);
        let compiled = Compiled { id, source: Arc::new(source), shader: Arc::new(shader) };
        shaders.insert(key, compiled.clone());
        Ok(compiled)
    }

    fn source_of(&self, shader: &Shader) -> Result<PrecompiledSource> {
        Ok(PrecompiledSource { source: shader.wgsl.clone(), entrypoint_name: "main".into(), lang: "wgsl" })
    }
}

/// A variant needs more workgroup memory than the device has.
#[derive(Debug)]
pub struct TooLarge;

impl std::fmt::Display for TooLarge {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("it needs more workgroup memory than the device has")
    }
}

impl std::error::Error for TooLarge {}

impl Dispatch {
    pub fn shader(&self) -> &Shader {
        &self.compiled.shader
    }

    pub(super) fn enqueue(&self, gpu: &Gpu) {
        let words =
            self.params.chunks(2).map(|pair| pair.iter().rev().fold(0, |word, &half| word << 32 | u64::from(half)));
        let arguments = KernelArguments::new()
            .with_buffers(self.buffers.clone())
            .with_info(MetadataBindingInfo::custom(words.collect()));
        gpu.client.launch(Box::new(self.compiled.clone()), CubeCount::Static(self.groups, 1, 1), arguments);
    }
}

/// A shader as a cubecl kernel.
#[derive(Clone)]
struct Compiled {
    id: u64,
    shader: Arc<Shader>,
    source: Arc<PrecompiledSource>,
}

impl Compiled {
    fn workgroup(&self) -> CubeDim {
        CubeDim::new_1d(self.shader.lanes())
    }
}

impl KernelMetadata for Compiled {
    fn name(&self) -> &'static str {
        self.shader.name
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.id).mode(ExecutionMode::Unchecked).cube_dim(self.workgroup().0)
    }

    fn address_type(&self) -> ElemType {
        UIntKind::U32.into()
    }
}

impl CubeKernel for Compiled {
    fn define(&self) -> KernelDefinition {
        let settings = KernelSettings::new(self.workgroup().0, ExecutionMode::Unchecked, AddressType::U32);
        KernelDefinition { body: Scope::root(settings.clone()), settings, info: Info::default() }
    }

    fn source(&self) -> Option<PrecompiledSource> {
        let PrecompiledSource { source, entrypoint_name, lang } = &*self.source;
        Some(PrecompiledSource { source: source.clone(), entrypoint_name: entrypoint_name.clone(), lang })
    }
}
