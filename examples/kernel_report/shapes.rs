//! How tiles cut Qwen3's products. Which tile wins is for a GPU's autotuner to find; this shows the
//! largest that gives each of an H100's multiprocessors two workgroups, or else the one with the most.

use anyhow::{Context, Result};
use uopsd::core::settings::{KernelFamily, WeightFormat};
use uopsd::device::Features;
use uopsd::kernel::{Kernel, Variant};
use uopsd::model::{config::ModelConfig, layout::Stack};
use uopsd::ops::linear::{Direction, Linear};

const MODELS: [&str; 4] = ["Qwen3-0.6B", "Qwen3-1.7B", "Qwen3-4B", "Qwen3-8B"];
/// Those of decode passes, and of an update.
const ROWS: [usize; 5] = [1, 8, 64, 256, 2048];
const MULTIPROCESSORS: usize = 132;
/// Qwen3-0.6B's narrowest products have only 256 of the smallest tiles at 64 rows.
const FEWEST_AT_64_ROWS: usize = 256;

/// Prints a table, and returns the products that would leave a large GPU idle.
pub fn report(features: Features) -> Result<Vec<String>> {
    println!("## Products\n");
    println!(
        "| Model | Rows × depth × width | Tile | Workgroups | FLOPs over the least | Loaded bytes over the least |"
    );
    println!("|---|---|---|---|---|---|");
    let mut faults = Vec::new();
    for model in MODELS {
        let config = ModelConfig::qwen3(model)?;
        let matrices = Stack::of_layer(&config).map(|stack| stack.shape()).into_iter();
        let matrices = matrices.chain([[config.vocabulary, config.hidden]]);
        for (rows, [width, depth]) in matrices.flat_map(|shape| ROWS.map(|rows| (rows, shape))) {
            let grid = |tile: &Variant| [rows.div_ceil(tile.rows), width.div_ceil(tile.columns)];
            let workgroups = |tile: &Variant| grid(tile).into_iter().product::<usize>();
            let variants =
                Linear::for_shape(Direction::Forward, WeightFormat::Bf16, [rows, depth, width]).variants(&features);
            let family = if rows == 1 { KernelFamily::Subgroup } else { KernelFamily::Cooperative };
            let tiles = variants.into_iter().filter(|variant| variant.family == family);
            let tile = tiles.max_by_key(|tile| (workgroups(tile).min(2 * MULTIPROCESSORS), tile.rows * tile.columns));
            let tile = tile.context("there is no such variant")?;
            let (count, [row_tiles, column_tiles]) = (workgroups(&tile), grid(&tile));
            let flops = (count * tile.rows * tile.columns) as f64 / (rows * width) as f64;
            // Most of what is loaded again comes from the GPU's cache.
            let bytes = (row_tiles * width + column_tiles * rows) as f64 / (width + rows) as f64;
            println!("| {model} | {rows} × {depth} × {width} | {tile} | {count} | {flops:.2} | {bytes:.2} |");
            faults.extend(
                (rows == 64 && count < FEWEST_AT_64_ROWS)
                    .then(|| format!("{model}: {count} workgroups at {depth} × {width}")),
            );
        }
    }
    Ok(faults)
}
