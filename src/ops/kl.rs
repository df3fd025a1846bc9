//! The distillation loss: a divergence between the teacher's and the student's next-token distributions.

use super::ALIGNMENT;
use super::head::{Loss, entropy};
use super::host::exponentials::forward_kl;
use super::inputs::Inputs;
use super::plain::alongside;
use crate::device::{Features, HostView, handle_of, host_tensor};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Tolerance, Variant, params};
use anyhow::Result;
use burn::tensor::{Tensor, activation::log_softmax};
use rayon::prelude::*;
use uopsd_core::settings::Settings;

/// A logit that gives no probability, and stays finite through the arithmetic.
const LOWEST: f32 = -1e30;

/// A divergence between softmaxes of logits / `temperature`.
#[derive(Clone, Copy, Debug)]
pub struct Divergence {
    /// Rows of the head, without its padding.
    pub vocabulary: usize,
    pub temperature: f32,
    /// The most that one vocabulary entry's term counts for.
    pub cap: Option<f32>,
    /// 0 is KL(teacher ‖ student) and 1 the reverse. Between, it is the teacher's share of a mixture that both are
    /// compared with.
    pub beta: f32,
    /// Both sides are renormalised over this many of the teacher's likeliest entries.
    pub top_k: Option<usize>,
}

impl Divergence {
    pub fn of(settings: &Settings, vocabulary: usize) -> Self {
        Self {
            vocabulary,
            temperature: settings.loss_temperature as f32,
            cap: (settings.clip > 0.0).then_some(settings.clip as f32),
            beta: settings.beta as f32,
            top_k: (1..vocabulary).contains(&settings.loss_top_k).then_some(settings.loss_top_k),
        }
    }

    fn kernel(&self) -> Kl {
        let form = match self.beta {
            0.0 => Form::Forward,
            1.0 => Form::Reverse,
            _ => Form::Mixture,
        };
        Kl { form, has_top_k: self.top_k.is_some() }
    }

    /// On a GPU the gradient overwrites `student`.
    pub(super) fn of_logits(
        &self,
        engine: &Engine,
        teacher: Tensor<2>,
        student: Tensor<2>,
        weights: &Tensor<2>,
    ) -> Result<Loss> {
        let kernel = self.kernel();
        let Some(choice) = engine.choose(&kernel)? else {
            let loss = if kernel.form == Form::Forward && !kernel.has_top_k && !engine.is_plain() {
                self.forward_on_host(&teacher, &student, weights)
            } else {
                Loss::plain(&student, weights, |rows, student| self.plain(rows.of(&teacher), student))
            };
            return Ok(Loss { top_tokens: Some(self.plain_top_tokens(&teacher)), ..loss });
        };
        let [rows, width] = student.dims();
        let (measures, top_tokens) = (engine.output([rows, 4]), engine.output([rows, 8]));
        let launch = Launch {
            shader: "kl",
            constants: vec![
                ("reverse", usize::from(kernel.form == Form::Reverse)),
                ("mixture", usize::from(kernel.form == Form::Mixture)),
                ("top_k", usize::from(kernel.has_top_k)),
            ],
            groups: rows,
            buffers: [&teacher, &student, weights, &measures, &top_tokens].map(handle_of).into(),
            params: params! {
                quads: width / 4,
                vocabulary: self.vocabulary,
                inverse_temperature: self.temperature.recip(),
                cap: self.cap.unwrap_or(f32::MAX),
                beta: self.beta,
                top_k: self.top_k.unwrap_or(0),
            },
            flops: 0,
            bytes: 28 * rows * width,
        };
        engine.launch(choice, launch)?;
        Ok(Loss { measures, top_tokens: Some(top_tokens), gradient: student })
    }

    fn forward_on_host(&self, teacher: &Tensor<2>, student: &Tensor<2>, weights: &Tensor<2>) -> Loss {
        let ([rows, width], cap) = (student.dims(), self.cap.unwrap_or(f32::MAX));
        let ([teacher, student, weights], mut gradient) =
            ([teacher, student, weights].map(HostView::of), vec![0.0; rows * width]);
        let measures = gradient.par_chunks_mut(width).enumerate().flat_map_iter(|(row, gradient)| {
            let logits = [&teacher, &student].map(|all| &all[row * width..][..self.vocabulary]);
            forward_kl(logits, self.temperature, cap, weights[row], gradient).into_iter().chain([0.0])
        });
        let measures = host_tensor(measures.collect(), [rows, 4]);
        Loss { measures, top_tokens: None, gradient: host_tensor(gradient, [rows, width]) }
    }

