// The log of a softmax's denominator, in one pass. Needs common/reduce.wgsl.

// A lane's largest logit so far, and its sum of exp(logit − peak).
struct Mass {
    peak: f32,
    sum: f32,
}

fn with_logits(mass: Mass, logits: vec4f) -> Mass {
    let peak = max(mass.peak, max4(logits));
    return Mass(peak, mass.sum * exp(mass.peak - peak) + sum4(exp(logits - peak)));
}

fn log_sum_exp(lane: u32, mass: Mass) -> f32 {
    let peak = workgroup_max(lane, vec4f(mass.peak)).x;
    return peak + log(workgroup_sum(lane, vec4f(mass.sum * exp(mass.peak - peak))).x);
}

// Quad `quad` of a row's logits, with those from `count` on given no probability.
fn within(logits: vec4f, quad: u32, count: u32) -> vec4f {
    return select(vec4f(LOWEST), logits, entries_of(quad) < vec4u(count));
}

// Keys order as the floats that they stand for, so a cut-off among logits can be found bit by bit.
fn float_of(key: u32) -> f32 {
    return bitcast<f32>(select(~key, key & 0x7fffffffu, key >= 0x80000000u));
}
