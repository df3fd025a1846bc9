// Draws one token for each row: temperature, top-k, top-p, then the inverse of the cumulative
// distribution in id order. A workgroup takes one row.
//
// Both filters are a floor under the logits. The k-th largest of the lanes' maxima is at most the k-th
// largest logit, so usually only a short list above it matters, and each entry is tried as the floor.
// Otherwise the floor is found bit by bit over the whole row.

struct Params {
    first_group: u32,
    // Quads in a row, with its padding.
    quads: u32,
    // The log-probability is over the whole head, but only ids that the tokenizer has are drawn.
    vocabulary: u32,
    drawable: u32,
    inverse_temperature: f32,
    top_k: u32,
    top_p: f32,
}

var<storage, read_write> logits: array<vec4f>;
// For each row: a uniform number in [0, 1); and the token if it is given, or else -1, or GREEDY.
var<storage, read_write> picks: array<vec2f>;
// For each row: the token and its log-probability.
var<storage, read_write> drawn: array<vec2f>;
#include "common/reduce.wgsl"
#include "common/softmax.wgsl"

const GREEDY: f32 = -2.0;
const LIST: u32 = 512u;

var<workgroup> by_lane: array<f32, LANES>;
var<workgroup> found_count: atomic<u32>;
var<workgroup> found: array<u32, LIST>;
var<workgroup> list_ids: array<u32, LIST>;
var<workgroup> list_logits: array<f32, LIST>;

// What the filters choose from: the short list, or else the whole row.
struct Candidates {
    row_at: u32,
    is_listed: bool,
    count: u32,
    peak: f32,
}

fn drawable_quad(row_at: u32, quad: u32) -> vec4f {
    return within(logits[row_at + quad], quad, params.drawable);
}

fn candidate_quad(candidates: Candidates, quad: u32) -> vec4f {
    if (!candidates.is_listed) {
        return drawable_quad(candidates.row_at, quad);
    }
    let at = entries_of(quad);
    return within(vec4f(list_logits[at.x], list_logits[at.y], list_logits[at.z], list_logits[at.w]), quad, candidates.count);
}

fn masses(candidates: Candidates, values: vec4f, floor: f32) -> vec4f {
    return select(vec4f(), exp((values - candidates.peak) * params.inverse_temperature), values >= vec4f(floor));
}

fn narrow(lane: u32, row_at: u32, lane_peak: f32) -> Candidates {
    by_lane[lane] = lane_peak;
    if (lane == 0u) {
        atomicStore(&found_count, 0u);
    }
    // Its barriers also publish the lanes' peaks and the count.
    let peak = workgroup_max(lane, vec4f(lane_peak)).x;
    if (params.top_k > LANES) {
        return Candidates(row_at, false, params.drawable, peak);
    }
    var rank = 0u;
    for (var other = 0u; other < LANES; other++) {
        rank += u32(by_lane[other] >= lane_peak);
    }
    let bound = workgroup_max(lane, vec4f(select(LOWEST, lane_peak, rank >= params.top_k))).x;
    for (var quad = lane; quad < params.quads && lane_peak >= bound; quad += LANES) {
        let values = drawable_quad(row_at, quad);
#for i in range(4)
        if (values[{{ i }}] >= bound && values[{{ i }}] > LOWEST) {
            found[min(atomicAdd(&found_count, 1u), LIST - 1u)] = 4u * quad + {{ i }}u;
        }
#endfor
    }
    // The list is complete.
    workgroupBarrier();
    let count = atomicLoad(&found_count);
    let is_listed = count <= LIST;
    // Sorted by id, so that the order in which lanes found them changes nothing.
    for (var entry = lane; entry < count && is_listed; entry += LANES) {
        let id = found[entry];
        var place = 0u;
        for (var other = 0u; other < count; other++) {
            place += u32(found[other] < id);
        }
        list_ids[place] = id;
        list_logits[place] = logits[row_at + id / 4u][id % 4u];
    }
    // The list is sorted.
    workgroupBarrier();
    return Candidates(row_at, is_listed, select(params.drawable, count, is_listed), peak);
}

// How many candidates reach `floor`, and their mass, in every `stride`-th quad from `first`.
fn tally_part(candidates: Candidates, floor: f32, first: u32, stride: u32) -> vec4f {
    var sums = vec4f();
    for (var quad = first; quad < ceil_div(candidates.count, 4u); quad += stride) {
        let values = candidate_quad(candidates, quad);
        sums.x += sum4(select(vec4f(), vec4f(1.0), values >= vec4f(floor)));
        sums.y += sum4(masses(candidates, values, floor));
    }
    return sums;
}

