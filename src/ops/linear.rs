//! The product with a frozen weight, with LoRA's second product and a bias or residual added on the way out.

use super::ALIGNMENT;
use super::activate::Operand;
use super::inputs::Inputs;
use super::library_product::Block;
use super::plain::times_transposed;
use super::weight::{Weight, packed_bytes};
use crate::device::{Features, handle_of};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::Tensor;
use uopsd_core::settings::KernelFamily::{Cooperative, Direct, Library, Subgroup, Tiled};
use uopsd_core::settings::WeightFormat;

/// Row counts that are tuned separately. The last stands for all larger ones.
const ROW_CLASSES: [usize; 8] = [1, 4, 8, 16, 32, 64, 128, MANY_ROWS];
const MANY_ROWS: usize = 512;
/// Outputs up to this wide may be too few to fill a GPU with large tiles.
const NARROW: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// x·Wᵀ
    Forward,
    /// x·W, the gradient of the forward product's input.
    Backward,
}

/// `input.values`·Wᵀ (or ·W) + `input.low`·`factor` + `addend`. An addend of one row is a bias.
pub fn linear(
    engine: &Engine,
    direction: Direction,
    input: &Operand,
    weight: &Weight,
    factor: Option<&Tensor<2>>,
    addend: Option<&Tensor<2>>,
) -> Result<Tensor<2>> {
    let adapter = input.low.as_ref().zip(factor);
    let [rows, depth] = input.values.dims();
    let is_backward = direction == Direction::Backward;
    let width = weight.shape[usize::from(is_backward)];
    let Some(choice) = engine.choose(&Linear::for_shape(direction, weight.format, rows, width))? else {
        return Ok(plain(direction, &input.values, weight, adapter, addend));
    };

    let variant = choice.variant;
    let shader = match variant.family {
        Direct => "linear/direct",
        Library => "linear/after_library",
        Cooperative => "linear/cooperative",
        _ if variant.rows <= 8 => "linear/few_rows",
        _ => "linear/tiled",
    };
    let (x, out) = (&input.values, engine.output([rows, width]));
    for shard in weight.shards() {
        // Forward, shards lie side by side in the output. Backward, each adds to what the last one left.
        let continues = is_backward && shard.first_row > 0;
        let (adapter, addend) = if continues { (None, Some(&out)) } else { (adapter, addend) };
        let (shard_depth, columns) = if is_backward { (shard.rows, width) } else { (depth, shard.rows) };
        let (x_offset, out_offset) = if is_backward { (shard.first_row, 0) } else { (0, shard.first_row) };
        let rank = adapter.map_or(0, |(low, _)| low.dims()[1]);
        let addend_stride = addend.map_or(0, |addend| if addend.dims()[0] == rows { width } else { 0 });
        // The shader does not read what is absent, but every binding needs a buffer.
        let (low, factor) = adapter.unwrap_or((x, x));
        let others = [low, factor, addend.unwrap_or(x), &out].map(handle_of);
        let (sources, work_depth) = if variant.family == Library {
            let block =
                Block { x, x_offset, shape: [rows, shard_depth, columns], shard, format: weight.format, direction };
            (vec![block.multiply(engine, choice)?], 0)
        } else {
            ([&[handle_of(x)], &shard.buffers[..]].concat(), shard_depth)
        };
        let launch = Launch {
            shader,
            constants: vec![("transposed", is_backward.into()), ("int8", (weight.format == WeightFormat::Int8).into())],
            groups: rows.div_ceil(variant.rows) * columns.div_ceil(variant.columns),
            buffers: [&sources[..], &others].concat(),
            params: params! {
                rows,
                depth: shard_depth,
                columns,
                x_stride: depth / 4,
                x_offset: x_offset / 4,
                out_stride: width / 4,
                out_offset: out_offset / 4,
                addend_stride: addend_stride / 4,
                rank_quads: rank / 4,
                has_addend: addend.is_some(),
            },
            flops: 2 * rows * (work_depth + rank) * columns,
            bytes: packed_bytes(work_depth * columns, weight.format)
                + 4 * (rows * (work_depth + columns) + rank * columns),
        };
        engine.launch(choice, launch)?;
    }
    Ok(out)
}

