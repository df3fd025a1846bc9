//! Answers that have several accepted spellings.

use super::columns::folded;
use super::gold::is_missing;
use super::rows::Draft;
use super::table::{Cell, Row, Table};
use super::{lists, wording::is_wordy};
use crate::answer::AnswerKey;
use anyhow::{Result, anyhow, bail};
use serde_json::Value;

/// The answers in the first of `columns` that has any. `texts_are_lists` is what [`texts_are_lists`] says of them.
pub fn in_row(table: &Table, row: &Row, columns: &[usize], texts_are_lists: bool) -> Result<Vec<String>> {
    let mut nested = None;
    for (column, cell) in columns.iter().filter_map(|&column| row.first_of(&[column])) {
        let name = table.name(*column);
        let is_plural = ["answers", "aliases", "accepted"].iter().any(|end| folded(name).ends_with(end));
        let mut answers = match cell {
            Cell::Text(text) => {
                let listed =
                    lists::items(cell).filter(|_| texts_are_lists || (is_plural && text.contains(['"', '\''])));
                listed.unwrap_or_else(|| separated(text, is_plural))
            }
            Cell::List(list) => match lists::items(cell).or_else(|| texts_of_spans(list)) {
                Some(answers) => answers,
                None => bail!("`{name}` must be text or a number, but is a list of lists or objects"),
            },
            // One of its fields may be a later column.
            _ => {
                nested = Some(name);
                continue;
            }
        };
        answers.retain(|answer| !is_missing(answer));
        if !answers.is_empty() {
            return Ok(answers);
        }
    }
    let is_read_inside = |name: &&str| columns.iter().any(|&field| table.name(field).starts_with(&format!("{name}.")));
    match nested.filter(|name| !is_read_inside(name)) {
        Some(name) => bail!("`{name}` must be text or a number, but has fields; name one as {name}.FIELD"),
        None => Ok(Vec::new()),
    }
}

/// `Kyiv|Kiev`. A bar is also in `|x|`, in `P(rain|cloud)` and in worked answers.
fn separated(text: &str, is_plural: bool) -> Vec<String> {
    const MOST_WORDS: usize = 8;
    let parts = lists::separated(text, if is_plural { &["|", ";"] } else { &["|"] });
    let is_spelling = |part: &String| {
        part.split_whitespace().count() <= MOST_WORDS
            && part.matches('(').count() == part.matches(')').count()
            && !part.contains(['\n', '#'])
    };
    let are_spellings = parts.len() > 1 && !text.starts_with('|') && is_wordy(text) && parts.iter().all(is_spelling);
    if are_spellings { parts } else { vec![text.into()] }
}

/// SQuAD's `[{"text": "Paris", "answer_start": 4}]`.
fn texts_of_spans(list: &str) -> Option<Vec<String>> {
    let spans: Vec<Value> = serde_json::from_str(list).ok()?;
    spans.iter().map(|span| Some(span.get("text")?.as_str()?.into())).collect()
}

/// Whether a table keeps lists of answers as text. Where only some answers look like lists, the list is the answer.
pub fn texts_are_lists(rows: &[Row], columns: &[usize]) -> bool {
    let is_list = |cell: &Cell| matches!(cell, Cell::Text(text) if text.contains(['"', '\'']) || text == "[]");
    rows.iter().filter_map(|row| row.first_of(columns)).all(|(_, cell)| is_list(cell) && lists::items(cell).is_some())
}

/// A list of answers is one of spellings in a file of words. Among numbers, `[1, 2]` may as well be two roots.
pub fn settle(drafts: &mut [Draft]) -> Result<()> {
    let is_open = |draft: &&mut Draft| draft.problem.choices.is_empty();
    let (lists, wordy) = (drafts.iter().filter(|draft| !draft.listed_golds.is_empty()))
        .fold((0, 0), |(lists, wordy), draft| (lists + 1, wordy + usize::from(draft.golds().any(is_wordy))));
    for draft in drafts.iter_mut().filter(is_open) {
        let (listed, problem) = (std::mem::take(&mut draft.listed_golds), &mut draft.problem);
        let Some(gold) = &problem.gold else { continue };
        if 2 * wordy >= lists || listed.iter().all(|other| AnswerKey::of(other) == AnswerKey::of(gold)) {
            let mut aliases = [listed, std::mem::take(&mut problem.aliases)].concat();
            let mut seen = std::collections::HashSet::from([gold.clone()]);
            aliases.retain(|alias| seen.insert(alias.clone()));
            problem.aliases = aliases;
        } else if draft.gold_is_sure {
            return Err(draft.locate(anyhow!(
                "the answer is a list of different values; write one answer of several parts as text, such as \
                 \"1, 2\", and other accepted answers under `aliases`"
            )));
        } else {
            problem.gold = None;
        }
    }
    Ok(())
}
