// Rounds a matrix to f16. A lane takes one octet.

struct Params {
    first_group: u32,
    octets: u32,
}

#include "common/halves.wgsl"
var<storage, read_write> x: array<vec4f>;
var<storage, read_write> out: array<vec4u>;

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let index = group_of(thread) * LANES + thread.lane;
    if (index < params.octets) {
        out[index] = vec4u(halves_of_quad(within_f16(x[2u * index])), halves_of_quad(within_f16(x[2u * index + 1u])));
    }
}
