//! The product with a frozen weight, with LoRA's second product and a bias or residual added on the way out.

use super::ALIGNMENT;
use super::activate::{Halves, Operand};
use super::host::product::{Adapter, add_product};
use super::inputs::Inputs;
use super::weight::{Weight, packed_bytes};
use crate::device::{Features, HostView, handle_of, host_tensor, host_values};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::Tensor;
use std::ops::Range;
use uopsd_core::settings::KernelFamily::{Cooperative, Direct, Subgroup, Tiled};
use uopsd_core::settings::WeightFormat;

/// Row counts that are tuned separately. The last stands for all larger ones, and gradients have only the last two.
const ROW_CLASSES: [usize; 9] = [1, 4, 8, 16, 32, 64, 128, 256, MANY_ROWS];
const MANY_ROWS: usize = 1024;
/// Sides are tuned as they are between these.
const TUNED_SIDES: [usize; 2] = [512, 32_768];
/// A probe's weights are as many copies as fill this, which is more than a GPU's cache.
const PROBED_WEIGHT_BYTES: usize = 96 << 20;

/// The rows, columns, slab and subgroups of cooperative tiles. Small ones fill a large GPU with few rows, and
/// large ones read less.
const COOPERATIVE_TILES: [[usize; 4]; 10] = [
    [16, 16, 256, 8],
    [16, 32, 256, 4],
    [16, 64, 128, 4],
    [32, 16, 256, 8],
    [32, 32, 128, 4],
    [32, 64, 128, 8],
    [64, 32, 128, 8],
    [64, 64, 64, 4],
    [128, 64, 64, 4],
    [128, 128, 32, 8],
];

/// LoRA's second factor.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    /// With a row for each rank.
    pub matrix: &'a Tensor<2>,
    /// None where no block of it is known to be zero.
    pub blocks: Option<Blocks>,
}

/// Stacked projections, of which each has `rank` rows that are zero outside its own columns.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub rank: usize,
    /// Where the second and the third start; past the end if there are fewer.
    pub starts: [usize; 2],
}

impl Blocks {
    /// The rows that are not zero at `column`.
    fn ranks_at(&self, column: usize) -> Range<usize> {
        let projection = self.starts.partition_point(|&start| start <= column);
        projection * self.rank..(projection + 1) * self.rank
    }
}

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
    factor: Option<Factor>,
    addend: Option<&Tensor<2>>,
) -> Result<Tensor<2>> {
    let adapter = input.low.as_ref().zip(factor.map(|factor| factor.matrix));
    let [rows, depth] = input.values.dims();
    let is_backward = direction == Direction::Backward;
    let width = weight.shape[usize::from(is_backward)];
    let Some(choice) = engine.choose(&Linear::for_shape(direction, weight.format, [rows, depth, width]))? else {
        return Ok(match engine.is_plain() {
            true => plain(direction, &input.values, weight, adapter, addend),
            false => on_host(direction, input, weight, factor, addend),
        });
    };

    let variant = choice.variant;
    let shader = match variant.family {
        Direct => "linear/direct",
        Cooperative => "linear/cooperative",
        _ if variant.rows <= 8 => "linear/few_rows",
        _ => "linear/tiled",
    };
    let halves = || input.halves.clone().map_or_else(|| Halves::of(engine, &input.values), Ok);
    let halves = (variant.family == Cooperative).then(halves).transpose()?;
    let (x, out) = (&input.values, engine.output([rows, width]));
    for shard in weight.shards() {
        // Forward, shards lie side by side in the output. Backward, each adds to what the last one left.
        let continues = is_backward && shard.first_row > 0;
        let (adapter, addend) = if continues { (None, Some(&out)) } else { (adapter, addend) };
        let (shard_depth, columns) = if is_backward { (shard.rows, width) } else { (depth, shard.rows) };
        let (x_offset, out_offset) = if is_backward { (shard.first_row, 0) } else { (0, shard.first_row) };
        let rank = adapter.map_or(0, |(low, _)| low.dims()[1]);
        let blocks =
            factor.and_then(|factor| factor.blocks).filter(|_| rank > 0).unwrap_or(Blocks { rank, starts: [width; 2] });
        let addend_stride = addend.map_or(0, |addend| if addend.dims()[0] == rows { width } else { 0 });
        // The shader does not read what is absent, but every binding needs a buffer.
        let (low, factor) = adapter.unwrap_or((x, x));
        let mut others = Vec::from([low, factor, addend.unwrap_or(x), &out].map(handle_of));
        others.extend(halves.iter().map(|halves| halves.row_scales.clone()));
        let source = halves.as_ref().map_or_else(|| handle_of(x), |halves| halves.entries.clone());
        let launch = Launch {
            shader,
            constants: vec![("transposed", is_backward.into()), ("int8", (weight.format == WeightFormat::Int8).into())],
            groups: rows.div_ceil(variant.rows) * columns.div_ceil(variant.columns),
            buffers: [&[source], &shard.buffers[..], &others].concat(),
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
                projection_rank: blocks.rank,
                second_projection: blocks.starts[0] / 4,
                third_projection: blocks.starts[1] / 4,
            },
            flops: 2 * rows * (shard_depth + rank) * columns,
            bytes: packed_bytes(shard_depth * columns, weight.format)
                + 4 * (rows * (shard_depth + columns) + rank * columns),
        };
        engine.launch(choice, launch)?;
    }
    Ok(out)
}

