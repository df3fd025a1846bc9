//! Every variant through naga's back ends, as wgpu would take it to Vulkan, Metal and DX12.

use crate::kernels::all_kernels;
use crate::{Need, Suite, fixtures};
use anyhow::{Result, ensure};
use naga::back::{hlsl, msl, spv};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use uopsd::core::settings::KernelFamily;
use uopsd::device::{CUDA_FEATURES, Features, Gpu};
use uopsd::kernel::{Dispatch, Observer, Shader, Size, TooLarge};

pub fn register(suite: &mut Suite) {
    let nvidia = Features { ..CUDA_FEATURES };
    let apple = Features {
        cooperative_tile: Some(8),
        narrowest_subgroup: 4,
        widest_subgroup: 64,
        workgroup_bytes: 32 << 10,
        ..nvidia
    };
    for (name, features) in [("nvidia", nvidia), ("apple", apple)] {
        suite.add(format!("translation::{name}"), &[Need::Shaders], move || every_variant_translates(features));
    }
}

fn every_variant_translates(features: Features) {
    let translator = Arc::new(Translator::default());
    let engine = fixtures::posing_as(features).observed(translator.clone());
    for kernel in all_kernels().into_values().map(|make| make()) {
        for (variant, seed) in engine.variants(&*kernel).into_iter().flat_map(|variant| [(variant, 0), (variant, 1)]) {
            match kernel.exercise(&engine, Size::Check(seed)).unwrap()(&engine.forcing(&*kernel, variant)) {
                Err(error) if error.is::<TooLarge>() && variant.family != KernelFamily::Direct => {}
                result => drop(result.unwrap_or_else(|error| panic!("{kernel:?}, {variant}: {error:#}"))),
            }
        }
    }
    assert!(translator.0.lock().unwrap().len() > 100);
}

/// Holds the WGSL that it has seen.
#[derive(Default)]
struct Translator(Mutex<HashSet<String>>);

impl Observer for Translator {
    fn dispatch(&self, _: &Gpu, dispatch: &Dispatch, _: &dyn Fn() -> Result<()>) -> Result<()> {
        let Dispatch { compiled, groups, bindings, .. } = dispatch;
        if !self.0.lock().unwrap().insert(compiled.shader.wgsl.clone()) {
            return Ok(());
        }
        if dispatch.variant.family == KernelFamily::Direct {
            keeps_to_webgpu(&compiled.shader, *groups, bindings.len() + 1)?;
        }
        translate(&compiled.shader, dispatch.variant.family)
    }
}

fn keeps_to_webgpu(shader: &Shader, groups: u32, buffers: usize) -> Result<()> {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    let limits = wgpu::Limits::defaults();
    // Packing halves is core WGSL, although naga names it as a capability.
    Validator::new(ValidationFlags::all(), Capabilities::SHADER_FLOAT16_IN_FLOAT32).validate(&shader.module)?;
    ensure!(
        shader.workgroup_bytes() <= limits.max_compute_workgroup_storage_size as usize,
        "too much workgroup memory"
    );
    ensure!(
        shader.lanes() <= limits.max_compute_invocations_per_workgroup
            && groups <= limits.max_compute_workgroups_per_dimension
    );
    ensure!(buffers <= limits.max_storage_buffers_per_shader_stage as usize, "too many buffers");
    Ok(())
}

fn translate(Shader { module, validation, .. }: &Shader, family: KernelFamily) -> Result<()> {
    ensure!(
        !spv::write_vec(module, validation, &spv::Options { lang_version: (1, 5), ..Default::default() }, None)?
            .is_empty()
    );
    let options = msl::Options { lang_version: (3, 0), ..Default::default() };
    msl::write_string(module, validation, &options, &Default::default())?.1.entry_point_names.remove(0)?;
    // FXC, the fallback without DXC, stops at shader model 5.1 and has no subgroups.
    let shader_model = match family {
        KernelFamily::Cooperative => return Ok(()),
        KernelFamily::Subgroup => hlsl::ShaderModel::V6_0,
        _ => hlsl::ShaderModel::V5_1,
    };
    let (options, mut text) = (hlsl::Options { shader_model, ..Default::default() }, String::new());
    hlsl::Writer::new(&mut text, &options, &Default::default())
        .write(module, validation, None)?
        .entry_point_names
        .remove(0)?;
    Ok(())
}
