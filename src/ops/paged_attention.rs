//! Causal attention of each sequence's new tokens over its pages of the KV cache.

use super::activate::Norm;
use super::attention::attend_causally;
use super::cache::{CacheFormat, LayerCache};
use super::heads::{Heads, PAGE, Position};
use super::host::attention::Group;
use super::inputs::Inputs;
use super::plain::Rows;
use super::rope::Rotation;
use crate::device::{Device, Features, HostView, Table, handle_of, host_tensor, host_values};
use crate::kernel::{Engine, Exercise, Kernel, Launch, Size, Tolerance, Variant, params};
use anyhow::Result;
use burn::tensor::Tensor;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use std::ops::Range;
use uopsd_core::settings::KernelFamily::{Direct, Tiled};

/// Contexts are split until about this many workgroups fill a GPU, into no fewer tokens than the first of these.
/// The second bounds a workgroup's time, and the loops that Mesa 22 ends after 65,535 iterations.
const WANTED_GROUPS: usize = 2048;
const SPLIT_TOKENS: [usize; 2] = [128, 1024];
/// Words of a `Tile` in shaders/attention/splits.wgsl.
const TILE_WORDS: usize = 4;
/// With more rows than this, the CPU gains by copying a context out of the cache for matrix products.
const MOST_ROWS_IN_PLACE: usize = 16;

/// Where a sequence's tokens lie in the cache.
#[derive(Clone, Debug, Default)]
pub struct BlockTable {
    pub pages: Vec<u32>,
    /// Its first tokens lie on pages that others read too. The rest start on a fresh one, so no page is ever copied.
    pub shared_tokens: usize,
}

impl BlockTable {
    /// The pages that its first `tokens` lie on.
    pub fn pages_for(&self, tokens: usize) -> usize {
        self.entry_of(tokens).div_ceil(PAGE)
    }

    fn slot_of(&self, token: usize) -> usize {
        let entry = self.entry_of(token);
        self.pages[entry / PAGE] as usize * PAGE + entry % PAGE
    }

    fn entry_of(&self, token: usize) -> usize {
        token.checked_sub(self.shared_tokens).map_or(token, |own| self.shared_tokens.next_multiple_of(PAGE) + own)
    }
}

/// One sequence's rows of a pass. Each attends to itself and to all tokens before it.
#[derive(Clone, Debug)]
pub struct Context {
    pub table: BlockTable,
    /// The rows' indices in their sequence.
    pub tokens: Range<usize>,
}

impl Context {
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.tokens.clone().map(|token| Position {
            index: token as u32,
            remaining: (self.tokens.end - 1 - token) as u32,
            slot: self.table.slot_of(token) as i32,
        })
    }
}

/// The contexts of a pass, in the order of its rows. Rows past them are padding.
pub struct Contexts {
    heads: Heads,
    rows: usize,
    /// The most tokens that a context may have.
    longest: usize,
    all: Vec<Context>,
    /// As shaders/attention/splits.wgsl reads it.
    table: Table<u32>,
}

impl Contexts {
    pub fn new(device: &Device, heads: Heads, rows: usize, sequences: usize, longest: usize) -> Self {
        let words = 1 + TILE_WORDS * rows + sequences * (longest.div_ceil(PAGE) + 1);
        Self { heads, rows, longest, all: Vec::new(), table: Table::new(device, vec![0; words.next_multiple_of(4)]) }
    }

    pub fn set(&mut self, device: &Device, contexts: Vec<Context>) {
        let longest = contexts.iter().map(|context| context.tokens.end).max().unwrap_or(1);
        let split_tokens = longest.div_ceil(self.splits()).next_multiple_of(SPLIT_TOKENS[0]);
        let (mut words, mut pages, tile_rows) = (vec![split_tokens], Vec::new(), tile_rows(self.heads));
        for Context { table, tokens } in &contexts {
            let pages_at = 1 + TILE_WORDS * self.rows + pages.len();
            for (row, token) in tokens.clone().enumerate() {
                let rows = if row % tile_rows == 0 { tile_rows.min(tokens.end - token) } else { 0 };
                words.extend([rows, token + 1, table.shared_tokens, pages_at]);
            }
            pages.extend_from_slice(&table.pages[..table.pages_for(tokens.end)]);
        }
        words.resize(1 + TILE_WORDS * self.rows, 0);
        self.table.set_start(device, words.into_iter().map(|word| word as u32).chain(pages).collect());
        self.all = contexts;
    }

