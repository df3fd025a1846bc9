//! The decoder. One definition serves prefill, decode, teacher and student: they differ only in [`Attend`].

use super::config::ModelConfig;
use super::layout::{ATTENTION_OUT, GATE_UP, MLP_OUT, QKV};
use super::lora::Lora;
use crate::device::{Device, Table};
use crate::kernel::Engine;
use crate::ops::activate::{Activation, Norm, Operand, activate};
use crate::ops::attention::{Attended, attention};
use crate::ops::cache::LayerCache;
use crate::ops::decode_attention::{Contexts, decode_attention};
use crate::ops::gather::{embed, in_row_chunks};
use crate::ops::linear::{Direction, linear};
use crate::ops::{heads::Place, rope::Rotation, weight::Weight};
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

pub(crate) struct Layer {
    pub attention_norm: Norm,
    pub head_norm: Option<Norm>,
    pub mlp_norm: Norm,
    pub qkv_bias: Option<Tensor<2>>,
    /// Indexed by `QKV` and its like.
    pub weights: Vec<Weight>,
}

/// What a batch's rows attend to.
pub enum Attend<'a> {
    /// The earlier rows of their sequence.
    Within,
    /// The same, and their keys and values are stored.
    Prefill(&'a mut [LayerCache]),
    /// Each row is the newest token of its context in the cache.
    Cached(&'a mut [LayerCache], &'a Contexts),
}

/// A decoder at work on one batch, with or without an adapter.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub engine: &'a Engine,
    pub decoder: &'a Decoder,
    pub lora: Option<&'a Lora>,
    pub places: &'a Table<Place>,
}

/// All that a layer computed, which is what its backward pass needs.
pub(super) struct Tape {
    pub input: Tensor<2>,
    pub qkv_input: Operand,
    pub qkv: Tensor<2>,
    pub rotated: Tensor<2>,
    pub attended: Attended,
    pub attention_out_input: Operand,
    /// One for each chunk of rows.
    pub mlp: Vec<MlpTape>,
}

pub(super) struct MlpTape {
    pub input: Tensor<2>,
    pub gate_up_input: Operand,
    pub gate_up: Tensor<2>,
    pub out_input: Operand,
}

impl Decoder {
    pub fn head(&self) -> &Weight {
        self.own_head.as_ref().unwrap_or(&self.embedding)
    }

    pub fn new_cache(&self, device: &Device, pages: usize) -> Vec<LayerCache> {
        self.layers.iter().map(|_| LayerCache::new(device, self.config.heads, pages)).collect()
    }

    /// The head's input.
    pub fn normalise(&self, engine: &Engine, hidden: &Tensor<2>) -> Result<Operand> {
        activate(engine, Activation::Norm(&self.final_norm), hidden, None)
    }

    pub fn logits(&self, engine: &Engine, hidden: &Tensor<2>) -> Result<Tensor<2>> {
        linear(engine, Direction::Forward, &self.normalise(engine, hidden)?, self.head(), None, None)
    }
}

impl Pass<'_> {
    /// The residual stream after the last layer.
    pub fn hidden(&self, tokens: &Table<i32>, mut attend: Attend) -> Result<Tensor<2>> {
        let mut x = self.embed(tokens)?;
        for layer in 0..self.decoder.layers.len() {
            x = self.layer(layer, x, &mut attend)?.0;
        }
        Ok(x)
    }

    pub(super) fn embed(&self, tokens: &Table<i32>) -> Result<Tensor<2>> {
        embed(self.engine, &self.decoder.embedding, tokens)
    }

    pub(super) fn layer(&self, index: usize, input: Tensor<2>, attend: &mut Attend) -> Result<(Tensor<2>, Tape)> {
        let (engine, layer, heads) = (self.engine, &self.decoder.layers[index], self.decoder.config.heads);
        let norm = Activation::Norm(&layer.attention_norm);
        let (qkv_input, qkv) = self.project(index, QKV, norm, &input, layer.qkv_bias.as_ref())?;
        let cache = match attend {
            Attend::Within => None,
            Attend::Prefill(cache) | Attend::Cached(cache, _) => Some(&mut cache[index]),
        };
        let rotated = self.rotation(layer).apply(engine, &qkv, cache)?;
        let attended = match attend {
            Attend::Cached(cache, contexts) => {
                decode_attention(engine, heads, &rotated, &cache[index], contexts)?.into()
            }
            _ => attention(engine, heads, &rotated, self.places)?,
        };
        let (attention_out_input, middle) =
            self.project(index, ATTENTION_OUT, Activation::Identity, &attended.out, Some(&input))?;

        let mut mlp = Vec::new();
        let output = in_row_chunks(engine, &middle, self.mlp_rows(), |input| {
            let (gate_up_input, gate_up) =
                self.project(index, GATE_UP, Activation::Norm(&layer.mlp_norm), &input, None)?;
            let (out_input, output) = self.project(index, MLP_OUT, Activation::Swiglu, &gate_up, Some(&input))?;
            mlp.push(MlpTape { input, gate_up_input, gate_up, out_input });
            Ok(output)
        })?;
        Ok((output, Tape { input, qkv_input, qkv, rotated, attended, attention_out_input, mlp }))
    }

    /// One of a layer's linear maps, after its activation: its input, and its output plus `addend`.
    fn project(
        &self,
        layer: usize,
        stack: usize,
        activation: Activation,
        x: &Tensor<2>,
        addend: Option<&Tensor<2>>,
    ) -> Result<(Operand, Tensor<2>)> {
        let (weight, factors) =
            (&self.decoder.layers[layer].weights[stack], self.lora.map(|lora| &lora.layers[layer][stack]));
        let input = activate(self.engine, activation, x, factors.map(|factors| &factors.down))?;
        let output =
            linear(self.engine, Direction::Forward, &input, weight, factors.map(|factors| &factors.up), addend)?;
        Ok((input, output))
    }

    /// The MLP is the widest part of a layer, so on a device with small bindings it takes this many rows at a time.
    pub(super) fn mlp_rows(&self) -> usize {
        self.engine.device().info.binding_bytes() / (4 * self.decoder.layers[0].weights[GATE_UP].shape[0])
    }

    pub(super) fn rotation<'a>(&'a self, layer: &'a Layer) -> Rotation<'a> {
        Rotation {
            heads: self.decoder.config.heads,
            angles: &self.decoder.angles,
            places: self.places,
            norm: layer.head_norm.as_ref(),
        }
    }
}
