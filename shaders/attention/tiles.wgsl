// What causal attention's three passes share. A workgroup owns OWN_ROWS rows of one head (queries, or
// keys in the pass for their gradients) and walks over the other rows OTHER_ROWS at a time:
//   1. `multiply` gives each lane the products of its `lane_rows` own rows with its slice of the others;
//   2. the pass turns those into weights, in workgroup memory;
//   3. `accumulate` adds the others, so weighted, to each lane's slice of the head.
// Sequences lie end to end, and a tile may span several: masks keep them apart.
#include "attention/own_rows.wgsl"
#set lane_rows = rows * slices // lanes
#set lane_others = columns // slices
#set lane_quads = head_width // 4 // slices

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

#for name, own, other in products
fn multiply_{{ name }}(thread: Thread, first_own: u32, own_head: u32, first_other: u32, other_head: u32) -> Products {
    let share = share_of(thread);
  #for r in range(lane_rows)
    let own_at{{ r }} = {{ "qkv_at" if own == "qkv" else "out_at" }}(clamped(first_own + share.row + {{ r }}u), own_head);
  #endfor
  #for j in range(lane_others)
    let other_at{{ j }} = {{ "qkv_at" if other == "qkv" else "out_at" }}(clamped(first_other + share.slice * {{ lane_others }}u + {{ j }}u), other_head);
  #endfor
    var products = Products();
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
  #for r in range(lane_rows)
        let own{{ r }} = {{ own }}[own_at{{ r }} + quad];
  #endfor
  #for j in range(lane_others)
        let other{{ j }} = {{ other }}[other_at{{ j }} + quad];
    #for r in range(lane_rows)
      #set product = "products[" ~ r ~ "][" ~ (j // 4) ~ "][" ~ (j % 4) ~ "]"
      #for k in range(4)
        {{ product }} = fma(own{{ r }}[{{ k }}], other{{ j }}[{{ k }}], {{ product }});
      #endfor
    #endfor
  #endfor
    }
    return products;
}
#endfor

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
