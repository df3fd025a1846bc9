//! Every variant that a CUDA device is offered, with no CUDA device: lowered, compiled by NVRTC, and then compiled
//! by g++ and run on the CPU against the plain form. Burn's matmul is stood in for by a loop over the same views.

use crate::kernels::{all_kernels, matches_plain_form};
use crate::{Need, Suite, fixtures};
use anyhow::{Result, anyhow, ensure};
use burn::backend::TensorMetadata;
use burn_cubecl::tensor::CubeTensor;
use cubecl::{bytes::Bytes, server::Handle};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use half::bf16;
use libloading::Library;
use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use uopsd::device::{CUDA_FEATURES, Gpu};
use uopsd::kernel::{Action, Dispatch, Engine, Observer, Product, Shader, cuda};

pub fn register(suite: &mut Suite) {
    static HOST: LazyLock<Arc<OnHost>> = LazyLock::new(Arc::default);
    thread_local!(static ENGINE: Engine = fixtures::posing_as(CUDA_FEATURES).observed(HOST.clone()));
    for (name, kernel) in all_kernels() {
        suite.add(format!("cuda::{name}"), &[Need::Shaders, Need::CudaCompilers], move || {
            matches_plain_form(&ENGINE.with(Engine::clone), &*kernel(), 0..2)
        });
    }
}

pub fn has_compilers() -> bool {
    // SAFETY: this only tries to load the library.
    static FOUND: LazyLock<bool> = LazyLock::new(
        || unsafe { cudarc::nvrtc::sys::is_culib_present() } && Command::new("g++").arg("--version").output().is_ok(),
    );
    cfg!(target_os = "linux") && *FOUND
}

/// A library's fibres and shared memory are static, so it runs one launch at a time.
type Loaded = Arc<Mutex<Option<Library>>>;

#[derive(Default)]
struct OnHost(Mutex<HashMap<String, Loaded>>);

impl Observer for OnHost {
    fn dispatch(&self, gpu: &Gpu, dispatch: &Dispatch, _: &dyn Fn() -> Result<()>) -> Result<()> {
        match &dispatch.action {
            Action::Shader { compiled, groups, params, .. } => {
                self.run(gpu, &compiled.shader, *groups, &dispatch.buffers, params.clone())
            }
            Action::Product(product) => multiply(gpu, product),
        }
    }
}

impl OnHost {
    fn run(&self, gpu: &Gpu, shader: &Shader, groups: u32, buffers: &[Handle], mut params: Vec<u32>) -> Result<()> {
        let loaded = self.0.lock().unwrap().entry(shader.wgsl.clone()).or_default().clone();
        let mut loaded = loaded.lock().unwrap();
        if loaded.is_none() {
            *loaded = Some(compile(shader, buffers.len() + 1)?);
        }
        // A buffer that is bound twice has one copy. Its 16-byte words give it a vec4's alignment.
        let mut copies = HashMap::new();
        let mut addresses = Vec::new();
        for handle in buffers {
            let content: Vec<u128> = gpu.read(handle)?;
            addresses.push(
                copies
                    .entry(handle.clone().binding().claim_key())
                    .or_insert((handle, content))
                    .1
                    .as_mut_ptr()
                    .cast::<u8>(),
            );
        }
        addresses.push(params.as_mut_ptr().cast());
        // SAFETY: host.h defines `launch` so, and the kernel was compiled for this many buffers.
        unsafe {
            let launch = loaded.as_ref().unwrap().get::<unsafe extern "C" fn(*mut *mut u8, u32, u32)>(b"launch")?;
            launch(addresses.as_mut_ptr(), groups, shader.lanes());
        }
        for (handle, content) in copies.into_values() {
            gpu.client.write(
                handle,
                Bytes::from_bytes_vec(bytemuck::cast_slice(&content)[..handle.size_in_used() as usize].to_vec()),
            );
        }
        Ok(())
    }
}

fn compile(shader: &Shader, buffers: usize) -> Result<Library> {
    let source = cuda::lower(shader)?;
    for architecture in ["sm_80", "sm_90"] {
        let options = CompileOptions { arch: Some(architecture), ..CompileOptions::default() };
        let ptx = compile_ptx_with_opts(&source, options).map_err(|error| anyhow!("NVRTC, {architecture}: {error}"))?;
        ensure!(ptx.to_src().contains(&format!(".entry {}", cuda::ENTRY_POINT)));
    }
    let source = source.replace(cuda::COOPERATIVE_PRELUDE, include_str!("cooperative.h"));
    let (folder, arguments) =
        (tempfile::tempdir()?, Vec::from_iter((0..buffers).map(|index| format!("BUFFER({index})"))));
    let call = format!("static void call_kernel() {{ {}({}); }}", cuda::ENTRY_POINT, arguments.join(", "));
    std::fs::write(folder.path().join("kernel.cpp"), [include_str!("host.h"), &source, &call].join("\n"))?;
    let built = Command::new("g++")
        .current_dir(&folder)
        .args(["-shared", "-fPIC", "-w", "kernel.cpp", "-o", "kernel.so"])
        .output()?;
    ensure!(built.status.success(), "g++: {}", String::from_utf8_lossy(&built.stderr));
    // SAFETY: the library has no initialisers.
    Ok(unsafe { Library::new(folder.path().join("kernel.so")) }?)
}

fn multiply(gpu: &Gpu, Product { left, right, out }: &Product) -> Result<()> {
    let reader = |tensor: &CubeTensor| {
        let (values, strides): (Vec<bf16>, _) = (gpu.read(&tensor.handle).unwrap(), tensor.meta.strides().clone());
        move |row: usize, column: usize| values[row * strides[0] + column * strides[1]].to_f32()
    };
    let ([rows, depth], [right_depth, columns]) = (left.shape().dims(), right.shape().dims());
    ensure!(depth == right_depth && out.shape().dims() == [rows, columns]);
    let (left, right) = (reader(left), reader(right));
    let entries =
        (0..rows * columns).map(|at| (0..depth).map(|k| left(at / columns, k) * right(k, at % columns)).sum::<f32>());
    gpu.client.write(&out.handle, Bytes::from_elems(entries.collect()));
    Ok(())
}
