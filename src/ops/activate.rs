//! What comes before a linear layer: RMSNorm or SwiGLU, fused with LoRA's first product. And their gradients.

use super::host::exponentials::swiglu;
use super::inputs::Inputs;
use super::plain::{Rows, alongside, gradient_through, joined};
use super::{ALIGNMENT, RANK_ALIGNMENT};
use crate::device::{Features, HostView, handle_of, host_tensor};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::{Tensor, activation::silu};
use cubecl::server::Handle;
use half::f16;
use rayon::prelude::*;
use uopsd_core::settings::KernelFamily::{Direct, Subgroup};

pub struct Norm {
    /// One row.
    pub gain: Tensor<2>,
    /// Without padding.
    pub width: usize,
    pub epsilon: f32,
}

#[derive(Clone, Copy)]
pub enum Activation<'a> {
    Identity,
    Norm(&'a Norm),
    /// Of gate and up, side by side.
    Swiglu,
}

/// A linear layer's input, and its product with a LoRA factor.
pub struct Operand {
    pub values: Tensor<2>,
    pub low: Option<Tensor<2>>,
    /// Where tensor cores will take the values.
    pub halves: Option<Halves>,
}

/// Rows as f16, each multiplied by a power of two that takes it into range.
#[derive(Clone)]
pub struct Halves {
    pub(super) entries: Handle,
    pub(super) row_scales: Handle,
}

impl From<Tensor<2>> for Operand {
    fn from(values: Tensor<2>) -> Self {
        Self { values, low: None, halves: None }
    }
}

impl Halves {
    pub(super) fn of(engine: &Engine, x: &Tensor<2>) -> Result<Self> {
        Ok(activate(engine, Activation::Identity, x, None, true)?.halves.expect("a GPU makes them"))
    }

    /// What they stand for, to check them.
    fn widened(&self, engine: &Engine, shape: [usize; 2]) -> Result<Tensor<2>> {
        let (entries, scales): (Vec<f16>, Vec<f32>) =
            (engine.gpu().read(&self.entries)?, engine.gpu().read(&self.row_scales)?);
        let values = entries.iter().enumerate().map(|(at, entry)| entry.to_f32() / scales[at / shape[1]]);
        Ok(engine.device().upload(values.collect(), shape))
    }
}

/// `factor` has a row for each rank. `halved` asks a GPU for the values as [`Halves`] too.
pub fn activate(
    engine: &Engine,
    activation: Activation,
    x: &Tensor<2>,
    factor: Option<&Tensor<2>>,
    halved: bool,
) -> Result<Operand> {
    let kind = activation.kind();
    if kind == Kind::Identity && factor.is_none() && !halved {
        return Ok(x.clone().into());
    }
    let [rows, x_width] = x.dims();
    let Some(choice) = engine.choose(&Activate::for_shape(kind, factor.is_some(), rows))? else {
        let values = match kind {
            Kind::Identity => x.clone(),
            Kind::Swiglu if !engine.is_plain() => swiglu_on_host(x),
            _ => joined(Rows::chunks_of(x), |rows| plain(activation, rows.of(x))),
        };
        return Ok(Operand {
            low: factor.map(|factor| values.clone().matmul(factor.clone().transpose())),
            ..values.into()
        });
    };

    let width = if kind == Kind::Swiglu { x_width / 2 } else { x_width };
    let rank = factor.map_or(0, |factor| factor.dims()[0]);
    let norm = if let Activation::Norm(norm) = activation { Some(norm) } else { None };
    let values = (kind != Kind::Identity).then(|| engine.output([rows, width]));
    let low = factor.map(|_| engine.output([rows, rank]));
    let halves = halved.then(|| Halves {
        entries: engine.scratch(2 * rows * width),
        row_scales: engine.scratch(4 * rows.next_multiple_of(4)),
    });
    let outputs = halves.iter().flat_map(|halves| [halves.entries.clone(), halves.row_scales.clone()]);
    let buffers = [Some(x), norm.map(|norm| &norm.gain), values.as_ref(), factor, low.as_ref()];
    let [mean_weight, epsilon] = norm.map_or([0.0; 2], Norm::params);
    let launch = Launch {
        shader: "activate",
        constants: vec![
            ("norm", norm.is_some().into()),
            ("swiglu", (kind == Kind::Swiglu).into()),
            ("adapted", (rank > 0).into()),
            ("halved", halved.into()),
        ],
        groups: rows.div_ceil(choice.variant.rows) * (rank / RANK_ALIGNMENT).max(1),
        buffers: buffers.into_iter().flatten().map(handle_of).chain(outputs).collect(),
        params: params! { rows, quads: width / 4, rank_quads: rank / 4, mean_weight, epsilon },
        flops: 2 * rows * width * rank,
        bytes: 4 * (rows * (x_width + width) + rank * width),
    };
    engine.launch(choice, launch)?;
    Ok(Operand { values: values.unwrap_or_else(|| x.clone()), low, halves })
}

