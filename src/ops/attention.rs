//! Causal grouped-query attention within sequences that lie end to end, and its gradient.

use super::activate::Halves;
use super::heads::{Heads, Position};
use super::inputs::Inputs;
use super::narrow::narrow;
use super::plain::{Rows, alongside, gradient_through, joined};
use crate::device::{Features, Table, handle_of, host_tensor};
use crate::kernel::{Choice, Engine, Exercise, Kernel, Launch, Size, Tolerance, Variant, params};
use anyhow::Result;
use burn::tensor::{Tensor, activation::softmax};
use cubecl::server::Handle;
use uopsd_core::settings::KernelFamily::{Cooperative, Direct, Tiled};

/// Queries that the plain form scores at once, which bounds its memory and skips most masked pairs.
const PLAIN_BLOCK: usize = 128;

pub struct Attended {
    pub out: Tensor<2>,
    /// Each row's and head's log-sum-exp, from which the shaders recompute the softmax.
    log_sums: Option<Handle>,
}

impl From<Tensor<2>> for Attended {
    fn from(out: Tensor<2>) -> Self {
        Self { out, log_sums: None }
    }
}

pub fn attention(engine: &Engine, heads: Heads, qkv: &Tensor<2>, positions: &Table<Position>) -> Result<Attended> {
    let Some(choice) = engine.choose(&Attention { heads })? else {
        return Ok(joined(sequences(positions), |rows| plain(heads, rows.of(qkv))).into());
    };
    let rows = qkv.dims()[0];
    let (out, log_sums) = (engine.output([rows, heads.query_width()]), engine.scratch(4 * rows * heads.queries));
    let pass =
        Pass { shaders: ["attention/forward", "attention/cooperative/forward"], own_heads: heads.queries, products: 2 };
    pass.launch(
        engine,
        choice,
        heads,
        positions,
        vec![as_taken(engine, choice, qkv)?, handle_of(&out), log_sums.clone()],
    )?;
    Ok(Attended { out, log_sums: Some(log_sums) })
}

/// The gradient of `qkv`.
pub fn attention_backward(
    engine: &Engine,
    heads: Heads,
    qkv: &Tensor<2>,
    positions: &Table<Position>,
    attended: &Attended,
    out_gradient: &Tensor<2>,
) -> Result<Tensor<2>> {
    let Some(choice) = engine.choose(&AttentionBackward { heads })? else {
        return Ok(joined(sequences(positions), |rows| {
            gradient_through(rows.of(qkv), rows.of(out_gradient), |qkv| plain(heads, qkv))
        }));
    };
    let gradient = engine.output(qkv.dims());
    let log_sums = attended.log_sums.clone().expect("the forward pass ran on this device");
    let mean_effects = engine.scratch(4 * qkv.dims()[0] * heads.queries);
    let out_gradient = match choice.variant.family {
        Cooperative => Halves::of(engine, out_gradient).map(|halves| vec![halves.entries, halves.row_scales])?,
        _ => vec![handle_of(out_gradient)],
    };
    let (qkv, shared) =
        (as_taken(engine, choice, qkv)?, [out_gradient, vec![log_sums, mean_effects, handle_of(&gradient)]].concat());
    let shaders = ["attention/query_gradient", "attention/cooperative/query_gradient"];
    let buffers = [vec![qkv.clone(), handle_of(&attended.out)], shared.clone()].concat();
    Pass { shaders, own_heads: heads.queries, products: 3 }.launch(engine, choice, heads, positions, buffers)?;
    let shaders = ["attention/key_value_gradient", "attention/cooperative/key_value_gradient"];
    let buffers = [vec![qkv], shared].concat();
    Pass { shaders, own_heads: heads.key_values, products: 4 }.launch(engine, choice, heads, positions, buffers)?;
    Ok(gradient)
}

/// Cooperative matrices take it as f16, as the KV cache holds it.
fn as_taken(engine: &Engine, choice: Choice, qkv: &Tensor<2>) -> Result<Handle> {
    if choice.variant.family == Cooperative { narrow(engine, choice, qkv) } else { Ok(handle_of(qkv)) }
}

fn sequences(positions: &Table<Position>) -> Vec<Rows> {
    let starts = positions.host.iter().enumerate().filter(|(_, position)| position.index == 0);
    starts.map(|(start, position)| Rows(start..start + position.remaining as usize + 1)).collect()
}

fn plain(heads: Heads, qkv: Tensor<2>) -> Tensor<2> {
    let [queries, keys, values] = heads.split(&qkv);
    attend_causally(heads, queries, [keys, values])
}

/// The plain form for one sequence, whose last tokens the queries are.
pub(super) fn attend_causally(heads: Heads, queries: Tensor<2>, keys_and_values: [Tensor<2>; 2]) -> Tensor<2> {
    let rows = queries.dims()[0];
    let earlier = keys_and_values[0].dims()[0] - rows;
    let blocks = (0..rows).step_by(PLAIN_BLOCK).map(|first| Rows(first..rows.min(first + PLAIN_BLOCK)));
    joined(blocks.collect(), |block| {
        let (first, end) = (earlier + block.0.start, earlier + block.0.end);
        let masked = |query: usize| (0..end).map(move |key| if key <= query { 0.0 } else { f32::MIN });
        let mask = (end - first > 1).then(|| {
            let mask = (first..end).flat_map(|query| std::iter::repeat_n(query, heads.group()).flat_map(masked));
            alongside(&queries, host_tensor(mask.collect(), [(end - first) * heads.group(), end]))
        });
        let seen = keys_and_values.each_ref().map(|all| all.clone().narrow(0, 0, end));
        attend_plain(heads, block.of(&queries), seen, mask)
    })
}

