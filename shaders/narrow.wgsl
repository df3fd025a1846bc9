// Rounds a block of x, or a shard of int8 weights, to a dense matrix: of bf16 for Burn's matmul, or
// with `to_f16` of f16 for cooperative attention. A lane takes one octet.

struct Params {
    first_group: u32,
    rows: u32,
    // These three count octets.
    octets: u32,
    source_stride: u32,
    source_offset: u32,
}

#include "common/source.wgsl"
#include "common/halves.wgsl"
var<storage, read_write> out: array<vec4u>;

// To nearest, ties to even.
fn bf16_pairs(values: vec4f) -> vec2u {
    let bits = bitcast<vec4u>(values);
    let halves = (bits + vec4u(0x7fffu) + ((bits >> vec4u(16u)) & vec4u(1u))) >> vec4u(16u);
    return halves.xz | (halves.yw << vec2u(16u));
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let index = group_of(thread) * LANES + thread.lane;
    if (index < params.rows * params.octets) {
        let values = load_octet(index / params.octets * params.source_stride + params.source_offset + index % params.octets);
#if to_f16
        out[index] = vec4u(halves_of_quad(within_f16(values[0])), halves_of_quad(within_f16(values[1])));
#else
        out[index] = vec4u(bf16_pairs(values[0]), bf16_pairs(values[1]));
#endif
    }
}