fn plain(activation: Activation, x: Tensor<2>) -> Tensor<2> {
    match activation {
        Activation::Identity => x,
        Activation::Norm(norm) => rms_normalised(x.clone(), norm) * alongside(&x, norm.gain.clone()),
        Activation::Swiglu => {
            let width = x.dims()[1] / 2;
            silu(x.clone().narrow(1, 0, width)) * x.narrow(1, width, width)
        }
    }
}

fn swiglu_on_host(x: &Tensor<2>) -> Tensor<2> {
    let [rows, width] = x.dims();
    let mut out = vec![0.0; rows * width / 2];
    HostView::of(x)
        .par_chunks(width)
        .zip(out.par_chunks_mut(width / 2))
        .with_min_len(8)
        .for_each(|(row, out)| swiglu(row, out));
    host_tensor(out, [rows, width / 2])
}

fn plain_backward(activation: Activation, x: &Tensor<2>, out_gradient: &Tensor<2>) -> Tensor<2> {
    joined(Rows::chunks_of(x), |rows| gradient_through(rows.of(x), rows.of(out_gradient), |x| plain(activation, x)))
}

/// Over the last dimension, without the gain.
pub(super) fn rms_normalised<const D: usize>(x: Tensor<D>, norm: &Norm) -> Tensor<D> {
    let mean_square = (x.clone() * x.clone()).sum_dim(D - 1) / norm.width as f32;
    x * (mean_square + norm.epsilon).sqrt().recip()
}

/// The gradient of RMSNorm's input `x`, plus the gradient that bypasses it on the residual stream.
pub fn norm_backward(
    engine: &Engine,
    norm: &Norm,
    x: &Tensor<2>,
    out_gradient: &Tensor<2>,
    bypass: Option<&Tensor<2>>,
) -> Result<Tensor<2>> {
    let Some(choice) = engine.choose(&NormBackward)? else {
        let gradient = plain_backward(Activation::Norm(norm), x, out_gradient);
        return Ok(bypass.into_iter().fold(gradient, |sum, term| sum + term.clone()));
    };
    let ([rows, width], [mean_weight, epsilon]) = (x.dims(), norm.params());
    let gradient = engine.output([rows, width]);
    let launch = Launch {
        shader: "norm_backward",
        constants: Vec::new(),
        groups: rows,
        buffers: [x, &norm.gain, out_gradient, bypass.unwrap_or(x), &gradient].map(handle_of).into(),
        params: params! { quads: width / 4, mean_weight, epsilon, has_bypass: bypass.is_some() },
        flops: 0,
        bytes: 16 * rows * width,
    };
    engine.launch(choice, launch)?;
    Ok(gradient)
}

pub fn swiglu_backward(engine: &Engine, x: &Tensor<2>, out_gradient: &Tensor<2>) -> Result<Tensor<2>> {
    let Some(choice) = engine.choose(&SwigluBackward)? else {
        return Ok(plain_backward(Activation::Swiglu, x, out_gradient));
    };
    let ([rows, width], gradient) = (out_gradient.dims(), engine.output(x.dims()));
    let launch = Launch {
        shader: "swiglu_backward",
        constants: Vec::new(),
        groups: (rows * width / 4).div_ceil(choice.variant.lanes),
        buffers: [x, out_gradient, &gradient].map(handle_of).into(),
        params: params! { rows, quads: width / 4 },
        flops: 0,
        bytes: 20 * rows * width,
    };
    engine.launch(choice, launch)?;
    Ok(gradient)
}

impl Norm {
    /// A shader's `mean_weight` and `epsilon`.
    pub(super) fn params(&self) -> [f32; 2] {
        [1.0 / self.width as f32, self.epsilon]
    }

    pub(super) fn random(inputs: &mut Inputs, shape: [usize; 2]) -> Self {
        Self { gain: inputs.tensor(shape, 2.0), width: shape[1] - 2, epsilon: 1e-6 }
    }
}

impl Activation<'_> {
    fn kind(self) -> Kind {
        match self {
            Self::Identity => Kind::Identity,
            Self::Norm(_) => Kind::Norm,
            Self::Swiglu => Kind::Swiglu,
        }
    }
}

/// Up to here a GPU is better filled with one row to a workgroup.
const FEW_ROWS: usize = 64;
/// With an adapter, a tile of eight rows would be mostly padding up to here.
const FEWEST_ROWS: usize = 8;
const MANY_ROWS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Identity,
    Norm,
    Swiglu,
}

