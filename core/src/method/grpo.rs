//! GRPO and TTRL: each rollout is made more or less likely by how its reward compares with its problem's others.

use super::{Algorithm, Batch, Label, Loss, Needs, Selection, Text};
use crate::settings::Settings;
use crate::vote::{Outcome, Rollout, Vote};

pub struct Grpo;
pub struct Ttrl;

impl Algorithm for Grpo {
    fn description(&self) -> &'static str {
        "GRPO, which rewards right answers"
    }

    fn needs(&self, settings: &Settings) -> Needs {
        Needs { label: Some(Label::Answer), ..Ttrl.needs(settings) }
    }

    fn select(&self, batch: &Batch, position: usize) -> Result<Selection, Outcome> {
        by_advantage(&batch.votes[position], |rollout| rollout.correct == Some(true))
    }
}

impl Algorithm for Ttrl {
    fn description(&self) -> &'static str {
        "TTRL, which rewards agreement with the majority and uses no labels"
    }

    fn needs(&self, &Settings { rollouts, .. }: &Settings) -> Needs {
        Needs { label: None, rollouts, targets: (rollouts, Text::Rollout), loss: Loss::PolicyGradient }
    }

    fn select(&self, batch: &Batch, position: usize) -> Result<Selection, Outcome> {
        let vote = &batch.votes[position];
        let winner = vote.majority_group();
        by_advantage(vote, |rollout| rollout.group == winner)
    }
}

fn by_advantage(vote: &Vote, is_rewarded: impl Fn(&Rollout) -> bool) -> Result<Selection, Outcome> {
    let (count, rewarded) = (vote.rollouts.len(), vote.rollouts.iter().filter(|rollout| is_rewarded(rollout)).count());
    match rewarded {
        _ if vote.majority.is_none() => return Err(Outcome::NoAnswer),
        0 => return Err(Outcome::NoReward),
        _ if rewarded == count => return Err(Outcome::Unanimous),
        _ => {}
    }
    let (count, mean) = (count as f32, rewarded as f32 / count as f32);
    // The sample's standard deviation, as TRL and verl take it.
    let deviation = (mean * (1.0 - mean) * count / (count - 1.0)).sqrt();
    let advantage = |rollout| (f32::from(is_rewarded(rollout)) - mean) / (deviation + 1e-4);
    let weights = vote.rollouts.iter().map(|rollout| advantage(rollout) / count);
    Ok(Selection { targets: weights.enumerate().collect(), ..Selection::default() })
}
