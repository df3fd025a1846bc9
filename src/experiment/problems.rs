//! A run's problems: fetched, read, split and made into prompts.

use crate::chat::{Chat, Prompt};
use crate::hub::{HubRepo, is_offline};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use uopsd_core::problems::{self, Columns, Location, MissingColumn, Placeholders, Problem, ProblemFile};
use uopsd_core::{prompt, settings::Settings};

/// A token rarely stands for more bytes than this, so a longer problem is refused without tokenising it.
const MOST_BYTES_PER_TOKEN: usize = 64;

pub struct ProblemSet {
    /// What records and messages call it.
    pub name: String,
    pub problems: Vec<Problem>,
    pub prompts: Vec<Prompt>,
}

/// Reads a file, a folder of shards, an `hf://datasets/` address or a named set, which are downloaded once.
pub fn read(name: &Path, columns: &Columns) -> Result<ProblemFile> {
    let (dataset, files) = match Location::of(name)? {
        Location::File(path) => return problems::read(&path, columns),
        Location::Hub { dataset, files } => (dataset, files),
    };
    let repo = HubRepo::dataset(&dataset);
    let fetch = |file: &String| {
        repo.fetch(file, &mut |_| Ok(()))?.with_context(|| match is_offline() {
            true => format!("{file} of {dataset} is not in the cache, and HF_HUB_OFFLINE is set"),
            false => format!("Hugging Face has no {file} in the data set {dataset}"),
        })
    };
    problems::read_shards(&files.iter().map(fetch).collect::<Result<Vec<_>>>()?, columns)
}

/// An evaluation file need not have the training file's columns: those in `columns` apply only if it has them. It gets
/// the same prompts, though, so the labels and the student's placeholders always do.
pub(super) fn read_beside(name: &Path, columns: &Columns) -> Result<ProblemFile> {
    let placeholders = Placeholders { teacher: Vec::new(), ..columns.placeholders.clone() };
    let usual = Columns { labels: columns.labels.clone(), placeholders: placeholders.clone(), ..Columns::default() };
    let given = Columns { placeholders, ..columns.clone() };
    match read(name, &given) {
        Err(error) if error.is::<MissingColumn>() => read(name, &usual).map_err(|_| error),
        file => file,
    }
}

/// A name that means the same from any working directory.
pub(super) fn resolved(name: &Path) -> Result<PathBuf> {
    match Location::of(name)? {
        Location::File(path) => Ok(std::path::absolute(path)?),
        Location::Hub { .. } => Ok(name.into()),
    }
}

impl ProblemSet {
    pub(super) fn new(name: String, problems: Vec<Problem>) -> Self {
        Self { name, problems, prompts: Vec::new() }
    }

    pub(super) fn make_prompts(
        &mut self,
        chat: &Chat,
        settings: &Settings,
        thinking: bool,
        context: usize,
    ) -> Result<()> {
        let check_fit = |fits: bool, Problem { id, .. }: &Problem| {
            ensure!(fits, "problem {id} of {} does not fit the model's context of {context} tokens", self.name);
            Ok(())
        };
        let conversation_of = |problem: &Problem| {
            let conversation = prompt::student(settings, problem);
            let bytes: usize = conversation.turns().iter().map(|(_, text)| text.len()).sum();
            check_fit(bytes <= MOST_BYTES_PER_TOKEN * context, problem).map(|()| conversation)
        };
        self.prompts =
            chat.prompts(&self.problems.par_iter().map(conversation_of).collect::<Result<Vec<_>>>()?, thinking)?;
        let mut pairs = self.prompts.iter().zip(&self.problems);
        pairs.try_for_each(|(prompt, problem)| check_fit(prompt.tokens.len() < context, problem))
    }

    pub(super) fn longest_prompt(&self) -> usize {
        self.prompts.iter().map(|prompt| prompt.tokens.len()).max().unwrap_or(1)
    }

    pub fn has_answers(&self) -> bool {
        self.problems.iter().any(|problem| problem.gold.is_some())
    }
}
