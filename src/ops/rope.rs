//! Rotary position embedding, with Qwen3's norm of each query and key head before it and the write to the cache after.

use super::activate::{Norm, rms_normalised};
use super::cache::LayerCache;
use super::heads::{Heads, Position};
use super::inputs::Inputs;
use super::plain::{Rows, alongside, gradient_through, host_indices, joined};
use crate::device::{Device, Features, Table, handle_of};
use crate::kernel::{Choice, Engine, Exercise, Kernel, Launch, Size, Variant, params};
use anyhow::Result;
use burn::tensor::Tensor;

/// What turning a batch's heads depends on.
#[derive(Clone, Copy)]
pub struct Rotation<'a> {
    pub heads: Heads,
    pub angles: &'a Tensor<2>,
    pub positions: &'a Table<Position>,
    /// Its gain has two rows: the queries' and the keys'.
    pub norm: Option<&'a Norm>,
}

/// A row for each position: half a head of cosines, then the sines. They come from the host, as a shader's sine is
/// only accurate near zero.
pub fn angle_table(device: &Device, heads: Heads, frequencies: &[f32], positions: usize) -> Tensor<2> {
    let mut table = vec![0.0; positions * heads.width()];
    for (position, row) in table.chunks_mut(heads.width()).enumerate() {
        for (index, frequency) in frequencies.iter().enumerate() {
            (row[heads.width() / 2 + index], row[index]) = (position as f32 * frequency).sin_cos();
        }
    }
    device.upload(table, [positions, heads.width()])
}

impl Rotation<'_> {
    /// `qkv` with its queries and keys turned. Rows that have a slot are also stored in `cache`.
    pub fn apply(&self, engine: &Engine, qkv: &Tensor<2>, cache: Option<&mut LayerCache>) -> Result<Tensor<2>> {
        let Some(choice) = engine.choose(&self.kernel())? else {
            let rotated = joined(Rows::chunks_of(qkv), |rows| self.plain(rows.of(qkv), &rows));
            if let Some(cache) = cache {
                cache.store_plain(&rotated, &self.positions.host);
            }
            return Ok(rotated);
        };
        self.launch(engine, choice, qkv, None, cache.as_deref())
    }

    pub fn backward(&self, engine: &Engine, qkv: &Tensor<2>, out_gradient: &Tensor<2>) -> Result<Tensor<2>> {
        match engine.choose(&self.kernel())? {
            Some(choice) => self.launch(engine, choice, qkv, Some(out_gradient), None),
            None => Ok(joined(Rows::chunks_of(qkv), |rows| {
                gradient_through(rows.of(qkv), rows.of(out_gradient), |qkv| self.plain(qkv, &rows))
            })),
        }
    }

    fn kernel(&self) -> Rope {
        Rope { heads: self.heads, normed: self.norm.is_some() }
    }

    fn plain(&self, qkv: Tensor<2>, part: &Rows) -> Tensor<2> {
        let (rows, width, half) = (qkv.dims()[0], self.heads.width(), self.heads.width() / 2);
        let positions =
            host_indices(self.positions.host[part.0.clone()].iter().map(|position| position.index as usize));
        let angles = alongside(&qkv, self.angles.clone().select(0, positions).reshape([rows, 1, width]));
        let (cosines, sines) = (angles.clone().narrow(2, 0, half), angles.narrow(2, half, half));
        let turn = |part: Tensor<2>, gain_row: usize| {
            let shape = part.dims();
            let mut x = part.reshape([rows, shape[1] / width, width]);
            if let Some(norm) = self.norm {
                x = rms_normalised(x, norm)
                    * alongside(&qkv, norm.gain.clone().narrow(0, gain_row, 1).unsqueeze::<3>());
            }
            let (first, second) = (x.clone().narrow(2, 0, half), x.narrow(2, half, half));
            let turned_first = first.clone() * cosines.clone() - second.clone() * sines.clone();
            Tensor::cat(vec![turned_first, second * cosines.clone() + first * sines.clone()], 2).reshape(shape)
        };
        let [queries, keys, values] = self.heads.split(&qkv);
        Tensor::cat(vec![turn(queries, 0), turn(keys, 1), values], 1)
    }

    fn launch(
        &self,
        engine: &Engine,
        choice: Choice,
        qkv: &Tensor<2>,
        out_gradient: Option<&Tensor<2>>,
        cache: Option<&LayerCache>,
    ) -> Result<Tensor<2>> {
        let ([rows, width], out) = (qkv.dims(), engine.output(qkv.dims()));
        let (normed, backward) = (self.norm.is_some(), out_gradient.is_some());
        let flags = vec![("normed", normed.into()), ("backward", backward.into()), ("cached", cache.is_some().into())];
        let tensors = [
            Some(self.angles),
            (normed || !backward).then_some(qkv),
            self.norm.map(|norm| &norm.gain),
            out_gradient,
            Some(&out),
        ];
        let tensors = tensors.into_iter().flatten().map(handle_of);
        let [mean_weight, epsilon] = self.norm.map_or([0.0; 2], Norm::params);
        let launch = Launch {
            shader: "rope",
            constants: [self.heads.constants(), flags, cache.map_or(Vec::new(), |cache| cache.format.constants())]
                .concat(),
            groups: (rows * width / 8).div_ceil(choice.variant.lanes),
            buffers: [self.positions.handle()]
                .into_iter()
                .chain(tensors)
                .chain(cache.into_iter().flat_map(LayerCache::handles))
                .collect(),
            params: params! { rows, mean_weight, epsilon },
            flops: 0,
            bytes: 8 * rows * width,
        };
        engine.launch(choice, launch)?;
        Ok(out)
    }
}

#[derive(Debug)]
pub struct Rope {
    pub heads: Heads,
    pub normed: bool,
}

impl Kernel for Rope {
    fn variants(&self, _: &Features) -> Vec<Variant> {
        let for_each_head = self.heads.width() / 8;
        vec![Variant::of_lanes(128 / for_each_head * for_each_head)]
    }

    /// The write to the cache is checked with paged attention, which reads it.
    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let (heads, mut inputs) = (self.heads, Inputs::new(engine, size));
        let rows = inputs.count(21, |scale| 64 * scale);
        let angles = angle_table(engine.device(), heads, &inputs.values(heads.dim / 2), rows);
        let positions = Table::new(engine.device(), Position::packed([rows / 3, rows - rows / 3]));
        let norm = self.normed.then(|| Norm::random(&mut inputs, [2, heads.width()]));
        let [qkv, gradient] = [3.0, 1e-8].map(|scale| inputs.tensor([rows, heads.qkv_width()], scale));
        Ok(Box::new(move |engine| {
            let rotation = Rotation { heads, angles: &angles, positions: &positions, norm: norm.as_ref() };
            Ok(vec![rotation.apply(engine, &qkv, None)?, rotation.backward(engine, &qkv, &gradient)?])
        }))
    }
}
