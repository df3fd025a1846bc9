// A divergence between a teacher's softmax p and a student's q, and its gradient, which replaces the student's logits.
// Each vocabulary entry has a term t: p·ln(p/q) forward, q·ln(q/p) in reverse, and for a mixture m = β·p + (1 − β)·q,
// β·p·ln(p/m) + (1 − β)·q·ln(q/m). With g = q·∂t/∂q under the cap and 0 above it:
//     loss = Σ min(t, cap)        gradient = weight·(g − q·Σg) / temperature
// Adding a multiple of q to g changes nothing, so `pull` is the g that is exactly 0 where p = q.
// With `top_k`, p and q are renormalised over the teacher's likeliest entries. A workgroup takes one row.

struct Params {
    first_group: u32,
    // Quads in a row, with its padding.
    quads: u32,
    vocabulary: u32,
    inverse_temperature: f32,
    cap: f32,
    beta: f32,
    top_k: u32,
}

var<storage, read_write> teacher: array<vec4f>;
var<storage, read_write> student: array<vec4f>;
var<storage, read_write> row_weights: array<f32>;
// For each row: the loss, the student's entropy, and the plain forward KL.
var<storage, read_write> measures: array<vec4f>;
// For each row: the teacher's three likeliest ids, then their probabilities.
var<storage, read_write> top_tokens: array<vec4f>;
#include "common/reduce.wgsl"
#include "common/softmax.wgsl"

// Logits or log-probabilities.
struct Pair {
    teacher: vec4f,
    student: vec4f,
}

struct Term {
    loss: vec4f,
    pull: vec4f,
}

// A lane's three largest logits, in order.
struct Podium {
    logits: vec4f,
    ids: vec4f,
}

fn teacher_at(row: u32, quad: u32) -> vec4f {
    return within(teacher[row * params.quads + quad], quad, params.vocabulary);
}

// Entries whose teacher's logit is under `floor` get no probability.
fn pair_at(row: u32, quad: u32, floor: f32, log_sums: vec2f) -> Pair {
    let logits = Pair(teacher_at(row, quad), student[row * params.quads + quad]);
    let is_kept = logits.teacher >= vec4f(floor);
    return Pair(
        select(vec4f(LOWEST), logits.teacher * params.inverse_temperature - log_sums.x, is_kept),
        select(vec4f(LOWEST), logits.student * params.inverse_temperature - log_sums.y, is_kept),
    );
}

fn log_sums_of(lane: u32, row: u32, floor: f32) -> vec2f {
    var teacher_mass = Mass(LOWEST, 0.0);
    var student_mass = Mass(LOWEST, 0.0);
    for (var quad = lane; quad < params.quads; quad += LANES) {
        let logits = pair_at(row, quad, floor, vec2f());
        teacher_mass = with_logits(teacher_mass, logits.teacher);
        student_mass = with_logits(student_mass, logits.student);
    }
    let teacher_log_sum = log_sum_exp(lane, teacher_mass);
    return vec2f(teacher_log_sum, log_sum_exp(lane, student_mass));
}

fn term_of(logs: Pair) -> Term {
    let p = exp(logs.teacher);
    let q = exp(logs.student);
#if reverse
    let loss = q * (logs.student - logs.teacher);
    let term = Term(loss, loss);
    let capped_pull = -q;
#elif mixture
    let peak = max(logs.teacher, logs.student);
    let log_m = peak + log(params.beta * exp(logs.teacher - peak) + (1.0 - params.beta) * exp(logs.student - peak));
    let pull = (1.0 - params.beta) * q * (logs.student - log_m);
    let term = Term(params.beta * p * (logs.teacher - log_m) + pull, pull);
    let capped_pull = vec4f();
#else
    let term = Term(p * (logs.teacher - logs.student), q - p);
    let capped_pull = q;
#endif
    let cap = vec4f(params.cap);
    return Term(select(term.loss, cap, term.loss > cap), select(term.pull, capped_pull, term.loss > cap));
}