/// Whether the product of `rows` with `weight` runs on cooperative matrices, and so takes [`Halves`].
pub fn takes_halves(engine: &Engine, direction: Direction, rows: usize, weight: &Weight) -> Result<bool> {
    let [outputs, inputs] = weight.shape;
    let shape = if direction == Direction::Forward { [rows, inputs, outputs] } else { [rows, outputs, inputs] };
    let choice = engine.choose(&Linear::for_shape(direction, weight.format, shape))?;
    Ok(choice.is_some_and(|choice| choice.variant.family == Cooperative))
}

fn on_host(
    direction: Direction,
    input: &Operand,
    weight: &Weight,
    factor: Option<Factor>,
    addend: Option<&Tensor<2>>,
) -> Tensor<2> {
    let shape @ [rows, width] = [input.values.dims()[0], weight.shape[usize::from(direction == Direction::Backward)]];
    let mut out = match addend {
        Some(addend) if addend.dims() == shape => host_values(addend),
        Some(bias) => host_values(bias).repeat(rows),
        None => vec![0.0; rows * width],
    };
    let views = input.low.as_ref().zip(factor).map(|(low, factor)| [low, factor.matrix].map(HostView::of));
    let ranks_at = |column| match factor.and_then(|factor| factor.blocks) {
        Some(blocks) => blocks.ranks_at(column),
        None => 0..factor.map_or(0, |factor| factor.matrix.dims()[0]),
    };
    let adapter = views.as_ref().map(|[low, factor]| Adapter { low, factor, ranks_at: &ranks_at });
    add_product(&mut out, rows, &HostView::of(&input.values), weight.panels(), direction, adapter);
    host_tensor(out, shape)
}

fn plain(
    direction: Direction,
    x: &Tensor<2>,
    weight: &Weight,
    adapter: Option<(&Tensor<2>, &Tensor<2>)>,
    addend: Option<&Tensor<2>>,
) -> Tensor<2> {
    let weight = weight.plain(0..weight.shape[0]);
    let product = x.clone().matmul(if direction == Direction::Forward { weight.transpose() } else { weight });
    let adapted = adapter.map(|(low, factor)| low.clone().matmul(factor.clone()));
    adapted.into_iter().chain(addend.cloned()).fold(product, |sum, term| sum + term)
}

#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub direction: Direction,
    pub format: WeightFormat,
    pub rows: usize,
    pub depth: usize,
    pub width: usize,
}

impl Linear {
    pub fn for_shape(direction: Direction, format: WeightFormat, [rows, depth, width]: [usize; 3]) -> Self {
        let rows = Self::classes(direction).iter().copied().find(|&class| rows <= class).unwrap_or(MANY_ROWS);
        let [depth, width] = [depth, width].map(|side| side.clamp(TUNED_SIDES[0], TUNED_SIDES[1]));
        Self { direction, format, rows, depth, width }
    }

