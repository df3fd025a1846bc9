//! One decoder layer, described in one place: its forward pass, its backward pass, and what they take in bytes and
//! FLOPs. The backward pass is chained by hand, so that the memory plan knows every buffer. Only LoRA has gradients.

use super::config::ModelConfig;
use super::decoder::Pass;
use super::layout::{ATTENTION_OUT, GATE_UP, MLP_OUT, QKV, Stack};
use super::lora::Factors;
use crate::ops::activate::{Activation, Norm, Operand, activate, norm_backward, swiglu_backward};
use crate::ops::attention::{Attended, attention, attention_backward};
use crate::ops::cache::LayerCache;
use crate::ops::factor_gradient::add_factor_gradient;
use crate::ops::gather::in_row_chunks;
use crate::ops::linear::{Direction, Factor, linear, takes_halves};
use crate::ops::paged_attention::{Contexts, paged_attention};
use crate::ops::{rope::Rotation, weight::Weight};
use anyhow::Result;
use burn::tensor::Tensor;

pub(crate) struct Layer {
    pub attention_norm: Norm,
    pub head_norm: Option<Norm>,
    pub mlp_norm: Norm,
    pub qkv_bias: Option<Tensor<2>>,
    /// Indexed by `QKV` and its like.
    pub weights: Vec<Weight>,
}

/// A layer at work on one batch.
pub(super) struct LayerPass<'a> {
    pub pass: Pass<'a>,
    pub layer: &'a Layer,
    pub factors: Option<&'a [Factors; 4]>,
}

/// All that a layer computed, which is what its backward pass needs.
pub(super) struct Tape {
    pub input: Tensor<2>,
    qkv_input: Operand,
    qkv: Tensor<2>,
    rotated: Tensor<2>,
    attended: Attended,
    attention_out_input: Operand,
    /// One for each chunk of rows.
    mlp: Vec<MlpTape>,
}

struct MlpTape {
    input: Tensor<2>,
    gate_up_input: Operand,
    gate_up: Tensor<2>,
    out_input: Operand,
}

/// What one layer takes. Bytes include padding, and FLOPs are only those that the model's definition asks for.
pub struct LayerCosts {
    /// Of the frozen matrices.
    pub padded_entries: usize,
    pub norm_bytes: usize,
    pub adapter_bytes: usize,
    /// The rest are for one token.
    pub tape_bytes: usize,
    pub frozen_flops: usize,
    pub adapter_flops: usize,
    /// For each token that it attends to.
    pub attention_flops: usize,
}

impl LayerCosts {
    /// `rank` is 0 for no adapter.
    pub fn of(config: &ModelConfig, rank: usize) -> Self {
        let (stacks, heads) = (Stack::of_layer(config), config.heads);
        let ([gate_up, hidden], intermediate) = (stacks[GATE_UP].shape(), stacks[MLP_OUT].shape()[1]);
        let over_stacks = |size: &dyn Fn(&Stack) -> usize| stacks.iter().map(size).sum::<usize>();
        let over_projections = |size: &dyn Fn(usize, usize) -> usize| {
            over_stacks(&|stack| {
                stack.projections.iter().map(|one| size(stack.inputs.size(), one.outputs.size())).sum()
            })
        };
        let attention = 2 * heads.qkv_width() + heads.query_width() + heads.queries;
        let ranks = over_stacks(&|stack| stack.stacked_rank(rank));
        Self {
            padded_entries: over_stacks(&|stack| stack.shape().iter().product()),
            norm_bytes: 4 * 2 * hidden,
            adapter_bytes: 4 * over_stacks(&|stack| stack.stacked_rank(rank) * stack.shape().iter().sum::<usize>()),
            tape_bytes: 4 * (4 * hidden + attention + gate_up + intermediate + ranks),
            frozen_flops: 2 * over_projections(&|inputs, outputs| inputs * outputs),
            adapter_flops: 2 * over_projections(&|inputs, outputs| rank * (inputs + outputs)),
            attention_flops: 4 * heads.queries * heads.dim,
        }
    }

    /// For a whole sequence.
    pub fn forward_flops(&self, tokens: usize) -> usize {
        tokens * (self.frozen_flops + self.adapter_flops) + self.attention_flops * tokens * (tokens + 1) / 2
    }

    /// Frozen weights have no gradient of their own, and all else costs twice its forward pass.
    pub fn backward_flops(&self, tokens: usize) -> usize {
        2 * self.forward_flops(tokens) - tokens * self.frozen_flops
    }
}

