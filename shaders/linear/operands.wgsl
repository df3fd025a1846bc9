// What every linear variant shares:  out = x·Wᵀ + low·factor + addend,  or with x·W if `transposed`.
// W is one shard of a weight; the offsets place it within x or out. A quad is 4 entries and an
// octet 8; `depth` and `columns` are multiples of 32.

struct Params {
    first_group: u32,
    rows: u32,
    depth: u32,
    columns: u32,
    // These six count quads.
    x_stride: u32,
    x_offset: u32,
    out_stride: u32,
    out_offset: u32,
    // 0 for a bias.
    addend_stride: u32,
    // 0 without an adapter.
    rank_quads: u32,
    has_addend: u32,
}

var<storage, read_write> x: array<vec4f>;
#if not without_weights
  #include "common/weights.wgsl"
#endif
var<storage, read_write> low: array<vec4f>;
var<storage, read_write> factor: array<vec4f>;
var<storage, read_write> addend: array<vec4f>;
var<storage, read_write> out: array<vec4f>;

const TILE_ROWS: u32 = {{ rows }}u;
const TILE_COLUMNS: u32 = {{ columns }}u;

// The first row and column of a workgroup's tile. Neighbours share weights, which keeps those in cache.
fn tile_of(thread: Thread) -> vec2u {
    let row_tiles = ceil_div(params.rows, TILE_ROWS);
    return vec2u(group_of(thread) % row_tiles * TILE_ROWS, group_of(thread) / row_tiles * TILE_COLUMNS);
}

// Where a row of x starts. Rows past the end repeat the last, and are never stored.
fn x_row(row: u32) -> u32 {
    return min(row, params.rows - 1u) * params.x_stride + params.x_offset;
}

fn low_row(row: u32) -> u32 {
    return min(row, params.rows - 1u) * params.rank_quads;
}
