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

var<storage, read_write> positions: array<Position>;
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
var<storage, read_write> keys: array<u32>;
var<storage, read_write> values: array<u32>;
  #include "common/cache.wgsl"

  #if int8_cache
// For the 16 entries from quad `at`. It is rounded up to bf16, so that none passes 127.
fn int8_scale(at: u32) -> f32 {
    let peaks = max(max(abs(out[at]), abs(out[at + 1u])), max(abs(out[at + 2u]), abs(out[at + 3u])));
    let least = max(max4(peaks), 1e-30) * (1.0 / 127.0);
    return bitcast<f32>((bitcast<u32>(least) + 0xffffu) & 0xffff0000u);
}

fn packed_bytes(entries: vec4f) -> u32 {
    let bytes = (bitcast<vec4u>(vec4i(round(entries))) & vec4u(0xffu)) << vec4u(0u, 8u, 16u, 24u);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}
  #endif

  #for kind in ["key", "value"]
// Packs the head that starts at quad `at` of `out`.
fn store_{{ kind }}(slot: u32, kv_head: u32, at: u32) {
    #if int8_cache
    for (var word = 0u; word < SCALE_WORDS; word++) {
        let first = 8u * word;
        let scales = vec2f(int8_scale(at + first), int8_scale(at + first + 4u));
        {{ kind }}s[scales_at(slot, kv_head, word)] = (bitcast<u32>(scales.x) >> 16u) | bitcast<u32>(scales.y);
      #for q in range(8)
        {{ kind }}s[{{ kind }}_at(slot, kv_head, first + {{ q }}u)] = packed_bytes(out[at + first + {{ q }}u] / scales[{{ q // 4 }}]);
      #endfor
    }
    #else
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        let entries = clamp(out[at + quad], vec4f(-65504.0), vec4f(65504.0));
        {{ kind }}s[{{ kind }}_at(slot, kv_head, 2u * quad)] = pack2x16float(entries.xy);
        {{ kind }}s[{{ kind }}_at(slot, kv_head, 2u * quad + 1u)] = pack2x16float(entries.zw);
    }
    #endif
}
  #endfor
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
        turn(at, positions[row].index, select(HEAD_QUADS, 0u, head < HEADS));
    }
#if cached
    let slot = positions[row].slot;
    if (slot >= 0 && head >= HEADS) {
        let kv_head = (head - HEADS) % KV_HEADS;
        if (is_value) {
            store_value(u32(slot), kv_head, at);
        } else {
            store_key(u32(slot), kv_head, at);
        }
    }
#endif
}
