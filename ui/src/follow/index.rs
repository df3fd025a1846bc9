//! A short row for every vote of a run. The rollouts stay on disk, and are read again for the one problem in view.

use super::tally::Tally;
use crate::task::{Fallible, Feed, Publisher, worded};
use anyhow::{Context as _, Result};
use eframe::egui::Context;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};
use uopsd_core::run::{Round, RoundFile, RunFolder, visit_lines};
use uopsd_core::scores::RolloutStats;
use uopsd_core::vote::{Outcome, Vote};

/// What has been found is shown after this many bytes of one file, or after this long.
const MOUTHFUL: u64 = 16 << 20;
const SPELL: Duration = Duration::from_millis(150);

#[derive(Debug)]
pub struct IndexedVote {
    pub round: Round,
    /// Among its round's votes.
    pub position: usize,
    pub place: Place,
    pub id: String,
    pub problem: String,
    pub gold: Option<String>,
    pub outcome: Outcome,
    pub majority_correct: Option<bool>,
    pub tally: Tally,
    pub mean_length: f64,
    pub has_cut_off: bool,
    pub has_loop: bool,
    /// The id, the problem and the answers, in lower case.
    pub searchable: String,
}

/// Where a vote is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    file: Arc<Path>,
    offset: u64,
    /// A resumed run writes other votes to the same file.
    written: SystemTime,
}

impl Place {
    pub fn read(&self) -> Result<Vote> {
        let mut found = None;
        visit_lines(&self.file, self.offset..self.offset + 1, |_, vote| found = Some(vote))?;
        found.with_context(|| format!("this vote is no longer in {}", self.file.display()))
    }
}

impl IndexedVote {
    fn of(vote: Vote, round: Round, position: usize, place: Place) -> Self {
        let (tally, stats) = (Tally::of(&vote), RolloutStats::of(std::slice::from_ref(&vote)));
        let answers = tally.groups.iter().map(|group| &group.answer).chain(&vote.gold);
        let words: Vec<&str> = [&vote.id, &vote.problem].into_iter().chain(answers).map(String::as_str).collect();
        let searchable = words.join("\n").to_lowercase();
        let Vote { id, problem, gold, outcome, majority_correct, .. } = vote;
        let (mean_length, has_cut_off, has_loop) = (stats.mean_length, stats.cut_off > 0.0, stats.looping > 0.0);
        Self {
            round,
            position,
            place,
            id,
            problem,
            gold,
            outcome,
            majority_correct,
            tally,
            mean_length,
            has_cut_off,
            has_loop,
            searchable,
        }
    }
}

#[derive(Clone)]
pub struct RoundRows {
    pub file: RoundFile,
    pub rows: Vec<Arc<IndexedVote>>,
    /// In the order of `Outcome::ALL`.
    pub counts: [usize; Outcome::ALL.len()],
    pub error: Option<String>,
    pub is_read: bool,
    /// The file's length and time.
    stamp: (u64, SystemTime),
    offset: u64,
}

impl RoundRows {
    /// What is known of `file`, of which `known` is an earlier reading.
    fn refreshed(file: RoundFile, known: Option<&Arc<Self>>) -> Option<Arc<Self>> {
        let metadata = file.path.metadata().ok()?;
        let stamp = (metadata.len(), metadata.modified().ok()?);
        Some(match known.filter(|known| known.file == file) {
            Some(known) if known.stamp == stamp => known.clone(),
            Some(known) if file.is_pending && known.error.is_none() && known.stamp.0 < stamp.0 => {
                Arc::new(Self { stamp, is_read: false, ..Self::clone(known) })
            }
            // The old rows stay in view until the new ones have been read.
            _ => {
                let (rows, counts) = known.map(|known| (known.rows.clone(), known.counts)).unwrap_or_default();
                Arc::new(Self { file, rows, counts, error: None, is_read: false, stamp, offset: 0 })
            }
        })
    }

    fn read_on(&mut self) {
        if self.offset == 0 {
            self.rows.clear();
        }
        let (file, end): (Arc<Path>, _) = (self.file.path.as_path().into(), self.offset + MOUTHFUL);
        let read: Fallible<u64> = worded(visit_lines(&file, self.offset..end, |offset, vote| {
            let place = Place { file: file.clone(), offset, written: self.stamp.1 };
            self.rows.push(Arc::new(IndexedVote::of(vote, self.file.round, self.rows.len(), place)));
        }));
        self.counts = Outcome::ALL.map(|outcome| self.rows.iter().filter(|row| row.outcome == outcome).count());
        match read {
            Ok(offset) => (self.offset, self.is_read) = (offset, offset < end),
            Err(error) => (self.error, self.is_read) = (Some(error), true),
        }
    }
}

#[derive(Clone, Default)]
pub struct Index {
    /// In the order they happened in.
    pub rounds: Vec<Arc<RoundRows>>,
}

