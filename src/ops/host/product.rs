//! The CPU's products with a packed weight. It is widened to f32 only in registers, or in the cache.

use super::panels::{PANEL_VECTORS, Panel, panel_width, widened};
use crate::ops::{linear::Direction, weight::INT8_GROUP};
use bytemuck::Zeroable;
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;
use std::ops::Range;

/// A tile's sums, one line of weights and an entry of x fill AVX2's sixteen registers.
const TILE_ROWS: usize = 6;
/// So many entries of x stay in a core's cache while panels pass by.
const BLOCK_ENTRIES: usize = 48 << 10;
/// The panels and lines that the backward product transposes at a time.
const TRANSPOSED_BLOCK: [usize; 2] = [8, 512];
/// A smaller part of a product is not worth a thread.
const LEAST_TASK_ENTRIES: usize = 1 << 16;

/// A LoRA term, `low`·`factor`. Both are row-major.
#[derive(Clone, Copy)]
pub struct Adapter<'a> {
    pub low: &'a [f32],
    pub factor: &'a [f32],
    /// The rows of `factor` that are not zero at a column.
    pub ranks_at: &'a (dyn Fn(usize) -> Range<usize> + Sync),
}

/// Adds x·Wᵀ or x·W, and the adapter's term, to the `rows` of `out`. Each entry is summed in one order, however many
/// rows and threads there are.
pub fn add_product(
    out: &mut [f32],
    rows: usize,
    x: &[f32],
    weight: &[Panel],
    direction: Direction,
    adapter: Option<Adapter>,
) {
    let (panel_width, width, depth) = (panel_width(), out.len() / rows, x.len() / rows);
    let tasks = (x.len() * width / LEAST_TASK_ENTRIES).clamp(1, 4 * rayon::current_num_threads());
    let mut task_panels = (width / panel_width).div_ceil(tasks);
    if direction == Direction::Backward {
        task_panels = task_panels.min(TRANSPOSED_BLOCK[0]);
    }
    let parts = column_parts(out, width, task_panels * panel_width).into_par_iter().enumerate();
    parts.for_each(|(task, mut out)| {
        let (first, count) = (task * task_panels, out[0].len() / panel_width);
        let mut add = |x, panels: &[Panel], adapter| {
            let first_column = first * panel_width;
            Arch::new().dispatch(Task { out: &mut out, x, x_stride: depth, width, first_column, panels, adapter });
        };
        if direction == Direction::Forward {
            return add(x, &weight[first..][..count], adapter);
        }
        for (index, block) in weight.chunks(TRANSPOSED_BLOCK[1] / panel_width).enumerate() {
            let panels = Vec::from_iter((first..first + count).map(|panel| Panel::transposed(block, panel)));
            add(&x[index * TRANSPOSED_BLOCK[1]..], &panels, adapter.filter(|_| index == 0));
        }
    });
}

/// For each run of `part_width` columns, its piece of every row.
fn column_parts(matrix: &mut [f32], width: usize, part_width: usize) -> Vec<Vec<&mut [f32]>> {
    let mut parts = Vec::from_iter((0..width.div_ceil(part_width)).map(|_| Vec::with_capacity(matrix.len() / width)));
    for row in matrix.chunks_mut(width) {
        parts.iter_mut().zip(row.chunks_mut(part_width)).for_each(|(part, piece)| part.push(piece));
    }
    parts
}

/// One thread's columns of a product.
struct Task<'a, 'out> {
    out: &'a mut [&'out mut [f32]],
    x: &'a [f32],
    x_stride: usize,
    /// Of the whole product.
    width: usize,
    first_column: usize,
    panels: &'a [Panel],
    adapter: Option<Adapter<'a>>,
}

type Line<S> = [<S as Simd>::f32s; PANEL_VECTORS];

impl WithSimd for Task<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let rows = self.out.len();
        let block_rows = (BLOCK_ENTRIES / self.panels[0].lines(PANEL_VECTORS * S::F32_LANES))
            .next_multiple_of(TILE_ROWS)
            .max(4 * TILE_ROWS);
        for first in (0..rows).step_by(block_rows) {
            for panel in 0..self.panels.len() {
                let (mut row, end) = (first, rows.min(first + block_rows));
                while row < end {
                    // Tiles of even height, as a last one of few rows would wait for its own sums.
                    row += match (end - row).div_ceil((end - row).div_ceil(TILE_ROWS)) {
                        1 => self.tile::<S, 1>(simd, row, panel),
                        2 => self.tile::<S, 2>(simd, row, panel),
                        3 => self.tile::<S, 3>(simd, row, panel),
                        4 => self.tile::<S, 4>(simd, row, panel),
                        5 => self.tile::<S, 5>(simd, row, panel),
                        _ => self.tile::<S, TILE_ROWS>(simd, row, panel),
                    };
                }
            }
        }
    }
}

