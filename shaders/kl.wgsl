// The forward KL from a teacher's logits to a student's, with each vocabulary entry's term capped,
// and its gradient, which replaces the student's logits. With A the entries under the cap:
//     loss = Σ min(p·(ln p − ln q), cap)        gradient = weight·(p(A)·q − p·[v ∈ A]) / temperature
// A workgroup takes one row.

struct Params {
    first_group: u32,
    // Quads in a row, with its padding.
    quads: u32,
    vocabulary: u32,
    inverse_temperature: f32,
    cap: f32,
}

var<storage, read_write> teacher: array<vec4f>;
var<storage, read_write> student: array<vec4f>;
var<storage, read_write> row_weights: array<f32>;
var<storage, read_write> losses: array<f32>;
#include "common/reduce.wgsl"
#include "common/softmax.wgsl"

struct Logits {
    teacher: vec4f,
    student: vec4f,
}

fn logits_at(row: u32, quad: u32) -> Logits {
    let at = row * params.quads + quad;
    return Logits(
        within(teacher[at] * params.inverse_temperature, quad, params.vocabulary),
        within(student[at] * params.inverse_temperature, quad, params.vocabulary),
    );
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let row = group_of(thread);
    let quads = params.quads;
    let cap = vec4f(params.cap);

    var teacher_mass = Mass(LOWEST, 0.0);
    var student_mass = Mass(LOWEST, 0.0);
    for (var quad = thread.lane; quad < quads; quad += LANES) {
        let logits = logits_at(row, quad);
        teacher_mass = with_logits(teacher_mass, logits.teacher);
        student_mass = with_logits(student_mass, logits.student);
    }
    let teacher_log_sum = log_sum_exp(thread.lane, teacher_mass);
    let student_log_sum = log_sum_exp(thread.lane, student_mass);

    // The loss, and the teacher's mass on the capped entries.
    var sums = vec4f();
    for (var quad = thread.lane; quad < quads; quad += LANES) {
        let logits = logits_at(row, quad);
        let log_p = logits.teacher - teacher_log_sum;
        let p = exp(log_p);
        let terms = p * (log_p - (logits.student - student_log_sum));
        sums.x += sum4(select(terms, cap, terms > cap));
        sums.y += sum4(select(vec4f(), p, terms > cap));
    }
    sums = workgroup_sum(thread.lane, sums);
    if (thread.lane == 0u) {
        losses[row] = sums.x;
    }

    let scale = row_weights[row] * params.inverse_temperature;
    for (var quad = thread.lane; quad < quads; quad += LANES) {
        let logits = logits_at(row, quad);
        let log_p = logits.teacher - teacher_log_sum;
        let log_q = logits.student - student_log_sum;
        let p = exp(log_p);
        student[row * quads + quad] = scale * ((1.0 - sums.y) * exp(log_q) - select(p, vec4f(), p * (log_p - log_q) > cap));
    }
}
