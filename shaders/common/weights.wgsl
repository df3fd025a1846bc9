// A frozen row-major matrix, read by quads or octets: bf16 pairs in u32, or int8 with an f32
// scale for every 32 entries. A `PackedOctet` is an octet as it was loaded, so that it can be in flight.
#if int8
var<storage, read_write> weights: array<vec2u>;
var<storage, read_write> scales: array<f32>;
  #include "common/int8.wgsl"

struct PackedOctet {
    bytes: vec2u,
    scale: f32,
}

fn load_packed(octet: u32) -> PackedOctet {
    return PackedOctet(weights[octet], scales[octet / 4u]);
}

fn unpacked_octet(packed: PackedOctet) -> array<vec4f, 2> {
    return array(signed_bytes(packed.bytes.x) * packed.scale, signed_bytes(packed.bytes.y) * packed.scale);
}

fn load_quad(quad: u32) -> vec4f {
    return signed_bytes(weights[quad / 2u][quad % 2u]) * scales[quad / 8u];
}
#else
var<storage, read_write> weights: array<vec4u>;

fn widened(pairs: vec2u) -> vec4f {
    return bitcast<vec4f>(vec4u(pairs.x << 16u, pairs.x & 0xffff0000u, pairs.y << 16u, pairs.y & 0xffff0000u));
}

alias PackedOctet = vec4u;

fn load_packed(octet: u32) -> PackedOctet {
    return weights[octet];
}

fn unpacked_octet(packed: PackedOctet) -> array<vec4f, 2> {
    return array(widened(packed.xy), widened(packed.zw));
}

fn load_quad(quad: u32) -> vec4f {
    return widened(vec2u(weights[quad / 2u][quad % 2u * 2u], weights[quad / 2u][quad % 2u * 2u + 1u]));
}
#endif

fn load_octet(octet: u32) -> array<vec4f, 2> {
    return unpacked_octet(load_packed(octet));
}
