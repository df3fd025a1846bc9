//! What the vendors' compilers make of each shader that a GPU may choose, and how the products' tiles meet Qwen3's
//! shapes. `scripts/kernel_report.sh` finds the compilers and runs it. It needs no GPU, so it measures no time.

mod amd;
mod nvidia;
mod shapes;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use uopsd::core::settings::KernelFamily;
use uopsd::device::{self, CUDA_FEATURES, Device, DeviceKind, Features, Gpu};
use uopsd::kernel::{Dispatch, Engine, EngineOptions, Observer, Shader, Size, TooLarge};
use uopsd::model::config::ModelConfig;
use uopsd::ops;

/// The two shapes of Qwen3's heads up to 8B. No shader is specialised on any other size.
const HEADS_OF: [&str; 2] = ["Qwen3-0.6B", "Qwen3-4B"];
const NVIDIA: Features = CUDA_FEATURES;
const AMD: Features = Features { widest_subgroup: 64, workgroup_bytes: 64 << 10, ..NVIDIA };

/// Mesa 25.0 gives each f16 of a matrix that lives through a loop a whole register.
const MAY_SPILL: [(&str, &str); 1] = [("AMD, RDNA 3", "attention/cooperative")];

/// What a compiler made of one shader.
pub struct Resources {
    pub registers: usize,
    pub spilled_bytes: usize,
    pub workgroup_bytes: usize,
    /// Subgroups that can be resident, as a share of the most.
    pub occupancy: f64,
    /// Instructions that load from device memory: those of 16 bytes, and all.
    pub loads: (usize, usize),
    pub tensor_instructions: usize,
}

/// Keeps each shader under its name, and runs none.
#[derive(Default)]
struct Collector {
    regime: Mutex<String>,
    by_source: Mutex<BTreeMap<String, (String, Arc<Shader>)>>,
}

impl Observer for Collector {
    fn dispatch(&self, _: &Gpu, dispatch: &Dispatch, _: &dyn Fn() -> Result<()>) -> Result<()> {
        let compiled = &dispatch.compiled;
        let name = format!("{} | {} | {}", dispatch.name(), dispatch.variant, self.regime.lock().unwrap());
        let mut shaders = self.by_source.lock().unwrap();
        shaders.entry(compiled.shader.wgsl.clone()).or_insert((name, compiled.shader.clone()));
        Ok(())
    }
}

/// A `direct` variant counts only where a kernel has no other, as it is otherwise the fallback.
fn shaders_for(features: Features) -> Result<Vec<(String, Arc<Shader>)>> {
    let software = device::list().into_iter().find(|info| info.kind == DeviceKind::Software);
    let mut info = software.context("the report needs a software Vulkan driver, such as lavapipe")?;
    (info.features, info.name) = (Some(features), format!("{features:?}"));
    let options = EngineOptions { family: KernelFamily::Direct, ..EngineOptions::of(&Default::default()) };
    let (engine, collector) = (Engine::new(Device::open(info)?, options), Arc::new(Collector::default()));
    for model in HEADS_OF {
        for kernel in ops::kernels(ModelConfig::qwen3(model)?.heads) {
            let mut variants = engine.variants(&*kernel);
            if variants.iter().any(|variant| variant.family != KernelFamily::Direct) {
                variants.retain(|variant| variant.family != KernelFamily::Direct);
            }
            *collector.regime.lock().unwrap() = format!("{kernel:?}");
            let mut exercise = kernel.exercise(&engine, Size::Check(1))?;
            for variant in variants {
                match exercise(&engine.forcing(&*kernel, variant).observed(collector.clone())) {
                    Err(error) if !error.is::<TooLarge>() => return Err(error),
                    _ => {}
                }
            }
        }
    }
    let mut shaders = Vec::from_iter(collector.by_source.lock().unwrap().values().cloned());
    shaders.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(shaders)
}

/// Prints a table, and returns the shaders that pass a limit.
fn report(
    vendor: &str,
    features: Features,
    compile: impl Fn(&Shader) -> Result<Resources> + Sync,
) -> Result<Vec<String>> {
    let (mut shaders, wanted) = (shaders_for(features)?, std::env::args().nth(1).unwrap_or_default());
    shaders.retain(|(name, _)| name.contains(&wanted));
    let compiled = shaders.par_iter().map(|(name, shader)| compile(shader).with_context(|| name.clone()));
    println!("\n## {vendor}\n");
    println!(
        "| Shader | Variant | First used by | Registers | Spilled bytes | Workgroup bytes | Occupancy | 16-byte loads | Tensor instructions |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut faults = Vec::new();
    for ((name, shader), resources) in shaders.iter().zip(compiled.collect::<Result<Vec<_>>>()?) {
        let Resources {
            registers,
            spilled_bytes,
            workgroup_bytes,
            occupancy,
            loads: (wide, loads),
            tensor_instructions,
        } = resources;
        let percent = 100.0 * occupancy;
        println!(
            "| {name} | {registers} | {spilled_bytes} | {workgroup_bytes} | {percent:.0}% | {wide} of {loads} | {tensor_instructions} |"
        );
        let may_spill = MAY_SPILL.iter().any(|&(who, part)| who == vendor && name.starts_with(part));
        faults.extend((spilled_bytes > 0 && !may_spill).then(|| format!("{vendor}: {name} spills")));
        let lacks_tensor_cores = shader.name.contains("cooperative") && tensor_instructions == 0;
        faults.extend(lacks_tensor_cores.then(|| format!("{vendor}: {name} uses no tensor cores")));
    }
    Ok(faults)
}

fn main() -> Result<()> {
    let mut faults = shapes::report(NVIDIA)?;
    faults.extend(report("NVIDIA, sm_90", NVIDIA, nvidia::compile)?);
    let radv = amd::Compiler::open()?;
    faults.extend(report("AMD, RDNA 3", AMD, |shader| radv.compile(shader))?);
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