fn plain(
    direction: Direction,
    x: &Tensor<2>,
    weight: &Weight,
    adapter: Option<(&Tensor<2>, &Tensor<2>)>,
    addend: Option<&Tensor<2>>,
) -> Tensor<2> {
    let product = match direction {
        Direction::Forward => times_transposed(x, weight.plain()),
        Direction::Backward => x.clone().matmul(weight.plain()),
    };
    let adapted = adapter.map(|(low, factor)| low.clone().matmul(factor.clone()));
    adapted.into_iter().chain(addend.cloned()).fold(product, |sum, term| sum + term)
}

#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub direction: Direction,
    pub format: WeightFormat,
    pub rows: usize,
    pub narrow: bool,
}

impl Linear {
    pub fn for_shape(direction: Direction, format: WeightFormat, rows: usize, width: usize) -> Self {
        let class = ROW_CLASSES.into_iter().find(|&class| rows <= class && direction == Direction::Forward);
        Self { direction, format, rows: class.unwrap_or(MANY_ROWS), narrow: width <= NARROW }
    }

    pub fn regimes(format: WeightFormat) -> impl Iterator<Item = Self> {
        let classes =
            ROW_CLASSES.map(|rows| (Direction::Forward, rows)).into_iter().chain([(Direction::Backward, MANY_ROWS)]);
        classes.flat_map(move |(direction, rows)| [true, false].map(|narrow| Self { direction, format, rows, narrow }))
    }
}

impl Kernel for Linear {
    fn variants(&self, features: &Features) -> Vec<Variant> {
        let widest = features.widest_subgroup;
        let rows = self.rows.min(64);
        let direct_lanes = if rows <= 8 { 32 } else { 64 };
        let mut variants = vec![Variant::new(Direct, direct_lanes, rows, 4 * direct_lanes)];
        variants.extend((self.rows == MANY_ROWS).then_some(Variant::new(Library, 64, 8, 256)));
        if rows <= 8 {
            variants.extend([Variant::new(Tiled, 32, rows, 4), Variant::new(Subgroup, 64, rows, 8)]);
        } else {
            let tile_widths = if self.narrow { [32, 64].as_slice() } else { &[64] };
            for &columns in tile_widths {
                variants.push(Variant::new(Tiled, (rows * columns / 16).min(128), rows, columns));
                variants.push(Variant::new(Cooperative, 4 * widest, rows.max(32), columns));
            }
        }
        // Each lane stores at least one quad.
        variants.retain(|variant| variant.family != Cooperative || variant.rows * variant.columns >= 4 * variant.lanes);
        variants
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let rows = match self.rows {
            MANY_ROWS => inputs.count(195, |scale| (64 * scale).clamp(192, 512)).max(129),
            class => inputs.count(class, |_| class).max(class / 2 + 1),
        };
        let rows = if matches!(size, Size::Check(1)) && self.direction == Direction::Backward { 1 } else { rows };
        // Probes grow to the MLP's matrices in Qwen3-0.6B and then 1.7B.
        let [depth, width] = match (size, self.narrow) {
            (Size::Check(_), _) => [5, 7].map(|most| ALIGNMENT * inputs.count(most, |_| 0)),
            (Size::Probe(1), true) => [512, 512],
            (Size::Probe(1), false) => [256, 3072],
            (Size::Probe(scale), true) => [1536, 512].map(|side| side * scale.isqrt()),
            (Size::Probe(scale), false) => [512, 3072].map(|side| side * scale.isqrt()),
        };
        let direction = self.direction;
        let weight = inputs
            .weight(if direction == Direction::Forward { [width, depth] } else { [depth, width] }, self.format)?;
        let input = Operand { values: inputs.extreme_rows([rows, depth]), low: Some(inputs.tensor([rows, 16], 1.0)) };
        let [factor, residual, bias] = [16, rows, 1].map(|rows| inputs.tensor([rows, width], 0.3));
        Ok(Box::new(move |engine| {
            let mut results = vec![linear(engine, direction, &input, &weight, Some(&factor), Some(&residual))?];
            if matches!(size, Size::Check(_)) {
                results.push(linear(engine, direction, &input, &weight, None, None)?);
                results.push(linear(engine, direction, &input, &weight, None, Some(&bias))?);
            }
            Ok(results)
        }))
    }
}
