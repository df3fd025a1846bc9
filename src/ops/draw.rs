//! Drawing a token from each row of logits: temperature, top-k, top-p, and a uniform number.

use super::ALIGNMENT;
use super::host::exponentials;
use super::inputs::Inputs;
use crate::device::{Device, Features, HostView, Table, handle_of, host_tensor, host_values};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Tolerance, Variant, params};
use anyhow::Result;
use burn::tensor::{Tensor, activation::log_softmax};
use bytemuck::{Pod, Zeroable};
use rand::RngExt;
use rayon::prelude::*;
use uopsd_core::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// 0 is greedy.
    pub temperature: f32,
    /// 0 keeps all. Tokens that tie with the k-th are kept too.
    pub top_k: usize,
    pub top_p: f32,
}

impl Sampling {
    pub fn of(settings: &Settings, temperature: f64) -> Self {
        Self { temperature: temperature as f32, top_k: settings.top_k, top_p: settings.top_p as f32 }
    }
}

/// A head may have more rows than the tokenizer has ids. Those count in a log-probability, but are never drawn.
#[derive(Clone, Copy, Debug)]
pub struct Vocabulary {
    pub head_rows: usize,
    pub drawable: usize,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Drawn {
    /// Exact, as ids are below 2^24.
    pub token: f32,
    /// At temperature 1, before top-k and top-p.
    pub logprob: f32,
}

/// How one row's token is chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pick {
    /// By this uniform number in [0, 1).
    Sampled(f32),
    Greedy,
    /// Only its log-probability is wanted.
    Given(u32),
}

/// The device's side of a pass's draws.
pub struct Draws {
    sampling: Sampling,
    vocabulary: Vocabulary,
    picks: Vec<Pick>,
    /// As the shader reads them.
    packed_picks: Table<[f32; 2]>,
    pub drawn: Table<Drawn>,
}

impl Draws {
    pub fn new(device: &Device, sampling: Sampling, vocabulary: Vocabulary, rows: usize) -> Self {
        let is_greedy = sampling.temperature == 0.0;
        let top_k = if sampling.top_k == 0 { usize::MAX } else { sampling.top_k }.min(vocabulary.drawable);
        Self {
            sampling: if is_greedy {
                Sampling { temperature: 0.0, top_k: 1, top_p: 1.0 }
            } else {
                Sampling { top_k, ..sampling }
            },
            vocabulary,
            picks: Vec::new(),
            packed_picks: Table::new(device, vec![[0.0; 2]; rows]),
            drawn: Table::new(device, vec![Drawn::zeroed(); rows]),
        }
    }

    /// One for each row.
    pub fn set(&mut self, device: &Device, mut picks: Vec<Pick>) {
        if self.sampling.temperature == 0.0 {
            picks.iter_mut().filter(|pick| matches!(pick, Pick::Sampled(_))).for_each(|pick| *pick = Pick::Greedy);
        }
        let packed = |pick: &Pick| match *pick {
            Pick::Sampled(uniform) => [uniform, -1.0],
            Pick::Greedy => [0.0, -2.0],
            Pick::Given(token) => [0.0, token as f32],
        };
        self.packed_picks.set(device, picks.iter().map(packed).collect());
        self.picks = picks;
    }

    pub fn draw(&mut self, engine: &Engine, logits: &Tensor<2>) -> Result<()> {
        let [rows, width] = logits.dims();
        let Some(choice) = engine.choose(&Draw)? else {
            self.draw_on_host(engine.is_plain(), logits);
            return Ok(());
        };
        let (Sampling { top_k, top_p, .. }, Vocabulary { head_rows, drawable }) = (self.sampling, self.vocabulary);
        let launch = Launch {
            shader: "draw",
            constants: Vec::new(),
            groups: rows,
            buffers: vec![handle_of(logits), self.packed_picks.handle(), self.drawn.handle()],
            params: params! {
                quads: width / 4,
                vocabulary: head_rows,
                drawable,
                inverse_temperature: self.inverse_temperature(),
                top_k,
                top_p,
            },
            flops: 0,
            // Without a short list, each bit of a floor is a pass over the row.
            bytes: 4 * rows * width * if top_k <= choice.variant.lanes { 2 } else { 66 },
        };
        engine.launch(choice, launch)
    }

    fn inverse_temperature(&self) -> f32 {
        self.sampling.temperature.max(1e-6).recip()
    }

