// Linear on cooperative matrices. x comes as f16, each row scaled by its producer. A pass stages a slab
// of the depth, while the next slabs are already on their way into registers. The subgroups divide the
// tile among them, and where it is small also the slab, so that few columns still fill a GPU; their
// sums are added in a fixed order. LANES is for the widest subgroups: with narrower ones, some only stage.
#set x_is_f16 = true
#include "linear/operands.wgsl"
#set part_rows = [rows, 64 if rows > 64 else 32] | min
#set part_columns = [columns, 32] | min
#set row_parts = rows // part_rows
#set column_parts = columns // part_columns
#set depth_parts = subgroup_count // row_parts // column_parts
#set row_tiles = part_rows // tile
#set column_tiles = part_columns // tile
#set slab_octets = depth // 8
#set w_octets = columns // 8 if transposed else slab_octets
#set x_loads = (rows * slab_octets + lanes - 1) // lanes
#set w_loads = (columns * slab_octets + lanes - 1) // lanes
// As many slabs of weights are in flight as about eight loads a lane allow.
#set ahead = 1 if rows * columns >= 64 * 64 else [[8 // w_loads, 1] | max, 4] | min
// An octet or a quad of padding spreads the lines over memory banks.
#set staged = [("x_tile", rows * (slab_octets + 1)), ("w_tile", (depth if transposed else columns) * (w_octets + 1))]
#set stored = [("products", depth_parts * row_parts * tile * (columns // 4 + 1))]
#include "common/cooperative.wgsl"
#set lane_rows = 1

var<storage, read_write> row_scales: array<f32>;

const SLAB: u32 = {{ depth }}u;
const X_OCTETS: u32 = SLAB / 8u;
const W_OCTETS: u32 = {{ w_octets }}u;
const QUADS: u32 = TILE_COLUMNS / 4u;
// The rows that the subgroups store at a time.
const STRIP_ROWS: u32 = {{ row_parts * tile }}u;

// Past the depth, x is zero and the weights repeat.
fn fetch_x(tile: vec2u, first_k: u32, entry: u32) -> HalfOctet {
    let octet = first_k / 8u + entry % X_OCTETS;
    var halves = HalfOctet();
    if (8u * octet < params.depth) {
        halves = x[x_row(tile.x + entry / X_OCTETS) / 2u + octet];
    }
    return halves;
}

fn fetch_w(tile: vec2u, first_k: u32, entry: u32) -> PackedOctet {
#if transposed
    let size = vec2u(params.depth, params.columns / 8u);
    let at = min(vec2u(first_k + entry / W_OCTETS, tile.y / 8u + entry % W_OCTETS), size - vec2u(1u));
#else
    let size = vec2u(params.columns, params.depth / 8u);
    let at = min(vec2u(tile.y + entry / W_OCTETS, first_k / 8u + entry % W_OCTETS), size - vec2u(1u));
#endif
    return load_packed(at.x * size.y + at.y);
}

