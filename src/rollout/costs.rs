//! The cost model: what a decode pass takes on this device, and so which drafts are worth their rows.

use super::batch::Batch;
use super::drafts::Draft;
use crate::ops::{draw::Pick, heads::PAGE, paged_attention::BlockTable};
use crate::plan::{ROW_BUCKETS, SamplingLimits, row_bucket};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// Once passes take this many times what one row does, arithmetic is the limit, and larger ones are not timed.
const ARITHMETIC_BOUND: f64 = 3.0;
/// The host's drafting and bookkeeping between two passes, for each sequence.
const HOST_SECONDS: f64 = 5e-6;
/// The probes are repeated for this long, or this many times.
const PROBE_SECONDS: f64 = 8.0;
const MOST_ROUNDS: usize = 5;

/// The default is a device on which rows cost nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CostModel {
    /// Row counts, with the seconds of a pass whose contexts are short.
    pub passes: Vec<(usize, f64)>,
    /// For each cached token: to read it, and to attend to it from one row.
    pub read_seconds: f64,
    pub attend_seconds: f64,
    /// From an idle GPU to the host. A GPU also pads a pass to its bucket. None on the CPU.
    pub round_trip_seconds: Option<f64>,
}

/// What one sequence brings to a pass.
pub(super) struct Load {
    /// Without drafts.
    pub rows: usize,
    pub context: usize,
    pub drafts: Vec<Draft>,
}

impl CostModel {
    /// The context at which attention is timed.
    pub(super) fn probed_context(limits: SamplingLimits) -> usize {
        1 << (limits.longest - 1).min(512).ilog2()
    }

    /// `time` runs a pass and gives its seconds. It may leave anything in the cache.
    pub(super) fn measure(
        limits: SamplingLimits,
        round_trip_seconds: Option<f64>,
        mut time: impl FnMut(&Batch) -> Result<f64>,
    ) -> Result<Self> {
        let mut probes: Vec<(Batch, f64)> = Vec::new();
        let most_rows = limits.decode_rows.min(limits.sequences * limits.longest);
        for rows in ROW_BUCKETS.into_iter().filter(|&rows| rows <= most_rows) {
            let batch = probe(limits, rows.min(limits.sequences), rows, 0);
            // The first run compiles and records.
            time(&batch)?;
            let seconds = time(&batch)?;
            probes.push((batch, seconds));
            // Two in a row, as one may have been disturbed.
            if probes.iter().rev().take(2).all(|probe| probe.1 > ARITHMETIC_BOUND * probes[0].1) {
                break;
            }
        }
        let (sequences, context) = (limits.sequences.min(8), Self::probed_context(limits));
        let each = (limits.decode_rows / sequences).min(4).min(context);
        for (each, earlier) in [(1, 0), (1, context - 1), (each, 0), (each, context - each)] {
            probes.push((probe(limits, sequences, sequences * each, earlier), f64::INFINITY));
        }
        // In turns, so that a moment's disturbance does not fall on one size alone.
        let began = Instant::now();
        for _ in (0..MOST_ROUNDS).take_while(|&round| round < 2 || began.elapsed().as_secs_f64() < PROBE_SECONDS) {
            for (batch, best) in &mut probes {
                *best = best.min(time(batch)?);
            }
        }

        let mut passes = Vec::from_iter(probes.iter().map(|(batch, seconds)| (batch.tokens.len(), *seconds)));
        let attention = passes.split_off(passes.len() - 4);
        // Noise only ever adds time, and fewer rows cannot cost more.
        (1..passes.len()).rev().for_each(|index| passes[index - 1].1 = passes[index - 1].1.min(passes[index].1));
        let [alone, together] =
            [0, 2].map(|short| (attention[short + 1].1 - attention[short].1).max(0.0) / (sequences * context) as f64);
        let attend_seconds = ((together - alone) / (each - 1).max(1) as f64).clamp(0.0, alone);
        Ok(Self { passes, read_seconds: alone - attend_seconds, attend_seconds, round_trip_seconds })
    }

    /// How many of `sequences` go into one pass. Two halves take turns, so that the device runs one while the host
    /// drafts for the other, unless reading the weights twice would cost more than the device waits.
    pub(super) fn cohort(&self, sequences: usize) -> usize {
        let Some(round_trip) = self.round_trip_seconds else { return sequences };
        let half = sequences.div_ceil(2);
        let pays_with = |rows_each: usize| {
            let [whole, halved] = [sequences, half].map(|count| self.pass_seconds(rows_each * count));
            2.0 * (halved - round_trip) < whole + HOST_SECONDS * sequences as f64
        };
        // With no drafts, and with one for each sequence.
        if pays_with(1) && pays_with(2) { half } else { sequences }
    }

