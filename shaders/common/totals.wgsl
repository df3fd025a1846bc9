// Many sums over the workgroup with one barrier: every lane calls `contribute` for each of `slots`,
// and after a barrier any lane may read a `total`.
#if subgroups
// A subgroup has at least four lanes. The odd stride spreads the slots over memory banks.
const TOTALS_STRIDE: u32 = LANES / 4u + 1u;
#else
const TOTALS_STRIDE: u32 = LANES + 1u;
#endif

var<workgroup> contributions: array<vec4f, {{ slots }}u * TOTALS_STRIDE>;

fn contribute(thread: Thread, slot: u32, value: vec4f) {
#if subgroups
    let sum = subgroupAdd(value);
    if (thread.subgroup_lane == 0u) {
        contributions[slot * TOTALS_STRIDE + thread.subgroup] = sum;
    }
#else
    contributions[slot * TOTALS_STRIDE + thread.lane] = value;
#endif
}

fn total(thread: Thread, slot: u32) -> vec4f {
    var sum = vec4f();
    for (var part = 0u; part < {{ "thread.subgroup_count" if subgroups else "LANES" }}; part++) {
        sum += contributions[slot * TOTALS_STRIDE + part];
    }
    return sum;
}
