//! The types that weights are written in, and how much rounding to them costs.

use half::{bf16, f16};
use std::ops::AddAssign;

pub use uopsd_core::reports::Precision;

/// Q8_0 stores this many entries as bytes, after one f16 scale.
pub const Q8_GROUP: usize = 32;

/// Never f16: tools then compute in it, and Qwen3's activations overflow it.
pub fn wider(precision: Precision) -> Option<Precision> {
    match precision {
        Precision::Q8_0 => Some(Precision::Bf16),
        Precision::Bf16 | Precision::F16 => Some(Precision::F32),
        Precision::Auto | Precision::F32 => None,
    }
}

pub fn size_in(precision: Precision, entries: usize) -> usize {
    match precision {
        Precision::Auto | Precision::F32 => 4 * entries,
        Precision::F16 | Precision::Bf16 => 2 * entries,
        Precision::Q8_0 => entries / Q8_GROUP * (2 + Q8_GROUP),
    }
}

/// Fills `out` with `values` in this type, and leaves in `values` what that took from each.
pub fn encode(precision: Precision, values: &mut [f32], out: &mut [u8]) {
    match precision {
        Precision::Auto | Precision::F32 => encode_each(values, out, |value| (value.to_le_bytes(), value)),
        Precision::F16 => encode_each(values, out, |value| {
            let rounded = f16::from_f32(value);
            (rounded.to_le_bytes(), rounded.to_f32())
        }),
        Precision::Bf16 => encode_each(values, out, |value| {
            let rounded = bf16::from_f32(value);
            (rounded.to_le_bytes(), rounded.to_f32())
        }),
        Precision::Q8_0 => {
            for (group, out) in values.chunks_mut(Q8_GROUP).zip(out.chunks_mut(2 + Q8_GROUP)) {
                let largest = group.iter().fold(0.0, |largest, value| value.abs().max(largest));
                let scale = f16::from_f32(largest / 127.0);
                out[..2].copy_from_slice(&scale.to_le_bytes());
                let scale = scale.to_f32();
                let inverse = if scale == 0.0 { 0.0 } else { scale.recip() };
                encode_each(group, &mut out[2..], |value| {
                    // Adding a half and truncating rounds, and unlike `round` needs no call on x86-64.
                    let code = (value * inverse + 0.5f32.copysign(value)).clamp(-127.0, 127.0) as i8;
                    (code.to_le_bytes(), scale * f32::from(code))
                });
            }
        }
    }
}

/// `round` gives a value's bytes, and the value that they stand for.
fn encode_each<const N: usize>(values: &mut [f32], out: &mut [u8], round: impl Fn(f32) -> ([u8; N], f32)) {
    for (value, out) in values.iter_mut().zip(out.as_chunks_mut().0) {
        let (bytes, rounded) = round(*value);
        *out = bytes;
        *value -= rounded;
    }
}

/// Sums of squares over the adapted matrices.
#[derive(Clone, Copy, Default)]
pub struct Drift {
    pub error: f64,
    pub change: f64,
}

impl Drift {
    pub fn share(self) -> Option<f64> {
        (self.change > 0.0).then(|| (self.error / self.change).sqrt())
    }
}

impl AddAssign for Drift {
    fn add_assign(&mut self, other: Self) {
        self.error += other.error;
        self.change += other.change;
    }
}

pub fn sum_of_squares(values: &[f32]) -> f64 {
    // Separate sums let the loop be vectorised.
    let (groups, rest) = values.as_chunks::<8>();
    let square = |value: f32| f64::from(value).powi(2);
    let sums = groups.iter().fold([0.0; 8], |sums, group| std::array::from_fn(|lane| sums[lane] + square(group[lane])));
    sums.into_iter().chain(rest.iter().copied().map(square)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn q8_0_is_a_scale_and_a_byte_for_each_entry() {
        let (mut values, mut out) = ([0.0; 2 * Q8_GROUP], [1; 68]);
        values[..3].copy_from_slice(&[-63.5, 1.0, 0.375]);
        encode(Precision::Q8_0, &mut values, &mut out);
        assert_eq!(out[..5], [0x00, 0x38, -127i8 as u8, 2, 1]);
        assert!(out[5..].iter().all(|&byte| byte == 0));
        assert_eq!(sum_of_squares(&values), 0.125 * 0.125);
    }
}
