// Causal attention of new tokens over the paged cache: prefill, decode and drafts alike. A workgroup
// takes a tile of up to TILE_ROWS rows of one sequence, a key-value head and a split of the context,
// and reads that once for all its queries, which are its rows times the group's heads. It walks the
// split CHUNK tokens at a time with an online softmax:
//   1. a lane holds a key in registers, and scores it against every query;
//   2. the scores become weights, in workgroup memory;
//   3. a lane adds up `lane_quads` quads of the values, for one set of the heads and one part of the tokens.
// Only the rows that a tile has cost arithmetic.
#include "attention/splits.wgsl"
#include "common/cache.wgsl"
#set group = heads // kv_heads
#set parts = lanes * lane_quads // (head_width // 4) // head_sets
#set lane_heads = (group + head_sets - 1) // head_sets
#set lane_sums = lane_heads * lane_quads
#set slab_quads = 16 if head_width % 64 == 0 else 8
#set unit_quads = 4 if int8_cache else 2

var<storage, read_write> qkv: array<vec4f>;
var<storage, read_write> keys: array<vec4u>;
var<storage, read_write> values: array<{{ ["u32", "vec2u", "vec4u"][lane_quads - (1 if int8_cache else 0)] }}>;

const TILE_ROWS: u32 = {{ rows }}u;
const CHUNK: u32 = {{ columns }}u;
const QUERIES: u32 = TILE_ROWS * GROUP;
const VALUE_LANES: u32 = HEAD_QUADS / {{ lane_quads }}u;
const PARTS: u32 = {{ parts }}u;
// The part of a key that is in registers at once. All its loads are in flight together.
const SLAB_QUADS: u32 = {{ slab_quads }}u;
// Padded, so that the lanes of step 2 fall in different memory banks.
const WEIGHT_STRIDE: u32 = CHUNK + 4u;

var<workgroup> weights: array<f32, QUERIES * WEIGHT_STRIDE>;
var<workgroup> slots: array<u32, CHUNK>;
var<workgroup> peaks: array<f32, QUERIES>;
var<workgroup> masses: array<f32, QUERIES>;
// What a higher peak leaves of the earlier chunks' sums.
var<workgroup> fades: array<f32, QUERIES>;
#if staged_queries
var<workgroup> query_tile: array<vec4f, QUERIES * HEAD_QUADS>;
#endif

#if int8_cache
  #include "common/int8.wgsl"

// `quad` picks one of the two scales in a word.
fn scale_of(pair: u32, quad: u32) -> f32 {
    return bitcast<f32>(select(pair << 16u, pair & 0xffff0000u, quad % 8u >= 4u));
}

fn load_key_unit(slot: u32, kv_head: u32, quad: u32) -> array<vec4f, 4> {
    let unit = keys[key_at(slot, kv_head, quad) / 4u];
    let at = scales_at(slot, kv_head, quad / 8u);
    let scale = scale_of(keys[at / 4u][at % 4u], quad);
    return array({% for word in "xyzw" %}signed_bytes(unit.{{ word }}) * scale, {% endfor %});
}

fn load_value(slot: u32, kv_head: u32, quad: u32) -> array<vec4f, {{ lane_quads }}> {
    let at = scales_at(slot, kv_head, quad / 8u);
    let bytes = values[value_at(slot, kv_head, quad) / {{ lane_quads }}u];
  #if lane_quads == 1
    return array(signed_bytes(bytes) * scale_of(values[at], quad));
  #else
    let scale = scale_of(values[at / 2u][at % 2u], quad);
    return array(signed_bytes(bytes.x) * scale, signed_bytes(bytes.y) * scale);
  #endif
}
#else
fn unpacked(halves: vec2u) -> vec4f {
    return vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y));
}

fn load_key_unit(slot: u32, kv_head: u32, quad: u32) -> array<vec4f, 2> {
    let unit = keys[key_at(slot, kv_head, 2u * quad) / 4u];
    return array(unpacked(unit.xy), unpacked(unit.zw));
}

