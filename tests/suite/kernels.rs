//! Every shader variant against its plain form, values and gradients; and the tuner.

use crate::{Need, Suite, fixtures, register};
use anyhow::Result;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use uopsd::core::settings::KernelFamily;
use uopsd::device::Features;
use uopsd::kernel::{Engine, Exercise, Kernel, Size, Variant};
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
    register!(suite.add(&[Need::Shaders]): a_wrong_variant_is_dropped_and_the_choice_is_remembered, with_no_right_variant_nothing_runs);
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

/// Right on the CPU and with this many lanes, and wrong otherwise.
#[derive(Debug)]
struct RightWith(usize);

impl Kernel for RightWith {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [8, 64].map(Variant::of_lanes).into()
    }

    fn exercise(&self, _: &Engine, _: Size) -> Result<Exercise> {
        let lanes = self.0;
        Ok(Box::new(move |engine| {
            let is_right = engine.choose(&RightWith(lanes))?.is_none_or(|choice| choice.variant.lanes == lanes);
            let source = engine
                .device()
                .upload(vec![f32::from(is_right); ops::bandwidth::STREAM_WIDTH], [1, ops::bandwidth::STREAM_WIDTH]);
            Ok(vec![ops::bandwidth::stream(engine, &source)?])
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
    let error = listening(cache.path()).0.choose(&RightWith(1)).unwrap_err();
    assert!(error.to_string().contains("no shader for RightWith(1) computes correctly"), "{error}");
}
