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
    // Where projections are stacked: the rank of each, and the column quads at which the second and the third start.
    projection_rank: u32,
    second_projection: u32,
    third_projection: u32,
}

var<storage, read_write> x: array<{{ "HalfOctet" if x_is_f16 else "vec4f" }}>;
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

// The quads of ranks outside which the factor is zero at column quad `out_quad`: a first, and an end.
fn rank_quads_at(out_quad: u32) -> vec2u {
    let projection = u32(out_quad >= params.second_projection) + u32(out_quad >= params.third_projection);
    return vec2u(projection * params.projection_rank / 4u, ceil_div((projection + 1u) * params.projection_rank, 4u));
}
