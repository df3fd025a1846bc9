//! One shard's product through Burn's tensor-core matmul, which CUDA has. It takes bf16: packed weights are that as
//! they lie, while x and int8 weights are rounded on the way in.

use super::linear::Direction;
use super::narrow::Narrowing;
use super::weight::Shard;
use crate::device::handle_of;
use crate::kernel::{Choice, Engine, Product};
use anyhow::Result;
use burn::tensor::{DType, Tensor};
use burn_cubecl::ops::permute;
use cubecl::server::Handle;
use uopsd_core::settings::WeightFormat;

pub struct Block<'a> {
    pub x: &'a Tensor<2>,
    /// The first column of x that meets this shard.
    pub x_offset: usize,
    /// Rows, depth and columns.
    pub shape: [usize; 3],
    pub shard: &'a Shard,
    pub format: WeightFormat,
    pub direction: Direction,
}

impl Block<'_> {
    /// Rows by columns of f32.
    pub fn multiply(&self, engine: &Engine, choice: Choice) -> Result<Handle> {
        let (gpu, [rows, depth, columns]) = (engine.gpu(), self.shape);
        let narrowed = |source, is_weight, shape, stride, offset| {
            Narrowing { source, is_weight, shape, stride, offset, to_f16: false }.launch(engine, choice)
        };
        let left = narrowed(vec![handle_of(self.x)], false, [rows, depth], self.x.dims()[1], self.x_offset)?;
        let stored = if self.direction == Direction::Forward { [columns, depth] } else { [depth, columns] };
        let weights = match self.format {
            WeightFormat::Bf16 => self.shard.buffers[0].clone(),
            WeightFormat::Int8 => narrowed(self.shard.buffers.clone(), true, stored, stored[1], 0)?,
        };
        let (weights, out) = (gpu.view(weights, stored, DType::BF16), engine.scratch(4 * rows * columns));
        let product = Product {
            left: gpu.view(left, [rows, depth], DType::BF16),
            right: if self.direction == Direction::Forward { permute(weights, &[1, 0]) } else { weights },
            out: gpu.view(out.clone(), [rows, columns], DType::F32),
        };
        engine.multiply(choice, product)?;
        Ok(out)
    }
}
