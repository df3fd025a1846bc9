//! What the plain forms share.

use burn::tensor::{Device, Int, Tensor};
use rayon::prelude::*;
use std::ops::Range;

/// Entries that stay in a core's cache through a chain of elementwise ops.
const CHUNK_ENTRIES: usize = 1 << 15;

/// Some of a batch's rows.
pub struct Rows(pub Range<usize>);

impl Rows {
    /// Burn's CPU backend runs an elementwise op on one thread, so plain forms work on such chunks in parallel.
    pub fn chunks_of(tensor: &Tensor<2>) -> Vec<Self> {
        let [rows, width] = tensor.dims();
        let step = (CHUNK_ENTRIES / width).max(1);
        (0..rows).step_by(step).map(|first| Self(first..rows.min(first + step))).collect()
    }

    pub fn of(&self, tensor: &Tensor<2>) -> Tensor<2> {
        tensor.clone().slice(self.0.clone())
    }
}

/// What `work` makes of each of `parts`, end to end.
pub fn joined(parts: Vec<Rows>, work: impl Fn(Rows) -> Tensor<2> + Send + Sync) -> Tensor<2> {
    let mut results: Vec<Tensor<2>> = parts.into_par_iter().map(work).collect();
    if results.len() == 1 { results.remove(0) } else { Tensor::cat(results, 0) }
}

/// The gradient of a plain form's input, given that of its output.
pub fn gradient_through(
    x: Tensor<2>,
    out_gradient: Tensor<2>,
    plain: impl FnOnce(Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let x = x.autodiff().require_grad();
    let gradients = (plain(x.clone()) * out_gradient.autodiff()).sum().backward();
    x.grad(&gradients).expect("the output depends on the input")
}

/// A constant as `like` needs it: under autodiff if that is.
pub fn alongside<const D: usize>(like: &Tensor<2>, constant: Tensor<D>) -> Tensor<D> {
    if like.is_autodiff() { constant.autodiff() } else { constant }
}

pub fn host_indices(indices: impl IntoIterator<Item = usize>) -> Tensor<1, Int> {
    let indices: Vec<i32> = indices.into_iter().map(|index| index as i32).collect();
    Tensor::from_data(&indices[..], &Device::flex())
}