impl LayerPass<'_> {
    /// With a cache, the rows are stored in it and attend to their contexts there. Without, they attend to each other.
    pub fn forward(&self, input: Tensor<2>, cached: Option<(&mut LayerCache, &Contexts)>) -> Result<(Tensor<2>, Tape)> {
        let (Pass { engine, decoder, positions, .. }, layer) = (self.pass, self.layer);
        let norm = Activation::Norm(&layer.attention_norm);
        let (qkv_input, qkv) = self.project(QKV, norm, &input, layer.qkv_bias.as_ref())?;
        let (mut cache, contexts) = cached.unzip();
        let rotated = self.rotation().apply(engine, &qkv, cache.as_deref_mut())?;
        let attended = match cache.zip(contexts) {
            Some((cache, contexts)) => paged_attention(engine, &rotated, cache, contexts)?.into(),
            None => attention(engine, decoder.config.heads, &rotated, positions)?,
        };
        let (attention_out_input, middle) =
            self.project(ATTENTION_OUT, Activation::Identity, &attended.out, Some(&input))?;

        let mut mlp = Vec::new();
        let output = in_row_chunks(engine, &middle, self.mlp_rows(), |input| {
            let (gate_up_input, gate_up) = self.project(GATE_UP, Activation::Norm(&layer.mlp_norm), &input, None)?;
            let (out_input, output) = self.project(MLP_OUT, Activation::Swiglu, &gate_up, Some(&input))?;
            mlp.push(MlpTape { input, gate_up_input, gate_up, out_input });
            Ok(output)
        })?;
        Ok((output, Tape { input, qkv_input, qkv, rotated, attended, attention_out_input, mlp }))
    }

    /// Adds to the factors' `gradients`, and returns the gradient of the layer's input.
    pub fn backward(&self, tape: &Tape, of_output: &Tensor<2>, gradients: &mut [Factors; 4]) -> Result<Tensor<2>> {
        let (Pass { engine, decoder, positions, .. }, layer) = (self.pass, self.layer);
        let mut project_back =
            |stack, input: &Operand, of_out: &Tensor<2>| self.project_back(stack, input, of_out, &mut gradients[stack]);

        let mut mlp_tapes = tape.mlp.iter();
        let of_middle = in_row_chunks(engine, of_output, self.mlp_rows(), |of_output| {
            let mlp = mlp_tapes.next().expect("the forward pass had the same chunks");
            let of_gate_up =
                swiglu_backward(engine, &mlp.gate_up, &project_back(MLP_OUT, &mlp.out_input, &of_output)?)?;
            let of_normed = project_back(GATE_UP, &mlp.gate_up_input, &of_gate_up)?;
            norm_backward(engine, &layer.mlp_norm, &mlp.input, &of_normed, Some(&of_output))
        })?;
        let of_attended = project_back(ATTENTION_OUT, &tape.attention_out_input, &of_middle)?;
        let of_rotated =
            attention_backward(engine, decoder.config.heads, &tape.rotated, positions, &tape.attended, &of_attended)?;
        let of_qkv = self.rotation().backward(engine, &tape.qkv, &of_rotated)?;
        let of_normed = project_back(QKV, &tape.qkv_input, &of_qkv)?;
        norm_backward(engine, &layer.attention_norm, &tape.input, &of_normed, Some(&of_middle))
    }

    /// One of the linear maps, after its activation: its input, and its output plus `addend`.
    fn project(
        &self,
        stack: usize,
        activation: Activation,
        x: &Tensor<2>,
        addend: Option<&Tensor<2>>,
    ) -> Result<(Operand, Tensor<2>)> {
        let (engine, weight, factors) =
            (self.pass.engine, &self.layer.weights[stack], self.factors.map(|all| &all[stack]));
        let halved = takes_halves(engine, Direction::Forward, x.dims()[0], weight)?;
        let input = activate(engine, activation, x, factors.map(|factors| &factors.down), halved)?;
        let up = factors.map(|factors| Factor { matrix: &factors.up, blocks: Some(factors.blocks) });
        let output = linear(engine, Direction::Forward, &input, weight, up, addend)?;
        Ok((Operand { halves: None, ..input }, output))
    }

    /// Adds to `sums`, the gradients of one stack's factors, and returns the gradient of its input.
    fn project_back(
        &self,
        stack: usize,
        input: &Operand,
        of_output: &Tensor<2>,
        sums: &mut Factors,
    ) -> Result<Tensor<2>> {
        let (engine, factors) = (self.pass.engine, &self.factors.expect("only an adapter has gradients")[stack]);
        let weight = &self.layer.weights[stack];
        let halved = takes_halves(engine, Direction::Backward, of_output.dims()[0], weight)?;
        let back = activate(engine, Activation::Identity, of_output, Some(&factors.up), halved)?;
        add_factor_gradient(engine, &mut sums.up, low_of(input), of_output)?;
        add_factor_gradient(engine, &mut sums.down, low_of(&back), &input.values)?;
        linear(engine, Direction::Backward, &back, weight, Some(Factor { matrix: &factors.down, blocks: None }), None)
    }

    /// The MLP is the widest part of a layer, so on a device with small bindings it takes this many rows at a time.
    fn mlp_rows(&self) -> usize {
        self.pass.engine.device().info.binding_bytes() / (4 * self.layer.weights[GATE_UP].shape[0])
    }

    fn rotation(&self) -> Rotation<'_> {
        let Pass { decoder, positions, .. } = self.pass;
        Rotation {
            heads: decoder.config.heads,
            angles: &decoder.angles,
            positions,
            norm: self.layer.head_norm.as_ref(),
        }
    }
}

fn low_of(operand: &Operand) -> &Tensor<2> {
    operand.low.as_ref().expect("the pass has an adapter")
}
