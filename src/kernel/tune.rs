//! Choosing a kernel's variant: the fastest on this device, among those that match the plain form on it.

use super::engine::TooLarge;
use super::{Constants, Engine, Program, ScratchPool, choices::Tuned};
use crate::device::Features;
use anyhow::{Result, bail, ensure};
use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use std::{fmt, time::Instant};
use uopsd_core::settings::KernelFamily;

/// A probe grows until it takes this long, so that slow devices tune quickly and fast ones are not timed on overhead.
const SHORTEST_PROBE_SECONDS: f64 = 0.002;
const PROBE_SCALES: [usize; 3] = [1, 4, 16];

/// One way to run a kernel. Each shader says what its tile of `rows` by `columns` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variant {
    pub family: KernelFamily,
    pub lanes: usize,
    pub rows: usize,
    pub columns: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub variant: Variant,
    /// For each FLOP and each byte of a launch.
    pub seconds_per_work: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Size {
    /// A small, awkward shape, drawn from this seed. Seed 0 crosses tile edges; seed 1 has length 1.
    Check(u64),
    /// A typical shape, which grows with this scale.
    Probe(usize),
}

impl Size {
    /// The probe whose widths are those of Qwen3-0.6B.
    pub const QWEN3_SCALE: usize = 4;
}

/// Runs an op on inputs that are already on the engine's device, and returns what it computed.
pub type Exercise = Box<dyn FnMut(&Engine) -> Result<Vec<Tensor<2>>>>;

/// An entry may be off by `relative` of the largest in its row, plus `absolute`.
pub struct Tolerance {
    pub relative: f32,
    pub absolute: f32,
}

/// An op in one regime. Its `Debug` form names the regime in the cache and in reports.
pub trait Kernel: fmt::Debug {
    /// Each has a `Direct` one, which needs no optional feature.
    fn variants(&self, features: &Features) -> Vec<Variant>;

    /// The same `size` gives the same inputs on every device.
    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise>;

    fn tolerance(&self) -> Tolerance {
        Tolerance { relative: 1e-3, absolute: 0.0 }
    }

    fn name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

impl Variant {
    pub const fn new(family: KernelFamily, lanes: usize, rows: usize, columns: usize) -> Self {
        Self { family, lanes, rows, columns }
    }

    /// For a shader that has no tile.
    pub const fn of_lanes(lanes: usize) -> Self {
        Self::new(KernelFamily::Direct, lanes, 1, 1)
    }

    fn runs_with(&self, features: &Features) -> bool {
        match self.family {
            KernelFamily::Subgroup => features.subgroups,
            KernelFamily::Cooperative => features.cooperative_tile.is_some(),
            KernelFamily::Library => features.bf16_matmul,
            _ => true,
        }
    }

    pub(super) fn constants(&self, features: &Features) -> Constants {
        let is_cooperative = self.family == KernelFamily::Cooperative;
        vec![
            ("lanes", self.lanes),
            ("rows", self.rows),
            ("columns", self.columns),
            ("subgroups", usize::from(is_cooperative || self.family == KernelFamily::Subgroup)),
            ("tile", features.cooperative_tile.filter(|_| is_cooperative).unwrap_or(0)),
        ]
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = format!("{:?}", self.family).to_lowercase();
        write!(formatter, "{family} {}×{}, {} lanes", self.rows, self.columns, self.lanes)
    }
}

impl Engine {
    /// The variant to launch, tuned on first use. None on the CPU, where an op takes its plain form.
    pub fn choose(&self, kernel: &dyn Kernel) -> Result<Option<Choice>> {
        if self.device().gpu.is_none() {
            return Ok(None);
        }
        if let Some((_, variant)) = self.forced.filter(|(name, _)| *name == kernel.name()) {
            return Ok(Some(Choice { variant, seconds_per_work: 0.0 }));
        }
        let key = format!("{kernel:?} among {:?}", self.shared.options.family);
        let known = self.shared.choices.lock().unwrap().get(&key);
        if let Some(choice) = known.filter(|choice| self.variants(kernel).contains(&choice.variant)) {
            return Ok(Some(choice));
        }
        if !std::mem::replace(&mut self.shared.choices.lock().unwrap().has_tuned, true) {
            self.notify("Autotuning: shaders are checked and timed as they are first used. Later runs skip this.");
        }
        self.while_autotuning(|| {
            let tuned = Engine { recording: None, observer: None, forced: None, ..self.clone() }.tune(kernel)?;
            let choice = tuned.choice;
            self.shared.choices.lock().unwrap().insert(key, tuned);
            self.device().release_unused().map(|()| Some(choice))
        })
    }

    /// The variants that this device has the features for.
    pub fn variants(&self, kernel: &dyn Kernel) -> Vec<Variant> {
        let Some(features) = self.device().info.features else { return Vec::new() };
        kernel.variants(&features).into_iter().filter(|variant| variant.runs_with(&features)).collect()
    }