fn with_entry(podium: Podium, logit: f32, id: f32) -> Podium {
    let is_beaten = vec4f(logit) > podium.logits;
    let moves_down = vec4f(logit) > vec4f(-LOWEST, podium.logits.x, podium.logits.y, podium.logits.z);
    return Podium(
        select(podium.logits, select(vec4f(logit), podium.logits.xxyz, moves_down), is_beaten),
        select(podium.ids, select(vec4f(id), podium.ids.xxyz, moves_down), is_beaten),
    );
}

// Merges the lanes' podiums. Of equal logits the lower id comes first.
fn best_of_all(lane: u32, own: Podium) -> Podium {
    var left = own;
    var best = Podium(vec4f(LOWEST), vec4f());
    for (var place = 0u; place < 3u; place++) {
        let logit = workgroup_max(lane, left.logits).x;
        let id = -workgroup_max(lane, vec4f(select(LOWEST, -left.ids.x, left.logits.x == logit))).x;
        best = with_entry(best, logit, id);
        if (left.ids.x == id) {
            left = Podium(left.logits.yzww, left.ids.yzww);
        }
    }
    return best;
}

#if top_k
// The teacher's k-th largest logit, found two bits at a time.
fn kth_largest(lane: u32, row: u32) -> f32 {
    var key = 0u;
    for (var unit = 0x40000000u; unit > 0u; unit >>= 2u) {
        var counts = vec4f();
        for (var quad = lane; quad < params.quads; quad += LANES) {
            let logits = teacher_at(row, quad);
  #for digit in range(1, 4)
            counts[{{ digit }}] += sum4(select(vec4f(), vec4f(1.0), logits >= vec4f(float_of(key + {{ digit }}u * unit))));
  #endfor
        }
        key += unit * u32(sum4(select(vec4f(), vec4f(1.0), workgroup_sum(lane, counts) >= vec4f(f32(params.top_k)))));
    }
    return float_of(key);
}
#endif

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let row = group_of(thread);
    let lane = thread.lane;
    // Above the padding's logits, and below all others.
    let no_floor = 0.5 * LOWEST;
    let whole_log_sums = log_sums_of(lane, row, no_floor);
#if top_k
    let floor = kth_largest(lane, row);
    let log_sums = log_sums_of(lane, row, floor);
#else
    let floor = no_floor;
    let log_sums = whole_log_sums;
#endif

    // The three measures, and Σg.
    var sums = vec4f();
    var podium = Podium(vec4f(LOWEST), vec4f());
    for (var quad = lane; quad < params.quads; quad += LANES) {
        let whole = pair_at(row, quad, no_floor, whole_log_sums);
        let term = term_of({{ "pair_at(row, quad, floor, log_sums)" if top_k else "whole" }});
        let entropy = -sum4(exp(whole.student) * whole.student);
        sums += vec4f(sum4(term.loss), entropy, sum4(exp(whole.teacher) * (whole.teacher - whole.student)), sum4(term.pull));
        if (max4(whole.teacher) > podium.logits.z) {
#for entry in range(4)
            podium = with_entry(podium, whole.teacher[{{ entry }}], f32(4u * quad + {{ entry }}u));
#endfor
        }
    }
    sums = workgroup_sum(lane, sums);
    let best = best_of_all(lane, podium);
    if (lane == 0u) {
        measures[row] = vec4f(sums.x, sums.y, sums.z, 0.0);
        top_tokens[2u * row] = best.ids;
        top_tokens[2u * row + 1u] = exp(best.logits);
    }

    let scale = row_weights[row] * params.inverse_temperature;
    for (var quad = lane; quad < params.quads; quad += LANES) {
        let logs = pair_at(row, quad, floor, log_sums);
        student[row * params.quads + quad] = scale * (term_of(logs).pull - sums.w * exp(logs.student));
    }
}
