//! A fixed run of dispatches, recorded once and replayed as graphs.

use super::{Dispatch, Engine};
use crate::device::{Gpu, device_error};
use anyhow::Result;
use cubecl::{client::Graph, server::Handle};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// The buffers of programs' intermediate results. Programs run one at a time, so those of one pool share them.
#[derive(Default)]
pub struct ScratchPool(Vec<Handle>);

pub(super) struct Recording {
    dispatches: Vec<Dispatch>,
    scratch: ScratchPool,
}

impl Recording {
    /// Its bindings keep the buffers allocated, without counting as tensors that hold them.
    pub fn add(&mut self, dispatch: Dispatch) {
        self.dispatches.push(Dispatch { buffers: Vec::new(), ..dispatch });
    }

    /// Reuses the smallest buffer that no tensor holds any more, so that all layers share one layer's worth.
    pub fn scratch(&mut self, gpu: &Gpu, bytes: usize) -> Handle {
        let fitting = self.scratch.0.iter().filter(|handle| handle.size_in_used() >= bytes as u64 && handle.can_mut());
        if let Some(free) = fitting.min_by_key(|handle| handle.size_in_used()) {
            return free.clone().offset_end(free.size_in_used() - bytes as u64);
        }
        let handle = gpu.allocate(bytes);
        // Until the runtime has bound it, it holds extra references that `can_mut` would count. A failure shows later.
        gpu.client.flush().ok();
        self.scratch.0.push(handle.clone());
        handle
    }
}

/// It keeps every buffer that it binds alive, so it goes on seeing those, and no others.
pub struct Program {
    /// Dropped before the dispatches, whose buffers they use.
    graphs: Vec<(Graph, f64)>,
    dispatches: Vec<Dispatch>,
}

impl Program {
    /// Notes the dispatches of `work` without running them. It must not read anything back.
    pub fn record(engine: &Engine, pool: &mut ScratchPool, work: impl FnOnce(&Engine) -> Result<()>) -> Result<Self> {
        let recording = Arc::new(Mutex::new(Recording { dispatches: Vec::new(), scratch: std::mem::take(pool) }));
        work(&Engine { recording: Some(recording.clone()), ..engine.clone() })?;
        let mut recording = recording.lock().unwrap();
        *pool = std::mem::take(&mut recording.scratch);
        Ok(Self::of(std::mem::take(&mut recording.dispatches)))
    }

    /// Of dispatches that have been recorded before.
    pub fn of(dispatches: Vec<Dispatch>) -> Self {
        Self { graphs: Vec::new(), dispatches }
    }

    /// The seconds of one run on an idle device.
    pub fn time(&mut self, engine: &Engine) -> Result<f64> {
        engine.device().wait()?;
        let started = Instant::now();
        self.run(engine)?;
        engine.device().wait().map(|()| started.elapsed().as_secs_f64())
    }

    /// Its FLOPs and bytes together.
    pub(super) fn work(&self) -> f64 {
        self.dispatches.iter().map(|dispatch| dispatch.flops + dispatch.bytes).sum()
    }

    pub fn run(&mut self, engine: &Engine) -> Result<()> {
        if engine.observer.is_some() {
            return self.dispatches.iter().try_for_each(|dispatch| engine.dispatch(dispatch));
        }
        if self.graphs.is_empty() {
            return self.run_and_capture(engine);
        }
        for (graph, seconds) in &self.graphs {
            engine.make_room(*seconds)?;
            // SAFETY: `dispatches` holds every buffer of the graph, and the device has one stream.
            unsafe { graph.replay() }.map_err(device_error)?;
        }
        Ok(())
    }

    /// One graph for each submission's worth. The run that is due anyway is the warm-up that a capture needs.
    fn run_and_capture(&mut self, engine: &Engine) -> Result<()> {
        let (gpu, mut rest) = (engine.gpu(), &self.dispatches[..]);
        while !rest.is_empty() {
            let (mut count, mut seconds) = (1, rest[0].seconds);
            while count < rest.len() && seconds + rest[count].seconds <= engine.shared.options.submission_seconds {
                seconds += rest[count].seconds;
                count += 1;
            }
            let part = rest.split_off(..count).expect("it is within the rest");
            gpu.client.graph_prepare().map_err(device_error)?;
            part.iter().try_for_each(|dispatch| engine.dispatch(dispatch))?;
            gpu.client.start_capture().map_err(device_error)?;
            part.iter().for_each(|dispatch| dispatch.enqueue(gpu));
            self.graphs.push((gpu.client.stop_capture().map_err(device_error)?, seconds));
        }
        Ok(())
    }
}
