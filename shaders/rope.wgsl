// Normalises (Qwen3) and rotates the query and key heads, copies the value heads, and stores keys
// and values in the cache; or, if `backward`, takes a gradient back through the same. Entry i of a
// head turns with entry i + half. A lane takes one head of one row.
#include "common/heads.wgsl"

struct Params {
    first_group: u32,
    rows: u32,
    mean_weight: f32,
    epsilon: f32,
}

var<storage, read_write> places: array<Place>;
// For each position, half a head of cosines and then the sines.
var<storage, read_write> angles: array<vec4f>;
#if normed or not backward
var<storage, read_write> qkv: array<vec4f>;
#endif
#if normed
// The queries' gains, then the keys'.
var<storage, read_write> gains: array<vec4f>;
#endif
#if backward
var<storage, read_write> out_gradient: array<vec4f>;
#endif
var<storage, read_write> out: array<vec4f>;
#if cached
var<storage, read_write> keys: array<vec4u>;
var<storage, read_write> values: array<vec4u>;

fn packed_octet(at: u32) -> vec4u {
    let first = clamp(out[at], vec4f(-65504.0), vec4f(65504.0));
    let second = clamp(out[at + 1u], vec4f(-65504.0), vec4f(65504.0));
    return vec4u(pack2x16float(first.xy), pack2x16float(first.zw), pack2x16float(second.xy), pack2x16float(second.zw));
}
#endif

const HALF: u32 = HEAD_QUADS / 2u;

fn turn(at: u32, position: u32, gains_at: u32) {
#if normed
    var squares = 0.0;
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        squares += dot(qkv[at + quad], qkv[at + quad]);
    }
    let inverse_rms = inverseSqrt(squares * params.mean_weight + params.epsilon);
    var along_x = 0.0;
#endif
    for (var quad = 0u; quad < HALF; quad++) {
        let cosine = angles[position * HEAD_QUADS + quad];
        let sine = angles[position * HEAD_QUADS + HALF + quad];
#if normed
        let first_gain = gains[gains_at + quad] * inverse_rms;
        let second_gain = gains[gains_at + HALF + quad] * inverse_rms;
#else
        let first_gain = 1.0;
        let second_gain = 1.0;
#endif
#if backward
        let first_in = out_gradient[at + quad];
        let second_in = out_gradient[at + HALF + quad];
        let first = (first_in * cosine + second_in * sine) * first_gain;
        let second = (second_in * cosine - first_in * sine) * second_gain;
  #if normed
        along_x += dot(first, qkv[at + quad]) + dot(second, qkv[at + HALF + quad]);
  #endif
#else
        let first_in = qkv[at + quad] * first_gain;
        let second_in = qkv[at + HALF + quad] * second_gain;
        let first = first_in * cosine - second_in * sine;
        let second = second_in * cosine + first_in * sine;
#endif
        out[at + quad] = first;
        out[at + HALF + quad] = second;
    }
#if backward and normed
    along_x *= params.mean_weight * inverse_rms * inverse_rms;
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        out[at + quad] -= qkv[at + quad] * along_x;
    }
#endif
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let index = group_of(thread) * LANES + thread.lane;
    let row = index / QKV_HEADS;
    let head = index % QKV_HEADS;
    if (row >= params.rows) {
        return;
    }
    let at = qkv_at(row, head);
    let is_value = head >= HEADS + KV_HEADS;
    if (is_value) {
        for (var quad = 0u; quad < HEAD_QUADS; quad++) {
            out[at + quad] = {{ "out_gradient" if backward else "qkv" }}[at + quad];
        }
    } else {
        turn(at, places[row].position, select(HEAD_QUADS, 0u, head < HEADS));
    }
#if cached
    let slot = places[row].slot;
    if (slot >= 0 && head >= HEADS) {
        let kv_head = (head - HEADS) % KV_HEADS;
        for (var octet = 0u; octet < HEAD_OCTETS; octet++) {
            let packed = packed_octet(at + 2u * octet);
            if (is_value) {
                values[cached_value_at(u32(slot), kv_head, octet)] = packed;
            } else {
                keys[cached_key_at(u32(slot), kv_head, octet)] = packed;
            }
        }
    }
#endif
}