#[derive(Debug)]
pub struct Activate {
    kind: Kind,
    adapted: bool,
    /// `FEWEST_ROWS`, `FEW_ROWS` or `MANY_ROWS`.
    rows: usize,
}

impl Activate {
    fn for_shape(kind: Kind, adapted: bool, rows: usize) -> Self {
        let class = Self::classes(adapted).iter().find(|&&class| rows <= class);
        Self { kind, adapted, rows: class.copied().unwrap_or(MANY_ROWS) }
    }

    fn classes(adapted: bool) -> &'static [usize] {
        if adapted { &[FEWEST_ROWS, FEW_ROWS, MANY_ROWS] } else { &[FEW_ROWS, MANY_ROWS] }
    }

    pub fn regimes() -> impl Iterator<Item = Self> {
        let kinds = [
            (Kind::Identity, true),
            (Kind::Identity, false),
            (Kind::Norm, true),
            (Kind::Norm, false),
            (Kind::Swiglu, true),
            (Kind::Swiglu, false),
        ];
        kinds
            .into_iter()
            .flat_map(|(kind, adapted)| Self::classes(adapted).iter().map(move |&rows| Self { kind, adapted, rows }))
    }
}

impl Kernel for Activate {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        let variant = |family, lanes, rows| Variant::new(family, lanes, rows, RANK_ALIGNMENT);
        match (self.adapted, self.rows) {
            (false, _) => vec![variant(Direct, 8, 1), variant(Direct, 64, 1), variant(Subgroup, 128, 1)],
            (true, FEWEST_ROWS) => vec![variant(Direct, 8, 2), variant(Direct, 64, 1), variant(Subgroup, 256, 1)],
            (true, FEW_ROWS) => vec![variant(Direct, 8, 8), variant(Direct, 64, 1), variant(Subgroup, 256, 1)],
            (true, _) => {
                vec![variant(Direct, 8, 8), variant(Direct, 32, 4), variant(Subgroup, 64, 4), variant(Subgroup, 32, 8)]
            }
        }
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let rows = match self.rows {
            FEWEST_ROWS => inputs.count(7, |_| 4),
            FEW_ROWS => usize::from(self.adapted) * FEWEST_ROWS + inputs.count(19, |_| 24),
            _ => FEW_ROWS + inputs.count(19, |scale| 128 * scale),
        };
        let width = ALIGNMENT * inputs.count(35, |_| 32);
        let (kind, norm) = (self.kind, Norm::random(&mut inputs, [1, width]));
        let x = inputs.extreme_rows([rows, if kind == Kind::Swiglu { 2 * width } else { width }]);
        let rank = RANK_ALIGNMENT * inputs.count(3, |_| 2);
        let factor = self.adapted.then(|| inputs.tensor([rank, width], 0.1));
        Ok(Box::new(move |engine| {
            let activation = [Activation::Identity, Activation::Norm(&norm), Activation::Swiglu][kind as usize];
            let Operand { values, low, halves } = activate(engine, activation, &x, factor.as_ref(), true)?;
            let widened = match halves.filter(|_| matches!(size, Size::Check(_))) {
                Some(halves) => halves.widened(engine, values.dims())?,
                None => values.clone(),
            };
            Ok([values, widened].into_iter().chain(low).collect())
        }))
    }
}

#[derive(Debug)]
pub struct NormBackward;

impl Kernel for NormBackward {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [8, 128].map(Variant::of_lanes).into()
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let shape = [inputs.count(7, |scale| 256 * scale), ALIGNMENT * inputs.count(19, |_| 32)];
        let norm = Norm::random(&mut inputs, [1, shape[1]]);
        let (x, gradient, bypass) = (inputs.tensor(shape, 3.0), inputs.extreme_rows(shape), inputs.tensor(shape, 1.0));
        Ok(Box::new(move |engine| {
            [None, Some(&bypass)]
                .map(|bypass| norm_backward(engine, &norm, &x, &gradient, bypass))
                .into_iter()
                .collect()
        }))
    }
}

#[derive(Debug)]
pub struct SwigluBackward;

impl Kernel for SwigluBackward {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        vec![Variant::of_lanes(128)]
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let (rows, width) = (inputs.count(7, |scale| 256 * scale), ALIGNMENT * inputs.count(19, |_| 32));
        let (x, gradient) = (inputs.tensor([rows, 2 * width], 8.0), inputs.extreme_rows([rows, width]));
        Ok(Box::new(move |engine| Ok(vec![swiglu_backward(engine, &x, &gradient)?])))
    }
}