/// `mask` is added to the scores, and has a row for each query and head of a group.
fn attend_plain(
    heads: Heads,
    queries: Tensor<2>,
    keys_and_values: [Tensor<2>; 2],
    mask: Option<Tensor<2>>,
) -> Tensor<2> {
    let (rows, width, groups) = (queries.dims()[0], heads.width(), heads.key_values);
    let [keys, values] = keys_and_values.map(|all| all.reshape([-1, groups as i64, width as i64]).swap_dims(0, 1));
    let queries = (queries * heads.scale()).reshape([rows, groups, heads.group() * width]).swap_dims(0, 1);
    let scores = queries.reshape([groups, rows * heads.group(), width]).matmul(keys.transpose());
    let scores = mask.into_iter().fold(scores, |scores, mask| scores + mask.unsqueeze::<3>());
    let out = softmax(scores, 2).matmul(values);
    out.reshape([groups, rows, heads.group() * width]).swap_dims(0, 1).reshape([rows, heads.query_width()])
}

struct Pass {
    /// The plain one, and the cooperative one.
    shaders: [&'static str; 2],
    own_heads: usize,
    /// Products of a head's width that it takes for each pair of rows.
    products: usize,
}

impl Pass {
    fn launch(
        &self,
        engine: &Engine,
        choice: Choice,
        heads: Heads,
        positions: &Table<Position>,
        buffers: Vec<Handle>,
    ) -> Result<()> {
        let rows = positions.host.len();
        let pairs: usize = positions.host.iter().map(|position| position.index as usize + 1).sum();
        let slices = if choice.variant.family == Direct { 1 } else { 8 };
        let launch = Launch {
            shader: self.shaders[usize::from(choice.variant.family == Cooperative)],
            constants: [heads.constants(), vec![("slices", slices)]].concat(),
            groups: rows.div_ceil(choice.variant.rows) * self.own_heads,
            buffers: [vec![positions.handle()], buffers].concat(),
            params: params! { rows, scale: heads.scale() },
            flops: 2 * self.products * pairs * heads.query_width(),
            bytes: 4 * rows * (heads.qkv_width() + heads.query_width()),
        };
        engine.launch(choice, launch)
    }
}

/// One subgroup, whose lanes each hold whole heads.
fn direct_variant(features: &Features) -> Variant {
    Variant::new(Direct, features.widest_subgroup.clamp(8, 32), 32, 32)
}

/// Four subgroups, each with one tile of rows.
fn cooperative_variant(features: &Features) -> Variant {
    Variant::new(Cooperative, 4 * features.widest_subgroup, 4 * features.cooperative_tile.unwrap_or(16), 32)
}

/// Three sequences of `qkv`, and their positions.
fn random_batch(inputs: &mut Inputs, engine: &Engine, heads: Heads) -> (Tensor<2>, Table<Position>) {
    let lengths = [inputs.count(71, |scale| 128 * scale.min(8)), inputs.count(2, |_| 1), inputs.count(35, |_| 31)];
    let positions = Table::new(engine.device(), Position::packed(lengths));
    (inputs.tensor([positions.host.len(), heads.qkv_width()], 2.0), positions)
}

#[derive(Debug)]
pub struct Attention {
    pub heads: Heads,
}

impl Kernel for Attention {
    fn variants(&self, features: &Features) -> Vec<Variant> {
        vec![direct_variant(features), Variant::new(Tiled, 64, 32, 32), cooperative_variant(features)]
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let heads = self.heads;
        let (qkv, positions) = random_batch(&mut Inputs::new(engine, size), engine, heads);
        Ok(Box::new(move |engine| Ok(vec![attention(engine, heads, &qkv, &positions)?.out])))
    }
}

#[derive(Debug)]
pub struct AttentionBackward {
    pub heads: Heads,
}

impl Kernel for AttentionBackward {
    fn variants(&self, features: &Features) -> Vec<Variant> {
        vec![direct_variant(features), Variant::new(Tiled, 128, 32, 32), cooperative_variant(features)]
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let (heads, mut inputs) = (self.heads, Inputs::new(engine, size));
        let (qkv, positions) = random_batch(&mut inputs, engine, heads);
        // Rows differ in size, as those of a prompt and of a target do.
        let size_of = |at: usize| [1e-8, 3e-10, 5e-8][at / heads.query_width() % 3];
        let values = inputs.values(positions.host.len() * heads.query_width()).into_iter().enumerate();
        let gradient = values.map(|(at, value)| value * size_of(at)).collect();
        let gradient = engine.device().upload(gradient, [positions.host.len(), heads.query_width()]);
        let attended = attention(engine, heads, &qkv, &positions)?;
        Ok(Box::new(move |engine| Ok(vec![attention_backward(engine, heads, &qkv, &positions, &attended, &gradient)?])))
    }

    /// It starts from the forward pass's results, which may be a cooperative variant's.
    fn tolerance(&self) -> Tolerance {
        Tolerance { relative: 1e-2, absolute: 0.0 }
    }
}
