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
    [peak, reduced(values, 0.0, |left, right| left + right)]
}

pub fn log_softmax(logits: &[f32]) -> Vec<f32> {
    Arch::new().dispatch(
        #[inline(always)]
        || {
            let mut out = logits.to_vec();
            let [peak, total] = exponentiate(&mut out);
            let log_total = total.ln();
            out.iter_mut().zip(logits).for_each(|(out, logit)| *out = logit - peak - log_total);
            out
        },
    )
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
