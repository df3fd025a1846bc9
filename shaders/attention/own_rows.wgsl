// The rows that a workgroup of causal attention owns: queries, or keys in the pass for their gradients.
#include "common/heads.wgsl"

struct Params {
    first_group: u32,
    rows: u32,
    // One over the root of the head's width.
    scale: f32,
}

const OWN_ROWS: u32 = {{ rows }}u;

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
