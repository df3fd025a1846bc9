//! The next batch: which sequences, and how many tokens of each. It knows no model.
//!
//! The rollouts of a request share its prompt's pages. When pages run short the youngest sequence is preempted: it
//! keeps its tokens, and they are prefilled when it runs again. The oldest is never preempted and any one sequence
//! fits, so all finish. Nothing here depends on timing, so the same requests always give the same batches.

use super::batch::Batch;
use super::blocks::BlockManager;
use super::costs::{CostModel, Load};
use super::drafts::{Draft, Drafter, NGrams};
use super::sequence::{Completion, Extension, Request, RequestId, Sequence, SequenceId};
use crate::ops::{draw::Drawn, heads::PAGE, paged_attention::BlockTable};
use crate::plan::SamplingLimits;
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use uopsd_core::settings::SpeculativeTokens;

/// No draft is made with less chance: where the user sets their number, and where the cost model weighs each.
const LEAST_CHANCE: f32 = 0.18;
const LEAST_WEIGHED_CHANCE: f32 = 0.04;

struct Group {
    request: Request,
    sequences: Vec<Sequence>,
    /// The prompt but for its last token, which each sequence decodes itself, so that prefill needs no head.
    prefix: BlockTable,
    prefix_cached: usize,
    /// Made when its first sequence runs.
    ngrams: Option<NGrams>,
}

pub struct Scheduler {
    limits: SamplingLimits,
    speculative_tokens: SpeculativeTokens,
    costs: CostModel,
    stop_tokens: Vec<u32>,
    blocks: BlockManager,
    drafter: Drafter,
    groups: BTreeMap<RequestId, Group>,
    requests: usize,
    waiting: BTreeSet<SequenceId>,
    /// Those that hold pages. One that has finished stays until the next batch, in case it is extended.
    running: BTreeSet<SequenceId>,
    /// Of the sequences that have finished: how many, and their tokens.
    finished: (usize, usize),
    pub drawn_tokens: usize,
    pub preemptions: usize,
}

impl Scheduler {
    pub fn new(
        limits: SamplingLimits,
        speculative_tokens: SpeculativeTokens,
        costs: CostModel,
        stop_tokens: &[u32],
    ) -> Self {
        Self {
            limits,
            speculative_tokens,
            costs,
            stop_tokens: stop_tokens.into(),
            blocks: BlockManager::new(limits.pages),
            drafter: Drafter::default(),
            groups: BTreeMap::new(),
            requests: 0,
            waiting: BTreeSet::new(),
            running: BTreeSet::new(),
            finished: (0, 0),
            drawn_tokens: 0,
            preemptions: 0,
        }
    }

    pub fn add(&mut self, request: Request) -> Result<RequestId> {
        let (id, rollouts) = (RequestId(self.requests), request.rollouts);
        ensure!(
            (1..=self.limits.room_after(request.prompt.len())).contains(&request.max_new_tokens),
            "a rollout is longer than the memory plan allows for"
        );
        let prefix = BlockTable { pages: Vec::new(), shared_tokens: request.prompt.len() - 1 };
        self.groups.insert(id, Group { request, sequences: Vec::new(), prefix, prefix_cached: 0, ngrams: None });
        self.requests += 1;
        self.add_rollouts(id, rollouts);
        Ok(id)
    }

    /// They draw what they would have drawn had they been asked for at first.
    pub fn add_rollouts(&mut self, request: RequestId, count: usize) {
        let group = self.groups.get_mut(&request).expect("the request is open");
        for rollout in group.sequences.len()..group.sequences.len() + count {
            group.sequences.push(Sequence::new(&group.request, rollout));
            self.waiting.insert(SequenceId { request, rollout });
        }
    }

    /// Continues a finished sequence. Before the next batch it still has its pages; later it is prefilled again.
    pub fn extend(&mut self, id: SequenceId, extension: Extension) {
        let (length, completion) = (extension.kept + extension.given.len() + extension.greedy, self.sequence(id));
        assert!(completion.finish.is_some() && extension.kept <= completion.generated() && extension.kept < length);
        assert!(length <= self.limits.room_after(self.groups[&id.request].request.prompt.len()));
        sequence_in(&mut self.groups, id).extend(extension);
        if !self.running.contains(&id) {
            self.waiting.insert(id);
        }
    }

    /// Forgets a request, finished or not. Passes run in order, so its pages are free for the next at once.
    pub fn cancel(&mut self, request: RequestId) {
        let Some(mut group) = self.groups.remove(&request) else { return };
        for (rollout, sequence) in group.sequences.iter_mut().enumerate() {
            self.waiting.remove(&SequenceId { request, rollout });
            self.running.remove(&SequenceId { request, rollout });
            self.blocks.free(&mut sequence.table);
        }
        self.blocks.free(&mut group.prefix);
    }

    pub fn completion(&self, id: SequenceId) -> Completion {
        self.sequence(id).completion()
    }

