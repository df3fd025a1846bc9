//! Problem files: where they are, what they hold, and how their problems are divided and visited.

mod chat;
pub(crate) mod choices;
mod columns;
mod completions;
mod format;
mod gold;
mod holdout;
mod instruction;
pub(crate) mod labels;
mod lists;
mod location;
mod rows;
mod sets;
mod shards;
mod spellings;
mod table;
mod wording;

pub use columns::{Columns, MissingColumn, Placeholders};
pub use completions::{Completed, ReadyCompletion, read_completions, read_completions_under};
pub use format::Format;
pub use holdout::{
    ProblemKey, Sides, hold_out, hold_out_again, hold_out_avoiding, hold_out_by_position, overlap, overlap_with,
};
pub use instruction::requested_style;
pub use location::{Location, NAMED_SETS, NamedSet};
pub use sets::visited_at;

use crate::{answer::AnswerStyle, settings::Settings};
use anyhow::{Context, Result, anyhow};
use columns::Chosen;
use rows::{Draft, Shard};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, path::Path};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The row's `id`, or else its line number in JSONL and its position elsewhere. Unique within a file.
    pub id: String,
    /// With its lettered choices.
    pub problem: String,
    /// The right final answer. Of a choice, its letter.
    pub gold: Option<String>,
    /// A worked solution.
    pub solution: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// The texts of A, B and so on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// Several choices may be right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_select: bool,
    /// The only answers that there are, where the file shows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Other accepted spellings of the gold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// The columns that the prompts name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
}

impl Problem {
    /// The style that the problem or its system message asks for.
    pub fn requested_style(&self) -> Option<AnswerStyle> {
        requested_style(&self.problem).or_else(|| requested_style(self.system.as_deref()?))
    }

    /// Those of the settings, or else the file's. A question with choices has none.
    pub fn labels(&self, settings: &Settings) -> Vec<String> {
        match settings.labels() {
            _ if !self.choices.is_empty() => Vec::new(),
            given if given.is_empty() => self.labels.clone(),
            given => given,
        }
    }

    /// The size of what it brings to a prompt.
    pub fn prompt_bytes(&self) -> usize {
        self.system.iter().chain([&self.problem]).chain(self.fields.values()).map(String::len).sum()
    }

    /// All that shapes its prompts and grades beyond the text, the gold and the solution, if there is anything.
    pub fn extras(&self) -> Option<impl Serialize> {
        let Self { id: _, problem: _, gold: _, solution: _, system, choices, multi_select, labels, aliases, fields } =
            self;
        let is_plain =
            system.is_none() && fields.is_empty() && [choices, labels, aliases].iter().all(|list| list.is_empty());
        (!is_plain).then_some((system, choices, multi_select, labels, aliases, fields))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProblemFile {
    pub problems: Vec<Problem>,
    pub format: Format,
    /// Every column in the file, with dots for nesting.
    pub columns: Vec<String>,
    /// The columns that were read, as the file spells them.
    pub used: Columns,
    pub unused: Vec<String>,
    /// The legacy encoding that the file was taken to be in.
    pub encoding: Option<&'static str>,
}

/// Reads a file, or a folder of shards.
pub fn read(path: &Path, columns: &Columns) -> Result<ProblemFile> {
    read_shards(&shards::of(path)?, columns)
}

/// Reads a set that is stored in several files as if it were one. The first file gives the format and the columns.
pub fn read_shards(paths: &[impl AsRef<Path>], given: &Columns) -> Result<ProblemFile> {
    let (mut first, mut drafts) = (None, Vec::new());
    for path in paths.iter().map(AsRef::as_ref) {
        format::with_table(path, given, |mut table| {
            let chosen = Chosen::among(&table, given, &[])?;
            let rows = table.take_rows(&chosen.all())?;
            let shard = Shard { file: path.into(), table: &table, chosen: &chosen, given };
            drafts.extend(shard.drafts(&rows, drafts.len())?);
            first.get_or_insert_with(|| ProblemFile {
                problems: Vec::new(),
                format: table.format,
                columns: table.leaf_names(),
                used: chosen.names(&table),
                unused: chosen.unused(&table, &rows),
                encoding: table.encoding,
            });
            table::check_row_count(drafts.len())
        })?;
    }
    let mut file = first.context("no problem file was given")?;
    settle(&mut drafts, given, |drafts| labels::known(drafts).or_else(|| labels::recurring(drafts)))?;
    if given.labels.is_empty() {
        check_no_choices_are_missed(&drafts, &[&file.unused, given.problem.get(1..).unwrap_or_default()].concat())?;
    }
    file.problems = drafts.into_iter().map(|draft| draft.problem).collect();
    rows::make_ids_unique(file.problems.iter_mut());
    Ok(file)
}

/// Decides what kind of questions a set has. `shown_labels` finds those that it shows, if none are given.
fn settle(drafts: &mut [Draft], given: &Columns, shown_labels: fn(&[Draft]) -> Option<Vec<String>>) -> Result<()> {
    choices::golds::settle(drafts)?;
    spellings::settle(drafts)?;
    if !given.labels.is_empty() {
        return labels::apply(drafts, &given.labels);
    }
    let are_open = drafts.iter().all(|draft| draft.problem.choices.is_empty() && draft.problem.labels.is_empty());
    if are_open && let Some(labels) = shown_labels(drafts) {
        drafts.iter_mut().for_each(|draft| draft.problem.labels = labels.clone());
    }
    Ok(())
}

/// Golds that are all letters, of questions that mention none, point into one of the `suspects` columns.
fn check_no_choices_are_missed(drafts: &[Draft], suspects: &[String]) -> Result<()> {
    let lacks_choices = |Draft { problem, .. }: &Draft| {
        let is_letter = |gold: &String| ["A", "B", "C", "D", "E"].contains(&gold.as_str());
        let mut words = problem.problem.split(|sign: char| !sign.is_ascii_alphanumeric());
        problem.choices.is_empty()
            && problem.fields.is_empty()
            && problem.gold.as_ref().is_some_and(is_letter)
            && !words.any(|word| word.eq_ignore_ascii_case("b"))
    };
    if suspects.is_empty() || drafts.len() < 2 || !drafts.iter().all(lacks_choices) {
        return Ok(());
    }
    Err(drafts[0].locate(anyhow!(
        "the answers are letters, but no choices were found; name their column with --choices-column (perhaps: {}), \
         or give the letters as --labels",
        table::listed(suspects)
    )))
}

/// The file's columns, whether or not one of them is known to hold problems.
pub fn columns_of(path: &Path) -> Result<Vec<String>> {
    format::with_table(&shards::of(path)?[0], &Columns::default(), |table| Ok(table.leaf_names()))
}
