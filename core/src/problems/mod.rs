//! Problem files: where they are, what they hold, and how their problems are divided and visited.

mod chat;
mod columns;
mod completions;
mod format;
mod gold;
mod holdout;
mod instruction;
mod location;
mod rows;
mod sets;
mod table;

pub use columns::Columns;
pub use completions::{Completed, ReadyCompletion, read_completions};
pub use format::Format;
pub use holdout::{
    ProblemKey, Sides, hold_out, hold_out_again, hold_out_avoiding, hold_out_by_position, overlap, overlap_with,
};
pub use instruction::requested_style;
pub use location::{Location, NAMED_SETS, NamedSet};
pub use sets::visited_at;

use anyhow::{Context, Result};
use columns::Chosen;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The row's `id`, or else its line number in JSONL and its position elsewhere. Unique within a file.
    pub id: String,
    pub problem: String,
    /// The right final answer.
    pub gold: Option<String>,
    /// A worked solution.
    pub solution: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProblemFile {
    pub problems: Vec<Problem>,
    pub format: Format,
    /// Every column in the file, with dots for nesting.
    pub columns: Vec<String>,
    /// The columns that were read, as the file spells them.
    pub used: Columns,
}

pub fn read(path: &Path, columns: &Columns) -> Result<ProblemFile> {
    read_shards(&[path], columns)
}

/// Reads a set that is stored in several files as if it were one. The first file gives the format and the columns.
pub fn read_shards(paths: &[impl AsRef<Path>], columns: &Columns) -> Result<ProblemFile> {
    let (first, others) = paths.split_first().context("no problem file was given")?;
    let mut whole = read_shard(first.as_ref(), columns, 0)?;
    for path in others {
        whole.problems.extend(read_shard(path.as_ref(), columns, whole.problems.len())?.problems);
    }
    rows::make_ids_unique(whole.problems.iter_mut());
    Ok(whole)
}

fn read_shard(path: &Path, columns: &Columns, rows_before: usize) -> Result<ProblemFile> {
    format::with_table(path, columns, |mut table| {
        let chosen = Chosen::among(&table, columns, &[])?;
        let rows = table.take_rows(&chosen.all())?;
        let problems = rows::problems(&table, &rows, &chosen, rows_before)?;
        Ok(ProblemFile { problems, format: table.format, columns: table.leaf_names(), used: chosen.names(&table) })
    })
}

/// The file's columns, whether or not one of them is known to hold problems.
pub fn columns_of(path: &Path) -> Result<Vec<String>> {
    format::with_table(path, &Columns::default(), |table| Ok(table.leaf_names()))
}
