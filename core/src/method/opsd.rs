//! OPSD: the teacher is shown the gold solution, and corrects a rollout whether it is right or wrong.

use super::{Algorithm, Batch, Label, Loss, Needs, Selection, Text, in_equal_parts};
use crate::{settings::Settings, vote::Outcome};

pub struct Opsd;

impl Algorithm for Opsd {
    fn description(&self) -> &'static str {
        "OPSD, which distils from a teacher that is shown worked solutions"
    }

    /// It holds no vote, so it samples only its targets.
    fn needs(&self, settings: &Settings) -> Needs {
        Needs {
            label: Some(Label::Solution),
            rollouts: settings.targets,
            targets: (settings.targets, Text::Rollout),
            loss: Loss::Distillation(Text::Solution),
        }
    }

    fn select(&self, batch: &Batch, position: usize) -> Result<Selection, Outcome> {
        Ok(Selection {
            reference: None,
            reference_text: batch.problems[position].solution.clone(),
            targets: in_equal_parts((0..batch.votes[position].rollouts.len()).collect()),
        })
    }
}