    /// The cached tokens that the pass reads for each layer: every context once for each of its tiles.
    pub fn tokens_read(&self) -> usize {
        let tiles = self.table.host[1..=TILE_WORDS * self.rows].chunks(TILE_WORDS).filter(|tile| tile[0] > 0);
        tiles.map(|tile| (tile[1] + tile[0] - 1) as usize).sum()
    }

    /// What the splits' partial results take.
    pub fn scratch_bytes(heads: Heads, rows: usize, longest: usize) -> usize {
        4 * rows * heads.queries * splits(heads, rows, longest) * (heads.width() + 4)
    }

    fn splits(&self) -> usize {
        splits(self.heads, self.rows, self.longest)
    }
}

fn splits(heads: Heads, rows: usize, longest: usize) -> usize {
    let [most, fewest] = SPLIT_TOKENS.map(|tokens| longest.div_ceil(tokens));
    (WANTED_GROUPS / (rows * heads.key_values)).clamp(fewest, most)
}

/// A token and all its drafts, unless the group is so large that their scores would not fit workgroup memory.
fn tile_rows(heads: Heads) -> usize {
    (64 / heads.group()).clamp(1, 8)
}

pub fn paged_attention(engine: &Engine, qkv: &Tensor<2>, cache: &LayerCache, contexts: &Contexts) -> Result<Tensor<2>> {
    let Contexts { heads, rows, longest, .. } = *contexts;
    let Some(choice) = engine.choose(&PagedAttention { heads, format: cache.format })? else {
        return Ok(on_host(engine, qkv, cache, contexts));
    };
    let (splits, partial_bytes) = (contexts.splits(), Contexts::scratch_bytes(heads, rows, longest));
    let (partials, out) = (engine.scratch(partial_bytes), engine.output([rows, heads.query_width()]));
    let is_direct = choice.variant.family == Direct;
    let stages_queries = !is_direct && 4 * tile_rows(heads) * heads.group() * heads.width() <= 16 << 10;
    let shape = vec![
        ("head_sets", if is_direct { 1 } else { head_sets(heads) }),
        ("lane_quads", if is_direct { 2 } else { 1 }),
        ("staged_queries", stages_queries.into()),
    ];
    let launch = |shader, groups, buffers: Vec<_>, flops, bytes| Launch {
        shader,
        constants: [heads.constants(), cache.format.constants(), shape.clone()].concat(),
        groups,
        buffers: [vec![contexts.table.handle(), partials.clone()], buffers].concat(),
        params: params! { rows, splits, scale: heads.scale() },
        flops,
        bytes,
    };
    // A recorded pass is replayed with other contexts, so its work is counted as if every row had the longest.
    let (flops, bytes) =
        (4 * rows * longest * heads.query_width(), cache.format.bytes(2 * rows * longest * heads.key_width()));
    let buffers = [&[handle_of(qkv)][..], &cache.handles()].concat();
    engine.launch(choice, launch("attention/paged", rows * splits * heads.key_values, buffers, flops, bytes))?;
    let groups = (rows * heads.query_width() / 4).div_ceil(choice.variant.lanes);
    engine.launch(choice, launch("attention/merge", groups, vec![handle_of(&out)], 0, partial_bytes))?;
    Ok(out)
}

/// Three heads to a lane keep its sums within the registers.
fn head_sets(heads: Heads) -> usize {
    heads.group().div_ceil(3)
}

fn on_host(engine: &Engine, qkv: &Tensor<2>, cache: &LayerCache, contexts: &Contexts) -> Tensor<2> {
    let (heads, entries, mut first) = (contexts.heads, HostView::of(qkv), 0);
    let mut out = vec![0.0; contexts.rows * heads.query_width()];
    let mut rest = &mut out[..];
    let parts = Vec::from_iter(contexts.all.iter().map(|context| {
        let count = context.tokens.len();
        first += count;
        (context, Rows(first - count..first), rest.split_off_mut(..count * heads.query_width()).expect("each has rows"))
    }));
    parts.into_par_iter().for_each(|(Context { table, tokens }, rows, out)| {
        let slots = Vec::from_iter((0..tokens.end).map(|token| table.slot_of(token)));
        if engine.is_plain() || tokens.len() > MOST_ROWS_IN_PLACE {
            let [queries, ..] = heads.split(&rows.of(qkv));
            return out.copy_from_slice(&host_values(&attend_causally(heads, queries, cache.load_plain(&slots))));
        }
        let group_width = heads.group() * heads.width();
        out.par_chunks_mut(group_width).enumerate().for_each(|(at, out)| {
            let (row, head) = (at / heads.key_values, at % heads.key_values);
            let queries = &entries[(rows.0.start + row) * heads.qkv_width() + head * group_width..][..group_width];
            let keys_and_values = cache.host_entries().map(|store| &store[head * heads.width()..]);
            Group { heads, queries, keys_and_values, slots: &slots[..=tokens.start + row], out }.attend();
        });
    });
    host_tensor(out, [contexts.rows, heads.query_width()])
}

