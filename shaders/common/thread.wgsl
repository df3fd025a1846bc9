// Opens every shader. The grid is one-dimensional, and the launcher may split it into several
// dispatches, so a workgroup's number comes from `group_of` alone.
#if tile
enable f16;
enable wgpu_cooperative_matrix;
// naga takes a subgroup's own branch for a divergent one.
diagnostic(off, derivative_uniformity);
#endif

const LANES: u32 = {{ lanes }}u;
// Stands for minus infinity, which WGSL does not promise to keep.
const LOWEST: f32 = -1e30;

struct Thread {
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) lane: u32,
#if subgroups
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
    @builtin(num_subgroups) subgroup_count: u32,
#endif
}

fn group_of(thread: Thread) -> u32 {
    return params.first_group + thread.workgroup.x;
}

fn ceil_div(count: u32, size: u32) -> u32 {
    return (count + size - 1u) / size;
}

fn sum4(values: vec4f) -> f32 {
    return (values.x + values.y) + (values.z + values.w);
}

fn max4(values: vec4f) -> f32 {
    return max(max(values.x, values.y), max(values.z, values.w));
}

// The indices of the four entries of `quad`.
fn entries_of(quad: u32) -> vec4u {
    return vec4u(4u * quad) + vec4u(0u, 1u, 2u, 3u);
}
