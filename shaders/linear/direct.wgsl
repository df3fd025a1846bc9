// Linear with the weights read straight into registers. Every lane takes all the tile's rows and one
// column quad, an octet of depth at a time, and all lanes read x at the same address: from memory for
// a few rows, and otherwise from a staged tile. The adapter's ranks follow, as if they were more depth.
#include "linear/operands.wgsl"
#set lane_rows = rows
#set has_adapter_term = true
#set is_staged = rows > 8

#if is_staged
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
#endif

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
    // The columns are shared evenly, so that no workgroup reads x for only a few.
    let width = 32u * ceil_div(params.columns / 32u, ceil_div(params.columns, TILE_COLUMNS));
    let quad = tile.y / TILE_COLUMNS * (width / 4u) + thread.lane;
    let has_columns = 4u * thread.lane < width && 4u * quad < params.columns;
    let depth_octets = params.depth / 8u;
    let rank_octets = params.rank_quads / 2u;

    var sums: array<vec4f, TILE_ROWS>;
#macro add_products(source)
  #for r in range(rows)
    #for half in range(2)
            let x{{ r }}_{{ half }} = {{ source }}[{{ 2 * r if is_staged else source ~ "_row(row + " ~ r ~ "u) + 2u * octet" }} + {{ half }}u];
      #for k in range(4)
            sums[{{ r }}] = fma(vec4f(x{{ r }}_{{ half }}[{{ k }}]), block[{{ 4 * half + k }}], sums[{{ r }}]);
      #endfor
    #endfor
  #endfor
#endmacro
#if is_staged
    for (var octet = 0u; octet < depth_octets + rank_octets; octet++) {
        stage_x(thread.lane, row, octet);
        // The tile is staged.
        workgroupBarrier();
        if (has_columns) {
            let block = load_block(quad, octet);
{{ add_products("x_tile") }}
        }
        // Every lane is done with the tile before the next pass overwrites it.
        workgroupBarrier();
    }
#else
    if (has_columns) {
        for (var octet = 0u; octet < depth_octets; octet++) {
            let block = load_block(quad, octet);
{{ add_products("x") }}
        }
        for (var octet = 0u; octet < rank_octets; octet++) {
            let block = load_block(quad, depth_octets + octet);
{{ add_products("low") }}
        }
    }
#endif
    if (!has_columns) {
        return;
    }
#include "linear/finish.wgsl"
}
