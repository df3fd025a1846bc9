//! The memory plan, and what a device really allocates.

use crate::fixtures::{fails_naming, json_lines, succeeds, uopsd};
use crate::{Suite, register};
use std::sync::{Arc, Mutex};
use uopsd::bench::{Bench, Shape};
use uopsd::core::device_choice::Api;
use uopsd::core::settings::{KvCacheChoice, Settings, WeightFormat};
use uopsd::device::{CUDA_FEATURES, Device, DeviceInfo, DeviceKind, Features, Gpu};
use uopsd::experiment::plan_for;
use uopsd::formats::tensors::TensorFiles;
use uopsd::kernel::{Dispatch, Engine, Observer};
use uopsd::model::config::ModelConfig;
use uopsd::ops::cache::CacheFormat;
use uopsd::plan::Plan;

pub fn register(suite: &mut Suite) {
    register!(suite.on_shaders: the_driver_allocates_little_more_than_the_buffers);
    register!(suite.add(&[]): half_of_shared_memory_is_left, eight_long_rollouts_fit_laptops, int8_is_taken_only_where_f16_limits_the_batch, a_tight_budget_is_kept, what_cannot_fit_is_refused_with_settings_that_do);
    register!(suite.on_shaders: the_plan_is_what_is_allocated, activations_grow_no_faster_than_the_target);
}

/// With memory to spare, and the smallest bindings that WebGPU allows unless it is a CUDA device.
fn large_gpu(api: Api) -> DeviceInfo {
    let small = Features { binding_bytes: 128 << 20, ..CUDA_FEATURES };
    let mut info = Device::cpu().info;
    (info.api, info.kind, info.free_bytes) = (api, DeviceKind::Discrete, Some(80 << 30));
    info.features = Some(if api == Api::Cuda { CUDA_FEATURES } else { small });
    info
}

fn plan(api: Api, size: &str, weights: WeightFormat, memory: Option<&str>) -> anyhow::Result<Plan> {
    let shape = Shape::of_one_prompt(8, 256, 2048, 1);
    let workload = shape.workload(&Settings { weights, ..Settings::default() });
    Plan::new(&ModelConfig::qwen3(size)?, &workload, &large_gpu(api), memory.map(|size| size.parse().unwrap()))
}

fn eight_long_rollouts_fit_laptops() {
    for (size, weights, gibibytes) in [
        ("Qwen3-0.6B", WeightFormat::Bf16, 3.5),
        ("Qwen3-1.7B", WeightFormat::Bf16, 6.0),
        ("Qwen3-4B", WeightFormat::Int8, 7.5),
    ] {
        for api in [Api::Vulkan, Api::Cuda] {
            let plan = plan(api, size, weights, None).unwrap();
            assert!(
                plan.sampling.resident_sequences == 8 && plan.peak_bytes as f64 <= gibibytes * f64::from(1 << 30),
                "{size} on {api}:\n{plan}"
            );
        }
    }
}

fn int8_is_taken_only_where_f16_limits_the_batch() {
    let planned = |memory: &str, kv_cache| {
        let settings = Settings {
            model: "random:Qwen3-0.6B".into(),
            memory: Some(memory.parse().unwrap()),
            kv_cache,
            ..Settings::default()
        };
        let mut device = large_gpu(Api::Vulkan);
        device.features.as_mut().unwrap().binding_bytes = 1 << 30;
        plan_for(settings, &device).unwrap().0
    };
    let (narrow, roomy) = (planned("6GiB", KvCacheChoice::Auto), planned("12GiB", KvCacheChoice::Auto));
    assert_eq!((narrow.sampling.kv_cache, narrow.sampling.resident_sequences), (CacheFormat::Int8, 64));
    assert_eq!((roomy.sampling.kv_cache, roomy.sampling.resident_sequences), (CacheFormat::F16, 64));
    assert!(narrow.to_string().contains("int8, as f16 would limit the batch") && !roomy.to_string().contains("int8"));
    assert!(planned("6GiB", KvCacheChoice::F16).sampling.resident_sequences < 64);
    assert_eq!(planned("12GiB", KvCacheChoice::Int8).sampling.kv_cache, CacheFormat::Int8);
}

fn a_tight_budget_is_kept() {
    let plans = (1500..4000)
        .step_by(50)
        .map(|mebibytes| plan(Api::Vulkan, "Qwen3-0.6B", WeightFormat::Bf16, Some(&format!("{mebibytes}MiB"))));
    let fitting: Vec<Plan> = plans.skip_while(Result::is_err).map(Result::unwrap).collect();
    assert!(
        fitting[0].sampling.resident_sequences < 8 && fitting.iter().all(|plan| plan.peak_bytes <= plan.budget_bytes)
    );
}

