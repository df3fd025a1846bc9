// Causal attention with an online softmax; tiled as attention/tiles.wgsl describes. Also stores each
// row's log-sum-exp, for the backward passes.
#set products = [("scores", "qkv", "qkv")]
#set accumulations = [("values", "weights", "qkv")]
#include "attention/tiles.wgsl"

var<storage, read_write> positions: array<Position>;
var<storage, read_write> qkv: array<vec4f>;
var<storage, read_write> out: array<vec4f>;
var<storage, read_write> log_sums: array<f32>;
var<workgroup> weights: Weights;
// What each slice found for a row: its peak, and at the end its mass.
var<workgroup> by_slice: array<array<f32, SLICES>, OWN_ROWS>;

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let share = share_of(thread);
    let own = own_of(thread);
    let head = own.head;
    let key_head = HEADS + head / GROUP;
#for r in range(lane_rows)
    let row{{ r }} = clamped(own.first + share.row + {{ r }}u);
    let start{{ r }} = row{{ r }} - positions[row{{ r }}].index;
    var peak{{ r }} = LOWEST;
    var mass{{ r }} = 0.0;
#endfor

    var sums: Sums;
    for (var first_key = own.first - positions[own.first].index; first_key <= own.last; first_key += OTHER_ROWS) {
        var scores = multiply_scores(thread, own.first, head, first_key, key_head);
        let first_quad = share.slice * {{ lane_others // 4 }}u;
#for r in range(lane_rows)
        var peaks{{ r }} = vec4f(peak{{ r }});
  #for q in range(lane_others // 4)
        // Unsigned wrap-around makes this one comparison: start <= key <= row.
        let sees{{ r }}_{{ q }} = entries_of(first_quad + {{ q }}u) + (first_key - start{{ r }}) <= vec4u(row{{ r }} - start{{ r }});
        scores[{{ r }}][{{ q }}] = select(vec4f(LOWEST), scores[{{ r }}][{{ q }}] * params.scale, sees{{ r }}_{{ q }});
        peaks{{ r }} = max(peaks{{ r }}, scores[{{ r }}][{{ q }}]);
  #endfor
        by_slice[share.row + {{ r }}u][share.slice] = max4(peaks{{ r }});
#endfor
        // Every slice's peak is written, and the last tile's weights are read.
        workgroupBarrier();
#for r in range(lane_rows)
        let last_peak{{ r }} = peak{{ r }};
  #for slice in range(slices)
        peak{{ r }} = max(peak{{ r }}, by_slice[share.row + {{ r }}u][{{ slice }}]);
  #endfor
        let fade{{ r }} = exp(last_peak{{ r }} - peak{{ r }});
        mass{{ r }} *= fade{{ r }};
  #for q in range(lane_quads)
        sums[{{ r }}][{{ q }}] *= fade{{ r }};
  #endfor
  #for q in range(lane_others // 4)
        let weight{{ r }}_{{ q }} = select(vec4f(), exp(scores[{{ r }}][{{ q }}] - peak{{ r }}), sees{{ r }}_{{ q }});
        mass{{ r }} += sum4(weight{{ r }}_{{ q }});
        weights[share.row + {{ r }}u][first_quad + {{ q }}u] = weight{{ r }}_{{ q }};
  #endfor
#endfor
        // The weights are written, and the peaks are read.
        workgroupBarrier();
        accumulate_values(&sums, share, first_key, key_head + KV_HEADS);
    }

#for r in range(lane_rows)
    by_slice[share.row + {{ r }}u][share.slice] = mass{{ r }};
#endfor
    // Every slice's mass is written.
    workgroupBarrier();
#for r in range(lane_rows)
    if (own.first + share.row + {{ r }}u <= own.last) {
        var mass = 0.0;
  #for slice in range(slices)
        mass += by_slice[share.row + {{ r }}u][{{ slice }}];
  #endfor
  #for q in range(lane_quads)
        out[out_at(row{{ r }}, head) + share.slice + {{ q * slices }}u] = sums[{{ r }}][{{ q }}] / mass;
  #endfor
        if (share.slice == 0u) {
            log_sums[row{{ r }} * HEADS + head] = peak{{ r }} + log(mass);
        }
    }
#endfor
}
