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
        let (engine, layer) = (self.engine, &self.decoder.layers[index]);
        let lora = self.lora.expect("only an adapter has gradients");
        // Adds to one stack's factor gradients, and returns the gradient of its input.
        let mut project_back = |stack: usize, of_out: &Tensor<2>| -> Result<Tensor<2>> {
            let (factors, sums, input) =
                (&lora.layers[index][stack], &mut gradients.layers[index][stack], &tape.operands[stack]);
            let back = activate(engine, Activation::Identity, of_out, Some(&factors.up))?;
            add_factor_gradient(engine, &mut sums.up, low_of(input), of_out)?;
            add_factor_gradient(engine, &mut sums.down, low_of(&back), &input.values)?;
            linear(engine, Direction::Backward, &back, &layer.weights[stack], Some(&factors.down), None)
        };

        let of_gate_up = swiglu_backward(engine, &tape.gate_up, &project_back(MLP_OUT, of_output)?)?;
        let of_middle = norm_backward(
            engine,
            &layer.mlp_norm,
            &tape.after_attention,
            &project_back(GATE_UP, &of_gate_up)?,
            Some(of_output),
        )?;
        let of_attended = project_back(ATTENTION_OUT, &of_middle)?;
        let of_rotated = attention_backward(
            engine,
            self.decoder.config.heads,
            &tape.rotated,
            self.places,
            &tape.attended,
            &of_attended,
        )?;
        let of_qkv = self.rotation(layer).backward(engine, &tape.qkv, &of_rotated)?;
        norm_backward(engine, &layer.attention_norm, &tape.input, &project_back(QKV, &of_qkv)?, Some(&of_middle))
    }
}

fn low_of(operand: &Operand) -> &Tensor<2> {
    operand.low.as_ref().expect("the pass has an adapter")
}
