// What causal attention's three passes share on cooperative matrices. As in attention/tiles.wgsl, a
// workgroup owns OWN_ROWS rows of one head and walks over the other rows, 32 at a time:
//   1. the others are staged as f16, and each of four subgroups multiplies its own rows by them;
//   2. each lane turns octets of those products into f16 weights, in workgroup memory;
//   3. the subgroups add the others, so weighted, to their sums.
// A subgroup keeps its own rows and its sums in cooperative matrices throughout.
//
// A pass lists `operands`, each an own and another buffer that are multiplied in step 1; and `sums`, each
// with the operand whose others it adds up.
#include "attention/own_rows.wgsl"
#include "common/halves.wgsl"
#set head_tiles = head_width // tile
#set head_octets = head_width // 8

const HEAD_OCTETS: u32 = HEAD_QUADS / 2u;
// Lines are padded, to spread them over memory banks.
const OTHER_STRIDE: u32 = HEAD_OCTETS + 1u;
const PRODUCT_STRIDE: u32 = 9u;
const WEIGHT_STRIDE: u32 = 5u;
// A lane takes one octet of products in each of these many rows.
const LANE_ROWS: u32 = {{ (4 * rows + lanes - 1) // lanes }}u;
// Weights are multiplied by these, which keeps them within f16's normal range.
const ATTENTION_SCALE: f32 = 1024.0;
const EFFECT_SCALE: f32 = 1.0 / 64.0;

#set lists = namespace(staged=[("others", 64 * (head_octets + 1))], stored=[])
#for o in range(operands | length)
  #set lists.stored = lists.stored + ([("products" ~ o, rows * 9)] if operands[o][0] else [])
#endfor
#for s in range(sums | length)
  #set lists.staged = lists.staged + [("weights" ~ s, rows * 5)]
#endfor
#set staged = lists.staged
#set stored = lists.stored
#include "common/cooperative.wgsl"

alias Octet = array<vec4f, 2>;

fn multiplies(thread: Thread) -> bool {
    return {{ "true" if is_subgroup_fixed else "thread.subgroup < 4u" }};
}

// A lane's `index`-th row of the tile, and its first column there. Spare lanes repeat the last row.
fn line_of(lane: u32, index: u32) -> u32 {
    return min((lane + index * LANES) / 4u, OWN_ROWS - 1u);
}

fn has_line(lane: u32, index: u32) -> bool {
    return lane + index * LANES < 4u * OWN_ROWS;
}

// The indices of the lane's others, within a tile that starts at `first_other`.
fn others_of(lane: u32, first_other: u32, half: u32) -> vec4u {
    return entries_of(lane % 4u * 2u + half) + first_other;
}

#for o in range(operands | length)
  #for role, buffer in [("own", operands[o][0]), ("other", operands[o][1])] if buffer
// Fills one half of `others`.
fn fetch_{{ role }}{{ o }}(lane: u32, first_row: u32, head: u32{{ ", half: u32" if role == "own" else "" }}) {
    #for i in range((32 * head_octets + lanes - 1) // lanes)
    let entry{{ i }} = min(lane + {{ i }}u * LANES, 32u * HEAD_OCTETS - 1u);
    let start{{ i }} = {{ "qkv_at" if buffer == "qkv" else "out_at" }}(clamped(first_row + entry{{ i }} / HEAD_OCTETS), head);
    let octet{{ i }} = {{ buffer }}[start{{ i }} / 2u + entry{{ i }} % HEAD_OCTETS];
    #endfor
    #for i in range((32 * head_octets + lanes - 1) // lanes)
    if (lane + {{ i }}u * LANES < 32u * HEAD_OCTETS) {
        stage_others({{ "half" if role == "own" else o ~ "u" }} * 32u * OTHER_STRIDE + entry{{ i }} + entry{{ i }} / HEAD_OCTETS, octet{{ i }});
    }
    #endfor
}
  #endfor
  #if operands[o][0]

fn products_of{{ o }}(lane: u32, line: u32) -> Octet {
    let at = line * PRODUCT_STRIDE + lane % 4u * 2u;
    return Octet(quad_of_products{{ o }}(at), quad_of_products{{ o }}(at + 1u));
}
  #endif
#endfor

#for s in range(sums | length)
fn weigh{{ s }}(lane: u32, index: u32, weights: Octet) {
    if (has_line(lane, index)) {
        stage_weights{{ s }}(line_of(lane, index) * WEIGHT_STRIDE + lane % 4u, rounded(weights));
    }
}
#endfor
