//! Every variant that a CUDA device is offered, with no CUDA device: lowered, compiled by NVRTC, and then compiled
//! by g++ and run on the CPU against the plain form.

use crate::kernels::{all_kernels, matches_plain_form};
use crate::{Need, Suite, fixtures, register};
use anyhow::{Result, anyhow, ensure};
use cubecl::{bytes::Bytes, server::Handle};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use libloading::Library;
use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use uopsd::core::settings::{KernelFamily, WeightFormat};
use uopsd::device::{CUDA_FEATURES, Gpu};
use uopsd::kernel::{Dispatch, Engine, Observer, Shader, Size, cuda};
use uopsd::ops::linear::{Direction, Linear};
use xxhash_rust::xxh3::xxh3_64;

pub fn register(suite: &mut Suite) {
    static HOST: LazyLock<Arc<OnHost>> = LazyLock::new(Arc::default);
    thread_local!(static ENGINE: Engine = fixtures::posing_as(CUDA_FEATURES).observed(HOST.clone()));
    for (name, kernel) in all_kernels() {
        suite.add(format!("cuda::{name}"), &[Need::Shaders, Need::CudaCompilers], move || {
            matches_plain_form(&ENGINE.with(Engine::clone), &*kernel(), 0..2)
        });
    }
    register!(suite.add(&[Need::Shaders, Need::CudaCompilers]): a_missing_barrier_is_caught);
}

fn a_missing_barrier_is_caught() {
    let engine =
        fixtures::posing_as(CUDA_FEATURES).observed(Arc::new(OnHost { drops_a_barrier: true, ..Default::default() }));
    let kernel = Linear::for_shape(Direction::Forward, WeightFormat::Bf16, [16; 3]);
    let tiled = engine.variants(&kernel).into_iter().find(|variant| variant.family == KernelFamily::Tiled).unwrap();
    let error = engine.check(&kernel, tiled, Size::Check(0)).unwrap_err();
    assert!(["result 0 is", "order of its lanes"].iter().any(|sign| error.to_string().contains(sign)), "{error:#}");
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
struct OnHost {
    libraries: Mutex<HashMap<String, Loaded>>,
    drops_a_barrier: bool,
}

impl Observer for OnHost {
    fn dispatch(&self, gpu: &Gpu, dispatch: &Dispatch, _: &dyn Fn() -> Result<()>) -> Result<()> {
        self.run(gpu, &dispatch.compiled.shader, dispatch.groups, &dispatch.buffers, dispatch.params.clone())
    }
}

impl OnHost {
    fn run(&self, gpu: &Gpu, shader: &Shader, groups: u32, buffers: &[Handle], mut params: Vec<u32>) -> Result<()> {
        let loaded = self.libraries.lock().unwrap().entry(shader.wgsl.clone()).or_default().clone();
        let mut loaded = loaded.lock().unwrap();
        if loaded.is_none() {
            let is_broken = self.drops_a_barrier && shader.name.starts_with("linear");
            let source = cuda::lower(shader)?.replacen("__syncthreads();", "", is_broken.into());
            *loaded = Some(load(&source, buffers.len() + 1)?);
        }
        // A buffer that is bound twice has one copy. Its 16-byte words give it a vec4's alignment.
        let key = |handle: &Handle| handle.clone().binding().claim_key();
        let given = buffers.iter().map(|handle| Ok((key(handle), (handle, gpu.read::<u128>(handle)?))));
        let (given, mut copies) = (given.collect::<Result<HashMap<_, _>>>()?, HashMap::new());
        // A grid of fewer blocks than there are orders of lanes is run again in the others.
        for first_order in (0..3).step_by(groups as usize) {
            let earlier = std::mem::replace(&mut copies, given.clone());
            let address = |handle| copies.get_mut(&key(handle)).unwrap().1.as_mut_ptr().cast::<u8>();
            let mut addresses = Vec::from_iter(buffers.iter().map(address).chain([params.as_mut_ptr().cast()]));
            // SAFETY: host.h defines `launch` so, and the kernel was compiled for this many buffers.
            unsafe {
                let launch =
                    loaded.as_ref().unwrap().get::<unsafe extern "C" fn(*mut *mut u8, u32, u32, u32)>(b"launch")?;
                launch(addresses.as_mut_ptr(), groups, shader.lanes(), first_order);
            }
            ensure!(
                earlier.iter().all(|(key, copy)| copy.1 == copies[key].1),
                "{} depends on the order of its lanes",
                shader.name
            );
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

/// What has been compiled is kept, as the compilers take most of these tests' time.
fn load(source: &str, buffers: usize) -> Result<Library> {
    let arguments = Vec::from_iter((0..buffers).map(|index| format!("BUFFER({index})")));
    let call = format!("static void call_kernel() {{ {}({}); }}", cuda::ENTRY_POINT, arguments.join(", "));
    let kernel = source.replace(cuda::COOPERATIVE_PRELUDE, include_str!("cooperative.h"));
    let emulated = [include_str!("host.h"), &kernel, &call].join("\n");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let kept =
        folder.path().with_file_name(format!("cuda-{:016x}.so", xxh3_64([source, &emulated].concat().as_bytes())));
    if !kept.exists() {
        for architecture in ["sm_80", "sm_90"] {
            let options = CompileOptions { arch: Some(architecture), ..CompileOptions::default() };
            let ptx =
                compile_ptx_with_opts(source, options).map_err(|error| anyhow!("NVRTC, {architecture}: {error}"))?;
            ensure!(ptx.to_src().contains(&format!(".entry {}", cuda::ENTRY_POINT)));
        }
        std::fs::write(folder.path().join("kernel.cpp"), emulated)?;
        let flags = ["-shared", "-fPIC", "-fno-gnu-unique", "-Og", "-w", "kernel.cpp", "-o", "kernel.so"];
        let built = Command::new("g++").current_dir(&folder).args(flags).output()?;
        ensure!(built.status.success(), "g++: {}", String::from_utf8_lossy(&built.stderr));
        std::fs::rename(folder.path().join("kernel.so"), &kept)?;
    }
    // A copy has static memory of its own.
    std::fs::copy(&kept, folder.path().join("copy.so"))?;
    // SAFETY: the library has no initialisers.
    Ok(unsafe { Library::new(folder.path().join("copy.so")) }?)
}
