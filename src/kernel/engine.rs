//! The engine launches shaders on Burn's stream, in submissions short enough for a driver's watchdog.

use super::choices::{Choices, SavedChoices, default_cache_folder};
use super::dispatch::Compiled;
use super::program::Recording;
use super::{Choice, Constants, Dispatch, Params, Program, ScratchPool, Shader, Variant};
use crate::device::{Device, Gpu, device_error};
use anyhow::{Result, ensure};
use burn::tensor::Tensor;
use cubecl::server::Handle;
use serde::{Serialize, de::DeserializeOwned};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use uopsd_core::settings::{KernelFamily, Settings};

/// WebGPU's limit on one dimension of a dispatch.
const MOST_GROUPS: usize = 65_535;

pub struct EngineOptions {
    pub family: KernelFamily,
    /// Where the chosen variants are remembered.
    pub cache_folder: Option<PathBuf>,
    /// Windows, macOS and amdgpu reset a GPU whose submission takes about 2 s.
    pub submission_seconds: f64,
    /// After so long, a GPU's autotuning tries only variants that have won before, and leaves the rest to the next run.
    pub tuning_seconds: f64,
    /// Told of a first-use tuning, and of variants that compute wrongly.
    pub notify: Box<dyn Fn(&str) + Send + Sync>,
}

impl EngineOptions {
    /// With the user's cache of choices.
    pub fn of(settings: &Settings) -> Self {
        Self { family: settings.kernels, cache_folder: default_cache_folder(), ..Self::default() }
    }
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            family: KernelFamily::Auto,
            cache_folder: None,
            submission_seconds: 0.1,
            tuning_seconds: 60.0,
            notify: Box::new(|_| ()),
        }
    }
}

/// Runs ops on one device, for one thread at a time: capturing a graph takes the whole stream. Clones share it.
#[derive(Clone)]
pub struct Engine {
    pub(super) shared: Arc<Shared>,
    /// The variant that one kernel, by name, must use.
    pub(super) forced: Option<(&'static str, Variant)>,
    pub(super) recording: Option<Arc<Mutex<Recording>>>,
    pub(super) observer: Option<Arc<dyn Observer>>,
    pub(super) tuning_watcher: Option<Arc<TuningWatcher>>,
    pub(super) is_plain: bool,
}

/// An error from it ends the work.
pub type TuningWatcher = dyn Fn(Tuning) -> Result<()> + Send + Sync;

/// Beginnings and ends come in pairs, which may nest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tuning {
    Began,
    /// This share of it is done.
    Reached(f64),
    Ended,
}

pub(super) struct Shared {
    pub device: Device,
    pub options: EngineOptions,
    pub choices: Mutex<Choices>,
    shaders: Mutex<HashMap<(&'static str, Constants), Compiled>>,
    rehearsed: Mutex<HashSet<String>>,
    /// The estimated length of the open submission.
    pending_seconds: Mutex<f64>,
}

/// One shader over a one-dimensional grid.
pub struct Launch {
    pub shader: &'static str,
    /// Beyond those of the variant.
    pub constants: Constants,
    pub groups: usize,
    pub buffers: Vec<Handle>,
    pub params: Params,
    pub flops: usize,
    /// Read or written in device memory.
    pub bytes: usize,
}

/// Sees each dispatch on its way to the device, and calls `run` to let it go. For profiles and tests.
pub trait Observer: Send + Sync {
    fn dispatch(&self, gpu: &Gpu, dispatch: &Dispatch, run: &dyn Fn() -> Result<()>) -> Result<()>;

    /// The open submission was closed.
    fn submitted(&self) {}
}

impl Engine {
    pub fn new(device: Device, options: EngineOptions) -> Self {
        let choices = Mutex::new(Choices::open(&device.info, options.cache_folder.as_deref()));
        let (shaders, rehearsed, pending_seconds) = Default::default();
        let shared = Shared { device, options, choices, shaders, rehearsed, pending_seconds };
        Self {
            shared: Arc::new(shared),
            forced: None,
            recording: None,
            observer: None,
            tuning_watcher: None,
            is_plain: false,
        }
    }

    pub fn cpu() -> Self {
        Self::new(Device::cpu(), EngineOptions::default())
    }

    /// The oracle: the CPU, with every op in its plain form.
    pub fn plain() -> Self {
        Self { is_plain: true, ..Self::cpu() }
    }

    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// An engine on the same device whose dispatches pass through `observer`, and are never replayed as graphs.
    pub fn observed(&self, observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self.clone() }
    }

    /// One whose dispatches go straight to the device.
    pub(super) fn unobserved(&self) -> Self {
        Self { recording: None, observer: None, forced: None, ..self.clone() }
    }

    pub fn watched(&self, watcher: Arc<TuningWatcher>) -> Self {
        Self { tuning_watcher: Some(watcher), ..self.clone() }
    }

    /// The variants chosen so far. Variants round differently, so only the same ones repeat a run exactly.
    pub fn choices(&self) -> SavedChoices {
        self.shared.choices.lock().unwrap().saved()
    }

    /// Takes earlier choices over, if they were made for this device, driver and these shaders.
    pub fn restore_choices(&self, saved: SavedChoices) {
        self.shared.choices.lock().unwrap().restore(saved);
    }