    fn classes(direction: Direction) -> &'static [usize] {
        &ROW_CLASSES[if direction == Direction::Forward { 0 } else { ROW_CLASSES.len() - 2 }..]
    }

    /// A shape changes only which variant wins, so one of Qwen3-0.6B's stands for all.
    pub fn regimes(format: WeightFormat) -> impl Iterator<Item = Self> {
        [Direction::Forward, Direction::Backward].into_iter().flat_map(move |direction| {
            Self::classes(direction).iter().map(move |&rows| Self { direction, format, rows, depth: 2048, width: 1024 })
        })
    }
}

impl Kernel for Linear {
    fn variants(&self, features: &Features) -> Vec<Variant> {
        let rows = self.rows.min(64);
        let direct_lanes = if rows <= 8 { 32 } else { 64 };
        let mut variants = vec![Variant::new(Direct, direct_lanes, rows, 4 * direct_lanes)];
        if rows <= 8 {
            variants.extend([Variant::new(Tiled, 32, rows, 4), Variant::new(Subgroup, 64, rows, 8)]);
        } else {
            variants.extend([32, 64].map(|columns| Variant::new(Tiled, (rows * columns / 16).min(128), rows, columns)));
        }
        let tile_rows = (self.rows / 8).min(64)..=self.rows.max(16);
        let tiles = COOPERATIVE_TILES.into_iter().filter(|tile| self.rows >= 4 && tile_rows.contains(&tile[0]));
        variants.extend(tiles.map(|[rows, columns, depth, subgroups]| Variant {
            depth,
            ..Variant::new(Cooperative, subgroups * features.widest_subgroup, rows, columns)
        }));
        variants
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let rows = inputs.count(self.rows.min(195), |scale| self.rows.min(192 * scale));
        let rows = rows.max((self.rows / 2 + 1).min(129));
        let rows = if matches!(size, Size::Check(1)) && self.direction == Direction::Backward { 1 } else { rows };
        let [depth, width] = match size {
            // Every other check is deeper than all the slabs that are in flight at once.
            Size::Check(seed) => {
                [if seed % 2 == 0 && rows <= 64 { 41 } else { 5 }, 7].map(|most| ALIGNMENT * inputs.count(most, |_| 0))
            }
            Size::Probe(1) => [512, self.width.min(1536)],
            Size::Probe(Size::FULL_SCALE) => [self.depth, self.width],
            Size::Probe(_) => [self.depth.min(2048), self.width.min(4096)],
        };
        let (direction, is_check) = (self.direction, matches!(size, Size::Check(_)));
        let shape = if direction == Direction::Forward { [width, depth] } else { [depth, width] };
        let is_cold = matches!(size, Size::Probe(Size::FULL_SCALE)) && rows <= 256;
        let copies =
            if is_cold { (PROBED_WEIGHT_BYTES / packed_bytes(depth * width, self.format)).clamp(1, 24) } else { 1 };
        let weights = (0..copies).map(|_| inputs.weight(shape, self.format)).collect::<Result<Vec<_>>>()?;

        let values = inputs.extreme_rows([rows, depth]);
        let has_halves = engine.device().info.features.is_some_and(|features| features.cooperative_tile.is_some());
        let halves = has_halves.then(|| Halves::of(engine, &values)).transpose()?;
        let input = Operand { values, low: Some(inputs.tensor([rows, 16], 1.0)), halves };
        let blocks = Blocks { rank: 5, starts: [1, 2].map(|third| (third * width / 3).next_multiple_of(ALIGNMENT)) };
        let mut entries = inputs.values(16 * width);
        for (at, entry) in entries.iter_mut().enumerate() {
            *entry *= f32::from(blocks.ranks_at(at % width).contains(&(at / width)));
        }
        let matrix = engine.device().upload(entries, [16, width]);
        let [residual, bias] = [rows, 1].map(|rows| inputs.tensor([rows, width], 0.3));
        Ok(Box::new(move |engine| {
            let (factor, mut results) = (Some(Factor { matrix: &matrix, blocks: Some(blocks) }), Vec::new());
            for weight in &weights {
                results = vec![linear(engine, direction, &input, weight, factor, Some(&residual))?];
            }
            if is_check {
                results.push(linear(engine, direction, &input, &weights[0], None, None)?);
                results.push(linear(engine, direction, &input, &weights[0], None, Some(&bias))?);
            }
            Ok(results)
        }))
    }
}
