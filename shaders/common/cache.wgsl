// The layout of the KV cache, in words. One head of one page is a block: its entries, and for int8
// then a bf16 scale for every 16 of them. Needs common/heads.wgsl.

const PAGE: u32 = {{ page }}u;
// For one token of one head.
const ENTRY_WORDS: u32 = {{ head_width // (4 if int8_cache else 2) }}u;
const SCALE_WORDS: u32 = {{ head_width // 32 if int8_cache else 0 }}u;

fn block_at(slot: u32, kv_head: u32) -> u32 {
    return (slot / PAGE * KV_HEADS + kv_head) * PAGE * (ENTRY_WORDS + SCALE_WORDS);
}

// A lane reads a whole key, so the tokens of a page are interleaved, four words at a time.
fn key_at(slot: u32, kv_head: u32, word: u32) -> u32 {
    return block_at(slot, kv_head) + (word / 4u * PAGE + slot % PAGE) * 4u + word % 4u;
}

// Neighbouring lanes share a value, so it lies in one piece.
fn value_at(slot: u32, kv_head: u32, word: u32) -> u32 {
    return block_at(slot, kv_head) + slot % PAGE * ENTRY_WORDS + word;
}

#if int8_cache
fn scales_at(slot: u32, kv_head: u32, word: u32) -> u32 {
    return block_at(slot, kv_head) + PAGE * ENTRY_WORDS + slot % PAGE * SCALE_WORDS + word;
}
#endif
