//! Adaptive rollouts: while most votes are unanimous, a group gets all its rollouts only if the first few disagree.

use crate::run::StepRecord;
use crate::settings::Settings;
use crate::vote::Vote;

pub const FIRST_ROLLOUTS: usize = 4;
/// The latest votes, of which most must have been unanimous.
const JUDGED_VOTES: usize = 32;

/// Whether the step after `records` starts its groups small.
pub fn applies(records: &[StepRecord], settings: &Settings) -> bool {
    let steps = JUDGED_VOTES.div_ceil(settings.problems_per_step);
    let Some(latest) = records.rchunks_exact(steps).next() else { return false };
    let unanimous = |record: &StepRecord| record.outcomes.unanimous as f64 - record.missed_splits.unwrap_or(0.0);
    // A method with labels also learns from rollouts that agree.
    let is_allowed = settings.adaptive_rollouts && settings.needs().label.is_none();
    is_allowed
        && settings.rollouts > FIRST_ROLLOUTS
        && 2.0 * latest.iter().map(unanimous).sum::<f64>() > (steps * settings.problems_per_step) as f64
}

/// How many split votes went unseen, as their first rollouts agreed. Without it, stopping early would make the votes
/// look more unanimous, and so keep itself on. Each split vote that was seen stands for the like ones that were not.
pub fn missed_splits(votes: &[Vote]) -> f64 {
    let unseen_for_each_seen = |vote: &Vote| {
        let (sizes, rollouts) = (vote.group_sizes(), vote.rollouts.len());
        let all_from = |&size: &usize| -> f64 {
            (0..FIRST_ROLLOUTS).map(|drawn| size.saturating_sub(drawn) as f64 / (rollouts - drawn) as f64).product()
        };
        let unseen: f64 = sizes.iter().map(all_from).sum();
        if sizes.len() > 1 { unseen / (1.0 - unseen) } else { 0.0 }
    };
    votes.iter().filter(|vote| vote.rollouts.len() > FIRST_ROLLOUTS).map(unseen_for_each_seen).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scores::OutcomeCounts;
    use crate::settings::{Method, Preset};
    use crate::vote::tests::vote_on;

    fn steps(count: usize, unanimous: usize, missed_splits: Option<f64>) -> Vec<StepRecord> {
        let outcomes = OutcomeCounts { unanimous, ..Default::default() };
        vec![StepRecord { outcomes, missed_splits, ..Default::default() }; count]
    }

    #[test]
    fn it_follows_the_latest_votes() {
        let settings = Settings::default();
        assert!(applies(&steps(4, 5, None), &settings));
        assert!(!applies(&steps(3, 8, None), &settings) && !applies(&steps(9, 4, None), &settings));
        assert!(!applies(&[steps(20, 8, None), steps(4, 6, Some(2.0))].concat(), &settings));
        for other in [Preset::Paper.settings(), Settings { method: Method::Grpo, ..settings }] {
            assert!(!applies(&steps(9, other.problems_per_step, None), &other));
        }
    }

    #[test]
    fn a_lone_dissenter_is_missed_as_often_as_it_is_seen() {
        let missed = |answers| missed_splits(&[vote_on(answers, None, &Settings::default())]);
        assert!((missed("1 2 1 1 1 1 1 1") - 1.0).abs() < 1e-9);
        assert!((missed("1 2 1 2 1 2 1 2") - 2.0 / 68.0).abs() < 1e-9);
        assert_eq!([missed("1 1 1 1"), missed("1 _ 1 1 1 1 1 1")], [0.0; 2]);
    }
}
