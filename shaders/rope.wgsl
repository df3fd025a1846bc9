// Normalises (Qwen3) and rotates the query and key heads, copies the value heads, and stores keys
// and values in the cache; or, if `backward`, takes a gradient back through the same. Entry i of a
// head turns with entry i + half. A lane takes one such pair of quads, so that a head's lanes read it in one piece.
#include "common/heads.wgsl"

struct Params {
    first_group: u32,
    rows: u32,
    mean_weight: f32,
    epsilon: f32,
}

const HALF: u32 = HEAD_QUADS / 2u;

var<storage, read_write> positions: array<Position>;
// For each position, half a head of cosines and then the sines.
var<storage, read_write> angles: array<vec4f>;
#if normed or not backward
var<storage, read_write> qkv: array<vec4f>;
#endif
#if normed
// The queries' gains, then the keys'.
var<storage, read_write> gains: array<vec4f>;
// Each lane's share of two sums over its head.
var<workgroup> shares: array<vec2f, LANES>;

fn head_sums(lane: u32, share: vec2f) -> vec2f {
    shares[lane] = share;
    // Every lane has written its share.
    workgroupBarrier();
    var sums = vec2f();
    for (var other = 0u; other < HALF; other++) {
        sums += shares[lane / HALF * HALF + other];
    }
    return sums;
}
#endif
#if backward
var<storage, read_write> out_gradient: array<vec4f>;
#endif
var<storage, read_write> out: array<vec4f>;
#if cached
var<storage, read_write> keys: array<u32>;
var<storage, read_write> values: array<u32>;
  #include "common/cache.wgsl"
  #include "common/halves.wgsl"

  #if int8_cache
// The largest magnitude in each quad of the workgroup's heads.
var<workgroup> peaks: array<f32, 2u * LANES>;

// For the 16 entries that hold quad `at` of `peaks`. It is rounded up to bf16, so that none passes 127.
fn int8_scale(at: u32) -> f32 {
    let four = entries_of(at / 4u);
    let peak = max4(vec4f(peaks[four.x], peaks[four.y], peaks[four.z], peaks[four.w]));
    return bitcast<f32>((bitcast<u32>(max(peak, 1e-30) * (1.0 / 127.0)) + 0xffffu) & 0xffff0000u);
}
  #endif

  #for kind in ["key", "value"]
// Packs one quad of a head. `peaks_at` is where that head starts in `peaks`.
fn store_{{ kind }}(slot: u32, kv_head: u32, quad: u32, entries: vec4f, peaks_at: u32) {
    #if int8_cache
    let scale = int8_scale(peaks_at + quad);
    let bytes = (bitcast<vec4u>(vec4i(round(entries / scale))) & vec4u(0xffu)) << vec4u(0u, 8u, 16u, 24u);
    {{ kind }}s[{{ kind }}_at(slot, kv_head, quad)] = bytes.x | bytes.y | bytes.z | bytes.w;
    if (quad % 8u == 0u) {
        {{ kind }}s[scales_at(slot, kv_head, quad / 8u)] = (bitcast<u32>(scale) >> 16u) | bitcast<u32>(int8_scale(peaks_at + quad + 4u));
    }
    #else
    let halves = halves_of_quad(within_f16(entries));
    {{ kind }}s[{{ kind }}_at(slot, kv_head, 2u * quad)] = halves.x;
    {{ kind }}s[{{ kind }}_at(slot, kv_head, 2u * quad + 1u)] = halves.y;
    #endif
}
  #endfor
#endif

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let index = (group_of(thread) * LANES + thread.lane) / HALF;
    // Heads past the end repeat a row, so that all lanes reach the barriers, and store nothing.
    let row = min(index / QKV_HEADS, params.rows - 1u);
    let head = index % QKV_HEADS;
    let quad = thread.lane % HALF;
    let at = qkv_at(row, head) + quad;
    let position = positions[row];
    let cosine = angles[position.index * HEAD_QUADS + quad];
    let sine = angles[position.index * HEAD_QUADS + HALF + quad];
    let given = array({% for offset in ["at", "at + HALF"] %}{{ "out_gradient" if backward else "qkv" }}[{{ offset }}], {% endfor %});
#if normed
    let gains_at = select(HEAD_QUADS, 0u, head < HEADS) + quad;
    let gain = array(gains[gains_at], gains[gains_at + HALF]);
#endif

#if backward
    var first = given[0] * cosine + given[1] * sine;
    var second = given[1] * cosine - given[0] * sine;
  #if normed
    let x = array(qkv[at], qkv[at + HALF]);
    first *= gain[0];
    second *= gain[1];
    let sums = head_sums(thread.lane, vec2f(dot(x[0], x[0]) + dot(x[1], x[1]), dot(first, x[0]) + dot(second, x[1])));
    let inverse_rms = inverseSqrt(sums.x * params.mean_weight + params.epsilon);
    let along_x = sums.y * params.mean_weight * inverse_rms * inverse_rms;
    first = (first - x[0] * along_x) * inverse_rms;
    second = (second - x[1] * along_x) * inverse_rms;
  #endif
#else
  #if normed
    let squares = head_sums(thread.lane, vec2f(dot(given[0], given[0]) + dot(given[1], given[1]))).x;
    let inverse_rms = inverseSqrt(squares * params.mean_weight + params.epsilon);
    let x = array(given[0] * gain[0] * inverse_rms, given[1] * gain[1] * inverse_rms);
  #else
    let x = given;
  #endif
    var first = x[0] * cosine - x[1] * sine;
    var second = x[1] * cosine + x[0] * sine;
#endif

    let is_value = head >= HEADS + KV_HEADS;
    first = select(first, given[0], is_value);
    second = select(second, given[1], is_value);
#if cached
    let peaks_at = thread.lane / HALF * HEAD_QUADS;
  #if int8_cache
    peaks[peaks_at + quad] = max4(abs(first));
    peaks[peaks_at + HALF + quad] = max4(abs(second));
    // Every quad's peak is written.
    workgroupBarrier();
  #endif
#endif
    if (index / QKV_HEADS >= params.rows) {
        return;
    }
    out[at] = first;
    out[at + HALF] = second;
#if cached
    if (position.slot >= 0 && head >= HEADS) {
        let kv_head = (head - HEADS) % KV_HEADS;
  #for kind in ["value", "key"]
        {{ "if (is_value)" if kind == "value" else "else" }} {
            store_{{ kind }}(u32(position.slot), kv_head, quad, first, peaks_at);
            store_{{ kind }}(u32(position.slot), kv_head, HALF + quad, second, peaks_at);
        }
  #endfor
    }
#endif
}
