// A linear layer's input, and LoRA's first product, in one dispatch:
//     values = RMSNorm(x), SwiGLU(x) or x itself;   low = values·factorᵀ
// A workgroup takes `rows` rows and 16 ranks, with its lanes along the width. Only the workgroup
// with the first ranks stores the values, and with `halved` also rounds them to f16 for tensor cores.

struct Params {
    first_group: u32,
    rows: u32,
    // Of the values; SwiGLU reads gate and up side by side, twice as wide.
    quads: u32,
    rank_quads: u32,
    // One over the width without its padding.
    mean_weight: f32,
    epsilon: f32,
}

var<storage, read_write> x: array<vec4f>;
#if norm
var<storage, read_write> gain: array<vec4f>;
#endif
#if norm or swiglu
var<storage, read_write> values: array<vec4f>;
#endif
#if adapted
var<storage, read_write> factor: array<vec4f>;
var<storage, read_write> low: array<vec4f>;
#endif
#if halved
var<storage, read_write> halves: array<vec2u>;
// What each row of `halves` was multiplied by. It goes by the sum of the row's magnitudes, which bounds each.
var<storage, read_write> row_scales: array<f32>;
  #include "common/halves.wgsl"
#endif
#set size_slots = (rows + 3) // 4 if halved else 0
#set low_slots = 4 * rows if adapted else 0
#set square_slots = (rows + 3) // 4 if norm else 0
#set slots = low_slots + square_slots + size_slots
#if slots
  #include "common/totals.wgsl"
#endif

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let quads = params.quads;
    let rank_tiles = max(params.rank_quads / 4u, 1u);
    let rank_tile = group_of(thread) % rank_tiles;
    let first_row = group_of(thread) / rank_tiles * {{ rows }}u;
#for r in range(rows)
    // Rows past the end repeat the last, and store the same values.
    let row{{ r }} = min(first_row + {{ r }}u, params.rows - 1u) * quads;
#endfor

#if norm
    var squares: array<vec4f, {{ square_slots }}>;
    for (var quad = thread.lane; quad < quads; quad += LANES) {
  #for r in range(rows)
        let x{{ r }} = x[row{{ r }} + quad];
        squares[{{ r // 4 }}][{{ r % 4 }}] += dot(x{{ r }}, x{{ r }});
  #endfor
    }
  #for slot in range(square_slots)
    contribute(thread, {{ low_slots + slot }}u, squares[{{ slot }}]);
  #endfor
    // Every lane has contributed its squares.
    workgroupBarrier();
  #for slot in range(square_slots)
    let inverse_rms{{ slot }} = inverseSqrt(total(thread, {{ low_slots + slot }}u) * params.mean_weight + params.epsilon);
  #endfor
#endif

#if halved
    var sizes: array<vec4f, {{ size_slots }}>;
#endif
    var partial: array<array<vec4f, 4>, {{ rows }}>;
    for (var quad = thread.lane; quad < quads; quad += LANES) {
#if norm
        let gains = gain[quad];
#endif
#for r in range(rows)
  #if norm
        let value{{ r }} = x[row{{ r }} + quad] * inverse_rms{{ r // 4 }}[{{ r % 4 }}] * gains;
  #elif swiglu
        let gate{{ r }} = x[2u * row{{ r }} + quad];
        let value{{ r }} = gate{{ r }} / (1.0 + exp(min(-gate{{ r }}, vec4f(80.0)))) * x[2u * row{{ r }} + quads + quad];
  #else
        let value{{ r }} = x[row{{ r }} + quad];
  #endif
  #if halved
        sizes[{{ r // 4 }}][{{ r % 4 }}] += sum4(abs(value{{ r }}));
  #endif
#endfor
#if norm or swiglu
        if (rank_tile == 0u) {
  #for r in range(rows)
            values[row{{ r }} + quad] = value{{ r }};
  #endfor
        }
#endif
#if adapted
  #for rank in range(16)
        let factor{{ rank }} = factor[(16u * rank_tile + {{ rank }}u) * quads + quad];
    #for r in range(rows)
        partial[{{ r }}][{{ rank // 4 }}][{{ rank % 4 }}] += dot(value{{ r }}, factor{{ rank }});
    #endfor
  #endfor
#endif
    }

#for slot in range(low_slots)
    contribute(thread, {{ slot }}u, partial[{{ slot // 4 }}][{{ slot % 4 }}]);
#endfor
#for slot in range(size_slots)
    contribute(thread, {{ low_slots + square_slots + slot }}u, sizes[{{ slot }}]);
#endfor
#if adapted or halved
    // Every lane has contributed its products and its sizes.
    workgroupBarrier();
#endif
#if adapted
    for (var slot = thread.lane; slot < {{ low_slots }}u; slot += LANES) {
        let row = first_row + slot / 4u;
        if (row < params.rows) {
            low[row * params.rank_quads + 4u * rank_tile + slot % 4u] = total(thread, slot);
        }
    }
#endif
#if halved
    if (rank_tile > 0u) {
        return;
    }
  #for slot in range(size_slots)
    let size{{ slot }} = total(thread, {{ low_slots + square_slots + slot }}u);
  #endfor
  #for r in range(rows)
    let scale{{ r }} = scale_into_f16(size{{ r // 4 }}[{{ r % 4 }}]);
    if (thread.lane == 0u) {
        row_scales[min(first_row + {{ r }}u, params.rows - 1u)] = scale{{ r }};
    }
  #endfor
    // A lane reads back only what it has stored itself.
    for (var quad = thread.lane; quad < quads; quad += LANES) {
  #for r in range(rows)
        halves[row{{ r }} + quad] = halves_of_quad({{ "values" if norm or swiglu else "x" }}[row{{ r }} + quad] * scale{{ r }});
  #endfor
    }
#endif
}
