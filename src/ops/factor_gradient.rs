//! The gradient of a LoRA factor.

use super::inputs::Inputs;
use super::{ALIGNMENT, RANK_ALIGNMENT};
use crate::device::{Features, handle_of};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::Tensor;
use uopsd_core::settings::KernelFamily::{Direct, Tiled};

/// Adds `low`ᵀ·`wide` to `gradient`, in place.
pub fn add_factor_gradient(engine: &Engine, gradient: &mut Tensor<2>, low: &Tensor<2>, wide: &Tensor<2>) -> Result<()> {
    let Some(choice) = engine.choose(&FactorGradient)? else {
        gradient.inplace(|sum| sum + low.clone().transpose().matmul(wide.clone()));
        return Ok(());
    };
    let ([rows, width], rank) = (wide.dims(), low.dims()[1]);
    let launch = Launch {
        shader: "factor_gradient",
        constants: Vec::new(),
        groups: rank / RANK_ALIGNMENT * (width / choice.variant.columns),
        buffers: [low, wide, gradient].map(handle_of).into(),
        params: params! { rows, quads: width / 4, rank_quads: rank / 4 },
        flops: 2 * rows * width * rank,
        bytes: 4 * (rows * (width + rank) + 2 * rank * width),
    };
    engine.launch(choice, launch)
}

#[derive(Debug)]
pub struct FactorGradient;

impl Kernel for FactorGradient {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [(Direct, 8), (Tiled, 256)].map(|(family, lanes)| Variant::new(family, lanes, RANK_ALIGNMENT, ALIGNMENT)).into()
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let (rows, width) = (inputs.count(139, |scale| 256 * scale), ALIGNMENT * inputs.count(3, |_| 32));
        let rank = RANK_ALIGNMENT * inputs.count(3, |_| 2);
        let [mut gradient, low, wide] =
            [[rank, width], [rows, rank], [rows, width]].map(|shape| inputs.tensor(shape, 1.0));
        Ok(Box::new(move |engine| {
            add_factor_gradient(engine, &mut gradient, &low, &wide)?;
            Ok(vec![gradient.clone()])
        }))
    }
}
