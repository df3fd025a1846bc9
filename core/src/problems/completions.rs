//! Files of completions that were sampled elsewhere.

use super::columns::{Chosen, called};
use super::table::{Cell, Row, Table, listed};
use super::{Columns, Problem, format, rows};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::{collections::HashMap, path::Path};

#[derive(Clone, Debug, PartialEq)]
pub struct Completed {
    pub problem: Problem,
    pub completions: Vec<ReadyCompletion>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadyCompletion {
    pub text: String,
    /// False if the file says that it was cut off.
    pub finished: bool,
}

const COMPLETIONS: &[&str] = &[
    "completions",
    "generations",
    "responses",
    "outputs",
    "rollouts",
    "samples",
    "completion",
    "generation",
    "response",
    "response.choices",
    "output",
    "generated_text",
    "choices",
    "code",
];
const FINISH_REASONS: &[&str] = &["finish_reasons", "finish_reason"];
/// Where an object keeps a completion's text, as JSON pointers.
const TEXT: [&str; 7] =
    ["/text", "/message/content", "/content", "/full_generation", "/completion", "/generation", "/response"];
const CUT_OFF: [&str; 5] = ["length", "max_tokens", "abort", "content_filter", "error"];

/// Reads problems with their completions: a list in each row, or a row for each completion.
pub fn read_completions(path: &Path, columns: &Columns) -> Result<Vec<Completed>> {
    format::with_table(path, columns, |mut table| {
        let (mut sources, reasons) = (called(&table, COMPLETIONS), called(&table, FINISH_REASONS));
        sources.retain(|&column| table.columns[column].is_leaf);
        sources.truncate(1);
        let chosen = Chosen::among(&table, columns, &sources)?;
        let names = listed(&table.leaf_names());
        ensure!(!sources.is_empty(), "there is no column `completions`; the columns are: {names}");
        let rows = table.take_rows(&[chosen.all(), sources.clone(), reasons.clone()].concat())?;

        let mut all: Vec<Completed> = Vec::new();
        let mut gathering: HashMap<String, usize> = HashMap::new();
        for (row, problem) in rows.iter().zip(rows::problems(&table, &rows, &chosen, 0)?) {
            let completions = completions(&table, row, sources[0], &reasons).context(row.place)?;
            let position = match row.first_of(&sources) {
                Some((_, Cell::List(_))) => all.len(),
                _ => *gathering.entry(problem.problem.clone()).or_insert(all.len()),
            };
            match all.get_mut(position) {
                Some(earlier) => earlier.completions.extend(completions),
                None => all.push(Completed { problem, completions }),
            }
        }
        rows::make_ids_unique(all.iter_mut().map(|completed| &mut completed.problem));
        Ok(all)
    })
}

fn completions(table: &Table, row: &Row, source: usize, reasons: &[usize]) -> Result<Vec<ReadyCompletion>> {
    let (items, reasons) = (items(row, &[source])?, items(row, reasons)?);
    ensure!(!items.is_empty(), "no completions under `{}`", table.name(source));
    let read =
        |(index, item)| completion(item, reasons.get(index)).with_context(|| format!("completion {}", index + 1));
    items.iter().enumerate().map(read).collect()
}

/// A list's items, or a lone text as one item.
fn items(row: &Row, columns: &[usize]) -> Result<Vec<Value>> {
    Ok(match row.first_of(columns) {
        Some((_, Cell::List(list))) => serde_json::from_str(list)?,
        Some((_, Cell::Text(text))) => match serde_json::from_str::<Vec<Value>>(text) {
            // A table keeps a list as text. `[1, 2]` is an answer, though.
            Ok(items) if items.first().is_some_and(|item| item.is_string() || item.is_object()) => items,
            _ => vec![text.as_str().into()],
        },
        _ => Vec::new(),
    })
}

fn completion(item: &Value, row_reason: Option<&Value>) -> Result<ReadyCompletion> {
    let text = match TEXT.iter().find_map(|pointer| item.pointer(pointer)).unwrap_or(item) {
        Value::String(text) => text.clone(),
        // A server gives no content where the model was cut off while thinking.
        Value::Null => String::new(),
        Value::Object(fields) => bail!("there is no `text`; the keys are: {}", listed(&Vec::from_iter(fields.keys()))),
        _ => bail!("it must be text, or an object with a `text`"),
    };
    let reason = item.get("finish_reason").or(row_reason).and_then(Value::as_str);
    let was_cut_off = reason.is_some_and(|reason| CUT_OFF.iter().any(|known| reason.eq_ignore_ascii_case(known)));
    Ok(ReadyCompletion { text, finished: item.get("finished").and_then(Value::as_bool).unwrap_or(!was_cut_off) })
}
