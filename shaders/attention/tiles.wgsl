// What causal attention's three passes share. A workgroup owns OWN_ROWS rows of one head (queries, or
// keys in the pass for their gradients) and walks over the other rows OTHER_ROWS at a time:
//   1. `multiply` gives each lane the products of its `lane_rows` own rows with its slice of the others;
//   2. the pass turns those into weights, in workgroup memory;
//   3. `accumulate` adds the others, so weighted, to each lane's slice of the head.
// Sequences lie end to end, and a tile may span several: masks keep them apart.
#include "common/heads.wgsl"
#set lane_rows = rows * slices // lanes
#set lane_others = columns // slices
#set lane_quads = head_width // 4 // slices

struct Params {
    first_group: u32,
    rows: u32,
    // One over the root of the head's width.
    scale: f32,
}

const OWN_ROWS: u32 = {{ rows }}u;
const OTHER_ROWS: u32 = {{ columns }}u;
const SLICES: u32 = {{ slices }}u;

alias Products = array<array<vec4f, {{ lane_others // 4 }}>, {{ lane_rows }}>;
alias Sums = array<array<vec4f, {{ lane_quads }}>, {{ lane_rows }}>;
// One more quad puts neighbouring rows in different memory banks.
alias Weights = array<array<vec4f, OTHER_ROWS / 4u + 1u>, OWN_ROWS>;

// A lane's first own row within the tile, and its slice.
struct Share {
    row: u32,
    slice: u32,
}

fn share_of(thread: Thread) -> Share {
    return Share(thread.lane / SLICES * {{ lane_rows }}u, {{ "thread.lane % SLICES" if slices > 1 else "0u" }});
}

// A workgroup's rows and head. A head's tiles are neighbours, so any stretch of the grid has long and short ones.
struct Own {
    first: u32,
    last: u32,
    head: u32,
}

fn own_of(thread: Thread) -> Own {
    let tiles = ceil_div(params.rows, OWN_ROWS);
    let first = group_of(thread) % tiles * OWN_ROWS;
    return Own(first, clamped(first + OWN_ROWS - 1u), group_of(thread) / tiles);
}

// Rows past the end repeat the last. They are masked, and never stored.
fn clamped(row: u32) -> u32 {
    return min(row, params.rows - 1u);
}

fn out_at(row: u32, head: u32) -> u32 {
    return (row * HEADS + head) * HEAD_QUADS;
}

#if tile
  #include "attention/cooperative_products.wgsl"
#else
  #include "attention/register_products.wgsl"
#endif

#for name, weights, buffer in accumulations
fn accumulate_{{ name }}(sums: ptr<function, Sums>, share: Share, first_other: u32, head: u32) {
    for (var quad = 0u; quad < OTHER_ROWS / 4u; quad++) {
  #for r in range(lane_rows)
        let weight{{ r }} = {{ weights }}[share.row + {{ r }}u][quad];
  #endfor
  #for j in range(4)
        let at{{ j }} = {{ "qkv_at" if buffer == "qkv" else "out_at" }}(clamped(first_other + 4u * quad + {{ j }}u), head) + share.slice;
  #endfor
  #for q in range(lane_quads)
    #for j in range(4)
        let other{{ q }}_{{ j }} = {{ buffer }}[at{{ j }} + {{ q * slices }}u];
      #for r in range(lane_rows)
        (*sums)[{{ r }}][{{ q }}] = fma(vec4f(weight{{ r }}[{{ j }}]), other{{ q }}_{{ j }}, (*sums)[{{ r }}][{{ q }}]);
      #endfor
    #endfor
  #endfor
    }
}
#endfor
