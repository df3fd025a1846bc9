//! Attention of one new token for each row over its pages of the cache.

use super::activate::Norm;
use super::attention::attend_plain;
use super::cache::LayerCache;
use super::heads::{Heads, PAGE, Place};
use super::inputs::Inputs;
use super::rope::Rotation;
use super::{bits, words};
use crate::device::{Device, Features, Table, handle_of};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Tolerance, Variant};
use anyhow::Result;
use burn::tensor::Tensor;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use uopsd_core::settings::KernelFamily::{Direct, Tiled};

/// Words before a row's pages in the table.
const HEADER: usize = 3;

/// What one row attends to: a prompt's pages, which other rows share, and then its own.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub shared_pages: &'a [u32],
    pub shared_tokens: usize,
    pub own_pages: &'a [u32],
    /// With the new token. An idle row has none.
    pub own_tokens: usize,
}

impl Context<'_> {
    /// Cache entries that it spans. Own tokens start on a fresh page, so that no page is ever copied.
    pub fn entries(&self) -> usize {
        self.shared_tokens.next_multiple_of(PAGE) + self.own_tokens
    }

    /// The new token's place.
    pub fn place(&self) -> Place {
        let Some(last) = self.own_tokens.checked_sub(1) else {
            return Place { position: 0, remaining: 0, slot: Place::UNCACHED };
        };
        Place { position: (self.shared_tokens + last) as u32, remaining: 0, slot: slot_of(self.own_pages, last) as i32 }
    }
}

pub fn slot_of(pages: &[u32], index: usize) -> usize {
    pages[index / PAGE] as usize * PAGE + index % PAGE
}

/// Every row's context, as shaders/attention/spans.wgsl reads it.
pub struct Contexts {
    table: Table<u32>,
    stride: usize,
    spans: usize,
}

impl Contexts {
    /// Cache entries that one workgroup takes. Larger groups need more workgroup memory for each.
    pub fn span(heads: Heads) -> usize {
        if heads.group() <= 8 { 256 } else { 64 }
    }

    /// With room for `spans` spans in each row.
    pub fn new(device: &Device, heads: Heads, rows: usize, spans: usize) -> Self {
        let stride = HEADER + spans * Self::span(heads) / PAGE;
        Self { table: Table::new(device, vec![0; rows * stride]), stride, spans }
    }

    pub fn set(&mut self, device: &Device, contexts: &[Context]) {
        let mut table = vec![0; self.table.host.len()];
        for (row, context) in table.chunks_mut(self.stride).zip(contexts) {
            let header = words([context.entries(), context.shared_tokens, context.shared_pages.len() * PAGE]);
            let pages = context.shared_pages.iter().chain(&context.own_pages[..context.own_tokens.div_ceil(PAGE)]);
            let content: Vec<u32> = header.iter().chain(pages).copied().collect();
            row[..content.len()].copy_from_slice(&content);
        }
        self.table.set(device, table);
    }

    /// What the spans' partial results take.
    pub fn scratch_bytes(heads: Heads, rows: usize, spans: usize) -> usize {
        4 * rows * heads.queries * spans * (heads.width() + 4)
    }
}

pub fn decode_attention(
    engine: &Engine,
    heads: Heads,
    qkv: &Tensor<2>,
    cache: &LayerCache,
    contexts: &Contexts,
) -> Result<Tensor<2>> {
    let Some(choice) = engine.choose(&DecodeAttention { heads })? else {
        return Ok(plain(heads, qkv, cache, contexts));
    };
    let (rows, spans, span) = (qkv.dims()[0], contexts.spans, Contexts::span(heads));
    let partial_bytes = Contexts::scratch_bytes(heads, rows, spans);
    let (partials, out) = (engine.scratch(partial_bytes), engine.output([rows, heads.query_width()]));
    let launch = |shader, groups, buffers: Vec<_>, flops, bytes| Launch {
        shader,
        constants: [heads.constants(), vec![("span", span)]].concat(),
        groups,
        buffers: [vec![contexts.table.handle(), partials.clone()], buffers].concat(),
        params: words([rows, spans, contexts.stride, bits(heads.scale())]),
        flops,
        bytes,
    };
    // A recorded step is replayed as the contexts grow, so its work is counted as if every span were full.
    let entries = rows * spans * span;
    let buffers = [&[handle_of(qkv)][..], &cache.handles()].concat();
    let (flops, bytes) = (4 * entries * heads.query_width(), 4 * entries * heads.key_width());
    engine.launch(choice, launch("attention/decode", rows * spans * heads.key_values, buffers, flops, bytes))?;
    let groups = (rows * heads.query_width() / 4).div_ceil(choice.variant.lanes);
    engine.launch(choice, launch("attention/merge", groups, vec![handle_of(&out)], 0, partial_bytes))?;
    Ok(out)
}