    /// Each row's loss, then its entropy and its plain forward KL.
    fn plain(&self, teacher: Tensor<2>, student: Tensor<2>) -> (Tensor<2>, [Tensor<2>; 2]) {
        let [teacher, student] = [teacher, student].map(|logits| logits.narrow(1, 0, self.vocabulary));
        let logs = |logits: Tensor<2>| log_softmax(logits / self.temperature, 1);
        let terms = |from: &Tensor<2>, to: &Tensor<2>| from.clone().exp() * (from.clone() - to.clone());
        let (mut log_p, mut log_q) = (logs(teacher.clone()), logs(student));
        let others = [entropy(log_q.clone().inner()), terms(&log_p, &log_q.clone().inner()).sum_dim(1)];

        if let Some(top_k) = self.top_k {
            let floors = teacher.clone().topk(top_k, 1).narrow(1, top_k - 1, 1);
            let penalty = (teacher - floors).lower_elem(0.0).float() * LOWEST;
            log_p = log_softmax(log_p + penalty.clone(), 1);
            log_q = log_softmax(log_q.clone() + alongside(&log_q, penalty), 1);
        }
        let log_p = alongside(&log_q, log_p);
        let terms = match self.kernel().form {
            Form::Forward => terms(&log_p, &log_q),
            Form::Reverse => terms(&log_q, &log_p),
            Form::Mixture => {
                let peak = log_p.clone().max_pair(log_q.clone()).detach();
                let share = |logs: &Tensor<2>, weight: f32| (logs.clone() - peak.clone()).exp() * weight;
                let log_m = (share(&log_p, self.beta) + share(&log_q, 1.0 - self.beta)).log() + peak;
                terms(&log_p, &log_m) * self.beta + terms(&log_q, &log_m) * (1.0 - self.beta)
            }
        };
        (self.cap.into_iter().fold(terms, Tensor::clamp_max).sum_dim(1), others)
    }

    fn plain_top_tokens(&self, teacher: &Tensor<2>) -> Tensor<2> {
        let [rows, width] = teacher.dims();
        let of_row = |row: &[f32]| {
            let (logits, mut best) = (&row[..self.vocabulary], [(0, LOWEST); 4]);
            for (id, &logit) in logits.iter().enumerate() {
                if logit > best[2].1 {
                    best[3] = (id, logit);
                    best.sort_by(|left, right| right.1.total_cmp(&left.1));
                }
            }
            best[3] = (0, LOWEST);
            let mass = |logit: f32| ((logit - best[0].1) / self.temperature).exp();
            let total: f64 = logits.iter().map(|&logit| f64::from(mass(logit))).sum();
            [best.map(|(id, _)| id as f32), best.map(|(_, logit)| mass(logit) / total as f32)].concat()
        };
        host_tensor(HostView::of(teacher).par_chunks(width).flat_map_iter(of_row).collect(), [rows, 8])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Forward,
    Reverse,
    Mixture,
}

#[derive(Clone, Copy, Debug)]
pub struct Kl {
    form: Form,
    has_top_k: bool,
}

impl Kl {
    pub fn regimes() -> impl Iterator<Item = Self> {
        let forms = [Form::Forward, Form::Reverse, Form::Mixture].into_iter();
        forms.flat_map(|form| [false, true].map(|has_top_k| Self { form, has_top_k }))
    }
}

impl Kernel for Kl {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [8, 256].map(Variant::of_lanes).into()
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let (rows, vocabulary) = (inputs.count(5, |scale| 2 * scale), 3 + inputs.count(1208, |_| 151_933));
        let shape = [rows, vocabulary.next_multiple_of(ALIGNMENT)];
        let [teacher, students @ ..] = [(); 3].map(|()| inputs.tensor(shape, 6.0));
        let weights = inputs.tensor([rows, 1], 1.0);
        let beta = match self.form {
            Form::Forward => 0.0,
            Form::Reverse => 1.0,
            Form::Mixture => 0.3,
        };
        let top_k = self.has_top_k.then_some(vocabulary.div_ceil(2).min(100));
        Ok(Box::new(move |engine| {
            let mut results = Vec::new();
            for (student, cap) in students.iter().zip([None, Some(0.02)]) {
                let divergence = Divergence { vocabulary, temperature: 1.1, cap, beta, top_k };
                let loss = divergence.of_logits(engine, teacher.clone(), student.clone(), &weights)?;
                results.extend([loss.measures, loss.gradient].into_iter().chain(loss.top_tokens));
            }
            Ok(results)
        }))
    }

    /// A loss is a sum of terms of both signs, so it can be small beside its rounding.
    fn tolerance(&self) -> Tolerance {
        Tolerance { relative: 1e-3, absolute: 2e-6 }
    }
}