fn what_cannot_fit_is_refused_with_settings_that_do() {
    let (folder, line) = (
        tempfile::tempdir().unwrap(),
        "plan --json --model random:Qwen3-0.6B --device cpu --max-new-tokens 8192 --memory 3GiB",
    );
    let refusal = String::from_utf8(uopsd(folder.path(), line).output().unwrap().stderr).unwrap();
    let remedy = refusal.split_once("it would fit with ").expect(&refusal).1;
    let plan = &json_lines(&succeeds(&mut uopsd(folder.path(), &format!("{line} {remedy}"))).0)[0];
    assert!(plan["peak_bytes"].as_u64().unwrap() <= 3 << 30);
    fails_naming(&mut uopsd(folder.path(), &format!("{line} --memory 512MiB")), "use a smaller model");
}

fn half_of_shared_memory_is_left() {
    let line = "plan --json --model random:Qwen3-0.6B --device cpu --problems-per-step 128 --max-new-tokens 512";
    let plan = &json_lines(&succeeds(&mut uopsd(tempfile::tempdir().unwrap().path(), line)).0)[0];
    assert!(plan["budget_bytes"].as_u64().unwrap() <= uopsd::device::all_of_host() / 2, "{plan}");
}

fn the_driver_allocates_little_more_than_the_buffers(engine: &Engine) {
    let gpu = engine.device().gpu.as_ref().unwrap();
    let before = gpu.driver_bytes();
    let _held = [37 << 20; 6].map(|bytes| gpu.allocate(bytes));
    gpu.wait().unwrap();
    let ratio = (gpu.driver_bytes() - before) as f64 / f64::from(6 * (37 << 20));
    assert!((1.0..1.03).contains(&ratio), "{ratio}");
}

/// Two layers of the demo's width, with a vocabulary and a context that dwarf them.
fn bench(engine: &Engine, shape: Shape, memory: &str) -> Bench {
    let config = ModelConfig { layers: 2, vocabulary: 8192, context: 4096, ..crate::fixtures::demo_config() };
    let settings = Settings { memory: Some(memory.parse().unwrap()), ..Settings::default() };
    Bench::new(engine, &config, || Ok(TensorFiles::random()), settings, shape).unwrap()
}

/// The peak of a second run of `work`, as the first may tune shaders.
fn peak_of(engine: &Engine, mut work: impl FnMut()) -> f64 {
    let gpu = engine.device().gpu.as_ref().unwrap();
    work();
    engine.device().release_unused().unwrap();
    gpu.reset_peak();
    work();
    gpu.peak_bytes() as f64
}

fn the_plan_is_what_is_allocated(engine: &Engine) {
    let sampling_only = Shape::of_one_prompt(32, 100, 40, 0);
    let updating = Shape::of_one_prompt(1, 50, 400, 2);
    // Under a tight budget the plan is a ceiling: it must hold for targets of every length.
    for (shape, memory, least) in [(sampling_only, "1GiB", 0.9), (updating, "1GiB", 0.9), (updating, "16MiB", 0.75)] {
        let mut bench = bench(engine, shape, memory);
        let peak = peak_of(engine, || {
            bench.sample(engine, &[bench.synthetic_request()], 40).unwrap();
            bench.update(engine, shape.targets, shape.sampling.new_tokens).unwrap();
        });
        let ratio = peak / bench.plan.peak_bytes as f64;
        assert!((least..=1.1).contains(&ratio), "{shape:?} in {memory}: {peak} bytes against\n{}", bench.plan);
    }
}

#[derive(Default)]
struct LargestBuffer(Mutex<u64>);

impl Observer for LargestBuffer {
    fn dispatch(&self, _: &Gpu, dispatch: &Dispatch, run: &dyn Fn() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let mut largest = self.0.lock().unwrap();
        *largest = dispatch.buffers.iter().map(|buffer| buffer.size()).fold(*largest, u64::max);
        run()
    }
}

fn activations_grow_no_faster_than_the_target(engine: &Engine) {
    let [(short_bytes, short_buffer), (long_bytes, long_buffer)] = [200, 2000].map(|new_tokens| {
        let mut bench = bench(engine, Shape::of_one_prompt(1, 2, new_tokens, 1), "1GiB");
        let largest = Arc::new(LargestBuffer::default());
        let peak = peak_of(engine, || _ = bench.update(&engine.observed(largest.clone()), 1, new_tokens).unwrap());
        (peak - (bench.plan.weight_bytes + bench.plan.adapter_bytes) as f64, *largest.0.lock().unwrap())
    });
    assert!(long_bytes <= 10.0 * short_bytes, "{short_bytes} grew to {long_bytes}");
    // The teacher's widest activation is 12 MB. All logits would be 66 MB, and one head's scores 16 MB.
    assert!(short_buffer <= long_buffer && long_buffer <= 4 * 4001 * 768, "{long_buffer}");
}
