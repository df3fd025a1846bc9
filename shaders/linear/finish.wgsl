// The end of every linear variant. A lane holds `sums` for `lane_rows` rows from `row`, at column
// quad `quad`; this adds the adapter's term and the addend in f32, and stores them.
{
    let stride = params.out_stride;
    let out_quad = params.out_offset + quad;
#if not has_adapter_term
    // For one row, sixteen ranks at a time, so that their loads are in flight together.
    let ranks = rank_quads_at(out_quad);
    for (var rank_quad = ranks.x / 4u * 4u; rank_quad < ranks.y; rank_quad += {{ 4 if lane_rows == 1 else 1 }}u) {
  #for q in range(4 if lane_rows == 1 else 1)
    #for k in range(4)
        let factor{{ q }}_{{ k }} = factor[(4u * rank_quad + {{ 4 * q + k }}u) * stride + out_quad];
    #endfor
    #for r in range(lane_rows)
        let low{{ q }}_{{ r }} = low[low_row(row + {{ r }}u) + rank_quad + {{ q }}u];
      #for k in range(4)
        sums[{{ r }}] = fma(vec4f(low{{ q }}_{{ r }}[{{ k }}]), factor{{ q }}_{{ k }}, sums[{{ r }}]);
      #endfor
    #endfor
  #endfor
    }
#endif
#set run = [lane_rows, 8] | min
    for (var first = 0u; first < {{ lane_rows }}u; first += {{ run }}u) {
#for r in range(run)
        if (row + first + {{ r }}u < params.rows) {
            // A chain of selects, as a variable index would move `sums` out of registers.
            var sum = sums[{{ r }}];
  #for first in range(run, lane_rows, run)
            sum = select(sum, sums[{{ first + r }}], first == {{ first }}u);
  #endfor
            if (params.has_addend != 0u) {
                sum += addend[(row + first + {{ r }}u) * params.addend_stride + out_quad];
            }
            out[(row + first + {{ r }}u) * stride + out_quad] = sum;
        }
#endfor
    }
}