fn tally(lane: u32, candidates: Candidates, floor: f32) -> vec2f {
    return workgroup_sum(lane, tally_part(candidates, floor, lane, LANES)).xy;
}

// The highest floor whose tally still reaches `least`.
fn highest_floor(lane: u32, candidates: Candidates, least: vec2f) -> f32 {
    if (candidates.is_listed) {
        var best = LOWEST;
        for (var entry = lane; entry < candidates.count; entry += LANES) {
            let reached = tally_part(candidates, list_logits[entry], 0u, 1u);
            best = max(best, select(LOWEST, list_logits[entry], reached.x >= least.x && reached.y >= least.y));
        }
        return workgroup_max(lane, vec4f(best)).x;
    }
    var key = 0u;
    for (var bit = 0x80000000u; bit > 0u; bit >>= 1u) {
        let reached = tally(lane, candidates, float_of(key | bit));
        key |= select(0u, bit, reached.x >= least.x && reached.y >= least.y);
    }
    return float_of(key);
}

// The index of the candidate at which the cumulative mass passes `uniform_number` of the whole; in lane 0 only.
fn pick(lane: u32, candidates: Candidates, floor: f32, uniform_number: f32) -> u32 {
    let quads = ceil_div(candidates.count, 4u);
    let run = ceil_div(quads, LANES);
    var mass = 0.0;
    for (var quad = lane * run; quad < min((lane + 1u) * run, quads); quad++) {
        mass += sum4(masses(candidates, candidate_quad(candidates, quad), floor));
    }
    by_lane[lane] = mass;
    // Its barriers also publish each lane's mass.
    var left = uniform_number * workgroup_sum(lane, vec4f(mass)).x;
    if (lane != 0u) {
        return 0u;
    }
    // Rounding may leave a little over; then the last candidate with any mass is taken.
    var chosen_run = 0u;
    var left_in_run = left;
    for (var other = 0u; other < LANES && left >= 0.0; other++) {
        if (by_lane[other] > 0.0) {
            chosen_run = other;
            left_in_run = left;
            left -= by_lane[other];
        }
    }
    var chosen = 0u;
    for (var quad = chosen_run * run; quad < min((chosen_run + 1u) * run, quads) && left_in_run >= 0.0; quad++) {
        let quad_masses = masses(candidates, candidate_quad(candidates, quad), floor);
#for i in range(4)
        if (left_in_run >= 0.0 && quad_masses[{{ i }}] > 0.0) {
            chosen = 4u * quad + {{ i }}u;
            left_in_run -= quad_masses[{{ i }}];
        }
#endfor
    }
    return chosen;
}

@compute @workgroup_size(LANES)
fn main(thread: Thread) {
    let lane = thread.lane;
    let row = group_of(thread);
    let quads = params.quads;
    let row_at = row * quads;

    var mass = Mass(LOWEST, 0.0);
    var lane_peak = LOWEST;
    for (var quad = lane; quad < quads; quad += LANES) {
        let values = logits[row_at + quad];
        mass = with_logits(mass, within(values, quad, params.vocabulary));
        lane_peak = max(lane_peak, max4(within(values, quad, params.drawable)));
    }
    let log_sum = log_sum_exp(lane, mass);
    let candidates = narrow(lane, row_at, lane_peak);

    var floor = LOWEST;
    if (params.top_k < candidates.count) {
        floor = highest_floor(lane, candidates, vec2f(f32(params.top_k), 0.0));
    }
    if (params.top_p < 1.0) {
        let needed = params.top_p * tally(lane, candidates, floor).y;
        floor = max(floor, highest_floor(lane, candidates, vec2f(1.0, needed)));
    }
    let wanted = picks[row];
    var token = pick(lane, candidates, select(floor, candidates.peak, wanted.y == GREEDY), wanted.x);
    if (lane == 0u) {
        // With logits that are not numbers the list is empty; the log-probability then tells.
        if (candidates.is_listed && candidates.count > 0u) {
            token = list_ids[token];
        }
        if (wanted.y >= 0.0) {
            token = u32(wanted.y);
        }
        drawn[row] = vec2f(f32(token), logits[row_at + token / 4u][token % 4u] - log_sum);
    }
}
