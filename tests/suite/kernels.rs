//! Every shader variant against its plain form, values and gradients; and the tuner.

use crate::{Need, Suite, fixtures, register};
use anyhow::Result;
use burn::tensor::Tensor;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use uopsd::core::settings::KernelFamily;
use uopsd::device::{Device, DeviceFailure, DeviceKind, Features};
use uopsd::kernel::{Engine, EngineOptions, Exercise, Kernel, Size, Variant};
use uopsd::ops::bandwidth::{STREAM_WIDTH, stream};
use uopsd::ops::{self, heads::Heads};

/// Seed 0 crosses tile edges, seed 1 has length 1, even seeds lie on or beside an edge, and odd ones anywhere.
const SEEDS: u64 = 6;
/// A padded head and a group of three; and Qwen3's head with a group that needs two quads of scores.
const HEADS: [Heads; 2] = [Heads { queries: 6, key_values: 2, dim: 20 }, Heads { queries: 5, key_values: 1, dim: 128 }];

pub fn register(suite: &mut Suite) {
    thread_local!(static ENGINE: Engine = fixtures::gpu(|_| ()));
    for (name, kernel) in all_kernels() {
        suite.add(format!("kernels::{name}"), &[Need::Shaders], move || {
            matches_plain_form(&ENGINE.with(Engine::clone), &*kernel(), 0..SEEDS)
        });
    }
    register!(suite.add(&[]): the_cpu_matches_the_plain_forms);
    register!(suite.add(&[Need::Shaders]): a_variant_that_is_wrong_only_at_full_size_is_dropped, a_long_autotuning_tries_only_winners, a_lack_of_memory_drops_no_variant, a_wrong_variant_is_dropped_and_the_choice_is_remembered, with_no_right_variant_nothing_runs);
}

/// Each kernel's name, and a function that makes it.
pub fn all_kernels() -> BTreeMap<String, impl Fn() -> Box<dyn Kernel>> {
    let of_heads = |heads| {
        ops::kernels(heads)
            .into_iter()
            .enumerate()
            .map(move |(index, kernel)| (format!("{kernel:?}"), move || ops::kernels(heads).swap_remove(index)))
    };
    HEADS.into_iter().flat_map(of_heads).collect()
}

pub fn matches_plain_form(engine: &Engine, kernel: &dyn Kernel, seeds: Range<u64>) {
    let variants = engine.variants(kernel);
    assert!(variants.iter().any(|variant| variant.family == KernelFamily::Direct));
    for variant in variants {
        for seed in seeds.clone() {
            let ran = engine
                .check(kernel, variant, Size::Check(seed))
                .unwrap_or_else(|error| panic!("{variant}, seed {seed}: {error:#}"));
            assert!(ran || variant.family != KernelFamily::Direct, "{variant} does not fit");
        }
    }
}

fn the_cpu_matches_the_plain_forms() {
    for (name, kernel) in all_kernels() {
        for seed in 0..2 * SEEDS {
            let kernel = kernel();
            let compared = Engine::cpu().compare(&Engine::plain(), &*kernel, Size::Check(seed), kernel.tolerance());
            compared.unwrap_or_else(|error| panic!("{name}, seed {seed}: {error:#}"));
        }
    }
}

fn streamed(engine: &Engine, is_right: bool) -> Result<Vec<Tensor<2>>> {
    Ok(vec![stream(engine, &engine.device().upload(vec![f32::from(is_right); STREAM_WIDTH], [1, STREAM_WIDTH]))?])
}

/// Its tiled variant is right only in a check.
#[derive(Debug)]
struct Racing;

impl Kernel for Racing {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        vec![Variant::of_lanes(8), Variant::new(KernelFamily::Tiled, 8, 1, 1)]
    }

    fn exercise(&self, _: &Engine, size: Size) -> Result<Exercise> {
        Ok(Box::new(move |engine| {
            let is_tiled = engine.choose(&Racing)?.is_some_and(|choice| choice.variant.family == KernelFamily::Tiled);
            streamed(engine, !is_tiled || matches!(size, Size::Check(_)))
        }))
    }
}

/// Right on the CPU and with at least this many lanes, and wrong otherwise.
#[derive(Debug)]
struct RightWith(usize);

impl Kernel for RightWith {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [8, 64].map(Variant::of_lanes).into()
    }

    fn exercise(&self, _: &Engine, _: Size) -> Result<Exercise> {
        let lanes = self.0;
        Ok(Box::new(move |engine| {
            let is_right = engine.choose(&RightWith(lanes))?.is_none_or(|choice| choice.variant.lanes >= lanes);
            streamed(engine, is_right)
        }))
    }
}

fn listening(cache: &std::path::Path) -> (Engine, Arc<Mutex<String>>) {
    let heard = Arc::new(Mutex::new(String::new()));
    let listener = heard.clone();
    let engine = fixtures::gpu(|options| {
        options.cache_folder = Some(cache.into());
        options.notify = Box::new(move |text| listener.lock().unwrap().push_str(text));
    });
    (engine, heard)
}

fn a_wrong_variant_is_dropped_and_the_choice_is_remembered() {
    let cache = tempfile::tempdir().unwrap();
    for is_first in [true, false] {
        let (engine, heard) = listening(cache.path());
        assert_eq!(engine.choose(&RightWith(64)).unwrap().unwrap().variant.lanes, 64);
        assert_eq!(heard.lock().unwrap().contains("Not using RightWith(64), direct 1×1, 8 lanes"), is_first);
    }
}

fn with_no_right_variant_nothing_runs() {
    let cache = tempfile::tempdir().unwrap();
    let error = listening(cache.path()).0.choose(&RightWith(65)).unwrap_err();
    assert!(error.to_string().contains("no shader for RightWith(65) computes correctly"), "{error}");
}

fn a_variant_that_is_wrong_only_at_full_size_is_dropped() {
    let engine =
        fixtures::gpu(|options| *options = EngineOptions { family: KernelFamily::Tiled, ..Default::default() });
    assert_eq!(engine.choose(&Racing).unwrap().unwrap().variant.family, KernelFamily::Direct);
}

fn a_long_autotuning_tries_only_winners() {
    let (cache, heard) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(String::new())));
    let run = |tuning_seconds| {
        let (mut info, listener) = (fixtures::gpu_info().unwrap().clone(), heard.clone());
        info.kind = DeviceKind::Discrete;
        let notify = Box::new(move |text: &str| listener.lock().unwrap().push_str(text));
        let options =
            EngineOptions { cache_folder: Some(cache.path().into()), tuning_seconds, notify, ..Default::default() };
        let engine = Engine::new(Device::open(info).unwrap(), options);
        for kernel in [&RightWith(64), &RightWith(63)] {
            assert_eq!(engine.choose(kernel).unwrap().unwrap().variant.lanes, 64);
        }
        heard.lock().unwrap().contains("Not using RightWith(63)")
    };
    assert_eq!([run(0.0), run(60.0)], [false, true]);
}

fn a_lack_of_memory_drops_no_variant() {
    #[derive(Debug)]
    struct Greedy;
    impl Kernel for Greedy {
        fn variants(&self, _: &Features) -> Vec<Variant> {
            vec![Variant::of_lanes(8)]
        }

        fn exercise(&self, _: &Engine, _: Size) -> Result<Exercise> {
            Ok(Box::new(|engine| engine.device().provoke_out_of_memory().map(|()| Vec::new())))
        }
    }
    let error = fixtures::gpu(|_| ()).choose(&Greedy).unwrap_err();
    assert!(error.downcast_ref().is_some_and(DeviceFailure::is_out_of_memory), "{error:#}");
}