fn load_value(slot: u32, kv_head: u32, quad: u32) -> array<vec4f, {{ lane_quads }}> {
    let halves = values[value_at(slot, kv_head, 2u * quad) / {{ 2 * lane_quads }}u];
    return array(unpacked(halves.xy){{ ", unpacked(halves.zw)" if lane_quads == 2 }});
}
#endif

fn slot_of(tile: Tile, token: u32) -> u32 {
    let gap = (PAGE - tile.shared_tokens % PAGE) % PAGE;
    let entry = token + select(0u, gap, token >= tile.shared_tokens);
    return contexts[tile.pages_at + entry / PAGE] * PAGE + entry % PAGE;
}

// Step 1, for the key in `slot`, which is `column` of the chunk.
fn score(first_row: u32, rows: u32, kv_head: u32, slot: u32, column: u32) {
    for (var slab = 0u; slab < HEAD_QUADS; slab += SLAB_QUADS) {
#for u in range(slab_quads // unit_quads)
        let key{{ u }} = load_key_unit(slot, kv_head, slab + {{ u * unit_quads }}u);
#endfor
        for (var query = 0u; query < rows * GROUP; query++) {
#if staged_queries
            let at = query * HEAD_QUADS + slab;
#else
            let at = qkv_at(first_row + query / GROUP, kv_head * GROUP + query % GROUP) + slab;
#endif
            var sum = vec4f();
#for q in range(slab_quads)
            sum = fma({{ "query_tile" if staged_queries else "qkv" }}[at + {{ q }}u], key{{ q // unit_quads }}[{{ q % unit_quads }}], sum);
#endfor
            var total = sum4(sum) * params.scale;
            if (slab > 0u) {
                total += weights[query * WEIGHT_STRIDE + column];
            }
            weights[query * WEIGHT_STRIDE + column] = total;
        }
    }
}

fn weights_from(at: u32) -> vec4f {
    return vec4f(weights[at], weights[at + 1u], weights[at + 2u], weights[at + 3u]);
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let lane = thread.lane;
    // A context's splits are neighbours, so any stretch of the grid has full and empty ones.
    let split = group_of(thread) % params.splits;
    let first_row = group_of(thread) / params.splits % params.rows;
    let kv_head = group_of(thread) / params.splits / params.rows;
    let tile = tile_at(first_row);
    let start = split * split_tokens();
    let end = min(start + split_tokens(), tile.length + tile.rows - 1u);
    if (tile.rows == 0u || start >= end) {
        return;
    }
    let queries = tile.rows * GROUP;
    for (var query = lane; query < queries; query += LANES) {
        peaks[query] = LOWEST;
        masses[query] = 0.0;
    }
#if staged_queries
    for (var entry = lane; entry < queries * HEAD_QUADS; entry += LANES) {
        let row_quads = GROUP * HEAD_QUADS;
        query_tile[entry] = qkv[qkv_at(first_row + entry / row_quads, kv_head * GROUP) + entry % row_quads];
    }
#endif
    let quad = lane % VALUE_LANES * {{ lane_quads }}u;
    let part = {{ "lane / VALUE_LANES % PARTS" if parts > 1 else "0u" }};
    let first_head = {{ "lane / VALUE_LANES / PARTS * " ~ lane_heads ~ "u" if head_sets > 1 else "0u" }};
#for h in range(lane_heads)
    // A set with fewer heads repeats the group's last.
    let head{{ h }} = min(first_head + {{ h }}u, GROUP - 1u);
#endfor
    // A head's quads lie side by side.
    var sums: array<array<vec4f, {{ lane_sums }}>, TILE_ROWS>;

    for (var first = start; first < end; first += CHUNK) {
        // Whole runs of eight. The tokens past the end repeat the last, and get no weight.
        let columns = min(CHUNK, 8u * ceil_div(end - first, 8u));
        // The queries are staged, and the last chunk's weights and slots are read.
        workgroupBarrier();
        for (var column = lane; column < columns; column += LANES) {
            let slot = slot_of(tile, min(first + column, end - 1u));
            slots[column] = slot;
            score(first_row, tile.rows, kv_head, slot, column);
            for (var query = 0u; query < queries && first + column >= min(end, tile.length + query / GROUP); query++) {
                weights[query * WEIGHT_STRIDE + column] = LOWEST;
            }
        }
        // The scores and the slots are written.
        workgroupBarrier();
        for (var query = lane; query < queries; query += LANES) {
            var peak = vec4f(peaks[query]);
            for (var column = 0u; column < columns; column += 4u) {
                peak = max(peak, weights_from(query * WEIGHT_STRIDE + column));
            }
            fades[query] = exp(peaks[query] - max4(peak));
            peaks[query] = max4(peak);
        }
        // The peaks are written.
        workgroupBarrier();
        for (var column = lane; column < columns; column += LANES) {
            for (var query = 0u; query < queries; query++) {
                let at = query * WEIGHT_STRIDE + column;
                weights[at] = exp(weights[at] - peaks[query]);
            }
        }
        // The weights are written.
        workgroupBarrier();
        for (var query = lane; query < queries; query += LANES) {
            var mass = vec4f();
            for (var column = 0u; column < columns; column += 4u) {
                mass += weights_from(query * WEIGHT_STRIDE + column);
            }
            masses[query] = masses[query] * fades[query] + sum4(mass);
        }
#for r in range(rows)
        if ({{ r }}u < tile.rows) {
  #for s in range(lane_sums)
            sums[{{ r }}][{{ s }}] *= fades[{{ r }}u * GROUP + head{{ s // lane_quads }}];
  #endfor
        }
#endfor
        for (var column = 8u * part; column < columns; column += 8u * PARTS) {
#for j in range(8)
            let value{{ j }} = load_value(slots[column + {{ j }}u], kv_head, quad);
#endfor
#for r in range(rows)
            if ({{ r }}u < tile.rows) {
  #for h in range(lane_heads)
                let at{{ h }} = ({{ r }}u * GROUP + head{{ h }}) * WEIGHT_STRIDE + column;
    #for j in range(8)
                let weight{{ h }}_{{ j }} = vec4f(weights[at{{ h }} + {{ j }}u]);
      #for q in range(lane_quads)
                sums[{{ r }}][{{ h * lane_quads + q }}] = fma(weight{{ h }}_{{ j }}, value{{ j }}[{{ q }}], sums[{{ r }}][{{ h * lane_quads + q }}]);
      #endfor
    #endfor
  #endfor
#endfor
            {{ "}" * rows }}
        }
    }

    // The masses are complete, and the weights are free to carry the parts' sums.
    workgroupBarrier();
    for (var row = 0u; row < tile.rows; row++) {
#for h in range(lane_sums)
        // A chain of selects, as a variable index would move `sums` out of registers.
        var sum{{ h }} = sums[0][{{ h }}];
  #for r in range(1, rows)
        sum{{ h }} = select(sum{{ h }}, sums[{{ r }}][{{ h }}], row == {{ r }}u);
  #endfor
#endfor
#if parts > 1
  #for h in range(lane_sums)
    #for k in range(4)
        weights[{{ 4 * h + k }}u * LANES + lane] = sum{{ h }}[{{ k }}];
    #endfor
  #endfor
        // Every part has written this row.
        workgroupBarrier();
        for (var other = 1u; other < PARTS && part == 0u; other++) {
  #for h in range(lane_sums)
            sum{{ h }} += vec4f({% for k in range(4) %}weights[{{ 4 * h + k }}u * LANES + lane + other * VALUE_LANES], {% endfor %});
  #endfor
        }
        // This row is read before the next overwrites it.
        workgroupBarrier();
#endif
#for h in range(lane_heads)
        if (part == 0u && first_head + {{ h }}u < GROUP) {
            let at = partial_at(first_row + row, kv_head * GROUP + head{{ h }}, split);
  #for q in range(lane_quads)
            partials[at + quad + {{ q }}u] = sum{{ h * lane_quads + q }};
  #endfor
            if (quad == 0u) {
                let query = row * GROUP + head{{ h }};
                partials[at + HEAD_QUADS] = vec4f(peaks[query], masses[query], 0.0, 0.0);
            }
        }
#endfor
    }
}
