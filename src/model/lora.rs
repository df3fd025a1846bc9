//! An adapter on the device. It stays factored, in sampling too: merging it into bf16 would round small updates away.

use super::adapter::Adapter;
use super::config::ModelConfig;
use super::layout::Stack;
use crate::device::{Device, host_tensor, host_values};
use crate::ops::linear::Blocks;
use anyhow::Result;
use burn::tensor::Tensor;

/// Also holds the gradient of one.
pub struct Lora {
    pub(super) layers: Vec<[Factors; 4]>,
}

/// The factors of a stack of projections, each with a row for every rank of every projection.
pub(super) struct Factors {
    /// The A factors.
    pub down: Tensor<2>,
    /// The B factors, transposed and times alpha / rank. A row is zero outside its own projection's outputs.
    pub up: Tensor<2>,
    pub blocks: Blocks,
}

impl Lora {
    pub fn upload(device: &Device, config: &ModelConfig, adapter: &Adapter) -> Self {
        let mut sources = adapter.factors.iter().map(host_values);
        Self::build(device, config, adapter.rank, |stack, stacked| {
            for part in 0..stack.projections.len() {
                for (is_b, scale) in [(false, 1.0), (true, adapter.scale())] {
                    let values = sources.next().expect("the adapter is of this model");
                    for (value, place) in values.into_iter().zip(places(stack, part, adapter.rank, is_b)) {
                        stacked[usize::from(is_b)][place] = scale * value;
                    }
                }
            }
        })
    }

    pub fn zeros(device: &Device, config: &ModelConfig, rank: usize) -> Self {
        Self::build(device, config, rank, |_, _| ())
    }

    /// `fill` is given each stack's `down` and `up`, zeroed.
    fn build(
        device: &Device,
        config: &ModelConfig,
        rank: usize,
        mut fill: impl FnMut(&Stack, &mut [Vec<f32>; 2]),
    ) -> Self {
        let stacks = Stack::of_layer(config);
        let mut factors_of = |stack: &Stack| {
            let (ranks, [outputs, inputs]) = (stack.stacked_rank(rank), stack.shape());
            let mut stacked = [inputs, outputs].map(|width| vec![0.0; ranks * width]);
            fill(stack, &mut stacked);
            let [down, up] = stacked;
            let starts = [1, 2].map(|part| stack.projections.get(part).map_or(outputs, |projection| projection.offset));
            let (down, up) = (device.upload(down, [ranks, inputs]), device.upload(up, [ranks, outputs]));
            Factors { down, up, blocks: Blocks { rank, starts } }
        };
        Self { layers: (0..config.layers).map(|_| stacks.each_ref().map(&mut factors_of)).collect() }
    }

    /// Reads this back as the gradient of `adapter`'s factors.
    pub fn gradient_of(&self, device: &Device, config: &ModelConfig, adapter: &Adapter) -> Result<Vec<Tensor<2>>> {
        let (stacks, mut gradients) = (Stack::of_layer(config), Vec::new());
        let tensors = self.layers.iter().flatten().flat_map(|factors| [&factors.down, &factors.up]);
        let all = device.read_all(tensors)?;
        for (stacked, stack) in all.chunks(2).zip(stacks.iter().cycle()) {
            for part in 0..stack.projections.len() {
                for (is_b, scale) in [(false, 1.0), (true, adapter.scale())] {
                    let values =
                        places(stack, part, adapter.rank, is_b).map(|place| scale * stacked[usize::from(is_b)][place]);
                    gradients.push(host_tensor(values.collect(), adapter.factors[gradients.len()].dims()));
                }
            }
        }
        Ok(gradients)
    }
}

/// Where each entry of one projection's A or B, in row-major order, lies in `down` or `up`.
fn places(stack: &Stack, part: usize, rank: usize, is_b: bool) -> Box<dyn Iterator<Item = usize> + '_> {
    let (projection, [outputs, inputs]) = (&stack.projections[part], stack.shape());
    let rows = part * rank..(part + 1) * rank;
    if is_b {
        let columns = (0..projection.outputs.size()).map(|output| projection.offset + projection.outputs.place(output));
        Box::new(columns.flat_map(move |column| rows.clone().map(move |row| row * outputs + column)))
    } else {
        Box::new(
            rows.flat_map(move |row| {
                (0..stack.inputs.size()).map(move |input| row * inputs + stack.inputs.place(input))
            }),
        )
    }
}