impl Task<'_, '_> {
    /// Returns `ROWS`.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize>(&mut self, simd: S, first_row: usize, panel: usize) -> usize {
        let width = PANEL_VECTORS * S::F32_LANES;
        let (x, stride) = (&self.x.as_chunks::<INT8_GROUP>().0, self.x_stride / INT8_GROUP);
        let x_of = |group: usize| -> [_; ROWS] { std::array::from_fn(|row| &x[(first_row + row) * stride + group]) };
        let mut sums = [Line::<S>::zeroed(); ROWS];
        let next = self.panels.get(panel + 1).unwrap_or(&self.panels[panel]).start();
        match &self.panels[panel] {
            Panel::Bf16(entries) => add_lines(simd, &mut sums, entries, next, x_of, |_| |_, entry| widened(entry)),
            Panel::F32(entries) => add_lines(simd, &mut sums, entries, next, x_of, |_| |_, entry| entry),
            Panel::Int8 { codes, scales } => add_lines(simd, &mut sums, codes, next, x_of, |group| {
                let scales = &scales[group * width..][..width];
                move |column, code| f32::from(code) * scales[column]
            }),
        }
        if let Some(Adapter { low, factor, ranks_at }) = self.adapter {
            let (column, rank) = (self.first_column + panel * width, factor.len() / self.width);
            for at in ranks_at(column) {
                let weights = &factor[at * self.width + column..][..width];
                add_line(simd, &mut sums, line::<S>(|column| weights[column]), |row| {
                    low[(first_row + row) * rank + at]
                });
            }
        }
        for (out, sums) in self.out[first_row..].iter_mut().zip(sums) {
            let out = S::as_mut_simd_f32s(&mut out[panel * width..][..width]).0;
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out = simd.add_f32s(*out, sum));
        }
        ROWS
    }
}

/// Adds a panel's lines, times x. `decoder` gives a group's function from a column and its entry to the weight.
#[inline(always)]
fn add_lines<'a, S: Simd, T: Copy, Decode: Fn(usize, T) -> f32, const ROWS: usize>(
    simd: S,
    sums: &mut [Line<S>; ROWS],
    entries: &[T],
    next_panel: *const u8,
    x_of: impl Fn(usize) -> [&'a [f32; INT8_GROUP]; ROWS],
    decoder: impl Fn(usize) -> Decode,
) {
    let width = PANEL_VECTORS * S::F32_LANES;
    for (group, entries) in entries.chunks_exact(INT8_GROUP * width).enumerate() {
        let (x, decode) = (x_of(group), decoder(group));
        for at in 0..INT8_GROUP {
            prefetch(next_panel.wrapping_add((group * INT8_GROUP + at) * width * size_of::<T>()));
            add_line(simd, sums, line::<S>(|column| decode(column, entries[at * width + column])), |row| x[row][at]);
        }
    }
}

#[inline(always)]
fn line<S: Simd>(entry: impl Fn(usize) -> f32) -> Line<S> {
    let mut line = Line::<S>::zeroed();
    for (column, lane) in bytemuck::cast_slice_mut::<_, f32>(&mut line).iter_mut().enumerate() {
        *lane = entry(column);
    }
    line
}

#[inline(always)]
fn add_line<S: Simd>(simd: S, sums: &mut [Line<S>], weights: Line<S>, x: impl Fn(usize) -> f32) {
    for (row, sums) in sums.iter_mut().enumerate() {
        let x = simd.splat_f32s(x(row));
        for (sum, weights) in sums.iter_mut().zip(weights) {
            *sum = simd.mul_add_e_f32s(x, weights, *sum);
        }
    }
}

/// The processor would not foresee the jump to the next panel, and few rows are too little work to hide it.
#[inline(always)]
fn prefetch(_place: *const u8) {
    // SAFETY: a prefetch of any address is harmless.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_place.cast());
    }
}
