// Attention's row products on cooperative matrices. Rows are staged as f16, each scaled into range:
// the own rows once, by `prepare`, and the others on every call.
#include "common/f16_range.wgsl"

// Lines are padded by 8 entries: that keeps them 16-byte aligned and spreads them over memory banks.
const STRIDE: u32 = 4u * HEAD_QUADS + 8u;

var<workgroup> other_tile: array<f16, OTHER_ROWS * STRIDE>;
var<workgroup> other_scales: array<f32, OTHER_ROWS>;
var<workgroup> peaks: array<f32, 4u * max(OWN_ROWS, OTHER_ROWS)>;
var<workgroup> scaled_products: array<f32, OWN_ROWS * OTHER_ROWS>;

#for name, own, other in products
var<workgroup> {{ name }}_tile: array<f16, OWN_ROWS * STRIDE>;
var<workgroup> {{ name }}_scales: array<f32, OWN_ROWS>;

  #for function, buffer, into, count in [("prepare", own, name, "OWN_ROWS"), ("stage_others", other, "other", "OTHER_ROWS")]
    #set row_at = "qkv_at" if buffer == "qkv" else "out_at"
// Four lanes share a row.
fn {{ function }}_{{ name }}(thread: Thread, first_row: u32, head: u32) {
    for (var entry = thread.lane; entry < 4u * {{ count }}; entry += LANES) {
        let at = {{ row_at }}(clamped(first_row + entry / 4u), head);
        var peak = vec4f();
        for (var quad = entry % 4u; quad < HEAD_QUADS; quad += 4u) {
            peak = max(peak, abs({{ buffer }}[at + quad]));
        }
        peaks[entry] = max4(peak);
    }
    // Each row's four partial peaks are written, and the last products are read.
    workgroupBarrier();
    for (var entry = thread.lane; entry < 4u * {{ count }}; entry += LANES) {
        let row = entry / 4u;
        let at = {{ row_at }}(clamped(first_row + row), head);
        let scale = scale_into_f16(max4(vec4f(peaks[4u * row], peaks[4u * row + 1u], peaks[4u * row + 2u], peaks[4u * row + 3u])));
        if (entry % 4u == 0u) {
            {{ into }}_scales[row] = scale;
        }
        for (var quad = entry % 4u; quad < HEAD_QUADS; quad += 4u) {
            let values = {{ buffer }}[at + quad] * scale;
    #for i in range(4)
            {{ into }}_tile[row * STRIDE + 4u * quad + {{ i }}u] = f16(values[{{ i }}]);
    #endfor
        }
    }
    // The tile is staged.
    workgroupBarrier();
}
  #endfor

fn multiply_{{ name }}(thread: Thread, first_own: u32, own_head: u32, first_other: u32, other_head: u32) -> Products {
    stage_others_{{ name }}(thread, first_other, other_head);
    for (var part = thread.subgroup; part < {{ rows * columns // tile // tile }}u; part += thread.subgroup_count) {
        let row = part / {{ columns // tile }}u * {{ tile }}u;
        let column = part % {{ columns // tile }}u * {{ tile }}u;
        var sum = SumTile();
        for (var k = 0u; k < 4u * HEAD_QUADS; k += {{ tile }}u) {
            let own = coopLoadT<LeftTile>(&{{ name }}_tile[row * STRIDE + k], STRIDE);
            let other = coopLoad<RightTile>(&other_tile[column * STRIDE + k], STRIDE);
            sum = coopMultiplyAdd(own, other, sum);
        }
        coopStoreT(sum, &scaled_products[row * OTHER_ROWS + column], OTHER_ROWS);
    }
    // The products are stored.
    workgroupBarrier();
    let share = share_of(thread);
    var products = Products();
  #for j in range(lane_others)
    let column{{ j }} = share.slice * {{ lane_others }}u + {{ j }}u;
    #for r in range(lane_rows)
    products[{{ r }}][{{ j // 4 }}][{{ j % 4 }}] = scaled_products[(share.row + {{ r }}u) * OTHER_ROWS + column{{ j }}]
        / {{ name }}_scales[share.row + {{ r }}u] / other_scales[column{{ j }}];
    #endfor
  #endfor
    return products;
}
#endfor
