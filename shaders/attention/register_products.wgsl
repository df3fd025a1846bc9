// Attention's row products in registers, straight from memory.
#for name, own, other in products

fn prepare_{{ name }}(thread: Thread, first_own: u32, own_head: u32) {}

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
