//! Which rollouts run, and which pages of the cache they hold. It knows nothing of the model.
//!
//! The rollouts of a job share its prompt's pages. When pages run short the youngest row is set back, and later
//! starts again with the same draws. The oldest row is never set back and any one row fits, so all finish.

use crate::ops::{decode_attention::Context, heads::PAGE};
use anyhow::{Result, ensure};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub shared_tokens: usize,
    pub rollouts: usize,
    /// New tokens for each rollout.
    pub limit: usize,
}

pub struct Row {
    pub job: usize,
    pub rollout: usize,
    pub generated: usize,
    pages: Vec<u32>,
}

pub struct Round {
    /// Jobs whose shared pages must be filled first.
    pub prefills: Vec<usize>,
    pub steps: usize,
}

pub struct Scheduler {
    jobs: Vec<Job>,
    /// For each job that holds any.
    shared: Vec<Option<Vec<u32>>>,
    pages: usize,
    free: Vec<u32>,
    most_rows: usize,
    /// Oldest first, as are `rows`.
    waiting: VecDeque<Row>,
    rows: Vec<Row>,
    /// Of the rows that are done.
    done_rows: usize,
    done_tokens: usize,
    pub setbacks: usize,
}

impl Scheduler {
    pub fn new(jobs: Vec<Job>, most_pages: usize, most_rows: usize) -> Result<Self> {
        let pages_for = |job: &Job, rollouts| job.shared_tokens.div_ceil(PAGE) + rollouts * job.limit.div_ceil(PAGE);
        ensure!(
            jobs.iter().all(|job| pages_for(job, 1) <= most_pages),
            "a rollout is longer than the memory plan allows for"
        );
        let pages = jobs.iter().map(|job| pages_for(job, job.rollouts)).sum::<usize>().min(most_pages);
        let rows_of = |(job, &Job { rollouts, .. })| {
            (0..rollouts).map(move |rollout| Row { job, rollout, generated: 0, pages: Vec::new() })
        };
        Ok(Self {
            waiting: jobs.iter().enumerate().flat_map(rows_of).collect(),
            shared: vec![None; jobs.len()],
            free: (0..pages as u32).rev().collect(),
            rows: Vec::new(),
            done_rows: 0,
            done_tokens: 0,
            setbacks: 0,
            jobs,
            pages,
            most_rows,
        })
    }

