// The gradient of RMSNorm's input, plus the gradient that bypasses it. A workgroup takes one row.

struct Params {
    first_group: u32,
    quads: u32,
    mean_weight: f32,
    epsilon: f32,
    has_bypass: u32,
}

var<storage, read_write> x: array<vec4f>;
var<storage, read_write> gain: array<vec4f>;
var<storage, read_write> out_gradient: array<vec4f>;
var<storage, read_write> bypass: array<vec4f>;
var<storage, read_write> x_gradient: array<vec4f>;
#include "common/reduce.wgsl"

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let quads = params.quads;
    let row = group_of(thread) * quads;
    var sums = vec4f();
    for (var quad = thread.lane; quad < quads; quad += LANES) {
        let values = x[row + quad];
        sums.x += dot(values, values);
        sums.y += dot(values, gain[quad] * out_gradient[row + quad]);
    }
    let means = workgroup_sum(thread.lane, sums) * params.mean_weight;
    let inverse_rms = inverseSqrt(means.x + params.epsilon);
    let along_x = means.y * inverse_rms * inverse_rms;
    for (var quad = thread.lane; quad < quads; quad += LANES) {
        var gradient = (gain[quad] * out_gradient[row + quad] - x[row + quad] * along_x) * inverse_rms;
        if (params.has_bypass != 0u) {
            gradient += bypass[row + quad];
        }
        x_gradient[row + quad] = gradient;
    }
}
