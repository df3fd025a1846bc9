// The queries' gradient; tiled as attention/tiles.wgsl describes. With P the softmax, recomputed from
// the log-sum-exps:  dS = P·(dO·v − dO·O),  dq = scale·Σ dS·k.  Stores dO·O for the pass for the keys.
#set products = [("scores", "qkv", "qkv"), ("effects", "out_gradient", "qkv")]
#set accumulations = [("keys", "weights", "qkv")]
#include "attention/tiles.wgsl"

var<storage, read_write> positions: array<Position>;
var<storage, read_write> qkv: array<vec4f>;
var<storage, read_write> out: array<vec4f>;
var<storage, read_write> out_gradient: array<vec4f>;
var<storage, read_write> log_sums: array<f32>;
var<storage, read_write> mean_effects: array<f32>;
var<storage, read_write> qkv_gradient: array<vec4f>;
var<workgroup> weights: Weights;

fn mean_effect(row: u32, head: u32) -> f32 {
    var sum = 0.0;
    for (var step = 0u; step < HEAD_QUADS; step++) {
        // In the effects' order, a compiler would keep all of dO in registers for them, and spill.
        let quad = (step + row) % HEAD_QUADS;
        sum += dot(out[out_at(row, head) + quad], out_gradient[out_at(row, head) + quad]);
    }
    return sum;
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let share = share_of(thread);
    let own = own_of(thread);
    let head = own.head;
    let key_head = HEADS + head / GROUP;
#for r in range(lane_rows)
    let row{{ r }} = clamped(own.first + share.row + {{ r }}u);
    let start{{ r }} = row{{ r }} - positions[row{{ r }}].index;
    let log_sum{{ r }} = log_sums[row{{ r }} * HEADS + head];
    let mean{{ r }} = mean_effect(row{{ r }}, head);
#endfor

    var sums: Sums;
    for (var first_key = own.first - positions[own.first].index; first_key <= own.last; first_key += OTHER_ROWS) {
        let scores = multiply_scores(thread, own.first, head, first_key, key_head);
        let effects = multiply_effects(thread, own.first, head, first_key, key_head + KV_HEADS);
        // The last tile's weights are read.
        workgroupBarrier();
#for r in range(lane_rows)
  #for q in range(lane_others // 4)
        {
            let quad = share.slice * {{ lane_others // 4 }}u + {{ q }}u;
            // Unsigned wrap-around makes this one comparison: start <= key <= row.
            let sees = entries_of(quad) + (first_key - start{{ r }}) <= vec4u(row{{ r }} - start{{ r }});
            let attention = select(vec4f(), exp(scores[{{ r }}][{{ q }}] * params.scale - log_sum{{ r }}), sees);
            weights[share.row + {{ r }}u][quad] = attention * (effects[{{ r }}][{{ q }}] - mean{{ r }});
        }
  #endfor
#endfor
        // The weights are written.
        workgroupBarrier();
        accumulate_keys(&sums, share, first_key, key_head);
    }

#for r in range(lane_rows)
    if (own.first + share.row + {{ r }}u <= own.last) {
  #for q in range(lane_quads)
        qkv_gradient[qkv_at(row{{ r }}, head) + share.slice + {{ q * slices }}u] = sums[{{ r }}][{{ q }}] * params.scale;
  #endfor
        if (share.slice == 0u) {
            mean_effects[row{{ r }} * HEADS + head] = mean{{ r }};
        }
    }
#endfor
}
