// The layout of attention. A row of `qkv` holds the query heads, then the key heads, then the value heads.

const HEADS: u32 = {{ heads }}u;
const KV_HEADS: u32 = {{ kv_heads }}u;
// Query heads that share one key and value head.
const GROUP: u32 = HEADS / KV_HEADS;
const HEAD_QUADS: u32 = {{ head_width // 4 }}u;
const QKV_HEADS: u32 = HEADS + 2u * KV_HEADS;

// Where a row lies in its sequence and in the cache.
struct Position {
    index: u32,
    // Rows after this one in its sequence.
    remaining: u32,
    // Negative for a row that is not cached.
    slot: i32,
}

fn qkv_at(row: u32, head: u32) -> u32 {
    return (row * QKV_HEADS + head) * HEAD_QUADS;
}
