// A LoRA factor's gradient:  gradient += lowᵀ·wide,  summed over the rows. A lane takes 16 ranks of
// one column quad, for every `slices`-th run of 4 rows; the slices are added at the end.
#set quads = columns // 4
#set slices = lanes // quads

struct Params {
    first_group: u32,
    rows: u32,
    quads: u32,
    rank_quads: u32,
}

var<storage, read_write> low: array<vec4f>;
var<storage, read_write> wide: array<vec4f>;
var<storage, read_write> gradient: array<vec4f>;
#if slices > 1
var<workgroup> shares: array<vec4f, LANES>;
#endif

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let rows = params.rows;
    let quads = params.quads;
    let rank_quads = params.rank_quads;
    let rank_tile = group_of(thread) % (rank_quads / 4u);
    let quad = group_of(thread) / (rank_quads / 4u) * {{ quads }}u + thread.lane % {{ quads }}u;
    let slice = {{ "thread.lane / " ~ quads ~ "u" if slices > 1 else "0u" }};

    var sums: array<vec4f, 16>;
    for (var first_row = 4u * slice; first_row < rows; first_row += {{ 4 * slices }}u) {
#for r in range(4)
        let row{{ r }} = min(first_row + {{ r }}u, rows - 1u);
        let wide{{ r }} = select(vec4f(), wide[row{{ r }} * quads + quad], first_row + {{ r }}u < rows);
#endfor
#for q in range(4)
  #for r in range(4)
        let low{{ r }}_{{ q }} = low[row{{ r }} * rank_quads + 4u * rank_tile + {{ q }}u];
    #for k in range(4)
        sums[{{ 4 * q + k }}] = fma(vec4f(low{{ r }}_{{ q }}[{{ k }}]), wide{{ r }}, sums[{{ 4 * q + k }}]);
    #endfor
  #endfor
#endfor
    }

    for (var rank = 0u; rank < 16u; rank++) {
        // A chain of selects, as a variable index would move `sums` out of registers.
        var sum = sums[0];
#for rank in range(1, 16)
        sum = select(sum, sums[{{ rank }}], rank == {{ rank }}u);
#endfor
#if slices > 1
        shares[thread.lane] = sum;
        // Every slice has written this rank.
        workgroupBarrier();
        for (var other = thread.lane + {{ quads }}u; other < LANES && slice == 0u; other += {{ quads }}u) {
            sum += shares[other];
        }
        // This rank is read before the next overwrites it.
        workgroupBarrier();
#endif
        if (slice == 0u) {
            gradient[(16u * rank_tile + rank) * quads + quad] += sum;
        }
    }
}
