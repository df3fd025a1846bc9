// Linear with the weights read straight into registers. Every lane takes all the tile's rows and one
// column quad. Each pass stages an octet of every row of x, which all lanes then read at the same
// address. The adapter's ranks are further passes, as if they were more depth.
#include "linear/operands.wgsl"
#set lane_rows = rows
#set has_adapter_term = true

var<workgroup> x_tile: array<vec4f, 2u * TILE_ROWS>;

fn stage_x(lane: u32, first_row: u32, octet: u32) {
    let depth_octets = params.depth / 8u;
    for (var entry = lane; entry < 2u * TILE_ROWS; entry += LANES) {
        let row = first_row + entry / 2u;
        if (octet < depth_octets) {
            x_tile[entry] = x[x_row(row) + 2u * octet + entry % 2u];
        } else {
            x_tile[entry] = low[low_row(row) + 2u * (octet - depth_octets) + entry % 2u];
        }
    }
}

// A column quad at each of an octet's eight depths.
fn load_block(quad: u32, octet: u32) -> array<vec4f, 8> {
    let depth_octets = params.depth / 8u;
    var block: array<vec4f, 8>;
    if (octet >= depth_octets) {
#for k in range(8)
        block[{{ k }}] = factor[(8u * (octet - depth_octets) + {{ k }}u) * params.out_stride + params.out_offset + quad];
#endfor
    } else {
#if transposed
  #for k in range(8)
        block[{{ k }}] = load_quad((8u * octet + {{ k }}u) * (params.columns / 4u) + quad);
  #endfor
#else
  #for c in range(4)
        let line{{ c }} = load_octet((4u * quad + {{ c }}u) * depth_octets + octet);
  #endfor
  #for k in range(8)
        block[{{ k }}] = vec4f({% for c in range(4) %}line{{ c }}[{{ k // 4 }}][{{ k % 4 }}], {% endfor %});
  #endfor
#endif
    }
    return block;
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let tile = tile_of(thread);
    let row = tile.x;
    // The columns are shared evenly, so that no workgroup stages x for only a few.
    let width = 32u * ceil_div(params.columns / 32u, ceil_div(params.columns, TILE_COLUMNS));
    let quad = tile.y / TILE_COLUMNS * (width / 4u) + thread.lane;
    let has_columns = 4u * thread.lane < width && 4u * quad < params.columns;
    let octets = params.depth / 8u + params.rank_quads / 2u;

    var sums: array<vec4f, TILE_ROWS>;
    for (var octet = 0u; octet < octets; octet++) {
        stage_x(thread.lane, row, octet);
        // The tile is staged.
        workgroupBarrier();
        if (has_columns) {
            let block = load_block(quad, octet);
#for r in range(rows)
  #for half in range(2)
            let x{{ r }}_{{ half }} = x_tile[{{ 2 * r + half }}];
    #for k in range(4)
            sums[{{ r }}] = fma(vec4f(x{{ r }}_{{ half }}[{{ k }}]), block[{{ 4 * half + k }}], sums[{{ r }}]);
    #endfor
  #endfor
#endfor
        }
        // Every lane is done with the tile before the next pass overwrites it.
        workgroupBarrier();
    }
    if (!has_columns) {
        return;
    }
#include "linear/finish.wgsl"
}
