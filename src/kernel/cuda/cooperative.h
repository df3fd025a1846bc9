// 16×16 cooperative matrices on tensor cores, for sm_80 and later. A warp holds a matrix as PTX's
// mma.m16n8k16 lays its fragments out. `stride` counts the quads of the array that holds it.

struct LeftTile { u32 halves[4]; };
struct RightTile { u32 halves[4]; };
struct SumTile { f32 entries[8]; };

// Four 8×8 blocks. A lane gives the address of one line of one of them.
template <bool transposes, class Tile> BUILT_IN Tile load_blocks(const void* line) {
    Tile tile;
    u32 address;
    asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }" : "=r"(address) : "l"(line));
    if (transposes) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(tile.halves[0]), "=r"(tile.halves[1]), "=r"(tile.halves[2]), "=r"(tile.halves[3]) : "r"(address) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(tile.halves[0]), "=r"(tile.halves[1]), "=r"(tile.halves[2]), "=r"(tile.halves[3]) : "r"(address) : "memory");
    }
    return tile;
}

BUILT_IN LeftTile load_left_by_rows(const Vec<f16, 4>& first, u32 stride) {
    return load_blocks<false, LeftTile>(&first + threadIdx.x % 16 * stride + threadIdx.x / 16 % 2 * 2);
}

BUILT_IN RightTile load_right_by_rows(const Vec<f16, 4>& first, u32 stride) {
    return load_blocks<true, RightTile>(&first + threadIdx.x % 16 * stride + threadIdx.x / 16 % 2 * 2);
}

BUILT_IN RightTile load_right_by_columns(const Vec<f16, 4>& first, u32 stride) {
    return load_blocks<false, RightTile>(&first + (threadIdx.x / 16 % 2 * 8 + threadIdx.x % 8) * stride + threadIdx.x / 8 % 2 * 2);
}

BUILT_IN SumTile multiply_add(LeftTile left, RightTile right, SumTile sum) {
    _Pragma("unroll") for (int half = 0; half < 2; half++) {
        f32* entries = sum.entries + 4 * half;
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(entries[0]), "+f"(entries[1]), "+f"(entries[2]), "+f"(entries[3])
            : "r"(left.halves[0]), "r"(left.halves[1]), "r"(left.halves[2]), "r"(left.halves[3]),
              "r"(right.halves[2 * half]), "r"(right.halves[2 * half + 1]));
    }
    return sum;
}

BUILT_IN void store_by_rows(SumTile sum, Vec<f32, 4>& first, u32 stride) {
    Vec<f32, 2>* pairs = (Vec<f32, 2>*)&first + threadIdx.x / 4 % 8 * 2 * stride + threadIdx.x % 4;
    _Pragma("unroll") for (int pair = 0; pair < 4; pair++) {
        pairs[pair % 2 * 16 * stride + pair / 2 * 4] = {{sum.entries[2 * pair], sum.entries[2 * pair + 1]}};
    }
}
