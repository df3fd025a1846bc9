//! The ops of the decoder, the loss and the sampler. Each exists twice: as plain Burn tensor code, which is the
//! oracle and most of the CPU device, and as a shader launch. Plain forms get their gradients from Burn's autodiff.
//!
//! Tensors are f32 with a row for each token. Every width is a multiple of [`ALIGNMENT`].

pub mod activate;
pub mod attention;
pub mod bandwidth;
pub mod cache;
pub mod draw;
pub mod factor_gradient;
pub mod gather;
pub mod head;
pub mod heads;
mod host;
mod inputs;
pub mod kl;
pub mod likelihood;
pub mod linear;
mod narrow;
pub mod paged_attention;
mod plain;
pub mod rope;
pub mod weight;

use crate::kernel::Kernel;
use heads::Heads;
use uopsd_core::settings::WeightFormat;

pub const ALIGNMENT: usize = 32;
/// LoRA ranks are padded to a multiple of this.
pub const RANK_ALIGNMENT: usize = 16;

/// Every kernel in every regime, for a model with these heads.
pub fn kernels(heads: Heads) -> Vec<Box<dyn Kernel>> {
    let mut kernels: Vec<Box<dyn Kernel>> = Vec::new();
    for format in [WeightFormat::Bf16, WeightFormat::Int8] {
        kernels.extend(linear::Linear::regimes(format).map(|kernel| Box::new(kernel) as _));
        kernels.push(Box::new(gather::Gather { format: Some(format) }));
    }
    kernels.extend(activate::Activate::regimes().map(|kernel| Box::new(kernel) as _));
    kernels.extend(kl::Kl::regimes().map(|kernel| Box::new(kernel) as _));
    kernels
        .extend(cache::CacheFormat::ALL.map(|format| Box::new(paged_attention::PagedAttention { heads, format }) as _));
    for normed in [false, true] {
        kernels.push(Box::new(rope::Rope { heads, normed }));
    }
    kernels.extend::<[Box<dyn Kernel>; 9]>([
        Box::new(gather::Gather { format: None }),
        Box::new(activate::NormBackward),
        Box::new(activate::SwigluBackward),
        Box::new(factor_gradient::FactorGradient),
        Box::new(attention::Attention { heads }),
        Box::new(attention::AttentionBackward { heads }),
        Box::new(likelihood::CrossEntropy),
        Box::new(draw::Draw),
        Box::new(bandwidth::Stream),
    ]);
    kernels
}
