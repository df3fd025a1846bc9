// The end of every linear variant. A lane holds `sums` for `lane_rows` rows from `row`, at column
// quad `quad`; this adds the adapter's term and the addend in f32, and stores them.
{
    let stride = params.out_stride;
    let out_quad = params.out_offset + quad;
#if not has_adapter_term
    for (var rank_quad = 0u; rank_quad < params.rank_quads; rank_quad++) {
  #for k in range(4)
        let factor{{ k }} = factor[(4u * rank_quad + {{ k }}u) * stride + out_quad];
  #endfor
  #for r in range(lane_rows)
        let low{{ r }} = low[low_row(row + {{ r }}u) + rank_quad];
    #for k in range(4)
        sums[{{ r }}] = fma(vec4f(low{{ r }}[{{ k }}]), factor{{ k }}, sums[{{ r }}]);
    #endfor
  #endfor
    }
#endif
    for (var r = 0u; r < {{ lane_rows }}u && row + r < params.rows; r++) {
        // A chain of selects, as indexing `sums` by `r` would move it out of registers.
        var sum = sums[0];
#for r in range(1, lane_rows)
        sum = select(sum, sums[{{ r }}], r == {{ r }}u);
#endfor
        if (params.has_addend != 0u) {
            sum += addend[(row + r) * params.addend_stride + out_quad];
        }
        out[(row + r) * stride + out_quad] = sum;
    }
}
