// What the two passes of paged attention share. A context is cut into at most `params.splits` splits.
// Each split's result for a row and head is HEAD_QUADS quads of weighted values, and one of (peak, mass).
#include "common/heads.wgsl"

struct Params {
    first_group: u32,
    rows: u32,
    splits: u32,
    scale: f32,
}

// The tokens in a split; then a `Tile` for each row; then the sequences' pages.
var<storage, read_write> contexts: array<u32>;
var<storage, read_write> partials: array<vec4f>;

// The rows of one sequence that share a read of its cache, as seen from one of them.
struct Tile {
    // 0 for any but the tile's first row.
    rows: u32,
    // The tokens that this row attends to, with itself. 0 for a row of padding.
    length: u32,
    // Tokens after these start on a fresh page.
    shared_tokens: u32,
    pages_at: u32,
}

fn split_tokens() -> u32 {
    return contexts[0];
}

fn tile_at(row: u32) -> Tile {
    let at = 1u + 4u * row;
    return Tile(contexts[at], contexts[at + 1u], contexts[at + 2u], contexts[at + 3u]);
}

fn partial_at(row: u32, head: u32, split: u32) -> u32 {
    return ((row * HEADS + head) * params.splits + split) * (HEAD_QUADS + 1u);
}
