//! The integration tests, in one binary so that they share one link and one set of compiled shaders.
//!
//! A test that needs something this computer lacks is reported as ignored, with what to install.
//! With `UOPSD_TEST_STRICT=1` it fails instead, unless all it lacks is the test data.

mod adapters;
mod broken;
mod checkpoints;
mod cli;
mod cuda;
mod evaluation;
mod exports;
mod fixtures;
mod hub;
mod kernels;
mod library;
mod loss;
mod memory;
mod methods;
mod policy;
mod questions;
mod sampling;
mod scheduling;
mod survival;
mod translation;
mod weights;

use libtest_mimic::{Arguments, Trial};
use std::collections::BTreeSet;
use uopsd::kernel::Engine;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Shaders,
    Data,
    CudaCompilers,
}

#[derive(Default)]
pub struct Suite {
    trials: Vec<Trial>,
    missing: BTreeSet<Need>,
}

impl Need {
    fn is_met(self) -> bool {
        match self {
            Self::Shaders => fixtures::gpu_info().is_some(),
            Self::CudaCompilers => cuda::has_compilers(),
            Self::Data => std::env::var_os("UOPSD_TEST_DATA").is_some(),
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Shaders => {
                "Shader tests need a GPU or a software driver: `apt install mesa-vulkan-drivers` on Debian or Ubuntu, \
                 `dnf install mesa-vulkan-drivers` on Fedora, or conda-forge's mesa-lavapipe."
            }
            Self::CudaCompilers => {
                "CUDA lowering tests need g++, and NVRTC (`pip install nvidia-cuda-nvrtc-cu12`) on the library path."
            }
            Self::Data => "Tests on Qwen3's own files need UOPSD_TEST_DATA; see docs/testing.md.",
        }
    }
}

impl Suite {
    pub fn add(&mut self, name: impl Into<String>, needs: &[Need], test: impl FnOnce() + Send + 'static) {
        let unmet: Vec<Need> = needs.iter().copied().filter(|need| !need.is_met()).collect();
        let is_strict = std::env::var_os("UOPSD_TEST_STRICT").is_some();
        let is_ignored = unmet.iter().any(|&need| need == Need::Data || !is_strict);
        self.missing.extend(&unmet);
        let trial = Trial::test(name, move || {
            unmet.first().map_or(Ok(()), |need| Err(need.remedy()))?;
            test();
            Ok(())
        });
        self.trials.push(trial.with_ignored_flag(is_ignored));
    }

    /// Once on the CPU and once through the shaders, each on a device of its own.
    pub fn on_both(&mut self, name: &str, test: fn(&Engine)) {
        self.add(format!("{name}::cpu"), &[], move || test(&Engine::cpu()));
        self.on_shaders(&format!("{name}::shaders"), test);
    }

    pub fn on_shaders(&mut self, name: &str, test: fn(&Engine)) {
        self.add(name, &[Need::Shaders], move || test(&fixtures::gpu(|_| ())));
    }
}

/// Registers functions under their own names: `register!(suite.on_both: first, second)`.
#[macro_export]
macro_rules! register {
    ($suite:ident.add($needs:expr): $($test:ident),+ $(,)?) => { $($suite.add($crate::register!(name $test), $needs, $test);)+ };
    ($suite:ident.$how:ident: $($test:ident),+ $(,)?) => { $($suite.$how($crate::register!(name $test), $test);)+ };
    (name $test:ident) => { concat!(module_path!(), "::", stringify!($test)).trim_start_matches("suite::") };
}

fn main() -> std::process::ExitCode {
    let mut suite = Suite::default();
    for register in [
        adapters::register,
        broken::register,
        checkpoints::register,
        cli::register,
        cuda::register,
        evaluation::register,
        exports::register,
        hub::register,
        kernels::register,
        library::register,
        loss::register,
        memory::register,
        methods::register,
        questions::register,
        policy::register,
        sampling::register,
        scheduling::register,
        survival::register,
        translation::register,
        weights::register,
    ] {
        register(&mut suite);
    }
    let conclusion = libtest_mimic::run(&Arguments::from_args(), suite.trials);
    for need in suite.missing {
        eprintln!("{}", need.remedy());
    }
    conclusion.exit_code()
}
