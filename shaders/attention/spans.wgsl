// What the two passes of decode attention share. A row's context is cut into spans of SPAN cache
// entries; each span's result is HEAD_QUADS quads of weighted values, and one of (peak, mass).
#include "common/heads.wgsl"

struct Params {
    first_group: u32,
    rows: u32,
    spans: u32,
    context_stride: u32,
    scale: f32,
}

const SPAN: u32 = {{ span }}u;

// For each row: its entry count; the start and end of the unused entries that follow its shared
// prompt; then its pages.
var<storage, read_write> contexts: array<u32>;
var<storage, read_write> partials: array<vec4f>;

fn partial_at(row: u32, head: u32, span: u32) -> u32 {
    return ((row * HEADS + head) * params.spans + span) * (HEAD_QUADS + 1u);
}
