// The keys' and values' gradients; tiled as attention/tiles.wgsl describes, with the keys as own rows.
// Over every query of the group's heads:  dv = Σ P·dO,  dk = scale·Σ dS·q.
#set products = [("scores", "qkv", "qkv"), ("effects", "qkv", "out_gradient")]
#set accumulations = [("queries", "key_weights", "qkv"), ("gradients", "value_weights", "out_gradient")]
#include "attention/tiles.wgsl"

var<storage, read_write> positions: array<Position>;
var<storage, read_write> qkv: array<vec4f>;
var<storage, read_write> out_gradient: array<vec4f>;
var<storage, read_write> log_sums: array<f32>;
var<storage, read_write> mean_effects: array<f32>;
var<storage, read_write> qkv_gradient: array<vec4f>;
var<workgroup> key_weights: Weights;
var<workgroup> value_weights: Weights;

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let share = share_of(thread);
    let own = own_of(thread);
    let kv_head = own.head;
    let key_head = HEADS + kv_head;
    let last_query = own.last + positions[own.last].remaining;
#for r in range(lane_rows)
    let row{{ r }} = clamped(own.first + share.row + {{ r }}u);
    let remaining{{ r }} = positions[row{{ r }}].remaining;
#endfor

    var key_sums: Sums;
    var value_sums: Sums;
    for (var head = kv_head * GROUP; head < (kv_head + 1u) * GROUP; head++) {
        for (var first_query = own.first; first_query <= last_query; first_query += OTHER_ROWS) {
            let scores = multiply_scores(thread, own.first, key_head, first_query, head);
            let effects = multiply_effects(thread, own.first, key_head + KV_HEADS, first_query, head);
            // The last tile's weights are read.
            workgroupBarrier();
#for q in range(lane_others // 4)
            {
                let quad = share.slice * {{ lane_others // 4 }}u + {{ q }}u;
                let queries = entries_of(quad) + first_query;
                let at = min(queries, vec4u(params.rows - 1u)) * HEADS + head;
                let log_sum = vec4f(log_sums[at.x], log_sums[at.y], log_sums[at.z], log_sums[at.w]);
                let mean = vec4f(mean_effects[at.x], mean_effects[at.y], mean_effects[at.z], mean_effects[at.w]);
  #for r in range(lane_rows)
                // Unsigned wrap-around makes this one comparison: row <= query <= the sequence's last row.
                let sees{{ r }} = queries - row{{ r }} <= vec4u(remaining{{ r }});
                let attention{{ r }} = select(vec4f(), exp(scores[{{ r }}][{{ q }}] * params.scale - log_sum), sees{{ r }});
                value_weights[share.row + {{ r }}u][quad] = attention{{ r }};
                key_weights[share.row + {{ r }}u][quad] = attention{{ r }} * (effects[{{ r }}][{{ q }}] - mean);
  #endfor
            }
#endfor
            // The weights are written.
            workgroupBarrier();
            accumulate_queries(&key_sums, share, first_query, head);
            accumulate_gradients(&value_sums, share, first_query, head);
        }
    }

#for r in range(lane_rows)
    if (own.first + share.row + {{ r }}u <= own.last) {
        let at = qkv_at(row{{ r }}, key_head) + share.slice;
  #for q in range(lane_quads)
        qkv_gradient[at + {{ q * slices }}u] = key_sums[{{ r }}][{{ q }}] * params.scale;
        qkv_gradient[at + KV_HEADS * HEAD_QUADS + {{ q * slices }}u] = value_sums[{{ r }}][{{ q }}];
  #endfor
    }
#endfor
}
