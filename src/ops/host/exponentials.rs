//! The CPU's ops that are mostly exponentials. The C library's takes one number at a time.

use pulp::Arch;
use std::f32::consts::LOG2_E;

/// Sums and maxima are taken in this many lanes.
const LANES: usize = 16;

/// Subtracts the largest from each, and takes its exponential. Returns that largest, and the sum of the results.
#[inline(always)]
pub fn exponentiate(values: &mut [f32]) -> [f32; 2] {
    let peak = reduced(values, f32::MIN, |left, right| if right > left { right } else { left });
    values.iter_mut().for_each(|value| *value = exp(*value - peak));
    [peak, sum(values)]
}

/// The softmax of `logits` times `scale`, and its logarithm.
#[inline(always)]
fn softmax(logits: &[f32], scale: f32) -> [Vec<f32>; 2] {
    let mut logs = Vec::from_iter(logits.iter().map(|logit| logit * scale));
    let mut shares = logs.clone();
    let [peak, total] = exponentiate(&mut shares);
    let (log_total, inverse) = (total.ln(), total.recip());
    logs.iter_mut().for_each(|log| *log = *log - peak - log_total);
    shares.iter_mut().for_each(|share| *share *= inverse);
    [shares, logs]
}

/// One row of the default loss, as shaders/kl.wgsl defines it. Returns its loss, entropy and uncapped KL.
pub fn forward_kl(logits: [&[f32]; 2], temperature: f32, cap: f32, weight: f32, gradient: &mut [f32]) -> [f32; 3] {
    Arch::new().dispatch(
        #[inline(always)]
        || {
            let [p, mut terms] = softmax(logits[0], temperature.recip());
            let [q, mut log_q] = softmax(logits[1], temperature.recip());
            let gradient = &mut gradient[..p.len()];
            for ((pull, term), ((p, q), log_q)) in
                gradient.iter_mut().zip(&mut terms).zip(p.iter().zip(&q).zip(&mut log_q))
            {
                *term = p * (*term - *log_q);
                *pull = if *term > cap { *q } else { q - p };
                *log_q *= q;
            }
            let (pulls, kl, scale) = (sum(gradient), sum(&terms), weight / temperature);
            gradient.iter_mut().zip(&q).for_each(|(pull, q)| *pull = scale * (*pull - q * pulls));
            terms.iter_mut().for_each(|term| *term = if *term > cap { cap } else { *term });
            [sum(&terms), -sum(&log_q), kl]
        },
    )
}

pub fn log_softmax(logits: &[f32]) -> Vec<f32> {
    let [_, logs] = Arch::new().dispatch(
        #[inline(always)]
        || softmax(logits, 1.0),
    );
    logs
}

/// `row` has gate and up side by side.
pub fn swiglu(row: &[f32], out: &mut [f32]) {
    let (gates, ups) = row.split_at(out.len());
    Arch::new().dispatch(
        #[inline(always)]
        || {
            for (out, (gate, up)) in out.iter_mut().zip(gates.iter().zip(ups)) {
                *out = gate / (1.0 + exp(-gate)) * up;
            }
        },
    );
}

#[inline(always)]
fn sum(values: &[f32]) -> f32 {
    reduced(values, 0.0, |left, right| left + right)
}

#[inline(always)]
fn reduced(values: &[f32], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let ((whole, rest), mut lanes) = (values.as_chunks::<LANES>(), [start; LANES]);
    for chunk in whole {
        (0..LANES).for_each(|lane| lanes[lane] = join(lanes[lane], chunk[lane]));
    }
    lanes.iter().chain(rest).copied().fold(start, join)
}

/// 2ⁿ·eʳ with r within ±ln 2 / 2, where six terms of the series are enough. It has no branch, so loops over it vectorise.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this rounds to an integer, which is then in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    // ln 2, as a part whose multiples are exact and the rest.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = x.clamp(-88.0, 88.0);
    let rounded = x * LOG2_E + ROUNDER;
    let (n, power) = (rounded - ROUNDER, f32::from_bits(rounded.to_bits().wrapping_add(127) << 23));
    let r = x - n * LN_2[0] - n * LN_2[1];
    power * [120.0, 24.0, 6.0, 2.0, 1.0, 1.0].iter().fold(1.0 / 720.0, |sum, factorial| sum * r + 1.0 / factorial)
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_is_within_rounding_and_keeps_what_is_no_number() {
        for x in (-8700..=8800).map(|hundredths| hundredths as f32 / 100.0) {
            assert!((f64::from(super::exp(x)) / f64::from(x).exp() - 1.0).abs() < 5e-7, "{x}");
        }
        assert_eq!(super::exp(f32::NEG_INFINITY), 0.0);
        assert!(super::exp(f32::NAN).is_nan());
    }
}
