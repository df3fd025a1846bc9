// Finishes a product that Burn's matmul has made: `x` holds that product, densely. A lane takes
// `rows` rows of one column quad.
#set without_weights = true
#include "linear/operands.wgsl"
#set lane_rows = rows

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let tile = tile_of(thread);
    let row = tile.x;
    let quad = tile.y / 4u + thread.lane;
    if (4u * quad >= params.columns) {
        return;
    }
    var sums: array<vec4f, TILE_ROWS>;
#for r in range(rows)
    sums[{{ r }}] = x[min(row + {{ r }}u, params.rows - 1u) * (params.columns / 4u) + quad];
#endfor
#include "linear/finish.wgsl"
}
