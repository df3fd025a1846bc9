// 16×16 cooperative matrices on the CPU, in place of src/kernel/cuda/cooperative.h. A lane holds the half
// of a row that it sums, and what it needs of each factor for that.

struct LeftTile { f32 row[16]; };
struct RightTile { f32 columns[8][16]; };
struct SumTile { f32 entries[8]; };

#define OWN_ROW (threadIdx.x % 32 / 2)
#define OWN_COLUMN(index) (threadIdx.x % 2 * 8 + (index))

static f32 half_at(const Vec<f16, 4>& first, u32 stride, u32 line, u32 entry) {
    static f32 table[1 << 16];
    if (table[1] == 0) for (u32 half = 0; half < 1 << 16; half++) table[half] = float_from_half(half);
    return table[((const unsigned short*)(&first + line * stride))[entry]];
}

#pragma GCC push_options
#pragma GCC optimize("O2")
static LeftTile load_left_by_rows(const Vec<f16, 4>& first, u32 stride) {
    LeftTile tile;
    for (u32 k = 0; k < 16; k++) tile.row[k] = half_at(first, stride, OWN_ROW, k);
    return tile;
}

static RightTile load_right_by_rows(const Vec<f16, 4>& first, u32 stride) {
    RightTile tile;
    for (u32 c = 0; c < 8; c++) for (u32 k = 0; k < 16; k++) tile.columns[c][k] = half_at(first, stride, k, OWN_COLUMN(c));
    return tile;
}

static RightTile load_right_by_columns(const Vec<f16, 4>& first, u32 stride) {
    RightTile tile;
    for (u32 c = 0; c < 8; c++) for (u32 k = 0; k < 16; k++) tile.columns[c][k] = half_at(first, stride, OWN_COLUMN(c), k);
    return tile;
}

static SumTile multiply_add(const LeftTile& left, const RightTile& right, SumTile sum) {
    for (u32 c = 0; c < 8; c++) for (u32 k = 0; k < 16; k++) sum.entries[c] += left.row[k] * right.columns[c][k];
    return sum;
}
#pragma GCC pop_options

static void store_by_rows(SumTile sum, Vec<f32, 4>& first, u32 stride) {
    for (u32 c = 0; c < 8; c++) ((f32*)(&first + OWN_ROW * stride))[OWN_COLUMN(c)] = sum.entries[c];
}
