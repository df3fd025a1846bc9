//! Which votes are listed, and in what order.

use crate::follow::index::{Index, IndexedVote, RoundRows};
use crate::words;
use std::cmp::Reverse;
use std::sync::Arc;
use uopsd_core::{run::Round, vote::Outcome};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Filter {
    #[default]
    All,
    Outcome(Outcome),
    MajorityWrong,
    /// The majority is wrong although some rollout is right.
    Outvoted,
    CutOff,
    Looping,
}

impl Filter {
    pub fn all() -> impl Iterator<Item = Self> {
        let others = [Self::MajorityWrong, Self::Outvoted, Self::CutOff, Self::Looping];
        [Self::All].into_iter().chain(Outcome::ALL.map(Self::Outcome)).chain(others)
    }

    /// Its name and its meaning.
    pub fn wording(self, is_training: bool) -> (&'static str, &'static str) {
        match self {
            Self::All => ("all", "Every problem"),
            Self::Outcome(outcome) => (words::outcome(outcome, is_training), words::outcome_meaning(outcome)),
            Self::MajorityWrong => ("majority wrong", "The commonest answer is not the gold answer"),
            Self::Outvoted => ("outvoted", "Some rollout is right, but the majority is wrong"),
            Self::CutOff => ("cut off", "Some rollout reached the token limit"),
            Self::Looping => ("looping", "Some rollout ends up repeating itself"),
        }
    }

    fn admits(self, row: &IndexedVote) -> bool {
        let is_wrong = row.majority_correct == Some(false) && !row.tally.groups.is_empty();
        match self {
            Self::All => true,
            Self::Outcome(outcome) => row.outcome == outcome,
            Self::MajorityWrong => is_wrong,
            Self::Outvoted => is_wrong && row.tally.groups.iter().any(|group| group.is_right == Some(true)),
            Self::CutOff => row.has_cut_off,
            Self::Looping => row.has_loop,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    #[default]
    Newest,
    Oldest,
    LeastAgreement,
    MostAgreement,
    MostAnswers,
    Longest,
}

impl Order {
    pub const ALL: [Self; 6] =
        [Self::Newest, Self::Oldest, Self::LeastAgreement, Self::MostAgreement, Self::MostAnswers, Self::Longest];

    pub fn name(self, has_steps: bool) -> &'static str {
        match self {
            Self::Newest | Self::Oldest if !has_steps => "In their order",
            Self::Newest => "Newest step first",
            Self::Oldest => "Oldest step first",
            Self::LeastAgreement => "Least agreement",
            Self::MostAgreement => "Most agreement",
            Self::MostAnswers => "Most answers",
            Self::Longest => "Longest rollouts",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// None for the whole run.
    pub round: Option<Round>,
    pub search: String,
    pub filter: Filter,
    pub order: Order,
}

#[derive(Default)]
pub struct Listing {
    pub rounds: Vec<Arc<RoundRows>>,
    /// Every row of those rounds.
    pub scope: Vec<Arc<IndexedVote>>,
    /// How many of the search's results each filter admits.
    pub counts: Vec<(Filter, usize)>,
    pub rows: Vec<Arc<IndexedVote>>,
}

impl Query {
    pub fn apply(&self, index: &Index) -> Listing {
        // The whole run is its steps. Evaluations have other problems, and stand in only where there are no steps.
        let has_steps = index.rounds.iter().any(|rows| rows.file.round.eval_file.is_none());
        let is_in_scope =
            |round: Round| self.round.map_or(round.eval_file.is_none() || !has_steps, |chosen| chosen == round);
        let rounds: Vec<_> = index.rounds.iter().filter(|rows| is_in_scope(rows.file.round)).cloned().collect();
        let scope: Vec<_> = rounds.iter().rev().flat_map(|round| &round.rows).cloned().collect();

        let search = self.search.to_lowercase();
        let is_found = |row: &&Arc<IndexedVote>| search.split_whitespace().all(|word| row.searchable.contains(word));
        let mut rows: Vec<_> = scope.iter().filter(is_found).cloned().collect();
        let counts =
            Filter::all().map(|filter| (filter, rows.iter().filter(|row| filter.admits(row)).count())).collect();
        rows.retain(|row| self.filter.admits(row));
        match self.order {
            Order::Newest => {}
            Order::Oldest => rows.sort_by_key(|row| row.round),
            Order::LeastAgreement => rows.sort_by(|a, b| a.tally.agreement().total_cmp(&b.tally.agreement())),
            Order::MostAgreement => rows.sort_by(|a, b| b.tally.agreement().total_cmp(&a.tally.agreement())),
            Order::MostAnswers => rows.sort_by_key(|row| Reverse(row.tally.groups.len())),
            Order::Longest => rows.sort_by(|a, b| b.mean_length.total_cmp(&a.mean_length)),
        }
        Listing { rounds, scope, counts, rows }
    }
}