    /// Compares a variant with the plain form. False if it is too large for the device to run.
    pub fn check(&self, kernel: &dyn Kernel, variant: Variant, size: Size) -> Result<bool> {
        let (cpu, forced) = (Engine::cpu(), self.forcing(kernel, variant));
        let results = match kernel.exercise(self, size)?(&forced) {
            Err(error) if error.is::<TooLarge>() => return Ok(false),
            results => results?,
        };
        let mut tolerance = kernel.tolerance();
        if [KernelFamily::Cooperative, KernelFamily::Library].contains(&variant.family) {
            tolerance.relative = 1e-2;
        }
        for (index, (result, expected)) in results.iter().zip(kernel.exercise(&cpu, size)?(&cpu)?).enumerate() {
            ensure!(result.dims() == expected.dims(), "result {index} has the wrong shape");
            let (values, expected_values, width) =
                (self.device().read(result)?, cpu.device().read(&expected)?, result.dims()[1]);
            for (row, (values, expected)) in values.chunks(width).zip(expected_values.chunks(width)).enumerate() {
                let largest = expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
                let allowed = tolerance.relative * largest + tolerance.absolute;
                for (column, (value, expected)) in values.iter().zip(expected).enumerate() {
                    ensure!(
                        (value - expected).abs() <= allowed,
                        "result {index} is {value} at ({row}, {column}), not {expected}"
                    );
                }
            }
        }
        Ok(true)
    }

    /// An engine on the same device on which `kernel` always takes `variant`.
    pub fn forcing(&self, kernel: &dyn Kernel, variant: Variant) -> Self {
        Self { forced: Some((kernel.name(), variant)), ..self.clone() }
    }

    fn tune(&self, kernel: &dyn Kernel) -> Result<Tuned> {
        let is_wanted = |variant: &Variant| match self.shared.options.family {
            KernelFamily::Auto => !self.shared.choices.lock().unwrap().is_hopeless(variant.family),
            family => variant.family == family,
        };
        let (wanted, mut fallbacks): (Vec<_>, Vec<_>) = self.variants(kernel).into_iter().partition(is_wanted);
        fallbacks.retain(|variant| variant.family == KernelFamily::Direct);
        let mut right = [wanted, fallbacks].into_iter().map(|variants| self.right_among(kernel, variants));
        let mut contenders = right.find(|variants| !variants.is_empty()).unwrap_or_default();

        let mut timings = Vec::new();
        for scale in PROBE_SCALES {
            let mut exercise = kernel.exercise(self, Size::Probe(scale))?;
            let timed =
                |&variant: &Variant| self.unless_it_fails(kernel, variant, self.time(kernel, variant, &mut exercise));
            timings = contenders.iter().filter_map(timed).collect();
            timings.sort_by(|left: &Timing, right| left.seconds.total_cmp(&right.seconds));
            if timings.first().is_none_or(|fastest| fastest.seconds >= SHORTEST_PROBE_SECONDS) {
                break;
            }
            // At the next scale the others would take long, only to lose again.
            let is_close = |timing: &&Timing| timing.seconds < 10.0 * SHORTEST_PROBE_SECONDS;
            contenders = timings.iter().filter(is_close).map(|timing| timing.choice.variant).collect();
        }
        let Some(fastest) = timings.first() else {
            // On a device that was lost, every variant fails.
            self.device().wait()?;
            let device = &self.device().info;
            bail!(
                "no shader for {kernel:?} computes correctly on {device}; update its driver, or use another --device"
            );
        };
        Ok(Tuned { choice: fastest.choice, slowdowns: slowdowns(&timings) })
    }

    fn right_among(&self, kernel: &dyn Kernel, mut variants: Vec<Variant>) -> Vec<Variant> {
        variants.retain(|&variant| {
            self.unless_it_fails(kernel, variant, self.check(kernel, variant, Size::Check(0))) == Some(true)
        });
        variants
    }

    fn unless_it_fails<T>(&self, kernel: &dyn Kernel, variant: Variant, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.notify(&format!("Not using {kernel:?}, {variant}: {error:#}"))).ok()
    }

    /// Short runs are repeated within one graph, as launching them one by one would time the host.
    fn time(&self, kernel: &dyn Kernel, variant: Variant, exercise: &mut Exercise) -> Result<Timing> {
        let forced = self.forcing(kernel, variant);
        let mut timed = |repeats: usize, replays: usize| -> Result<Timing> {
            let mut program = Program::record(&forced, &mut ScratchPool::default(), |engine| {
                (0..repeats).try_for_each(|_| exercise(engine).map(drop))
            })?;
            let mut best = f64::INFINITY;
            for _ in 0..=replays {
                self.device().wait()?;
                let started = Instant::now();
                program.run(self)?;
                self.device().wait()?;
                best = best.min(started.elapsed().as_secs_f64());
            }
            Ok(Timing {
                choice: Choice { variant, seconds_per_work: best / program.work() },
                seconds: best / repeats as f64,
            })
        };
        let once = timed(1, 1)?;
        if once.seconds > 10.0 * SHORTEST_PROBE_SECONDS {
            return Ok(once);
        }
        timed(((SHORTEST_PROBE_SECONDS / once.seconds) as usize).clamp(1, 32), 3)
    }
}

struct Timing {
    choice: Choice,
    seconds: f64,
}

/// `timings` has the fastest first.
fn slowdowns(timings: &[Timing]) -> Vec<(KernelFamily, f64)> {
    let best =
        |family| timings.iter().find(|timing| timing.choice.variant.family == family).map(|timing| timing.seconds);
    let families = [KernelFamily::Tiled, KernelFamily::Subgroup, KernelFamily::Cooperative];
    families.into_iter().filter_map(|family| Some((family, best(family)? / best(KernelFamily::Direct)?))).collect()
}
