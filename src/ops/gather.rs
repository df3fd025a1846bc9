//! Picking rows by id: from the embedding, or from activations.

use super::ALIGNMENT;
use super::inputs::Inputs;
use super::plain::host_indices;
use super::weight::Weight;
use crate::device::{Features, Table, handle_of};
use crate::kernel::{Choice, Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::Tensor;
use cubecl::server::Handle;
use rand::RngExt;
use uopsd_core::settings::WeightFormat;

/// The id of a row of zeros.
pub const NO_ROW: i32 = -1;

pub fn embed(engine: &Engine, embedding: &Weight, tokens: &Table<i32>) -> Result<Tensor<2>> {
    let kernel = Gather { format: Some(embedding.format) };
    let Some(choice) = engine.choose(&kernel)? else {
        return Ok(embedding.plain(tokens.host.iter().map(|&token| token as usize)));
    };
    let parts = embedding.shards().iter().map(|shard| (shard.rows, shard.buffers.clone()));
    kernel.launch(engine, choice, tokens, parts, embedding.shape[1])
}

/// Rows of `parts` laid end to end.
pub fn gather(engine: &Engine, parts: &[Tensor<2>], ids: Vec<i32>) -> Result<Tensor<2>> {
    let (kernel, width) = (Gather { format: None }, parts[0].dims()[1]);
    let Some(choice) = engine.choose(&kernel)? else {
        let after_zeros = Tensor::cat([&[engine.device().zeros([1, width])], parts].concat(), 0);
        return Ok(after_zeros.select(0, host_indices(ids.iter().map(|&id| (id - NO_ROW) as usize))));
    };
    let parts = parts.iter().map(|part| (part.dims()[0], vec![handle_of(part)]));
    kernel.launch(engine, choice, &Table::new(engine.device(), ids), parts, width)
}

/// Row-wise `work` on at most `most_rows` of `x` at a time, with its results joined.
pub fn in_row_chunks(
    engine: &Engine,
    x: &Tensor<2>,
    most_rows: usize,
    mut work: impl FnMut(Tensor<2>) -> Result<Tensor<2>>,
) -> Result<Tensor<2>> {
    let rows = x.dims()[0];
    if rows <= most_rows {
        return work(x.clone());
    }
    let ids: Vec<i32> = (0..rows as i32).collect();
    let parts = ids.chunks(most_rows).map(|chunk| work(gather(engine, std::slice::from_ref(x), chunk.to_vec())?));
    gather(engine, &parts.collect::<Result<Vec<_>>>()?, ids)
}

#[derive(Debug)]
pub struct Gather {
    /// None for f32.
    pub format: Option<WeightFormat>,
}

impl Gather {
    /// `parts` are row counts and buffers.
    fn launch(
        &self,
        engine: &Engine,
        choice: Choice,
        ids: &Table<i32>,
        parts: impl Iterator<Item = (usize, Vec<Handle>)>,
        width: usize,
    ) -> Result<Tensor<2>> {
        let rows = ids.host.len();
        let (out, mut first_id) = (engine.output([rows, width]), 0_usize);
        for (id_count, source) in parts {
            let launch = Launch {
                shader: "gather",
                constants: vec![
                    ("packed", self.format.is_some().into()),
                    ("int8", (self.format == Some(WeightFormat::Int8)).into()),
                ],
                groups: (rows * width / 8).div_ceil(choice.variant.lanes),
                buffers: [vec![ids.handle()], source, vec![handle_of(&out)]].concat(),
                params: params! { rows, octets: width / 8, first_id, id_count },
                flops: 0,
                bytes: 8 * rows * width,
            };
            engine.launch(choice, launch)?;
            first_id += id_count;
        }
        Ok(out)
    }
}

impl Kernel for Gather {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        vec![Variant::of_lanes(128)]
    }

    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let mut inputs = Inputs::new(engine, size);
        let (rows, width) = (inputs.count(67, |scale| 256 * scale), ALIGNMENT * inputs.count(3, |_| 32));
        let mut ids: Vec<i32> = (0..rows).map(|_| inputs.rng.random_range(0..224)).collect();
        if let Some(format) = self.format {
            let (embedding, tokens) = (inputs.weight([224, width], format)?, Table::new(engine.device(), ids));
            return Ok(Box::new(move |engine| Ok(vec![embed(engine, &embedding, &tokens)?])));
        }
        ids.iter_mut().skip(1).step_by(5).for_each(|id| *id = NO_ROW);
        let parts = [100, 1, 123].map(|rows| inputs.tensor([rows, width], 1.0));
        Ok(Box::new(move |engine| Ok(vec![gather(engine, &parts, ids.clone())?])))
    }
}