#[derive(Debug)]
pub struct PagedAttention {
    pub heads: Heads,
    pub format: CacheFormat,
}

impl Kernel for PagedAttention {
    /// A tiled variant's lanes are a head's quads, times the sets of heads, times the parts of a chunk, which is
    /// `columns`. The direct one has a lane for each octet.
    fn variants(&self, _: &Features) -> Vec<Variant> {
        let (quads, rows) = (self.heads.width() / 4, tile_rows(self.heads));
        let one_part = quads * head_sets(self.heads);
        let mut lanes = Vec::from([64, 128].map(|wanted: usize| one_part * (wanted / one_part).max(1)));
        lanes.dedup();
        let tiled =
            lanes.into_iter().filter(|&lanes| lanes <= 256).map(|lanes| Variant::new(Tiled, lanes, rows, lanes));
        [Variant::new(Direct, quads / 2, rows, 32)].into_iter().chain(tiled).collect()
    }

    /// Sequences of one prompt, in shuffled pages, and a row of padding. Checks have queries of every kind: one
    /// token, drafts, and a prefill of several tiles.
    fn exercise(&self, engine: &Engine, size: Size) -> Result<Exercise> {
        let (heads, device, mut inputs) = (self.heads, engine.device(), Inputs::new(engine, size));
        let (shared_tokens, sequences) = (inputs.count(38, |_| 65) - 1, inputs.count(4, |scale| 4 * scale));
        let (most_own, is_check) = (inputs.count(350, |_| 192), matches!(size, Size::Check(_)));
        let (shared_count, own_count) = (shared_tokens.div_ceil(PAGE), most_own.div_ceil(PAGE));
        let mut pages: Vec<u32> = (0..(shared_count + sequences * own_count) as u32).collect();
        pages.shuffle(&mut inputs.rng);
        let (shared_pages, own_pages) = pages.split_at(shared_count);
        let all = Vec::from_iter(own_pages.chunks(own_count).enumerate().map(|(index, own_pages)| {
            let own = if is_check { (most_own * (index + 1)).div_ceil(sequences) } else { most_own };
            let rows = if is_check { [8, 1, 3, 19] } else { [1, 2, 1, 4] }[index % 4].min(own);
            let table = BlockTable { pages: [shared_pages, own_pages].concat(), shared_tokens };
            Context { table, tokens: shared_tokens + own - rows..shared_tokens + own }
        }));
        let rows = 1 + all.iter().map(|context| context.tokens.len()).sum::<usize>();
        let mut contexts = Contexts::new(device, heads, rows, sequences, shared_tokens + most_own);
        contexts.set(device, all);

        // A prime, so that the content repeats without making two pages alike.
        const FILL_ROWS: usize = 251;
        let mut cache = LayerCache::new(device, heads, self.format, pages.len());
        let (angles, content) =
            (inputs.tensor([1, heads.width()], 1.0), inputs.tensor([FILL_ROWS, heads.qkv_width()], 2.0));
        let norm = matches!(size, Size::Check(1)).then(|| Norm::random(&mut inputs, [2, heads.width()]));
        let slots = pages.len() * PAGE;
        for first in (0..slots).step_by(FILL_ROWS) {
            let position = |slot| Position {
                slot: if slot < slots { slot as i32 } else { Position::UNCACHED },
                ..Position::PADDING
            };
            let positions = Table::new(device, (first..first + FILL_ROWS).map(position).collect());
            let rotation = Rotation { heads, angles: &angles, positions: &positions, norm: norm.as_ref() };
            rotation.apply(engine, &content, Some(&mut cache))?;
        }
        let qkv = inputs.tensor([rows, heads.qkv_width()], 2.0);
        Ok(Box::new(move |engine| Ok(vec![paged_attention(engine, &qkv, &cache, &contexts)?])))
    }

    /// The plain form leaves out f16's rounding, and may round an int8 entry the other way.
    fn tolerance(&self) -> Tolerance {
        Tolerance { relative: if self.format == CacheFormat::F16 { 5e-3 } else { 1e-2 }, absolute: 0.0 }
    }
}