fn finish_strip(lane: u32, tile: vec2u, first_row: u32) {
    for (var entry = lane; entry < STRIP_ROWS * QUADS; entry += LANES) {
        let line = entry / QUADS;
        let row = first_row + line / {{ tile }}u * {{ part_rows }}u + line % {{ tile }}u;
        let quad = tile.y / 4u + entry % QUADS;
        if (row < params.rows && 4u * quad < params.columns) {
            var scaled = vec4f();
#for part in range(depth_parts)
            scaled += quad_of_products(({{ part }}u * STRIP_ROWS + line) * (QUADS + 1u) + entry % QUADS);
#endfor
            var sums = array(scaled / row_scales[row]);
#include "linear/finish.wgsl"
        }
    }
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let lane = thread.lane;
    let tile = tile_of(thread);
    let multiplies = {{ "true" if is_subgroup_fixed else "thread.subgroup < " ~ subgroup_count ~ "u" }};
    let part_column = thread.subgroup % {{ column_parts }}u * {{ part_columns }}u;
    let row_part = thread.subgroup / {{ column_parts }}u % {{ row_parts }}u;
    let depth_part = thread.subgroup / {{ column_parts * row_parts }}u;
#for slab in range(ahead)
  #for i in range(w_loads)
    var next_w{{ slab }}_{{ i }} = fetch_w(tile, {{ slab }}u * SLAB, lane + {{ i }}u * LANES);
  #endfor
#endfor
#for i in range(x_loads)
    var next_x{{ i }} = fetch_x(tile, 0u, lane + {{ i }}u * LANES);
#endfor
#for r in range(row_tiles)
  #for c in range(column_tiles)
    var sum{{ r }}_{{ c }} = SumTile();
  #endfor
#endfor

    for (var first_k = 0u; first_k < params.depth;) {
#for slab in range(ahead)
        if (first_k < params.depth) {
  #for i in range(w_loads)
            if (lane + {{ i }}u * LANES < TILE_COLUMNS * X_OCTETS) {
                let entry = lane + {{ i }}u * LANES;
                stage_w_tile(entry + entry / W_OCTETS, rounded(unpacked_octet(next_w{{ slab }}_{{ i }})));
            }
  #endfor
  #for i in range(x_loads)
            if (lane + {{ i }}u * LANES < TILE_ROWS * X_OCTETS) {
                let entry = lane + {{ i }}u * LANES;
                stage_x_tile(entry + entry / X_OCTETS, next_x{{ i }});
            }
  #endfor
            // Both tiles are staged.
            workgroupBarrier();
  #for i in range(x_loads)
            next_x{{ i }} = fetch_x(tile, first_k + SLAB, lane + {{ i }}u * LANES);
  #endfor
            if (first_k + {{ ahead }}u * SLAB < params.depth) {
  #for i in range(w_loads)
                next_w{{ slab }}_{{ i }} = fetch_w(tile, first_k + {{ ahead }}u * SLAB, lane + {{ i }}u * LANES);
  #endfor
            }
            if (multiplies) {
                for (var step = 0u; step < {{ depth // depth_parts // tile }}u; step++) {
                    let k = (step * {{ depth_parts }}u + depth_part) * TILE_OCTETS;
  #for c in range(column_tiles)
    #if transposed
                    let w{{ c }} = coopLoadT<RightTile>(&w_tile[(8u * k * (W_OCTETS + 1u) + (part_column + {{ c * tile }}u) / 8u) * OCTET], (W_OCTETS + 1u) * OCTET);
    #else
                    let w{{ c }} = coopLoad<RightTile>(&w_tile[((part_column + {{ c * tile }}u) * (W_OCTETS + 1u) + k) * OCTET], (W_OCTETS + 1u) * OCTET);
    #endif
  #endfor
  #for r in range(row_tiles)
                    let x{{ r }} = coopLoadT<LeftTile>(&x_tile[((row_part * {{ part_rows }}u + {{ r * tile }}u) * (X_OCTETS + 1u) + k) * OCTET], (X_OCTETS + 1u) * OCTET);
    #for c in range(column_tiles)
                    sum{{ r }}_{{ c }} = coopMultiplyAdd(x{{ r }}, w{{ c }}, sum{{ r }}_{{ c }});
    #endfor
  #endfor
                }
            }
            // Every subgroup is done with the tiles before the next pass overwrites them.
            workgroupBarrier();
            first_k += SLAB;
        }
#endfor
    }

    let products_at = (depth_part * STRIP_ROWS + row_part * {{ tile }}u) * (QUADS + 1u) + part_column / 4u;
    for (var strip = 0u; strip < {{ row_tiles }}u; strip++) {
#for r in range(row_tiles)
        if (multiplies && strip == {{ r }}u) {
  #for c in range(column_tiles)
            coopStoreT(sum{{ r }}_{{ c }}, &products[(products_at + {{ c * tile // 4 }}u) * QUAD], (QUADS + 1u) * QUAD);
  #endfor
        }
#endfor
        // The strip is stored.
        workgroupBarrier();
        finish_strip(lane, tile, tile.x + strip * {{ tile }}u);
        // It is read before the next overwrites it.
        workgroupBarrier();
    }
}
