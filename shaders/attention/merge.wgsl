// Joins the splits of paged attention into one softmax. A lane takes one quad of one head; a row
// with no context gives zeros.
#include "attention/splits.wgsl"

var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let index = group_of(thread) * LANES + thread.lane;
    let row = index / HEAD_QUADS / HEADS;
    if (row >= params.rows) {
        return;
    }
    var peak = LOWEST;
    var mass = 0.0;
    var sum = vec4f();
    for (var split = 0u; split < ceil_div(tile_at(row).length, split_tokens()); split++) {
        let at = partial_at(row, index / HEAD_QUADS % HEADS, split);
        let softmax = partials[at + HEAD_QUADS];
        let joint_peak = max(peak, softmax.x);
        let fade = exp(peak - joint_peak);
        let weight = exp(softmax.x - joint_peak);
        sum = sum * fade + partials[at + index % HEAD_QUADS] * weight;
        mass = mass * fade + softmax.y * weight;
        peak = joint_peak;
    }
    // The peak alone has mass 1.
    out[index] = sum / max(mass, 1.0);
}
