//! One piece of work for the device, and how it is handed to cubecl.

use super::{Shader, Variant, cuda};
use crate::device::Gpu;
use anyhow::Result;
use cubecl::ir::{UIntKind, metadata::Info};
use cubecl::prelude::*;
use cubecl::server::{BufferBinding, Handle, KernelArguments, MetadataBindingInfo};
use cubecl::{CubeKernel, PrecompiledSource};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use uopsd_core::device_choice::Api;

/// A launch, or the part of one that fits a submission.
#[derive(Clone)]
pub struct Dispatch {
    pub compiled: Compiled,
    pub groups: u32,
    pub bindings: Vec<BufferBinding>,
    pub params: Vec<u32>,
    /// Empty once it is recorded, so that a recording sees when a buffer is free.
    pub buffers: Vec<Handle>,
    pub variant: Variant,
    pub flops: f64,
    pub bytes: f64,
    /// Estimated from the speed that tuning measured.
    pub seconds: f64,
}

impl Dispatch {
    pub fn name(&self) -> &'static str {
        self.compiled.shader.name
    }

    pub(super) fn enqueue(&self, gpu: &Gpu) {
        let words =
            self.params.chunks(2).map(|pair| pair.iter().rev().fold(0, |word, &half| word << 32 | u64::from(half)));
        // Custom information reaches a kernel as one more buffer, on CUDA too.
        let info = MetadataBindingInfo::custom(words.collect());
        let arguments = KernelArguments::new().with_buffers(self.bindings.clone()).with_info(info);
        gpu.client.launch(Box::new(self.compiled.clone()), CubeCount::Static(self.groups, 1, 1), arguments);
    }
}

/// A shader as a cubecl kernel.
#[derive(Clone)]
pub struct Compiled {
    pub shader: Arc<Shader>,
    /// None where the device takes WGSL.
    cuda: Option<Arc<str>>,
    id: u64,
}

impl Compiled {
    pub(super) fn new(shader: Shader, api: Api) -> Result<Self> {
        let cuda = (api == Api::Cuda).then(|| cuda::lower(&shader)).transpose()?.map(Arc::from);
        Ok(Self {
            id: BuildHasherDefault::<DefaultHasher>::new().hash_one(&shader.wgsl),
            shader: Arc::new(shader),
            cuda,
        })
    }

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
        Some(match &self.cuda {
            Some(source) => PrecompiledSource {
                source: source.to_string(),
                entrypoint_name: cuda::ENTRY_POINT.into(),
                lang: "cuda",
            },
            None => {
                PrecompiledSource { source: self.shader.wgsl.clone(), entrypoint_name: "main".into(), lang: "wgsl" }
            }
        })
    }
}
