// One new token attending to one span of the paged cache. A workgroup takes a row, a key-value head
// and a span, and reads it once for all the group's query heads: the keys with a lane for each token,
// then the values with a lane for each octet of every PARTS-th token.
#include "attention/spans.wgsl"
#include "common/reduce.wgsl"
#set group = heads // kv_heads
#set head_packs = (group + 3) // 4

var<storage, read_write> qkv: array<vec4f>;
var<storage, read_write> keys: array<vec4u>;
var<storage, read_write> values: array<vec4u>;

const PARTS: u32 = LANES / HEAD_OCTETS;
const UNUSED: u32 = 0xffffffffu;

// Four query heads to a quad: first their scores, then their weights.
var<workgroup> weights: array<array<vec4f, {{ head_packs }}>, SPAN>;
var<workgroup> slots: array<u32, SPAN>;
var<workgroup> part_sums: array<array<vec4f, 2u * HEAD_OCTETS>, PARTS>;

fn unpacked(octet: vec4u) -> array<vec4f, 2> {
    return array(
        vec4f(unpack2x16float(octet.x), unpack2x16float(octet.y)),
        vec4f(unpack2x16float(octet.z), unpack2x16float(octet.w)),
    );
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let kv_head = group_of(thread) % KV_HEADS;
    let row = group_of(thread) / KV_HEADS % params.rows;
    let span = group_of(thread) / KV_HEADS / params.rows;
    let context = row * params.context_stride;
    let first = span * SPAN;
    if (first >= contexts[context]) {
        return;
    }
    let count = min(contexts[context] - first, SPAN);
    let gap = vec2u(contexts[context + 1u], contexts[context + 2u]);
    let queries = qkv_at(row, kv_head * GROUP);

#for p in range(head_packs)
    var peak{{ p }} = vec4f(LOWEST);
#endfor
    // Lanes with no token repeat the first, so that all read the queries in step.
    for (var run = 0u; run < count; run += LANES) {
        let token = run + thread.lane;
        let is_used = token < count && (first + token < gap.x || first + token >= gap.y);
        let entry = select(0u, first + token, is_used);
        let slot = contexts[context + 3u + entry / PAGE] * PAGE + entry % PAGE;
        var scores = array<vec4f, {{ head_packs }}>();
        for (var octet = 0u; octet < HEAD_OCTETS; octet++) {
            let key = unpacked(keys[cached_key_at(slot, kv_head, octet)]);
#for h in range(group)
            let query{{ h }} = queries + {{ h }}u * HEAD_QUADS + 2u * octet;
            scores[{{ h // 4 }}][{{ h % 4 }}] += dot(qkv[query{{ h }}], key[0]) + dot(qkv[query{{ h }} + 1u], key[1]);
#endfor
        }
        if (token < count) {
            slots[token] = select(UNUSED, slot, is_used);
#for p in range(head_packs)
            let score{{ p }} = select(vec4f(LOWEST), scores[{{ p }}] * params.scale, is_used);
            weights[token][{{ p }}] = score{{ p }};
            peak{{ p }} = max(peak{{ p }}, score{{ p }});
#endfor
        }
    }
#for p in range(head_packs)
    peak{{ p }} = workgroup_max(thread.lane, peak{{ p }});
    var mass{{ p }} = vec4f();
    for (var token = thread.lane; token < count; token += LANES) {
        let weight = exp(weights[token][{{ p }}] - peak{{ p }});
        weights[token][{{ p }}] = weight;
        mass{{ p }} += weight;
    }
    // Its barriers also publish the weights and the slots.
    mass{{ p }} = workgroup_sum(thread.lane, mass{{ p }});
#endfor

    let octet = thread.lane % HEAD_OCTETS;
    let part = thread.lane / HEAD_OCTETS;
    var sums: array<array<vec4f, 2>, GROUP>;
    for (var token = part; token < count; token += PARTS) {
        let slot = slots[token];
        if (slot != UNUSED) {
            let value = unpacked(values[cached_value_at(slot, kv_head, octet)]);
#for h in range(group)
            let weight{{ h }} = vec4f(weights[token][{{ h // 4 }}][{{ h % 4 }}]);
            sums[{{ h }}][0] = fma(weight{{ h }}, value[0], sums[{{ h }}][0]);
            sums[{{ h }}][1] = fma(weight{{ h }}, value[1], sums[{{ h }}][1]);
#endfor
        }
    }

#for h in range(group)
    {
        part_sums[part][2u * octet] = sums[{{ h }}][0];
        part_sums[part][2u * octet + 1u] = sums[{{ h }}][1];
        // Every part has written this head.
        workgroupBarrier();
        let at = partial_at(row, kv_head * GROUP + {{ h }}u, span);
        for (var quad = thread.lane; quad < HEAD_QUADS; quad += LANES) {
            var sum = vec4f();
            for (var other = 0u; other < PARTS; other++) {
                sum += part_sums[other][quad];
            }
            partials[at + quad] = sum;
        }
        if (thread.lane == 0u) {
            partials[at + HEAD_QUADS] = vec4f(peak{{ h // 4 }}[{{ h % 4 }}], mass{{ h // 4 }}[{{ h % 4 }}], 0.0, 0.0);
        }
        // This head is read before the next overwrites it.
        workgroupBarrier();
    }
#endfor
}
