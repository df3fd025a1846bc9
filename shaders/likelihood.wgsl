// The negative log-probability of each row's token, and its gradient, which replaces the logits:
//     loss = −ln q(token)        gradient = weight·(q − [v = token]) / temperature
// A workgroup takes one row.

struct Params {
    first_group: u32,
    // Quads in a row, with its padding.
    quads: u32,
    vocabulary: u32,
    inverse_temperature: f32,
}

var<storage, read_write> tokens: array<u32>;
var<storage, read_write> student: array<vec4f>;
var<storage, read_write> row_weights: array<f32>;
// For each row: the loss, and the entropy.
var<storage, read_write> measures: array<vec4f>;
#include "common/reduce.wgsl"
#include "common/softmax.wgsl"

fn logits_at(row: u32, quad: u32) -> vec4f {
    return within(student[row * params.quads + quad] * params.inverse_temperature, quad, params.vocabulary);
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let row = group_of(thread);
    var mass = Mass(LOWEST, 0.0);
    for (var quad = thread.lane; quad < params.quads; quad += LANES) {
        mass = with_logits(mass, logits_at(row, quad));
    }
    let log_sum = log_sum_exp(thread.lane, mass);

    let scale = row_weights[row] * params.inverse_temperature;
    var sums = vec4f();
    for (var quad = thread.lane; quad < params.quads; quad += LANES) {
        let log_q = logits_at(row, quad) - log_sum;
        let q = exp(log_q);
        let is_token = select(vec4f(), vec4f(1.0), entries_of(quad) == vec4u(tokens[row]));
        sums -= vec4f(sum4(is_token * log_q), sum4(q * log_q), 0.0, 0.0);
        student[row * params.quads + quad] = scale * (q - is_token);
    }
    sums = workgroup_sum(thread.lane, sums);
    if (thread.lane == 0u) {
        measures[row] = sums;
    }
}