    fn draw_on_host(&mut self, is_plain: bool, logits: &Tensor<2>) {
        let (entries, width, head_rows) = (HostView::of(logits), logits.dims()[1], self.vocabulary.head_rows);
        let draw_row = |(row, pick): (usize, &Pick)| {
            let logprobs = match is_plain {
                true => host_values(&log_softmax(logits.clone().slice([row..row + 1, 0..head_rows]), 1)),
                false => exponentials::log_softmax(&entries[row * width..][..head_rows]),
            };
            let drawable = &logprobs[..self.vocabulary.drawable];
            let token = match *pick {
                Pick::Sampled(uniform) => self.sample(drawable, uniform),
                // The first of tied tokens.
                Pick::Greedy => {
                    (0..drawable.len()).min_by(|&left, &right| drawable[right].total_cmp(&drawable[left])).unwrap_or(0)
                }
                Pick::Given(token) => token as usize,
            };
            Drawn { token: token as f32, logprob: logprobs[token] }
        };
        self.drawn.host = self.picks.par_iter().enumerate().map(draw_row).collect();
    }

    fn sample(&self, logits: &[f32], uniform: f32) -> usize {
        let descending = |left: &f32, right: &f32| right.total_cmp(left);
        let kth = *logits.to_vec().select_nth_unstable_by(self.sampling.top_k - 1, descending).1;
        let mut kept: Vec<f32> = logits.iter().copied().filter(|&logit| logit >= kth).collect();
        kept.sort_unstable_by(descending);
        let Some(&peak) = kept.first() else { return 0 };
        let mass = |logit: f32| f64::from((logit - peak) * self.inverse_temperature()).exp();
        let total = |logits: &[f32]| logits.iter().copied().map(mass).sum::<f64>();

        let mut missing = f64::from(self.sampling.top_p) * total(&kept);
        let last_needed = kept.iter().find(|&&logit| {
            missing -= mass(logit);
            missing <= 0.0
        });
        let floor = last_needed.copied().unwrap_or(kth);
        kept.retain(|&logit| logit >= floor);

        let (mut left, mut chosen) = (f64::from(uniform) * total(&kept), 0);
        for (token, &logit) in logits.iter().enumerate().filter(|(_, logit)| **logit >= floor) {
            (left, chosen) = (left - mass(logit), token);
            if left < 0.0 {
                break;
            }
        }
        chosen
    }
}

#[derive(Debug)]
pub struct Draw;

impl Kernel for Draw {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        [64, 256].map(Variant::of_lanes).into()
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let (device, mut inputs) = (engine.device(), Inputs::new(engine, size));
        let (rows, drawable) = (inputs.count(5, |scale| 2 * scale), inputs.count(1210, |_| 151_669));
        let vocabulary = Vocabulary { head_rows: drawable + 9, drawable };
        let logits = inputs.tensor([rows, vocabulary.head_rows.next_multiple_of(ALIGNMENT)], 30.0);
        let settings = [(1.1, 20, 0.95), (0.0, 20, 0.95), (3.0, 0, 0.8), (5.0, 300, 1.0), (1.0, 0, 1.0)];
        let used = if matches!(size, Size::Check(_)) { &settings[..] } else { &settings[..1] };
        let mut all_draws = Vec::new();
        for &(temperature, top_k, top_p) in used {
            let mut draws = Draws::new(device, Sampling { temperature, top_k, top_p }, vocabulary, rows);
            let pick = |row| match row % 5 {
                3 => Pick::Greedy,
                4 => Pick::Given(inputs.rng.random_range(0..drawable as u32)),
                _ => Pick::Sampled(inputs.rng.random()),
            };
            draws.set(device, (0..rows).map(pick).collect());
            all_draws.push(draws);
        }
        Ok(Box::new(move |engine| {
            let results = all_draws.iter_mut().map(|draws| {
                draws.draw(engine, &logits)?;
                Ok(match &engine.device().gpu {
                    Some(gpu) => gpu.tensor(draws.drawn.handle(), [rows, 2]),
                    None => host_tensor(bytemuck::cast_slice(&draws.drawn.host).to_vec(), [rows, 2]),
                })
            });
            results.collect()
        }))
    }

    fn tolerance(&self) -> Tolerance {
        Tolerance { relative: 0.0, absolute: 1e-3 }
    }
}
