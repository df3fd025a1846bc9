// Reads a buffer once, to measure the memory's bandwidth. A lane sums `run` quads, a workgroup apart.

struct Params {
    first_group: u32,
}

var<storage, read_write> source: array<vec4f>;
var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let first = group_of(thread) * LANES * {{ run }}u + thread.lane;
    var sum = vec4f();
#for i in range(run)
    sum += source[first + {{ i }}u * LANES];
#endfor
    sums[group_of(thread) * LANES + thread.lane] = sum4(sum);
}