    /// The sum over the open requests of how far each has come, from 0 to 1.
    pub fn shares_done(&self) -> f64 {
        let share = |all: &[Sequence]| all.iter().map(Sequence::share_done).sum::<f64>() / all.len() as f64;
        self.groups.values().map(|group| share(&group.sequences)).sum()
    }

    /// None if all have finished, or if a batch in flight has to be collected first.
    pub fn schedule(&mut self) -> Option<Batch> {
        for id in Vec::from_iter(self.running.iter().copied().filter(|&id| self.sequence(id).finish.is_some())) {
            self.release(id);
        }
        let (is_busy, preemptions) = (self.running.iter().any(|&id| self.sequence(id).is_in_flight), self.preemptions);
        for id in self.running.clone() {
            while self.running.contains(&id) && !self.allocate_known(id) {
                if !self.evict_idle_prefix(None) {
                    // What is in flight may finish, and so make room.
                    (!is_busy).then(|| self.preempt_youngest())?;
                }
            }
        }
        if self.preemptions == preemptions {
            self.admit();
        }
        let prefill = self.prefill();
        Some(if prefill.tokens.is_empty() { self.decode(is_busy) } else { prefill })
            .filter(|batch| !batch.tokens.is_empty())
    }

    /// Takes what a decode pass drew for each row, and returns the sequences that have finished.
    pub fn collect(&mut self, batch: &Batch, drawn: &[Drawn]) -> Result<Vec<SequenceId>> {
        let (mut finished, mut end) = (Vec::new(), 0);
        for (&id, context) in batch.sequences.iter().zip(&batch.contexts) {
            let rows = end..end + context.tokens.len();
            end = rows.end;
            let Some(group) = self.groups.get_mut(&id.request) else { continue };
            let sequence = &mut group.sequences[id.rollout];
            (sequence.is_in_flight, sequence.decode_steps) = (false, sequence.decode_steps + 1);
            for row in rows {
                // From the first draft that differs from the draw, the rows were computed for nothing.
                if sequence.finish.is_some() || sequence.tokens[sequence.cached] != batch.tokens[row] {
                    break;
                }
                ensure!(
                    drawn[row].logprob.is_finite(),
                    "the model's output is not a number: its weights or the adapter are damaged, or the device computes wrongly"
                );
                if let Some(ngrams) = group.ngrams.as_mut().filter(|_| !sequence.is_extended) {
                    self.drafter.learn(ngrams, id.rollout, &sequence.tokens, drawn[row].token as u32);
                }
                self.drawn_tokens += usize::from(!sequence.is_extended);
                sequence.accept(drawn[row], &self.stop_tokens);
            }
            self.blocks.truncate(&mut sequence.table, sequence.tokens.len());
            if sequence.finish.is_some() {
                finished.push(id);
                if !sequence.is_extended {
                    self.finished = (self.finished.0 + 1, self.finished.1 + sequence.generated());
                }
            }
        }
        Ok(finished)
    }

    fn sequence(&self, id: SequenceId) -> &Sequence {
        &self.groups[&id.request].sequences[id.rollout]
    }

    fn allocate_known(&mut self, id: SequenceId) -> bool {
        let sequence = sequence_in(&mut self.groups, id);
        let tokens = sequence.undecoded().end;
        self.blocks.allocate(&mut sequence.table, tokens)
    }

    fn release(&mut self, id: SequenceId) {
        self.running.remove(&id);
        self.blocks.free(&mut sequence_in(&mut self.groups, id).table);
    }

    fn preempt_youngest(&mut self) {
        let youngest = *self.running.last().expect("a sequence is short of pages");
        self.release(youngest);
        self.waiting.insert(youngest);
        self.preemptions += 1;
    }

    /// Frees the pages of one prompt that no sequence reads, if there is any but that of `spared`.
    fn evict_idle_prefix(&mut self, spared: Option<RequestId>) -> bool {
        let is_idle = |prefix: &BlockTable| !prefix.pages.is_empty() && !self.blocks.is_forked(prefix);
        let idle = self.groups.iter_mut().rfind(|(id, group)| Some(**id) != spared && is_idle(&group.prefix));
        let Some((_, group)) = idle else { return false };
        self.blocks.free(&mut group.prefix);
        group.prefix_cached = 0;
        true
    }

    /// Admits sequences while there is room for all to reach the length that sequences have had so far.
    fn admit(&mut self) {
        let mut promised: usize = self.running.iter().map(|&id| self.expected_pages(id)).sum();
        while let Some(&id) = self.waiting.first().filter(|_| self.running.len() < self.limits.sequences) {
            let needed = self.expected_pages(id) - self.groups[&id.request].prefix.pages.len();
            if promised + needed > self.blocks.free_pages() {
                if self.running.is_empty() && self.evict_idle_prefix(Some(id.request)) {
                    continue;
                }
                return;
            }
            let group = self.groups.get_mut(&id.request).expect("the request is open");
            let (shared_tokens, sequence) = (group.prefix.shared_tokens, &mut group.sequences[id.rollout]);
            assert!(self.blocks.allocate(&mut group.prefix, shared_tokens));
            (sequence.table, sequence.cached) = (self.blocks.fork(&group.prefix), shared_tokens);
            if self.speculative_tokens.most() > 0 {
                group.ngrams.get_or_insert_with(|| NGrams::of_prompt(&group.request.prompt));
            }
            assert!(self.allocate_known(id));
            self.waiting.remove(&id);
            self.running.insert(id);
            promised += self.expected_pages(id);
        }
    }