fn plain(heads: Heads, qkv: &Tensor<2>, cache: &LayerCache, contexts: &Contexts) -> Tensor<2> {
    let [queries, ..] = heads.split(qkv);
    let rows = contexts.table.host.par_chunks(contexts.stride).enumerate().map(|(row, context)| {
        let query = queries.clone().narrow(0, row, 1);
        let [entries, gap_start, gap_end] = [0, 1, 2].map(|word| context[word] as usize);
        if entries == 0 {
            return query.zeros_like();
        }
        let slots = (0..gap_start).chain(gap_end..entries).map(|entry| slot_of(&context[HEADER..], entry));
        attend_plain(heads, query, cache.load_plain(slots), None)
    });
    Tensor::cat(rows.collect(), 0)
}

#[derive(Debug)]
pub struct DecodeAttention {
    pub heads: Heads,
}

impl Kernel for DecodeAttention {
    /// The lanes are a whole number of heads' octets.
    fn variants(&self, _: &Features) -> Vec<Variant> {
        let octets = self.heads.width() / 8;
        let variant =
            |family, lanes: usize| Variant::new(family, lanes.div_ceil(octets) * octets, 1, Contexts::span(self.heads));
        vec![variant(Direct, 8), variant(Tiled, 64), variant(Tiled, 128)]
    }

    /// Rows of growing length on one prompt, in shuffled pages, and an idle row.
    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let (heads, device, mut inputs) = (self.heads, engine.device(), Inputs::new(engine, size));
        let (shared_tokens, rows) = (inputs.count(38, |_| 65) - 1, inputs.count(3, |scale| 4 * scale));
        let longest = inputs.count(270, |_| 192);
        let (shared_count, own_count) = (shared_tokens.div_ceil(PAGE), longest.div_ceil(PAGE));
        let mut pages: Vec<u32> = (0..(shared_count + rows * own_count) as u32).collect();
        pages.shuffle(&mut inputs.rng);
        let (shared_pages, own_pages) = pages.split_at(shared_count);
        let mut all: Vec<Context> = (1..)
            .zip(own_pages.chunks(own_count))
            .map(|(row, own_pages)| {
                let own_tokens = if matches!(size, Size::Check(_)) { (longest * row).div_ceil(rows) } else { longest };
                Context { shared_pages, shared_tokens, own_pages, own_tokens }
            })
            .collect();
        all.push(Context::default());
        let mut contexts =
            Contexts::new(device, heads, all.len(), all[rows - 1].entries().div_ceil(Contexts::span(heads)));
        contexts.set(device, &all);

        // A prime, so that the content repeats without making two pages alike.
        const FILL_ROWS: usize = 251;
        let mut cache = LayerCache::new(device, heads, pages.len());
        let (angles, content) =
            (inputs.tensor([1, heads.width()], 1.0), inputs.tensor([FILL_ROWS, heads.qkv_width()], 2.0));
        let norm = matches!(size, Size::Check(1)).then(|| Norm::random(&mut inputs, [2, heads.width()]));
        let slots = pages.len() * PAGE;
        for first in (0..slots).step_by(FILL_ROWS) {
            let place = |slot| Place {
                position: 0,
                remaining: 0,
                slot: if slot < slots { slot as i32 } else { Place::UNCACHED },
            };
            let places = Table::new(device, (first..first + FILL_ROWS).map(place).collect());
            Rotation { heads, angles: &angles, places: &places, norm: norm.as_ref() }.apply(
                engine,
                &content,
                Some(&mut cache),
            )?;
        }
        let qkv = inputs.tensor([all.len(), heads.qkv_width()], 2.0);
        Ok(Box::new(move |engine| Ok(vec![decode_attention(engine, heads, &qkv, &cache, &contexts)?])))
    }

    /// The cache is f16.
    fn tolerance(&self) -> Tolerance {
        Tolerance { relative: 5e-3, absolute: 0.0 }
    }
}
