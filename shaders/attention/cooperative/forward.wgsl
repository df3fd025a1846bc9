// Causal attention on cooperative matrices. Their rows cannot be rescaled, so the softmax is not online:
// a first walk finds each row's log-sum-exp, which the backward passes need too, and a second adds up the values.
#set operands = [("qkv", "qkv"), (none, "qkv")]
#set sums = [1]
#include "attention/cooperative/tiles.wgsl"
#from "attention/cooperative/steps.wgsl" import load_own, declare_sums, multiply, accumulate, store_sums
#set lane_rows = (4 * rows + lanes - 1) // lanes

var<storage, read_write> positions: array<Position>;
var<storage, read_write> qkv: array<HalfOctet>;
var<storage, read_write> out: array<vec4f>;
var<storage, read_write> log_sums: array<f32>;
// The peak and the mass that each of a row's four lanes found.
var<workgroup> by_lane: array<vec2f, 4u * OWN_ROWS>;

fn masked_scores(lane: u32, line: u32, first_key: u32, row: u32, start: u32) -> Octet {
    var scores = products_of0(lane, line);
#for half in range(2)
    // Unsigned wrap-around makes this one comparison: start <= key <= row.
    scores[{{ half }}] = select(vec4f(LOWEST), scores[{{ half }}] * params.scale, others_of(lane, first_key, {{ half }}u) - start <= vec4u(row - start));
#endfor
    return scores;
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let lane = thread.lane;
    let own = own_of(thread);
    let key_head = HEADS + own.head / GROUP;
    let first_key = own.first - positions[own.first].index;
{{ load_own(0, "own.head") }}
#for r in range(lane_rows)
    let row{{ r }} = clamped(own.first + line_of(lane, {{ r }}u));
    let start{{ r }} = row{{ r }} - positions[row{{ r }}].index;
    var found{{ r }} = vec2f(LOWEST, 0.0);
#endfor

    for (var key = first_key; key <= own.last; key += 32u) {
        fetch_other0(lane, key, key_head);
        // The keys are staged, and the last scores are read.
        workgroupBarrier();
{{ multiply(0) }}
        // The scores are stored, and the keys are read.
        workgroupBarrier();
#for r in range(lane_rows)
        let scores{{ r }} = masked_scores(lane, line_of(lane, {{ r }}u), key, row{{ r }}, start{{ r }});
        let peak{{ r }} = max(found{{ r }}.x, max4(max(scores{{ r }}[0], scores{{ r }}[1])));
        let mass{{ r }} = sum4(exp(scores{{ r }}[0] - peak{{ r }}) + exp(scores{{ r }}[1] - peak{{ r }}));
        found{{ r }} = vec2f(peak{{ r }}, found{{ r }}.y * exp(found{{ r }}.x - peak{{ r }}) + mass{{ r }});
#endfor
    }
#for r in range(lane_rows)
    if (has_line(lane, {{ r }}u)) {
        by_lane[lane + {{ r }}u * LANES] = found{{ r }};
    }
#endfor
    // Every lane's peak and mass are written.
    workgroupBarrier();
#for r in range(lane_rows)
    let at{{ r }} = 4u * line_of(lane, {{ r }}u);
    let peaks{{ r }} = vec4f({% for i in range(4) %}by_lane[at{{ r }} + {{ i }}u].x, {% endfor %});
    let masses{{ r }} = vec4f({% for i in range(4) %}by_lane[at{{ r }} + {{ i }}u].y, {% endfor %});
    let log_sum{{ r }} = max4(peaks{{ r }}) + log(sum4(masses{{ r }} * exp(peaks{{ r }} - max4(peaks{{ r }}))));
    if (lane % 4u == 0u && has_line(lane, {{ r }}u) && own.first + line_of(lane, {{ r }}u) <= own.last) {
        log_sums[row{{ r }} * HEADS + own.head] = log_sum{{ r }};
    }
#endfor

{{ declare_sums(0) }}
    for (var key = first_key; key <= own.last; key += 32u) {
        fetch_other0(lane, key, key_head);
        fetch_other1(lane, key, key_head + KV_HEADS);
        // The keys and the values are staged.
        workgroupBarrier();
{{ multiply(0) }}
        // The scores are stored.
        workgroupBarrier();
#for r in range(lane_rows)
        let scores{{ r }} = masked_scores(lane, line_of(lane, {{ r }}u), key, row{{ r }}, start{{ r }});
        weigh0(lane, {{ r }}u, Octet({% for half in range(2) %}exp(scores{{ r }}[{{ half }}] - log_sum{{ r }}) * ATTENTION_SCALE, {% endfor %}));
#endfor
        // The weights are staged.
        workgroupBarrier();
{{ accumulate(0, 1) }}
        // The values are read before the next overwrite them.
        workgroupBarrier();
    }
{{ store_sums(0, "out", "out_at(row, own.head)", "1.0 / ATTENTION_SCALE") }}
}
