//! The decoder: the embedding, the layers and the head. One definition serves sampling, teacher and student.

use super::config::ModelConfig;
use super::layer::{Layer, LayerPass, Tape};
use super::lora::Lora;
use crate::device::{Device, Table};
use crate::kernel::Engine;
use crate::ops::activate::{Activation, Norm, Operand, activate, norm_backward};
use crate::ops::cache::{CacheFormat, LayerCache};
use crate::ops::gather::embed;
use crate::ops::linear::{Direction, linear, takes_halves};
use crate::ops::{heads::Position, paged_attention::Contexts, weight::Weight};
use anyhow::Result;
use burn::tensor::Tensor;

pub struct Decoder {
    pub config: ModelConfig,
    pub(crate) embedding: Weight,
    /// None where the head is the embedding.
    pub(crate) own_head: Option<Weight>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) final_norm: Norm,
    pub(crate) angles: Tensor<2>,
}

/// A decoder at work on one batch, with or without an adapter.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub engine: &'a Engine,
    pub decoder: &'a Decoder,
    pub lora: Option<&'a Lora>,
    pub positions: &'a Table<Position>,
}

/// What the forward pass left of each layer.
pub struct Trace(Vec<Saved>);

enum Saved {
    /// Gradient checkpointing: the layer is run again.
    Input(Box<Tensor<2>>),
    Whole(Box<Tape>),
}

impl Decoder {
    pub fn head(&self) -> &Weight {
        self.own_head.as_ref().unwrap_or(&self.embedding)
    }

    pub fn new_cache(&self, device: &Device, format: CacheFormat, pages: usize) -> Vec<LayerCache> {
        self.layers.iter().map(|_| LayerCache::new(device, self.config.heads, format, pages)).collect()
    }

    /// The head's input.
    pub fn normalise(&self, engine: &Engine, hidden: &Tensor<2>) -> Result<Operand> {
        activate(engine, Activation::Norm(&self.final_norm), hidden, None, false)
    }

    /// The gradient of `normalise`'s input.
    pub fn normalise_backward(&self, engine: &Engine, hidden: &Tensor<2>, gradient: &Tensor<2>) -> Result<Tensor<2>> {
        norm_backward(engine, &self.final_norm, hidden, gradient, None)
    }

    pub fn logits(&self, engine: &Engine, hidden: &Tensor<2>) -> Result<Tensor<2>> {
        let halved = takes_halves(engine, Direction::Forward, hidden.dims()[0], self.head())?;
        let input = activate(engine, Activation::Norm(&self.final_norm), hidden, None, halved)?;
        linear(engine, Direction::Forward, &input, self.head(), None, None)
    }
}

impl Pass<'_> {
    /// The residual stream after the last layer, for whole sequences.
    pub fn hidden(&self, tokens: &Table<i32>) -> Result<Tensor<2>> {
        self.layers().try_fold(self.embed(tokens)?, |x, layer| Ok(layer.forward(x, None)?.0))
    }

    /// The same for the newest tokens of sequences whose earlier ones are in `cache`. It adds them to it.
    pub fn cached_hidden(
        &self,
        tokens: &Table<i32>,
        cache: &mut [LayerCache],
        contexts: &Contexts,
    ) -> Result<Tensor<2>> {
        let mut layers = self.layers().zip(cache);
        layers.try_fold(self.embed(tokens)?, |x, (layer, cache)| Ok(layer.forward(x, Some((cache, contexts)))?.0))
    }

    /// Like `hidden`. The last `kept_layers` keep all that they computed, and the others only their input.
    pub fn traced_hidden(&self, tokens: &Table<i32>, kept_layers: usize) -> Result<(Tensor<2>, Trace)> {
        let (mut x, mut saved) = (self.embed(tokens)?, Vec::new());
        for layer in self.layers() {
            let tape;
            (x, tape) = layer.forward(x, None)?;
            let is_kept = saved.len() + kept_layers >= self.decoder.layers.len();
            saved.push(if is_kept { Saved::Whole(Box::new(tape)) } else { Saved::Input(Box::new(tape.input)) });
        }
        Ok((x, Trace(saved)))
    }

    /// Adds to `gradients`, from the gradient of the hidden states. `after_layer` is called as each is done.
    pub fn backward(
        &self,
        trace: Trace,
        mut gradient: Tensor<2>,
        gradients: &mut Lora,
        mut after_layer: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        for (index, saved) in trace.0.into_iter().enumerate().rev() {
            let tape = match saved {
                Saved::Input(input) => self.layer(index).forward(*input, None)?.1,
                Saved::Whole(tape) => *tape,
            };
            gradient = self.layer(index).backward(&tape, &gradient, &mut gradients.layers[index])?;
            after_layer()?;
        }
        Ok(())
    }

    fn embed(&self, tokens: &Table<i32>) -> Result<Tensor<2>> {
        embed(self.engine, &self.decoder.embedding, tokens)
    }

    fn layers(&self) -> impl Iterator<Item = LayerPass<'_>> {
        (0..self.decoder.layers.len()).map(|index| self.layer(index))
    }

    fn layer(&self, index: usize) -> LayerPass<'_> {
        LayerPass {
            pass: *self,
            layer: &self.decoder.layers[index],
            factors: self.lora.map(|lora| &lora.layers[index]),
        }
    }
}
