//! Files of completions that were sampled elsewhere.

use super::choices::source::{Source, is_reply};
use super::columns::{Chosen, called, given_column, has_usual_problem};
use super::rows::{self, Draft, Shard};
use super::table::{Cell, Row, Table, check_row_count, listed};
use super::{Columns, Problem, format, labels, settle, shards};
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
    "resps",
    "completion",
    "generation",
    "response",
    "response.choices",
    "response.body.choices",
    RESPONSES_API,
    "output",
    "generated_text",
    "choices",
    "code",
];
/// Its list is one completion in parts, such as the reasoning and the message.
const RESPONSES_API: &str = "response.body.output";
const FINISH_REASONS: &[&str] = &["finish_reasons", "finish_reason", "response.body.status"];
/// What a batch has in place of completions where a request failed.
const FAILURES: &[&str] = &["error", "response.body.error"];
/// Where an object keeps a completion's text, as JSON pointers.
const TEXT: [&str; 7] =
    ["/text", "/message/content", "/content", "/full_generation", "/completion", "/generation", "/response"];
const CUT_OFF: [&str; 7] = ["length", "max_tokens", "abort", "content_filter", "error", "incomplete", "failed"];

/// One row's completions.
struct Sampled {
    completions: Vec<ReadyCompletion>,
    /// Rows of one problem that have the same series are one vote. A row with a list of its own has none.
    series: Option<String>,
}

/// Reads problems with their completions: a list in each row, or a row for each completion.
pub fn read_completions(path: &Path, columns: &Columns) -> Result<Vec<Completed>> {
    read_completions_under(path, columns, None)
}

/// `column` has the completions. Without it, they are found by their usual names.
pub fn read_completions_under(path: &Path, columns: &Columns, column: Option<&str>) -> Result<Vec<Completed>> {
    let (mut drafts, mut sampled) = (Vec::new(), Vec::new());
    for path in shards::of(path)? {
        let shard =
            format::with_table(&path, columns, |table| read_shard(&path, table, columns, column, drafts.len()))?;
        drafts.extend(shard.0);
        sampled.extend(shard.1);
        check_row_count(drafts.len())?;
    }
    // These completions were never told which golds recur, so other answers must keep their votes.
    settle(&mut drafts, columns, labels::known)?;

    let mut all: Vec<Completed> = Vec::new();
    let mut gathering = HashMap::new();
    for (Draft { problem, .. }, Sampled { completions, series }) in drafts.into_iter().zip(sampled) {
        let key = series.map(|series| (series, problem.system.clone(), problem.problem.clone()));
        let position = key.map_or(all.len(), |key| *gathering.entry(key).or_insert(all.len()));
        match all.get_mut(position) {
            Some(earlier) => earlier.completions.extend(completions),
            None => all.push(Completed { problem, completions }),
        }
    }
    rows::make_ids_unique(all.iter_mut().map(|completed| &mut completed.problem));
    Ok(all)
}

fn read_shard(
    path: &Path,
    mut table: Table,
    given: &Columns,
    column: Option<&str>,
    rows_before: usize,
) -> Result<(Vec<Draft>, Vec<Sampled>)> {
    let source = column.map_or_else(|| usual_source(&table), |name| Ok(given_column(&table, name)?[0]))?;
    // A batch's output does not repeat the problems, so the requests' names stand for them.
    let is_batch = table.position("custom_id").is_some() && given.problem.is_empty() && !has_usual_problem(&table);
    let given = &if is_batch { Columns { problem: vec!["custom_id".into()], ..given.clone() } } else { given.clone() };
    let mut chosen = Chosen::among(&table, given, &[source])?;
    // Nothing says in which order the model saw these.
    chosen.choices.take_if(|choices| matches!(choices, Source::Distractors(_)));
    if is_batch {
        chosen.id = called(&table, &["custom_id"]);
    }
    let [reasons, failures, step, filter] =
        [FINISH_REASONS, FAILURES, &["step"], &["filter"]].map(|names| called(&table, names));
    let has_single_texts = table.any_cell(source, |cell| matches!(cell, Cell::Text(_)));
    let mut rows = table.take_rows(&[&chosen.all(), &[source][..], &reasons, &failures, &step, &filter].concat())?;
    if table.name(source) == "resps" {
        // lm-evaluation-harness writes every problem again for each of its filters.
        let first = rows[0].text(&table, &filter)?;
        rows.retain(|row| row.text(&table, &filter).is_ok_and(|own| own == first));
    }
    let sampled = |row: &Row| {
        let has_list = matches!(row.entry(source), Some((_, Cell::List(_))));
        let has_failed = row.first_of(&failures).is_some();
        let mut completions = completions(&table, row, source, &reasons)?;
        if completions.is_empty() {
            ensure!(has_failed || (has_single_texts && !has_list), "no completions under `{}`", table.name(source));
            completions.push(ReadyCompletion { text: String::new(), finished: !has_failed });
        }
        // verl's steps are different models.
        let step = row.text(&table, &step).ok().flatten().filter(|_| table.position("score").is_some());
        Ok(Sampled { completions, series: (is_batch || !has_list).then(|| step.unwrap_or_default()) })
    };
    let sampled = rows.iter().map(|row| sampled(row).context(row.place)).collect::<Result<_>>()?;
    Ok((Shard { file: path.into(), table: &table, chosen: &chosen, given }.drafts(&rows, rows_before)?, sampled))
}

fn usual_source(table: &Table) -> Result<usize> {
    ensure!(!table.columns.is_empty(), "there are no problems");
    let mut sources = called(table, COMPLETIONS);
    sources.retain(|&column| {
        let (name, is_leaf) = (table.name(column), table.columns[column].is_leaf);
        is_leaf
            && !name.starts_with("doc.")
            && (!name.eq_ignore_ascii_case("choices") || table.any_cell(column, is_reply))
    });
    let is_filled = |column: &&usize| table.any_cell(**column, |cell| !matches!(cell, Cell::Nested));
    sources.iter().find(is_filled).or(sources.first()).copied().with_context(|| {
        format!(
            "there is no column `completions`; the columns are: {}. Choose one with --completions-column",
            listed(&table.leaf_names())
        )
    })
}

fn completions(table: &Table, row: &Row, source: usize, reasons: &[usize]) -> Result<Vec<ReadyCompletion>> {
    let (mut items, reasons) = (items(row.entry(source))?, items(row.first_of(reasons))?);
    if table.name(source) == RESPONSES_API && !items.is_empty() {
        let messages = items.iter().filter(|item| item["type"] == "message");
        let parts = messages.filter_map(|message| message["content"].as_array()).flatten();
        items = vec![parts.filter_map(|part| part["text"].as_str()).collect::<String>().into()];
    }
    // lm-evaluation-harness has a list for each request, and a request for each choice that it scores.
    if let Some(Value::Array(repeats)) = items.first() {
        ensure!(
            items.len() == 1 && !repeats.iter().any(Value::is_array),
            "`{}` has likelihoods or several lists, where a vote needs one list of generated texts",
            table.name(source)
        );
        items = repeats.clone();
    }
    let read =
        |(index, item)| completion(item, reasons.get(index)).with_context(|| format!("completion {}", index + 1));
    items.iter().enumerate().map(read).collect()
}

/// A list's items, or a lone text as one item.
fn items(entry: Option<&(usize, Cell)>) -> Result<Vec<Value>> {
    Ok(match entry {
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
