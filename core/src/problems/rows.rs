//! Turning a table's rows into problems.

use super::chat::Exchange;
use super::choices::{self, source::Offered, source::Source};
use super::columns::Chosen;
use super::format::{Format, json};
use super::table::{Cell, Place, Row, Table, listed};
use super::{Columns, Problem, gold, spellings};
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use std::collections::{HashMap, HashSet};
use std::{path::Path, rc::Rc};

const MAX_PROBLEM_BYTES: u64 = 1 << 20;

/// A row's problem, with what only the whole set can decide.
pub struct Draft {
    pub problem: Problem,
    pub offered: Offered,
    pub prompt_shows_choices: bool,
    /// What follows the gold, where the answer is a list.
    pub listed_golds: Vec<String>,
    pub gold_is_sure: bool,
    pub gold_is_index: bool,
    file: Rc<Path>,
    place: Place,
}

impl Draft {
    pub fn golds(&self) -> impl Iterator<Item = &str> {
        self.problem.gold.iter().chain(&self.listed_golds).map(String::as_str)
    }

    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        error.context(self.place).context(format!("in {}", self.file.display()))
    }
}

/// One file, and what is read from it.
pub struct Shard<'a> {
    pub file: Rc<Path>,
    pub table: &'a Table,
    pub chosen: &'a Chosen,
    pub given: &'a Columns,
}

impl Shard<'_> {
    /// A draft for each row. Rows without an id are numbered after `rows_before`.
    pub fn drafts(&self, rows: &[Row], rows_before: usize) -> Result<Vec<Draft>> {
        let texts_are_lists = spellings::texts_are_lists(rows, &self.chosen.answer);
        let drafts = (1..).zip(rows).map(|(position, row)| {
            let number = match row.place {
                Place::Line(line) if self.table.format == Format::Jsonl => line,
                _ => position,
            };
            self.draft(row, rows_before + number, texts_are_lists).context(row.place)
        });
        let mut drafts: Vec<Draft> = drafts.collect::<Result<_>>()?;
        if self.table.may_have_decimal_commas && self.chosen.choices.is_none() {
            gold::read_decimal_commas(drafts.iter_mut().filter_map(|draft| draft.problem.gold.as_mut()).collect());
        }
        Ok(drafts)
    }

    fn draft(&self, row: &Row, number: usize, texts_are_lists: bool) -> Result<Draft> {
        let Self { table, chosen, .. } = self;
        let Exchange { system, request, reply } = self.statement(row)?;
        let solution = match row.first_of(&chosen.solution) {
            Some((_, Cell::Text(text))) => Some(text.clone()),
            Some((_, Cell::List(list))) => json::texts(list).and_then(|solutions| solutions.into_iter().next()),
            _ => None,
        };
        let solution = solution.or(reply);
        let mut answers = match spellings::in_row(table, row, &chosen.answer, texts_are_lists) {
            Err(_) if !chosen.answer_is_sure => Vec::new(),
            answers => answers?,
        }
        .into_iter();
        let (gold, worked) = match answers.next() {
            Some(answer) => gold::from_answer(&answer).map(|(gold, worked)| (Some(gold), worked))?,
            None if chosen.answer.is_empty() => (solution.as_deref().and_then(gold::from_solution), None),
            None => (None, None),
        };
        let offered = chosen.choices.as_ref().map(|source| source.read(table, row, gold.as_deref())).transpose()?;
        let offered = offered.unwrap_or_default();
        let field = |(name, columns): &(String, Vec<usize>)| Ok((name.clone(), self.field(row, columns, &offered)?));
        let mut problem = Problem {
            id: row.text(table, &chosen.id)?.unwrap_or_else(|| number.to_string()),
            problem: request,
            system: system.or(row.text(table, &chosen.system)?),
            aliases: if gold.is_some() { spellings::in_row(table, row, &chosen.aliases, true)? } else { Vec::new() },
            gold,
            solution: solution.or(worked),
            fields: chosen.fields.iter().map(field).collect::<Result<_>>()?,
            ..Problem::default()
        };
        self.name_class(&mut problem);
        let size = problem.prompt_bytes() + offered.texts.iter().map(String::len).sum::<usize>();
        let (size, limit) = (ByteSize(size as u64), ByteSize(MAX_PROBLEM_BYTES));
        ensure!(size <= limit, "the problem is {size} long, and the limit is {limit}");
        Ok(Draft {
            problem,
            offered,
            prompt_shows_choices: chosen.prompt_shows_choices,
            listed_golds: answers.collect(),
            gold_is_sure: chosen.answer_is_sure,
            gold_is_index: chosen.answer_is_index,
            file: self.file.clone(),
            place: row.place,
        })
    }

    /// Where the file has names for the numbers in its answer column, those are the labels.
    fn name_class(&self, problem: &mut Problem) {
        let names = self.chosen.answer.first().and_then(|column| self.table.class_names.get(column));
        if let Some(names) = names.filter(|_| self.chosen.choices.is_none() && self.given.labels.is_empty()) {
            problem.gold = problem.gold.as_ref().and_then(|gold| names.get(gold.parse::<usize>().ok()?).cloned());
            problem.labels = names.clone();
        }
    }

    /// What a placeholder stands for. A list gives a line for each item.
    fn field(&self, row: &Row, columns: &[usize], offered: &Offered) -> Result<String> {
        match (row.first_of(columns), &self.chosen.choices) {
            (Some((column, _)), Some(Source::List { texts, .. })) if texts.contains(column) => {
                Ok(choices::lettered(&offered.texts))
            }
            (Some((_, Cell::List(list))), _) => Ok(json::texts(list).map_or(list.clone(), |lines| lines.join("\n"))),
            _ => Ok(row.text(self.table, columns)?.unwrap_or_default()),
        }
    }

    /// The problem's parts joined, with the other messages if they are a chat.
    fn statement(&self, row: &Row) -> Result<Exchange> {
        let Self { table, chosen, .. } = self;
        let (mut parts, mut system, mut reply) = (Vec::<String>::new(), None, None);
        for (column, cell) in chosen.problem.iter().filter_map(|part| row.first_of(part)) {
            let name = table.name(*column);
            let exchange = match cell {
                Cell::Text(text) => Exchange::from_text(text),
                Cell::List(list) => Exchange::from_list(list),
                _ => bail!("`{name}` must be text, but has fields; choose one with --problem-column {name}.FIELD"),
            };
            let exchange = exchange.with_context(|| format!("`{name}`"))?;
            // A ready prompt may quote the passage or the question that stands beside it.
            let quotes = |whole: &str, part: &str| part.contains(' ') && whole.contains(part);
            parts.pop_if(|passage| quotes(&exchange.request, passage));
            if !parts.iter().any(|earlier| quotes(earlier, &exchange.request)) {
                parts.push(exchange.request);
            }
            (system, reply) = (system.or(exchange.system), reply.or(exchange.reply));
        }
        let request = parts.join("\n");
        if request.trim().is_empty() {
            let filled: Vec<&str> = row.cells.iter().map(|(column, _)| table.name(*column)).collect();
            let others = if filled.is_empty() { String::new() } else { format!("; the row has: {}", listed(&filled)) };
            bail!("no text under `{}`{others}", chosen.names(table).problem.join("` or `"));
        }
        Ok(Exchange { system, request, reply })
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
