//! One piece of work for the device, and how it is handed to cubecl.

use super::{Shader, Variant, cuda};
use crate::device::Gpu;
use anyhow::{Result, anyhow};
use burn::backend::TensorMetadata;
use burn::tensor::DType;
use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
use burn_cubecl::tensor::CubeTensor;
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
    pub action: Action,
    /// Empty once it is recorded, so that a recording sees when a buffer is free.
    pub buffers: Vec<Handle>,
    pub variant: Variant,
    pub flops: f64,
    pub bytes: f64,
    /// Estimated from the speed that tuning measured.
    pub seconds: f64,
}

#[derive(Clone)]
pub enum Action {
    Shader { compiled: Compiled, groups: u32, bindings: Vec<BufferBinding>, params: Vec<u32> },
    Product(Box<Product>),
}

/// Two bf16 matrices, multiplied into f32 by Burn's tensor-core matmul.
#[derive(Clone)]
pub struct Product {
    pub left: CubeTensor,
    pub right: CubeTensor,
    pub out: CubeTensor,
}

impl Product {
    pub(super) fn flops(&self) -> usize {
        2 * self.left.shape().num_elements() * self.out.shape()[1]
    }
}

impl Dispatch {
    pub fn name(&self) -> &'static str {
        match &self.action {
            Action::Shader { compiled, .. } => compiled.shader.name,
            Action::Product(_) => "Burn's matmul",
        }
    }

    pub(super) fn enqueue(&self, gpu: &Gpu) -> Result<()> {
        match &self.action {
            Action::Shader { compiled, groups, bindings, params } => {
                let words =
                    params.chunks(2).map(|pair| pair.iter().rev().fold(0, |word, &half| word << 32 | u64::from(half)));
                // Custom information reaches a kernel as one more buffer, on CUDA too.
                let info = MetadataBindingInfo::custom(words.collect());
                let arguments = KernelArguments::new().with_buffers(bindings.clone()).with_info(info);
                gpu.client.launch(Box::new(compiled.clone()), CubeCount::Static(*groups, 1, 1), arguments);
                Ok(())
            }
            Action::Product(product) => {
                let Product { left, right, out } = &**product;
                let done = matmul(left.clone(), right.clone(), Some(out.clone()), MatmulStrategy::Cube, DType::F32);
                done.map(drop).map_err(|error| anyhow!("Burn's matmul failed: {error:?}"))
            }
        }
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