    /// What `measure` found when it was first asked for `key` on this device. It is kept and saved as choices are.
    pub fn measured_once<T: Serialize + DeserializeOwned>(
        &self,
        key: String,
        measure: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = format!("{key} among {:?}", self.shared.options.family);
        let known = self.shared.choices.lock().unwrap().measurement(&key).and_then(|value| T::deserialize(value).ok());
        if let Some(known) = known {
            return Ok(known);
        }
        let measured = self.while_autotuning(measure)?;
        self.shared.choices.lock().unwrap().insert_measurement(key, serde_json::to_value(&measured)?);
        Ok(measured)
    }

    /// Tells the watcher that `work` is autotuning.
    pub fn while_autotuning<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.tell(Tuning::Began)?;
        let result = work()?;
        self.tell(Tuning::Ended).map(|()| result)
    }

    /// Tunes the kernels of each of `passes`, which `work` issues and nothing runs. Later calls with `key` do nothing.
    pub fn rehearse<T>(
        &self,
        key: String,
        passes: &[T],
        mut work: impl FnMut(&Engine, &T) -> Result<()>,
    ) -> Result<()> {
        if self.shared.rehearsed.lock().unwrap().contains(&key) {
            return Ok(());
        }
        self.while_autotuning(|| {
            passes.iter().enumerate().try_for_each(|(done, pass)| {
                self.tell(Tuning::Reached(done as f64 / passes.len() as f64))?;
                Program::record(self, &mut ScratchPool::default(), |engine| work(engine, pass))?;
                self.device().release_unused()
            })
        })?;
        self.shared.rehearsed.lock().unwrap().insert(key);
        Ok(())
    }

    fn tell(&self, news: Tuning) -> Result<()> {
        self.tuning_watcher.iter().try_for_each(|watcher| watcher(news))
    }

    pub fn notify(&self, text: &str) {
        (self.shared.options.notify)(text);
    }

    pub fn device(&self) -> &Device {
        &self.shared.device
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        self.device().gpu.as_ref().expect("only a GPU runs shaders")
    }

    /// A tensor for a shader to fill.
    pub fn output(&self, shape: [usize; 2]) -> Tensor<2> {
        self.gpu().tensor(self.scratch(4 * shape[0] * shape[1]), shape)
    }

    pub fn scratch(&self, bytes: usize) -> Handle {
        match &self.recording {
            Some(recording) => recording.lock().unwrap().scratch(self.gpu(), bytes),
            None => self.gpu().allocate(bytes),
        }
    }

    /// Workgroups are independent, so cutting the grid into several dispatches changes no arithmetic.
    pub fn launch(&self, choice: Choice, launch: Launch) -> Result<()> {
        let compiled = self.compiled(launch.shader, choice.variant, launch.constants)?;
        let params = compiled.shader.pack(&launch.params)?;
        let seconds = (launch.flops + launch.bytes) as f64 * choice.seconds_per_work;
        let fitting = (launch.groups as f64 * self.shared.options.submission_seconds / seconds) as usize;
        let most_groups = launch.groups.div_ceil(launch.groups.div_ceil(fitting.clamp(1, MOST_GROUPS)));
        for first_group in (0..launch.groups).step_by(most_groups) {
            let groups = most_groups.min(launch.groups - first_group);
            let share = groups as f64 / launch.groups as f64;
            self.issue(Dispatch {
                compiled: compiled.clone(),
                groups: groups as u32,
                bindings: launch.buffers.iter().cloned().map(Handle::binding).collect(),
                params: [&[first_group as u32], &params[..]].concat(),
                buffers: launch.buffers.clone(),
                variant: choice.variant,
                flops: share * launch.flops as f64,
                bytes: share * launch.bytes as f64,
                seconds: share * seconds,
            })?;
        }
        Ok(())
    }

    fn issue(&self, dispatch: Dispatch) -> Result<()> {
        let Some(recording) = &self.recording else { return self.dispatch(&dispatch) };
        recording.lock().unwrap().add(dispatch);
        Ok(())
    }

    pub(super) fn dispatch(&self, dispatch: &Dispatch) -> Result<()> {
        self.make_room(dispatch.seconds)?;
        let run = || {
            dispatch.enqueue(self.gpu());
            Ok(())
        };
        self.observer.as_ref().map_or_else(run, |observer| observer.dispatch(self.gpu(), dispatch, &run))
    }

    /// Closes the open submission if `seconds` more would make it too long.
    pub(super) fn make_room(&self, seconds: f64) -> Result<()> {
        let mut pending = self.shared.pending_seconds.lock().unwrap();
        if *pending + seconds > self.shared.options.submission_seconds {
            self.gpu().client.flush().map_err(device_error)?;
            self.observer.iter().for_each(|observer| observer.submitted());
            *pending = 0.0;
        }
        *pending += seconds;
        Ok(())
    }

    fn compiled(&self, name: &'static str, variant: Variant, mut constants: Constants) -> Result<Compiled> {
        let features = self.device().info.features.expect("only a GPU runs shaders");
        constants.extend(variant.constants(&features));
        let mut shaders = self.shared.shaders.lock().unwrap();
        let key = (name, constants);
        if let Some(compiled) = shaders.get(&key) {
            return Ok(compiled.clone());
        }
        let shader = Shader::compose(name, &key.1)?;
        ensure!(shader.workgroup_bytes() <= features.workgroup_bytes, TooLarge);
        let compiled = Compiled::new(shader, self.device().info.api)?;
        shaders.insert(key, compiled.clone());
        Ok(compiled)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the variant needs more workgroup memory than the device has")]
pub struct TooLarge;