impl PartialEq for Index {
    fn eq(&self, other: &Self) -> bool {
        self.rounds.iter().map(Arc::as_ptr).eq(other.rounds.iter().map(Arc::as_ptr))
    }
}

impl Index {
    pub fn round(&self, round: Round) -> Option<&Arc<RoundRows>> {
        Some(&self.rounds[self.rounds.binary_search_by_key(&round, |rows| rows.file.round).ok()?])
    }

    /// The row that `old` has become: the problems of a round change places when it is complete.
    pub fn find(&self, old: &IndexedVote) -> Option<&Arc<IndexedVote>> {
        let rows = &self.round(old.round)?.rows;
        rows.get(old.position).into_iter().chain(rows).find(|row| row.id == old.id && row.problem == old.problem)
    }

    /// Every vote on the same problem.
    pub fn visits(&self, of: &IndexedVote) -> Vec<Arc<IndexedVote>> {
        self.rounds.iter().flat_map(|round| &round.rows).filter(|row| row.problem == of.problem).cloned().collect()
    }

    /// Reads for a while, in order of urgency: `first`, then the newest steps, then the evaluations.
    /// Returns whether there was anything to read.
    fn advance(&mut self, folder: &RunFolder, first: Option<Round>) -> bool {
        let files = folder.rounds().into_iter();
        self.rounds = files.filter_map(|file| RoundRows::refreshed(file.clone(), self.round(file.round))).collect();

        let urgency = |round: Round| (Some(round) != first, round.eval_file.is_some(), Reverse(round));
        let mut unread: Vec<_> = self.rounds.iter_mut().filter(|rows| !rows.is_read).collect();
        unread.sort_by_key(|rows| urgency(rows.file.round));
        let (began, has_unread) = (Instant::now(), !unread.is_empty());
        for rows in unread {
            Arc::make_mut(rows).read_on();
            if !rows.is_read || began.elapsed() > SPELL {
                break;
            }
        }
        has_unread
    }
}

pub struct Indexer {
    pub feed: Feed<Index>,
    first: Arc<Mutex<Option<Round>>>,
}

impl Indexer {
    pub fn new(ctx: &Context, path: PathBuf) -> Self {
        let (first, mut index) = (Arc::new(Mutex::new(None)), Index::default());
        let wanted = first.clone();
        let look = move |feed: &Publisher<Index>| {
            let Ok(folder) = RunFolder::open(&path) else { return };
            loop {
                let first = *wanted.lock().expect("no holder panics");
                let has_read = index.advance(&folder, first);
                feed.publish(index.clone());
                if !has_read || !feed.is_wanted() {
                    break;
                }
            }
        };
        Self { feed: Feed::spawn(ctx, Duration::from_millis(200), look), first }
    }

    pub fn read_first(&self, round: Option<Round>) {
        *self.first.lock().expect("no holder panics") = round;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use uopsd_core::run::{RunKind, RunWriter};
    use uopsd_core::{settings::Settings, vote::Rollout};

    fn vote(id: &str) -> Vote {
        let rollout = Rollout { text: format!("text of {id}"), ..Rollout::default() };
        let line =
            serde_json::json!({"id": id, "problem": id, "outcome": "no_answer", "targets": [], "rollouts": [rollout]});
        serde_json::from_value(line).unwrap()
    }

    #[test]
    fn a_round_is_followed_as_it_fills_in_is_completed_and_is_rewound() {
        let folder = tempfile::tempdir().unwrap();
        let writer = RunWriter::create(folder.path(), RunKind::Train, |_| Ok(Settings::default())).unwrap();
        let (round, mut index) = (Round::training(1), Index::default());
        let mut read = || {
            while index.advance(&writer.folder(), None) {}
            index.clone()
        };
        let ids = |index: &Index| Vec::from_iter(index.round(round).unwrap().rows.iter().map(|row| row.id.clone()));

        writer.write_pending(round, &vote("b")).unwrap();
        let early = read().round(round).unwrap().rows[0].clone();
        writer.write_pending(round, &vote("a")).unwrap();
        assert_eq!(ids(&read()), ["b", "a"]);
        assert!(read() == read(), "an unchanged folder must not repaint");

        writer.write_votes(round, &[vote("a"), vote("b"), vote("c")]).unwrap();
        assert_eq!(ids(&read()), ["a", "b", "c"]);
        assert_eq!(read().find(&early).unwrap().place.read().unwrap(), vote("b"));

        std::fs::write(&writer.folder().rounds()[0].path, "not JSON\n").unwrap();
        assert!(read().round(round).unwrap().error.as_ref().unwrap().contains("step-000001.jsonl"));
        writer.rewind(0).unwrap();
        assert!(read().rounds.is_empty());
    }
}
