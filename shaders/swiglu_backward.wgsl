// The gradient of silu(gate)·up for gate and up, which lie side by side in a row. A lane takes one quad.

struct Params {
    first_group: u32,
    rows: u32,
    quads: u32,
}

var<storage, read_write> x: array<vec4f>;
var<storage, read_write> out_gradient: array<vec4f>;
var<storage, read_write> x_gradient: array<vec4f>;

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let index = group_of(thread) * LANES + thread.lane;
    if (index >= params.rows * params.quads) {
        return;
    }
    let gate_at = index + index / params.quads * params.quads;
    let up_at = gate_at + params.quads;
    let gate = x[gate_at];
    let sigmoid = 1.0 / (1.0 + exp(min(-gate, vec4f(80.0))));
    let gradient = out_gradient[index] * sigmoid;
    x_gradient[gate_at] = gradient * x[up_at] * (1.0 + gate * (1.0 - sigmoid));
    x_gradient[up_at] = gradient * gate;
}
