//! Supervised fine-tuning: the gold solution is the target.

use super::{Algorithm, Batch, Label, Loss, Needs, Selection, Text};
use crate::{settings::Settings, vote::Outcome};

pub struct Sft;

impl Algorithm for Sft {
    fn description(&self) -> &'static str {
        "supervised fine-tuning on worked solutions"
    }

    fn needs(&self, _: &Settings) -> Needs {
        Needs { label: Some(Label::Solution), rollouts: 0, targets: (1, Text::Solution), loss: Loss::CrossEntropy }
    }

    fn select(&self, batch: &Batch, position: usize) -> Result<Selection, Outcome> {
        Ok(Selection { reference_text: batch.problems[position].solution.clone(), ..Selection::default() })
    }
}
