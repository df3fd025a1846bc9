//! Turning a table's rows into problems.

use super::chat::Exchange;
use super::columns::Chosen;
use super::format::{Format, json};
use super::table::{Cell, Place, Row, Table, listed};
use super::{Problem, gold};
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use std::collections::{HashMap, HashSet};

const MAX_PROBLEM_BYTES: u64 = 1 << 20;

/// A problem for each row. Rows without an id are numbered after `rows_before`.
pub fn problems(table: &Table, rows: &[Row], chosen: &Chosen, rows_before: usize) -> Result<Vec<Problem>> {
    let problems = (1..).zip(rows).map(|(position, row)| {
        let number = match row.place {
            Place::Line(line) if table.format == Format::Jsonl => line,
            _ => position,
        };
        problem(table, row, chosen, rows_before + number).context(row.place)
    });
    let mut problems: Vec<Problem> = problems.collect::<Result<_>>()?;
    if table.may_have_decimal_commas {
        gold::read_decimal_commas(problems.iter_mut().filter_map(|problem| problem.gold.as_mut()).collect());
    }
    Ok(problems)
}

fn problem(table: &Table, row: &Row, chosen: &Chosen, number: usize) -> Result<Problem> {
    let Exchange { request: problem, reply } = statement(table, row, chosen)?;
    let solution = match row.first_of(&chosen.solution) {
        Some((_, Cell::Text(text))) => Some(text.clone()),
        Some((_, Cell::List(list))) => json::texts(list).and_then(|solutions| solutions.into_iter().next()),
        _ => None,
    };
    let solution = solution.or(reply);
    let answer = match single_text(table, row, &chosen.answer) {
        Err(_) if !chosen.answer_is_sure => None,
        answer => answer?,
    };
    let (gold, worked) = match answer {
        Some(answer) => gold::from_answer(&answer)?,
        None if chosen.answer.is_empty() => (solution.as_deref().and_then(gold::from_solution), None),
        None => (None, None),
    };
    let id = single_text(table, row, &chosen.id)?.unwrap_or_else(|| number.to_string());
    Ok(Problem { id, problem, gold, solution: solution.or(worked) })
}

/// The problem's parts joined, and the reply if they are a chat that has one.
fn statement(table: &Table, row: &Row, chosen: &Chosen) -> Result<Exchange> {
    let (mut parts, mut reply) = (Vec::new(), None);
    for (column, cell) in chosen.problem.iter().filter_map(|part| row.first_of(part)) {
        let name = table.name(*column);
        let exchange = match cell {
            Cell::Text(text) => Exchange::from_text(text),
            Cell::List(list) => Exchange::from_list(list),
            _ => bail!("`{name}` must be text, but has fields; choose one with --problem-column {name}.FIELD"),
        };
        let exchange = exchange.with_context(|| format!("`{name}`"))?;
        parts.push(exchange.request);
        reply = reply.or(exchange.reply);
    }
    let request = parts.join("\n");
    if request.trim().is_empty() {
        let filled: Vec<&str> = row.cells.iter().map(|(column, _)| table.name(*column)).collect();
        let others = if filled.is_empty() { String::new() } else { format!("; the row has: {}", listed(&filled)) };
        bail!("no text under `{}`{others}", chosen.names(table).problem.join("` or `"));
    }
    let (size, limit) = (ByteSize(request.len() as u64), ByteSize(MAX_PROBLEM_BYTES));
    ensure!(size <= limit, "the problem is {size} long, and the limit is {limit}");
    Ok(Exchange { request, reply })
}

/// A cell's text, also if a list wraps it.
fn single_text(table: &Table, row: &Row, columns: &[usize]) -> Result<Option<String>> {
    let Some((column, cell)) = row.first_of(columns) else { return Ok(None) };
    let name = table.name(*column);
    match cell {
        Cell::Text(text) => Ok(Some(text.clone())),
        Cell::List(list) => match json::texts(list) {
            Some(mut texts) if texts.len() <= 1 => Ok(texts.pop()),
            _ => bail!("`{name}` must be text or a number, but is a list"),
        },
        _ => bail!("`{name}` must be text or a number, but has fields; name one as {name}.FIELD"),
    }
}

/// The second `7` becomes `7#2`, unless the file has that id too.
pub fn make_ids_unique<'a>(problems: impl Iterator<Item = &'a mut Problem>) {
    let mut taken = HashSet::new();
    let repeats: Vec<&mut Problem> = problems.filter(|problem| !taken.insert(problem.id.clone())).collect();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for problem in repeats {
        let count = counts.entry(problem.id.clone()).or_insert(1);
        loop {
            *count += 1;
            let id = format!("{}#{count}", problem.id);
            if taken.insert(id.clone()) {
                problem.id = id;
                break;
            }
        }
    }
}
