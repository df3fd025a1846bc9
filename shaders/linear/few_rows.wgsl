// Linear for a few rows, where reading the weights is all the cost. The lanes lie along the depth,
// so that they read each weight row as one stream, and their partial sums are added at the end.
#include "linear/operands.wgsl"
#set quads = columns // 4
#set slots = rows * quads
#include "common/totals.wgsl"
#set lane_rows = 1

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let tile = tile_of(thread);
    let depth_octets = params.depth / 8u;
#for r in range(rows)
    let x_row{{ r }} = x_row(tile.x + {{ r }}u);
#endfor

    var partial: array<array<vec4f, {{ quads }}>, TILE_ROWS>;
    for (var octet = thread.lane; octet < depth_octets; octet += LANES) {
#for c in range(columns)
        let w{{ c }} = load_octet((tile.y + {{ c }}u) * depth_octets + octet);
#endfor
#for r in range(rows)
        let x{{ r }} = array(x[x_row{{ r }} + 2u * octet], x[x_row{{ r }} + 2u * octet + 1u]);
  #for c in range(columns)
        partial[{{ r }}][{{ c // 4 }}][{{ c % 4 }}] += dot(x{{ r }}[0], w{{ c }}[0]) + dot(x{{ r }}[1], w{{ c }}[1]);
  #endfor
#endfor
    }
#for slot in range(slots)
    contribute(thread, {{ slot }}u, partial[{{ slot // quads }}][{{ slot % quads }}]);
#endfor
    // Every lane has contributed.
    workgroupBarrier();
    if (thread.lane >= {{ slots }}u) {
        return;
    }
    let row = tile.x + thread.lane / {{ quads }}u;
    let quad = tile.y / 4u + thread.lane % {{ quads }}u;
    var sums = array(total(thread, thread.lane));
#include "linear/finish.wgsl"
}
