//! A read of one buffer and nothing else: the yardstick for ops that memory limits.

use super::inputs::Inputs;
use crate::device::{Features, handle_of};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::Tensor;

const LANES: usize = 64;
/// Quads that a lane reads.
const RUN: usize = 16;
/// The width of a source: what one workgroup reads.
pub const STREAM_WIDTH: usize = 4 * RUN * LANES;

/// Each lane's sum.
pub fn stream(engine: &Engine, source: &Tensor<2>) -> Result<Tensor<2>> {
    let rows = source.dims()[0];
    let Some(choice) = engine.choose(&Stream)? else {
        return Ok(source.clone().reshape([rows, RUN, LANES, 4]).sum_dim(1).sum_dim(3).reshape([rows, LANES]));
    };
    let sums = engine.output([rows, LANES]);
    let launch = Launch {
        shader: "stream",
        constants: vec![("run", RUN)],
        groups: rows,
        buffers: [source, &sums].map(handle_of).into(),
        params: params! {},
        flops: 0,
        bytes: 4 * rows * STREAM_WIDTH,
    };
    engine.launch(choice, launch)?;
    Ok(sums)
}

#[derive(Debug)]
pub struct Stream;

impl Kernel for Stream {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        vec![Variant::of_lanes(LANES)]
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let rows = inputs.count(3, |scale| 64 * scale);
        let source = inputs.tensor([rows, STREAM_WIDTH], 1.0);
        Ok(Box::new(move |engine| Ok(vec![stream(engine, &source)?])))
    }
}