    /// How many of each load's drafts to verify: the likeliest that fit `spare_rows`, and if `is_weighed` only as many
    /// as give the most tokens a second.
    pub(super) fn draft_counts(&self, loads: &[Load], spare_rows: usize, is_weighed: bool) -> Vec<usize> {
        let of_load =
            |(index, load): (usize, &Load)| Vec::from_iter(load.drafts.iter().map(|draft| (index, draft.chance)));
        let mut drafts = Vec::from_iter(loads.iter().enumerate().flat_map(of_load));
        drafts.sort_by(|left, right| right.1.total_cmp(&left.1));
        drafts.truncate(spare_rows);
        if is_weighed {
            drafts.truncate(self.best_count(loads, &drafts));
        }
        let mut counts = vec![0; loads.len()];
        drafts.iter().for_each(|&(load, _)| counts[load] += 1);
        counts
    }

    /// `drafts` are a load's index and a chance, likeliest first.
    fn best_count(&self, loads: &[Load], drafts: &[(usize, f32)]) -> usize {
        let rows: usize = loads.iter().map(|load| load.rows).sum();
        let of_load = |load: &Load| load.context as f64 * (self.read_seconds + load.rows as f64 * self.attend_seconds);
        let (mut tokens, mut attention) = (loads.len() as f64, loads.iter().map(of_load).sum::<f64>());
        let mut best = (0, tokens / (self.pass_seconds(rows) + attention));
        for (count, &(load, chance)) in (1..).zip(drafts) {
            tokens += f64::from(chance);
            attention += loads[load].context as f64 * self.attend_seconds;
            let rate = tokens / (self.pass_seconds(rows + count) + attention);
            if rate > best.1 {
                best = (count, rate);
            }
        }
        best.0
    }

    fn pass_seconds(&self, rows: usize) -> f64 {
        let rows = if self.round_trip_seconds.is_some() { row_bucket(rows) } else { rows };
        let (fewer, others) = self.passes.split_at(self.passes.partition_point(|pass| pass.0 < rows));
        match (fewer.last(), others.first()) {
            (Some(low), Some(high)) => low.1 + (high.1 - low.1) * (rows - low.0) as f64 / (high.0 - low.0) as f64,
            (Some(last), None) => last.1 * rows as f64 / last.0 as f64,
            (None, first) => first.map_or(1.0, |first| first.1),
        }
    }
}

/// `rows` spread over `sequences`, each of which has `earlier` tokens in the cache.
fn probe(limits: SamplingLimits, sequences: usize, rows: usize, earlier: usize) -> Batch {
    let (mut batch, mut pages) = (Batch::default(), (0..limits.pages as u32).cycle());
    for sequence in 0..sequences {
        let count = (rows + sequence) / sequences;
        let table =
            BlockTable { pages: pages.by_ref().take((earlier + count).div_ceil(PAGE)).collect(), shared_tokens: 0 };
        batch.push(&table, earlier, &vec![0; count]);
    }
    Batch { picks: vec![Pick::Sampled(0.5); rows], ..batch }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A GPU on which a pass takes `weights` seconds until arithmetic takes longer.
    fn gpu(weights: f64, for_each_row: f64) -> CostModel {
        let passes = ROW_BUCKETS.map(|rows| (rows, weights.max(rows as f64 * for_each_row))).into();
        CostModel { passes, round_trip_seconds: Some(1e-4), ..CostModel::default() }
    }

    fn counts(costs: &CostModel, sequences: usize) -> Vec<usize> {
        let load = |index: usize| {
            let each = if index == 0 { 0.9_f32 } else { 0.6 };
            let drafts = (1..=7).map(|depth| Draft { token: 0, chance: each.powi(depth) }).collect();
            Load { rows: 1, context: 500, drafts }
        };
        costs.draft_counts(&Vec::from_iter((0..sequences).map(load)), 256 - sequences, true)
    }

    #[test]
    fn spare_arithmetic_goes_to_the_likeliest_drafts() {
        let costs = gpu(0.016, 0.001);
        assert_eq!(counts(&costs, 2), [7, 7]);
        assert_eq!(counts(&costs, 6), [5, 1, 1, 1, 1, 1]);
        assert_eq!(counts(&costs, 64), [0; 64]);
        // Where reading the cache is the limit, rows are worth their arithmetic again.
        assert!(counts(&CostModel { read_seconds: 1e-5, ..costs }, 64).iter().all(|&count| count > 0));
    }

    #[test]
    fn halves_take_turns_unless_the_weights_are_the_limit() {
        let costs = gpu(0.016, 0.001);
        assert_eq!([1, 8, 64].map(|sequences| costs.cohort(sequences)), [1, 8, 32]);
        assert_eq!(CostModel { round_trip_seconds: None, ..costs }.cohort(64), 64);
    }
}