    pub fn pages(&self) -> usize {
        self.pages
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn shared_pages(&self, job: usize) -> &[u32] {
        self.shared[job].as_deref().expect("a running job holds its pages")
    }

    /// Tokens that `row` may still draw.
    pub fn left(&self, row: &Row) -> usize {
        self.jobs[row.job].limit - row.generated
    }

    /// What `row` attends to, `step` steps into the round.
    pub fn context<'a>(&'a self, row: &'a Row, step: usize) -> Context<'a> {
        let shared_tokens = self.jobs[row.job].shared_tokens;
        Context {
            shared_pages: self.shared_pages(row.job),
            shared_tokens,
            own_pages: &row.pages,
            own_tokens: row.generated + step + 1,
        }
    }

    pub fn share_done(&self) -> f64 {
        let running: f64 = self.rows.iter().map(|row| row.generated as f64 / self.jobs[row.job].limit as f64).sum();
        (self.done_rows as f64 + running) / (self.done_rows + self.rows.len() + self.waiting.len()) as f64
    }

    /// Gives the running rows pages for `block` more tokens, and admits waiting rows. None when all are done.
    pub fn schedule(&mut self, block: usize) -> Option<Round> {
        let (setbacks, mut index) = (self.setbacks, 0);
        while index < self.rows.len() {
            match self.take(self.missing_pages(&self.rows[index], self.rows[index].generated + block)) {
                Some(pages) => {
                    self.rows[index].pages.extend(pages);
                    index += 1;
                }
                None => self.reclaim(),
            }
        }
        let prefills = if self.setbacks == setbacks { self.admit(block) } else { Vec::new() };
        let steps = self.rows.iter().map(|row| self.left(row)).max()?.min(block);
        Some(Round { prefills, steps })
    }

    /// Takes each running row's token count and whether it drew an end token.
    pub fn collect(&mut self, advances: &[(usize, bool)]) {
        for (mut row, &(generated, has_ended)) in std::mem::take(&mut self.rows).into_iter().zip(advances) {
            row.generated = generated;
            if has_ended || self.left(&row) == 0 {
                (self.done_rows, self.done_tokens) = (self.done_rows + 1, self.done_tokens + generated);
                self.free.append(&mut row.pages);
            } else {
                self.rows.push(row);
            }
        }
        self.release_shared(self.waiting.front().map(|row| row.job));
    }

    /// Admits rows while there is room for all to reach the length that rows have had so far.
    fn admit(&mut self, block: usize) -> Vec<usize> {
        let mean_length = self.done_tokens.checked_div(self.done_rows);
        let promised = |this: &Self, row: &Row| {
            let expected = mean_length.unwrap_or(this.jobs[row.job].limit / 2);
            this.missing_pages(row, expected.max(row.generated + block + PAGE))
        };
        let (mut prefills, mut reserved) = (Vec::new(), self.rows.iter().map(|row| promised(self, row)).sum::<usize>());
        while let Some(row) = self.waiting.front().filter(|_| self.rows.len() < self.most_rows) {
            let (job, own_count) = (row.job, self.missing_pages(row, block));
            let shared_count = if self.shared[job].is_some() { 0 } else { self.jobs[job].shared_tokens.div_ceil(PAGE) };
            if reserved + shared_count + promised(self, row) > self.free.len() {
                break;
            }
            reserved += promised(self, row) - own_count;
            if self.shared[job].is_none() {
                self.shared[job] = self.take(shared_count);
                prefills.extend((shared_count > 0).then_some(job));
            }
            let (row, pages) =
                (self.waiting.pop_front().expect("it was in front"), self.take(own_count).expect("they were counted"));
            self.rows.push(Row { pages, ..row });
        }
        prefills
    }

    fn missing_pages(&self, row: &Row, tokens: usize) -> usize {
        tokens.min(self.jobs[row.job].limit).div_ceil(PAGE).saturating_sub(row.pages.len())
    }

    fn take(&mut self, count: usize) -> Option<Vec<u32>> {
        let mut pages = self.free.split_off(self.free.len().checked_sub(count)?);
        pages.reverse();
        Some(pages)
    }

    /// Frees an idle prompt's pages if there is one, and otherwise the youngest row's.
    fn reclaim(&mut self) {
        let before = self.free.len();
        self.release_shared(None);
        if self.free.len() == before {
            let mut row = self.rows.pop().expect("a row is short of pages");
            self.free.append(&mut row.pages);
            self.waiting.push_front(Row { generated: 0, ..row });
            self.setbacks += 1;
        }
    }

    /// Frees the prompts that no running row uses, except that of job `spared`.
    fn release_shared(&mut self, spared: Option<usize>) {
        for (job, shared) in
            self.shared.iter_mut().enumerate().filter(|(job, shared)| shared.is_some() && spared != Some(*job))
        {
            if self.rows.iter().all(|row| row.job != job) {
                self.free.extend(shared.take().into_iter().flatten());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
    use std::collections::BTreeSet;

    /// Runs to the end, checking that no page is held twice. Returns the prefills and the setbacks.
    fn simulate(jobs: Vec<Job>, pages: usize, rows: usize, rng: &mut ChaCha8Rng) -> (usize, usize) {
        let lengths: Vec<Vec<usize>> =
            jobs.iter().map(|job| (0..job.rollouts).map(|_| rng.random_range(1..=job.limit)).collect()).collect();
        let mut scheduler = Scheduler::new(jobs, pages, rows).unwrap();
        let (mut done, mut prefills) = (BTreeSet::new(), 0);
        for _ in 0..100_000 {
            let Some(round) = scheduler.schedule(8) else { break };
            prefills += round.prefills.len();
            let own = scheduler.rows.iter().flat_map(|row| &row.pages);
            let mut held: Vec<u32> =
                own.chain(scheduler.shared.iter().flatten().flatten()).chain(&scheduler.free).copied().collect();
            held.sort();
            assert_eq!(held, Vec::from_iter(0..scheduler.pages as u32));
            assert!(scheduler.rows.len() <= rows);
            let advances = scheduler.rows.iter().map(|row| {
                let length = lengths[row.job][row.rollout];
                let generated = length.min(row.generated + round.steps);
                assert!(generated <= PAGE * row.pages.len() && scheduler.shared[row.job].is_some());
                assert!(generated < length || done.insert((row.job, row.rollout)));
                (generated, generated == length)
            });
            let advances: Vec<_> = advances.collect();
            scheduler.collect(&advances);
        }
        assert_eq!(done.len(), lengths.iter().map(Vec::len).sum::<usize>());
        (prefills, scheduler.setbacks)
    }

    fn random_jobs(rng: &mut ChaCha8Rng) -> Vec<Job> {
        let job = |rng: &mut ChaCha8Rng| Job {
            shared_tokens: rng.random_range(0..70),
            rollouts: rng.random_range(1..9),
            limit: rng.random_range(1..200),
        };
        (0..rng.random_range(1..8)).map(|_| job(rng)).collect()
    }

    #[test]
    fn every_rollout_finishes_once_however_short_the_pool() {
        let mut setbacks = 0;
        for seed in 0..300 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let jobs = random_jobs(&mut rng);
            let least =
                jobs.iter().map(|job| job.shared_tokens.div_ceil(PAGE) + job.limit.div_ceil(PAGE)).max().unwrap();
            setbacks += simulate(jobs, least + (seed % 3 * 9) as usize, rng.random_range(1..20), &mut rng).1;
        }
        assert!(setbacks > 0);
    }

    #[test]
    fn with_room_each_prompt_is_prefilled_once() {
        for seed in 0..100 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let jobs = random_jobs(&mut rng);
            let prompts = jobs.iter().filter(|job| job.shared_tokens > 0).count();
            assert_eq!(simulate(jobs, usize::MAX, rng.random_range(1..20), &mut rng), (prompts, 0));
        }
    }
}