    /// Those that it does not hold yet.
    fn expected_pages(&self, id: SequenceId) -> usize {
        let (request, sequence) = (&self.groups[&id.request].request, self.sequence(id));
        let mean_length = self.finished.1.checked_div(self.finished.0).unwrap_or(request.max_new_tokens / 2);
        let tokens = (request.prompt.len() + mean_length).max(sequence.tokens.len() + PAGE).min(sequence.most_cached());
        sequence.table.pages_for(tokens).saturating_sub(sequence.table.pages.len())
    }

    /// Prompts, and what preempted sequences had drawn. Passes run in order, so it all counts as cached at once.
    fn prefill(&mut self) -> Batch {
        let mut batch = Batch::default();
        let mut take = |table: &BlockTable, cached: &mut usize, tokens: &[u32]| {
            let count = (tokens.len() - *cached).min(self.limits.prefill_rows - batch.tokens.len());
            if count > 0 {
                batch.push(table, *cached, &tokens[*cached..*cached + count]);
                *cached += count;
            }
        };
        for id in &self.running {
            let group = self.groups.get_mut(&id.request).expect("the request is open");
            take(&group.prefix, &mut group.prefix_cached, &group.request.prompt[..group.prefix.shared_tokens]);
            let sequence = &mut group.sequences[id.rollout];
            let decoded = sequence.undecoded().start;
            take(&sequence.table, &mut sequence.cached, &sequence.tokens[..decoded]);
        }
        batch
    }

    /// Each sequence's known tokens, and then its drafts.
    fn decode(&mut self, is_busy: bool) -> Batch {
        let (mut batch, cohort) = (Batch::default(), self.costs.cohort(self.running.len()));
        if is_busy && cohort == self.running.len() {
            return batch;
        }
        batch.sequences =
            self.running.iter().copied().filter(|&id| !self.sequence(id).is_in_flight).take(cohort).collect();
        let mut spare_rows = self.limits.decode_rows - batch.sequences.len();
        let loads = Vec::from_iter(batch.sequences.iter().map(|&id| {
            let sequence = self.sequence(id);
            let rows = sequence.undecoded().len().min(1 + spare_rows);
            spare_rows -= rows - 1;
            Load { rows, context: sequence.cached + rows, drafts: self.propose(id) }
        }));
        let is_weighed = self.speculative_tokens == SpeculativeTokens::Auto;
        let counts = self.costs.draft_counts(&loads, spare_rows, is_weighed);

        for ((id, Load { context, drafts, .. }), count) in batch.sequences.clone().into_iter().zip(loads).zip(counts) {
            let Group { request, sequences, .. } = self.groups.get_mut(&id.request).expect("the request is open");
            let sequence = &mut sequences[id.rollout];
            // A draft is not worth a preemption.
            let count = if self.blocks.allocate(&mut sequence.table, context + count) { count } else { 0 };
            let known = sequence.tokens[sequence.cached..context].iter().copied();
            let tokens = Vec::from_iter(known.chain(drafts[..count].iter().map(|draft| draft.token)));
            batch.push(&sequence.table, sequence.cached, &tokens);
            let indices = sequence.cached..context + count;
            batch.picks.extend(indices.map(|index| sequence.pick_after(index, &request.source, id.rollout)));
            sequence.is_in_flight = true;
        }
        batch
    }

    fn propose(&self, id: SequenceId) -> Vec<Draft> {
        let sequence = self.sequence(id);
        let Some(ngrams) = self.groups[&id.request].ngrams.as_ref().filter(|_| !sequence.is_extended) else {
            return Vec::new();
        };
        let most = self.speculative_tokens.most().min(sequence.most_cached() - sequence.tokens.len());
        let least_chance =
            if self.speculative_tokens == SpeculativeTokens::Auto { LEAST_WEIGHED_CHANCE } else { LEAST_CHANCE };
        let mut drafts = self.drafter.propose(ngrams, id.rollout, &sequence.tokens, most, least_chance);
        // Nothing follows an end token, so it needs no row.
        drafts.truncate(drafts.iter().take_while(|draft| !self.stop_tokens.contains(&draft.token)).count());
        drafts
    }
}

fn sequence_in(groups: &mut BTreeMap<RequestId, Group>, id: SequenceId) -> &mut Sequence {
    &mut groups.get_mut(&id.request).expect("the request is open").sequences[id.rollout]
}
