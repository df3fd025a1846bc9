// Linear on cooperative matrices (tensor cores). Each pass stages 32 of the depth as f16, with every
// row of x scaled into range; four subgroups each multiply a quarter of the tile, summing in f32.
// LANES is four times the widest subgroup, so with narrower ones the extra subgroups only stage.
#include "linear/operands.wgsl"
#include "common/f16_range.wgsl"
#set quads = columns // 4
#set lane_rows = rows * quads // lanes
#set row_tiles = rows // 2 // tile
#set column_tiles = columns // 2 // tile

// Lines are padded by 8 entries: that keeps them 16-byte aligned and spreads them over memory banks.
const X_STRIDE: u32 = 40u;
#if transposed
const W_LINES: u32 = 32u;
const W_OCTETS: u32 = TILE_COLUMNS / 8u;
#else
const W_LINES: u32 = TILE_COLUMNS;
const W_OCTETS: u32 = 4u;
#endif
const W_STRIDE: u32 = 8u * W_OCTETS + 8u;

var<workgroup> x_tile: array<f16, TILE_ROWS * X_STRIDE>;
var<workgroup> w_tile: array<f16, W_LINES * W_STRIDE>;
var<workgroup> products: array<f32, TILE_ROWS * TILE_COLUMNS>;
var<workgroup> row_scales: array<f32, TILE_ROWS>;

fn find_row_scales(lane: u32, first_row: u32) {
    for (var entry = lane; entry < 8u * TILE_ROWS; entry += LANES) {
        let start = x_row(first_row + entry / 8u);
        var peak = vec4f();
        for (var quad = entry % 8u; quad < params.depth / 4u; quad += 8u) {
            peak = max(peak, abs(x[start + quad]));
        }
        products[entry] = max4(peak);
    }
    // Each row's eight partial peaks are written.
    workgroupBarrier();
    for (var row = lane; row < TILE_ROWS; row += LANES) {
        var peak = 0.0;
        for (var part = 0u; part < 8u; part++) {
            peak = max(peak, products[8u * row + part]);
        }
        row_scales[row] = scale_into_f16(peak);
    }
    // The scales are written.
    workgroupBarrier();
}

fn stage(lane: u32, tile: vec2u, first_k: u32) {
    for (var entry = lane; entry < W_LINES * W_OCTETS; entry += LANES) {
        let line = entry / W_OCTETS;
        let octet = entry % W_OCTETS;
#if transposed
        let column_octets = params.columns / 8u;
        let values = load_octet((first_k + line) * column_octets + min(tile.y / 8u + octet, column_octets - 1u));
#else
        let values = load_octet(min(tile.y + line, params.columns - 1u) * (params.depth / 8u) + first_k / 8u + octet);
#endif
#for i in range(8)
        w_tile[line * W_STRIDE + 8u * octet + {{ i }}u] = f16(values[{{ i // 4 }}][{{ i % 4 }}]);
#endfor
    }
    for (var entry = lane; entry < 8u * TILE_ROWS; entry += LANES) {
        let row = entry / 8u;
        let values = x[x_row(tile.x + row) + first_k / 4u + entry % 8u] * row_scales[row];
#for i in range(4)
        x_tile[row * X_STRIDE + entry % 8u * 4u + {{ i }}u] = f16(values[{{ i }}]);
#endfor
    }
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let tile = tile_of(thread);
    let depth = params.depth;
    let multiplies = thread.subgroup < 4u;
    let part_row = thread.subgroup / 2u * (TILE_ROWS / 2u);
    let part_column = thread.subgroup % 2u * (TILE_COLUMNS / 2u);
    find_row_scales(thread.lane, tile.x);

#for r in range(row_tiles)
  #for c in range(column_tiles)
    var sum{{ r }}_{{ c }} = SumTile();
  #endfor
#endfor
    for (var first_k = 0u; first_k < depth; first_k += 32u) {
        stage(thread.lane, tile, first_k);
        // Both tiles are staged.
        workgroupBarrier();
        if (multiplies) {
            for (var k = 0u; k < 32u; k += {{ tile }}u) {
#for c in range(column_tiles)
  #if transposed
                let w{{ c }} = coopLoadT<RightTile>(&w_tile[k * W_STRIDE + part_column + {{ c * tile }}u], W_STRIDE);
  #else
                let w{{ c }} = coopLoad<RightTile>(&w_tile[(part_column + {{ c * tile }}u) * W_STRIDE + k], W_STRIDE);
  #endif
#endfor
#for r in range(row_tiles)
                let x{{ r }} = coopLoadT<LeftTile>(&x_tile[(part_row + {{ r * tile }}u) * X_STRIDE + k], X_STRIDE);
  #for c in range(column_tiles)
                sum{{ r }}_{{ c }} = coopMultiplyAdd(x{{ r }}, w{{ c }}, sum{{ r }}_{{ c }});
  #endfor
#endfor
            }
        }
        // Every subgroup is done with the tiles before the next pass overwrites them.
        workgroupBarrier();
    }
    if (multiplies) {
#for r in range(row_tiles)
  #for c in range(column_tiles)
        coopStoreT(sum{{ r }}_{{ c }}, &products[(part_row + {{ r * tile }}u) * TILE_COLUMNS + part_column + {{ c * tile }}u], TILE_COLUMNS);
  #endfor
#endfor
    }
    // The products are stored.
    workgroupBarrier();

    let tile_row = thread.lane / {{ quads }}u * {{ lane_rows }}u;
    let tile_quad = thread.lane % {{ quads }}u;
    let row = tile.x + tile_row;
    let quad = tile.y / 4u + tile_quad;
    if (4u * quad >= params.columns) {
        return;
    }
    var sums: array<vec4f, {{ lane_rows }}>;
#for r in range(lane_rows)
    {
        let at = (tile_row + {{ r }}u) * TILE_COLUMNS + 4u * tile_quad;
        let scaled = vec4f(products[at], products[at + 1u], products[at + 2u], products[at + 3u]);
        sums[{{ r }}] = scaled / row_scales[tile_row + {{ r }}u];
    }
#endfor
#include "linear/finish.wgsl"
}
