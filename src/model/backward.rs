//! The decoder's backward pass, chained by hand so that the memory plan knows every buffer it holds.
//! Only the adapter has gradients.

use super::decoder::{Attend, Decoder, Pass, Tape};
use super::layout::{ATTENTION_OUT, GATE_UP, MLP_OUT, QKV};
use super::lora::Lora;
use crate::device::Table;
use crate::kernel::Engine;
use crate::ops::activate::{Activation, Operand, activate, norm_backward, swiglu_backward};
use crate::ops::attention::attention_backward;
use crate::ops::factor_gradient::add_factor_gradient;
use crate::ops::gather::in_row_chunks;
use crate::ops::linear::{Direction, linear};
use anyhow::Result;
use burn::tensor::Tensor;

/// What the forward pass left of each layer.
pub struct Trace(Vec<Saved>);

enum Saved {
    /// The layer is run again.
    Input(Box<Tensor<2>>),
    Whole(Box<Tape>),
}

impl Decoder {
    /// The gradient of `normalise`'s input.
    pub fn normalise_backward(&self, engine: &Engine, hidden: &Tensor<2>, gradient: &Tensor<2>) -> Result<Tensor<2>> {
        norm_backward(engine, &self.final_norm, hidden, gradient, None)
    }
}

impl Pass<'_> {
    /// Like `hidden`. The last `kept_layers` keep all that they computed, and the others only their input.
    pub fn traced_hidden(&self, tokens: &Table<i32>, kept_layers: usize) -> Result<(Tensor<2>, Trace)> {
        let (mut x, mut saved, layers) = (self.embed(tokens)?, Vec::new(), self.decoder.layers.len());
        for layer in 0..layers {
            let tape;
            (x, tape) = self.layer(layer, x, &mut Attend::Within)?;
            saved.push(if layer + kept_layers >= layers {
                Saved::Whole(Box::new(tape))
            } else {
                Saved::Input(Box::new(tape.input))
            });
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
        for (layer, saved) in trace.0.into_iter().enumerate().rev() {
            let tape = match saved {
                Saved::Input(input) => self.layer(layer, *input, &mut Attend::Within)?.1,
                Saved::Whole(tape) => *tape,
            };
            gradient = self.layer_backward(layer, &tape, &gradient, gradients)?;
            after_layer()?;
        }
        Ok(())
    }

    fn layer_backward(
        &self,
        index: usize,
        tape: &Tape,
        of_output: &Tensor<2>,
        gradients: &mut Lora,
    ) -> Result<Tensor<2>> {
        let (engine, layer, heads) = (self.engine, &self.decoder.layers[index], self.decoder.config.heads);
        let mut project_back =
            |stack, input: &Operand, of_out: &Tensor<2>| self.project_back(index, stack, input, of_out, gradients);

        let mut mlp_tapes = tape.mlp.iter();
        let of_middle = in_row_chunks(engine, of_output, self.mlp_rows(), |of_output| {
            let mlp = mlp_tapes.next().expect("the forward pass had the same chunks");
            let of_gate_up =
                swiglu_backward(engine, &mlp.gate_up, &project_back(MLP_OUT, &mlp.out_input, &of_output)?)?;
            let of_normed = project_back(GATE_UP, &mlp.gate_up_input, &of_gate_up)?;
            norm_backward(engine, &layer.mlp_norm, &mlp.input, &of_normed, Some(&of_output))
        })?;
        let of_attended = project_back(ATTENTION_OUT, &tape.attention_out_input, &of_middle)?;
        let of_rotated = attention_backward(engine, heads, &tape.rotated, self.places, &tape.attended, &of_attended)?;
        let of_qkv = self.rotation(layer).backward(engine, &tape.qkv, &of_rotated)?;
        let of_normed = project_back(QKV, &tape.qkv_input, &of_qkv)?;
        norm_backward(engine, &layer.attention_norm, &tape.input, &of_normed, Some(&of_middle))
    }

    /// Adds to the gradients of one stack's factors, and returns the gradient of its input.
    fn project_back(
        &self,
        layer: usize,
        stack: usize,
        input: &Operand,
        of_output: &Tensor<2>,
        gradients: &mut Lora,
    ) -> Result<Tensor<2>> {
        let (engine, weight) = (self.engine, &self.decoder.layers[layer].weights[stack]);
        let factors = &self.lora.expect("only an adapter has gradients").layers[layer][stack];
        let (back, sums) = (
            activate(engine, Activation::Identity, of_output, Some(&factors.up))?,
            &mut gradients.layers[layer][stack],
        );
        add_factor_gradient(engine, &mut sums.up, low_of(input), of_output)?;
        add_factor_gradient(engine, &mut sums.down, low_of(&back), &input.values)?;
        linear(engine, Direction::Backward, &back, weight, Some(&factors.down), None)
    }
}

fn low_of(operand: &Operand) -> &Tensor<2> {
    operand.low.as_ref().expect("the pass has an adapter")
}
