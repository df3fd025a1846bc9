//! Choosing a kernel's variant: the fastest on this device, among those that match the plain form on it.

use super::{Constants, Engine, Program, ScratchPool, Tolerance, choices::Tuned};
use crate::device::{DeviceFailure, DeviceKind, Features};
use anyhow::{Result, bail};
use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use std::{fmt, time::Instant};
use uopsd_core::settings::KernelFamily;

/// A probe grows until it takes this long, so that slow devices tune quickly and fast ones are not timed on overhead.
const SHORTEST_PROBE_SECONDS: f64 = 0.002;
const PROBE_SCALES: [usize; 3] = [1, 4, Size::FULL_SCALE];
const ROUNDS: usize = 4;

/// One way to run a kernel. Each shader says what its tile of `rows` by `columns` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variant {
    pub family: KernelFamily,
    pub lanes: usize,
    pub rows: usize,
    pub columns: usize,
    /// Of a product's slab, where that is a choice; otherwise 0.
    #[serde(default)]
    pub depth: usize,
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
    /// The largest, at which a product has its real shape and weights that are not in cache.
    pub const FULL_SCALE: usize = 16;
}

/// Runs an op on inputs that are already on the engine's device, and returns what it computed.
pub type Exercise = Box<dyn FnMut(&Engine) -> Result<Vec<Tensor<2>>>>;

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
        Self { family, lanes, rows, columns, depth: 0 }
    }

    /// For a shader that has no tile.
    pub const fn of_lanes(lanes: usize) -> Self {
        Self::new(KernelFamily::Direct, lanes, 1, 1)
    }

    fn runs_with(&self, features: &Features) -> bool {
        match self.family {
            KernelFamily::Subgroup => features.subgroups,
            KernelFamily::Cooperative => features.cooperative_tile.is_some(),
            _ => true,
        }
    }

    pub(super) fn constants(&self, features: &Features) -> Constants {
        let is_cooperative = self.family == KernelFamily::Cooperative;
        vec![
            ("lanes", self.lanes),
            ("rows", self.rows),
            ("columns", self.columns),
            ("depth", self.depth),
            ("subgroup_count", self.lanes / features.widest_subgroup.max(1)),
            ("is_subgroup_fixed", usize::from(features.narrowest_subgroup == features.widest_subgroup)),
            ("subgroups", usize::from(is_cooperative || self.family == KernelFamily::Subgroup)),
            ("tile", features.cooperative_tile.filter(|_| is_cooperative).unwrap_or(0)),
        ]
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = format!("{:?}", self.family).to_lowercase();
        let depth = if self.depth > 0 { format!("×{}", self.depth) } else { String::new() };
        write!(formatter, "{family} {}×{}{depth}, {} lanes", self.rows, self.columns, self.lanes)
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
        let (started, spent) = (Instant::now(), self.shared.choices.lock().unwrap().tuned_seconds);
        if spent == 0.0 {
            self.notify("Autotuning: shaders are checked and timed on this device. Later runs skip this.");
        }
        let is_hurried = spent > self.shared.options.tuning_seconds && self.device().info.kind != DeviceKind::Software;
        self.while_autotuning(|| {
            let tuned = self.unobserved().tune(kernel, is_hurried)?;
            let (choice, mut choices) = (tuned.choice, self.shared.choices.lock().unwrap());
            choices.tuned_seconds += started.elapsed().as_secs_f64();
            if is_hurried {
                choices.insert_unsaved(key, tuned)
            } else {
                choices.insert(key, tuned)
            }
            self.device().release_unused().map(|()| Some(choice))
        })
    }

    /// The variants that this device has the features for.
    pub fn variants(&self, kernel: &dyn Kernel) -> Vec<Variant> {
        let Some(features) = self.device().info.features else { return Vec::new() };
        kernel.variants(&features).into_iter().filter(|variant| variant.runs_with(&features)).collect()
    }

    /// An engine on the same device on which `kernel` always takes `variant`.
    pub fn forcing(&self, kernel: &dyn Kernel, variant: Variant) -> Self {
        Self { forced: Some((kernel.name(), variant)), ..self.clone() }
    }

    fn tune(&self, kernel: &dyn Kernel, is_hurried: bool) -> Result<Tuned> {
        let is_wanted = |variant: &Variant| match self.shared.options.family {
            // Only a software driver compiles so slowly that a whole family is worth giving up.
            KernelFamily::Auto if self.device().info.kind != DeviceKind::Software => true,
            KernelFamily::Auto => !self.shared.choices.lock().unwrap().is_hopeless(variant.family),
            family => variant.family == family,
        };
        let (wanted, mut fallbacks): (Vec<_>, Vec<_>) = self.variants(kernel).into_iter().partition(is_wanted);
        fallbacks.retain(|variant| variant.family == KernelFamily::Direct);
        let mut winners = wanted.clone();
        winners.retain(|&variant| is_hurried && self.shared.choices.lock().unwrap().has_won(kernel, variant));
        for variants in [winners, wanted, fallbacks] {
            if let Some(tuned) = self.fastest_among(kernel, variants)? {
                return Ok(tuned);
            }
        }
        // On a device that was lost, every variant fails.
        self.device().wait()?;
        let device = &self.device().info;
        bail!("no shader for {kernel:?} computes correctly on {device}; update its driver, or use another --device")
    }

    /// None if none is right.
    fn fastest_among(&self, kernel: &dyn Kernel, mut contenders: Vec<Variant>) -> Result<Option<Tuned>> {
        let if_right = |variant| self.check(kernel, variant, Size::Check(0)).map(|fits| fits.then_some(variant));
        contenders = self.without_failures(kernel, contenders, if_right)?.into_iter().flatten().collect();
        if contenders.is_empty() {
            return Ok(None);
        }
        let (mut timings, mut size) = (Vec::new(), Size::Probe(1));
        for scale in PROBE_SCALES {
            size = Size::Probe(scale);
            let (mut exercise, mut pool) = (kernel.exercise(self, size)?, ScratchPool::default());
            let mut timing_of = |variant, repeats| self.time(kernel, variant, &mut exercise, &mut pool, repeats);
            timings = self.without_failures(kernel, contenders, |variant| timing_of(variant, 1))?;
            let is_long = timings.iter().all(|timing: &Timing| timing.seconds >= SHORTEST_PROBE_SECONDS);
            if is_long || scale == Size::FULL_SCALE {
                // Short runs are repeated within one graph, as launching them one by one would time the host.
                let repeated = |timing: Timing| match (SHORTEST_PROBE_SECONDS / timing.seconds) as usize {
                    0 | 1 => Ok(timing),
                    repeats => timing_of(timing.choice.variant, repeats.min(32)),
                };
                timings = timings.into_iter().map(repeated).collect::<Result<_>>()?;
                // In turns, so that a clock that rises or a busy moment treats all alike.
                for _ in 0..ROUNDS {
                    for timing in timings.iter_mut().filter(|timing| timing.seconds < 10.0 * SHORTEST_PROBE_SECONDS) {
                        timing.run(self)?;
                    }
                }
                break;
            }
            // At the next scale the others would take long, only to lose again.
            let is_close = |timing: &Timing| timing.seconds < 10.0 * SHORTEST_PROBE_SECONDS;
            contenders = timings.drain(..).filter(is_close).map(|timing| timing.choice.variant).collect();
        }
        timings.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
        let (slowdowns, ranked) =
            (slowdowns(&timings), Vec::from_iter(timings.into_iter().map(|timing| (timing.choice, timing.seconds))));
        let seconds = ranked.iter().map(|(choice, seconds)| (choice.variant.to_string(), *seconds as f32)).collect();
        for (choice, _) in ranked {
            if !self
                .without_failures(kernel, vec![choice.variant], |variant| self.check_at(kernel, variant, size))?
                .is_empty()
            {
                return Ok(Some(Tuned { choice, slowdowns, seconds }));
            }
        }
        Ok(None)
    }

    /// A race or a fault of the grid may show only at a large size. There the plain form would take too long, so a
    /// `Direct` variant stands in for it.
    fn check_at(&self, kernel: &dyn Kernel, variant: Variant, size: Size) -> Result<()> {
        let is_direct = |variant: &Variant| variant.family == KernelFamily::Direct;
        let is_sound = |&direct: &Variant| self.check(kernel, direct, Size::Check(0)).unwrap_or(false);
        if !is_direct(&variant)
            && let Some(direct) = self.variants(kernel).into_iter().filter(is_direct).rfind(is_sound)
        {
            self.check_against(&self.forcing(kernel, direct), kernel, variant, size)?;
        }
        Ok(())
    }

    /// What `work` gives for each variant that it does not fail on. A lack of memory is no variant's fault.
    fn without_failures<T>(
        &self,
        kernel: &dyn Kernel,
        variants: Vec<Variant>,
        mut work: impl FnMut(Variant) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        for variant in variants {
            match work(variant) {
                Ok(result) => results.push(result),
                Err(error) if error.downcast_ref().is_some_and(DeviceFailure::is_out_of_memory) => return Err(error),
                Err(error) => self.notify(&format!("Not using {kernel:?}, {variant}: {error:#}")),
            }
        }
        Ok(results)
    }

    fn time(
        &self,
        kernel: &dyn Kernel,
        variant: Variant,
        exercise: &mut Exercise,
        pool: &mut ScratchPool,
        repeats: usize,
    ) -> Result<Timing> {
        let work = |engine: &Engine| (0..repeats).try_for_each(|_| exercise(engine).map(drop));
        let program = Program::record(&self.forcing(kernel, variant), pool, work)?;
        let mut timing =
            Timing { choice: Choice { variant, seconds_per_work: 0.0 }, seconds: f64::INFINITY, program, repeats };
        // The first run also captures the graph.
        (0..2).try_for_each(|_| timing.run(self))?;
        Ok(timing)
    }
}

struct Timing {
    choice: Choice,
    /// The best so far, for one run of the exercise.
    seconds: f64,
    program: Program,
    repeats: usize,
}

impl Timing {
    fn run(&mut self, engine: &Engine) -> Result<()> {
        self.seconds = self.seconds.min(self.program.time(engine)? / self.repeats as f64);
        self.choice.seconds_per_work = self.seconds * self.repeats as f64 / self.program.work();
        Ok(())
    }
}

/// `timings` has the fastest first.
fn slowdowns(timings: &[Timing]) -> Vec<(KernelFamily, f64)> {
    let best =
        |family| timings.iter().find(|timing| timing.choice.variant.family == family).map(|timing| timing.seconds);
    let families = [KernelFamily::Tiled, KernelFamily::Subgroup, KernelFamily::Cooperative];
    families.into_iter().filter_map(|family| Some((family, best(family)? / best(KernelFamily::Direct)?))).collect()
}
