//! The CPU's attention for a few queries, which reads the KV cache in place.

use super::exponentials::exponentiate;
use crate::ops::{ALIGNMENT, heads::Heads};
use pulp::{Arch, Simd, WithSimd};

/// One row's query heads that share a key and value head.
pub struct Group<'a> {
    pub heads: Heads,
    pub queries: &'a [f32],
    /// Each from the head's entries in the first slot on.
    pub keys_and_values: [&'a [f32]; 2],
    /// Of the tokens that the row attends to.
    pub slots: &'a [usize],
    pub out: &'a mut [f32],
}

impl Group<'_> {
    pub fn attend(self) {
        Arch::new().dispatch(self);
    }
}

impl WithSimd for Group<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Group { heads, queries, keys_and_values: [keys, values], slots, out } = self;
        let (width, stride, scale) = (heads.width(), heads.key_width(), heads.scale());
        let mut weights = vec![0.0; slots.len()];
        for (query, out) in queries.chunks(width).zip(out.chunks_mut(width)) {
            for (weight, slot) in weights.iter_mut().zip(slots) {
                let mut sum = simd.splat_f32s(0.0);
                for (&query, &key) in vectors::<S>(query).iter().zip(vectors::<S>(&keys[slot * stride..][..width])) {
                    sum = simd.mul_add_e_f32s(query, key, sum);
                }
                *weight = scale * simd.reduce_sum_f32s(sum);
            }
            let [_, total] = exponentiate(&mut weights);
            for (part, out) in out.as_chunks_mut::<ALIGNMENT>().0.iter_mut().enumerate() {
                let mut sums = [0.0; ALIGNMENT];
                for (&weight, slot) in weights.iter().zip(slots) {
                    let value = vectors::<S>(&values[slot * stride + part * ALIGNMENT..][..ALIGNMENT]);
                    for (sum, &value) in S::as_mut_simd_f32s(&mut sums).0.iter_mut().zip(value) {
                        *sum = simd.mul_add_e_f32s(simd.splat_f32s(weight), value, *sum);
                    }
                }
                *out = sums.map(|sum| sum / total);
            }
        }
    }
}

#[inline(always)]
fn vectors<S: Simd>(entries: &[f32]) -> &[S::f32s] {
    S::as_simd_f32s(entries).0
}
