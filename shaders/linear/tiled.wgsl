// Linear through workgroup memory. Each pass stages 32 of the depth for the tile's rows and columns;
// a lane then multiplies `lane_rows` rows by one column quad.
#include "linear/operands.wgsl"
#set quads = columns // 4
#set lane_rows = rows * quads // lanes

// A ninth quad puts neighbouring rows in different memory banks.
var<workgroup> x_tile: array<array<vec4f, 9>, TILE_ROWS>;
var<workgroup> w_tile: array<array<vec4f, {{ quads }}>, 32>;

// A lane moves four weight rows of one octet each, so that it writes whole quads in either direction.
fn stage_weights(block: u32, first_column: u32, first_k: u32) {
#if transposed
    let octet = block % {{ quads // 2 }}u;
    let k = block / {{ quads // 2 }}u * 4u;
    let column_octets = params.columns / 8u;
    let start = (first_k + k) * column_octets + min(first_column / 8u + octet, column_octets - 1u);
  #for i in range(4)
    let line{{ i }} = load_octet(start + {{ i }}u * column_octets);
    w_tile[k + {{ i }}u][2u * octet] = line{{ i }}[0];
    w_tile[k + {{ i }}u][2u * octet + 1u] = line{{ i }}[1];
  #endfor
#else
    let octet = block % 4u;
    let quad = block / 4u;
    let depth_octets = params.depth / 8u;
    let start = min(first_column + 4u * quad, params.columns - 4u) * depth_octets + first_k / 8u + octet;
  #for i in range(4)
    let line{{ i }} = load_octet(start + {{ i }}u * depth_octets);
  #endfor
  #for k in range(8)
    w_tile[8u * octet + {{ k }}u][quad] = vec4f({% for i in range(4) %}line{{ i }}[{{ k // 4 }}][{{ k % 4 }}], {% endfor %});
  #endfor
#endif
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let tile = tile_of(thread);
    let tile_row = thread.lane / {{ quads }}u * {{ lane_rows }}u;
    let tile_quad = thread.lane % {{ quads }}u;
    let depth = params.depth;

    var sums: array<vec4f, {{ lane_rows }}>;
    for (var first_k = 0u; first_k < depth; first_k += 32u) {
        for (var block = thread.lane; block < TILE_COLUMNS; block += LANES) {
            stage_weights(block, tile.y, first_k);
        }
        for (var entry = thread.lane; entry < 8u * TILE_ROWS; entry += LANES) {
            x_tile[entry / 8u][entry % 8u] = x[x_row(tile.x + entry / 8u) + first_k / 4u + entry % 8u];
        }
        // Both tiles are staged.
        workgroupBarrier();
        for (var k_quad = 0u; k_quad < 8u; k_quad++) {
#for k in range(4)
            let w{{ k }} = w_tile[4u * k_quad + {{ k }}u][tile_quad];
#endfor
#for r in range(lane_rows)
            let x{{ r }} = x_tile[tile_row + {{ r }}u][k_quad];
  #for k in range(4)
            sums[{{ r }}] = fma(vec4f(x{{ r }}[{{ k }}]), w{{ k }}, sums[{{ r }}]);
  #endfor
#endfor
        }
        // Every lane is done with the tiles before the next pass overwrites them.
        workgroupBarrier();
    }
    let row = tile.x + tile_row;
    let quad = tile.y / 4u + tile_quad;
    if (4u * quad >= params.columns) {
        return;
    }
#include "linear/finish.wgsl"
}
