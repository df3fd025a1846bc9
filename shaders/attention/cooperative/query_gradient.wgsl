// The queries' gradient on cooperative matrices; see attention/query_gradient.wgsl for the arithmetic.
// Each row of dO comes scaled, and so are its effects, its mean effect and its sums, until they are stored.
#set operands = [("qkv", "qkv"), ("out_gradient", "qkv")]
#set sums = [0]
#include "attention/cooperative/tiles.wgsl"
#from "attention/cooperative/steps.wgsl" import load_own, declare_sums, multiply, accumulate, store_sums
#set lane_rows = (4 * rows + lanes - 1) // lanes

var<storage, read_write> positions: array<Position>;
var<storage, read_write> qkv: array<HalfOctet>;
var<storage, read_write> out: array<vec4f>;
var<storage, read_write> out_gradient: array<HalfOctet>;
var<storage, read_write> row_scales: array<f32>;
var<storage, read_write> log_sums: array<f32>;
var<storage, read_write> mean_effects: array<f32>;
var<storage, read_write> qkv_gradient: array<vec4f>;
var<workgroup> by_lane: array<f32, 4u * OWN_ROWS>;

// A quarter of dO·O.
fn share_of_mean(lane: u32, at: u32) -> f32 {
    var sum = 0.0;
    for (var octet = lane % 4u; octet < HEAD_OCTETS; octet += 4u) {
        let halves = out_gradient[at / 2u + octet];
        sum += dot(out[at + 2u * octet], vec4f(halves.first));
        sum += dot(out[at + 2u * octet + 1u], vec4f(halves.second));
    }
    return sum;
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let lane = thread.lane;
    let own = own_of(thread);
    let key_head = HEADS + own.head / GROUP;
#for r in range(lane_rows)
    let row{{ r }} = clamped(own.first + line_of(lane, {{ r }}u));
    let start{{ r }} = row{{ r }} - positions[row{{ r }}].index;
    let log_sum{{ r }} = log_sums[row{{ r }} * HEADS + own.head];
    if (has_line(lane, {{ r }}u)) {
        by_lane[lane + {{ r }}u * LANES] = share_of_mean(lane, out_at(row{{ r }}, own.head));
    }
#endfor
    // Its barriers also publish the shares.
{{ load_own(0, "own.head") }}
{{ load_own(1, "own.head") }}
#for r in range(lane_rows)
    let mean{{ r }} = sum4(vec4f({% for i in range(4) %}by_lane[4u * line_of(lane, {{ r }}u) + {{ i }}u], {% endfor %}));
    if (lane % 4u == 0u && has_line(lane, {{ r }}u) && own.first + line_of(lane, {{ r }}u) <= own.last) {
        mean_effects[row{{ r }} * HEADS + own.head] = mean{{ r }};
    }
#endfor

{{ declare_sums(0) }}
    for (var key = own.first - positions[own.first].index; key <= own.last; key += 32u) {
        fetch_other0(lane, key, key_head);
        fetch_other1(lane, key, key_head + KV_HEADS);
        // The keys and the values are staged.
        workgroupBarrier();
{{ multiply(0) }}
{{ multiply(1) }}
        // The scores and the effects are stored.
        workgroupBarrier();
#for r in range(lane_rows)
        {
            let scores = products_of0(lane, line_of(lane, {{ r }}u));
            var weights = products_of1(lane, line_of(lane, {{ r }}u));
  #for half in range(2)
            // Unsigned wrap-around makes this one comparison: start <= key <= row.
            let sees{{ half }} = others_of(lane, key, {{ half }}u) - start{{ r }} <= vec4u(row{{ r }} - start{{ r }});
            let attention{{ half }} = select(vec4f(), exp(scores[{{ half }}] * params.scale - log_sum{{ r }}), sees{{ half }});
            weights[{{ half }}] = within_f16(attention{{ half }} * (weights[{{ half }}] - mean{{ r }}) * EFFECT_SCALE);
  #endfor
            weigh0(lane, {{ r }}u, weights);
        }
#endfor
        // The weights are staged.
        workgroupBarrier();
{{ accumulate(0, 0) }}
        // The keys are read before the next overwrite them.
        workgroupBarrier();
    }
{{ store_sums(0, "qkv_gradient", "qkv_at(row, own.head)", "params.scale / EFFECT_SCALE / row_scales[row]") }}
}
