//! What a run began with, so that later commands can use the same, or notice that they cannot.

use super::files::{read_json, read_lines};
use super::{INPUTS, MANIFEST, Round, RunFolder, SPLIT};
use crate::problems::{Problem, ProblemKey};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{path::Path, time::SystemTime};

/// `inputs.json`. It has hashes of content, so that the files may move.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    pub model: String,
    /// The training problems, then each evaluation file.
    pub problems: Vec<String>,
    /// Only the adapter that an evaluation measures.
    pub adapter: Option<String>,
    /// A program of its own found the answers.
    #[serde(default)]
    pub extractor: bool,
    /// The local date and time that the chat template is told.
    pub clock: Option<String>,
}

/// `split.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Split {
    /// With those of the run whose adapter this one began from.
    pub training: Vec<ProblemKey>,
    pub held_out: Vec<ProblemKey>,
}

impl RunFolder {
    /// None until the model has been loaded, and in runs of the first release.
    pub fn inputs(&self) -> Result<Option<Inputs>> {
        read_json(&self.path.join(INPUTS))
    }

    pub fn created(&self) -> Result<SystemTime> {
        Ok(self.path.join(MANIFEST).metadata()?.modified()?)
    }

    /// The problems that its adapters may have been trained on.
    pub fn training_problems(&self) -> Result<Vec<ProblemKey>> {
        if let Some(split) = self.split()? {
            return Ok(split.training);
        }
        let steps = self.rounds().into_iter().filter(|file| file.round.eval_file.is_none());
        Ok(steps.map(|file| problems_in(&file.path)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// None if the run has ended before it could say.
    pub fn held_out_problems(&self) -> Result<Option<Vec<ProblemKey>>> {
        if let Some(split) = self.split()? {
            return Ok(Some(split.held_out));
        }
        let round = Round { step: 0, eval_file: Some(self.settings()?.eval_problems.len() + 1) };
        let votes = self.path.join(round.relative_path());
        votes.exists().then(|| problems_in(&votes)).transpose()
    }

    /// Earlier releases wrote none, so there the votes have to tell.
    fn split(&self) -> Result<Option<Split>> {
        read_json(&self.path.join(SPLIT))
    }
}

fn problems_in(votes: &Path) -> Result<Vec<ProblemKey>> {
    #[derive(Deserialize)]
    struct Voted {
        problem: String,
    }
    let key = |Voted { problem }| ProblemKey::of(&Problem { problem, ..Problem::default() });
    Ok(read_lines(votes)?.into_iter().map(key).collect())
}
