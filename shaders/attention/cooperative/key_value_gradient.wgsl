// The keys' and values' gradients on cooperative matrices; see attention/key_value_gradient.wgsl for the
// arithmetic. Each row of dO comes with a scale of its own, so the weights take them all to the least.
#set operands = [("qkv", "qkv"), ("qkv", "out_gradient")]
#set sums = [0, 1]
#include "attention/cooperative/tiles.wgsl"
#include "common/reduce.wgsl"
#from "attention/cooperative/steps.wgsl" import load_own, declare_sums, multiply, accumulate, store_sums
#set lane_rows = (4 * rows + lanes - 1) // lanes

var<storage, read_write> positions: array<Position>;
var<storage, read_write> qkv: array<HalfOctet>;
var<storage, read_write> out_gradient: array<HalfOctet>;
var<storage, read_write> row_scales: array<f32>;
var<storage, read_write> log_sums: array<f32>;
var<storage, read_write> mean_effects: array<f32>;
var<storage, read_write> qkv_gradient: array<vec4f>;
// For each staged query: its log-sum-exp, its mean effect, and the least scale over its own.
var<workgroup> of_queries: array<array<f32, 32>, 3>;

fn quad_of_queries(kind: u32, lane: u32, half: u32) -> vec4f {
    let at = others_of(lane, 0u, half);
    return vec4f(of_queries[kind][at.x], of_queries[kind][at.y], of_queries[kind][at.z], of_queries[kind][at.w]);
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let lane = thread.lane;
    let own = own_of(thread);
    let key_head = HEADS + own.head;
    let last_query = own.last + positions[own.last].remaining;
    var largest = 0.0;
    for (var query = own.first + lane; query <= last_query; query += LANES) {
        largest = max(largest, 1.0 / row_scales[query]);
    }
    let least_scale = 1.0 / workgroup_max(lane, vec4f(largest)).x;
{{ load_own(0, "key_head") }}
{{ load_own(1, "key_head + KV_HEADS") }}
#for r in range(lane_rows)
    let row{{ r }} = clamped(own.first + line_of(lane, {{ r }}u));
    let remaining{{ r }} = positions[row{{ r }}].remaining;
#endfor

{{ declare_sums(0) }}
{{ declare_sums(1) }}
    for (var head = own.head * GROUP; head < (own.head + 1u) * GROUP; head++) {
        for (var query = own.first; query <= last_query; query += 32u) {
            fetch_other0(lane, query, head);
            fetch_other1(lane, query, head);
            for (var other = lane; other < 32u; other += LANES) {
                let row = min(query + other, last_query);
                of_queries[0][other] = log_sums[row * HEADS + head];
                of_queries[1][other] = mean_effects[row * HEADS + head];
                of_queries[2][other] = least_scale / row_scales[row];
            }
            // The queries and their gradients are staged.
            workgroupBarrier();
{{ multiply(0) }}
{{ multiply(1) }}
            // The scores and the effects are stored.
            workgroupBarrier();
#for r in range(lane_rows)
            {
                var of_values = products_of0(lane, line_of(lane, {{ r }}u));
                var of_keys = products_of1(lane, line_of(lane, {{ r }}u));
  #for half in range(2)
                // Unsigned wrap-around makes this one comparison: row <= query <= the sequence's last row.
                let sees{{ half }} = others_of(lane, query, {{ half }}u) - row{{ r }} <= vec4u(remaining{{ r }});
                let softmax{{ half }} = exp(of_values[{{ half }}] * params.scale - quad_of_queries(0u, lane, {{ half }}u));
                let attention{{ half }} = select(vec4f(), softmax{{ half }} * quad_of_queries(2u, lane, {{ half }}u), sees{{ half }});
                of_values[{{ half }}] = attention{{ half }} * ATTENTION_SCALE;
                of_keys[{{ half }}] = within_f16(attention{{ half }} * (of_keys[{{ half }}] - quad_of_queries(1u, lane, {{ half }}u)) * EFFECT_SCALE);
  #endfor
                weigh0(lane, {{ r }}u, of_keys);
                weigh1(lane, {{ r }}u, of_values);
            }
#endfor
            // The weights are staged.
            workgroupBarrier();
{{ accumulate(0, 0) }}
{{ accumulate(1, 1) }}
            // The queries and their gradients are read before the next overwrite them.
            workgroupBarrier();
        }
    }
{{ store_sums(0, "qkv_gradient", "qkv_at(row, key_head)", "params.scale / EFFECT_SCALE / least_scale") }}
{{ store_sums(1, "qkv_gradient", "qkv_at(row, key_head + KV_HEADS)", "1.0 / ATTENTION_SCALE / least_scale") }}
}
