//! JSONL and JSON. Values stay raw until they are needed, which keeps a number's digits as they were written.

use super::Format;
use super::json_slips::{invalid, with_latex_restored, without_python_constants};
use crate::problems::Columns;
use crate::problems::table::{Cell, Place, Row, Table, check_nesting, listed, nested_name};
use crate::text::line_breaks;
use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::{fmt, sync::LazyLock};

pub fn looks_like(text: &str) -> bool {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\s*(?:(?:\[\s*)*\{\s*["']|\[\s*")"#).expect("valid"));
    START.is_match(text)
}

pub fn parse(text: &str, columns: &Columns) -> Result<Table> {
    let text = without_python_constants(text);
    let mut lines = Lines { text: &text, offset: 0, line: 1 };
    let mut stream = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
    let mut table = Table::new(Format::Jsonl);
    loop {
        let rest = text[stream.byte_offset()..].trim_start();
        let Some(value) = stream.next() else { return Ok(table) };
        let place = Place::Line(lines.of(rest));
        // A row that lacks its end is noticed only on the next line.
        let value = value.map_err(|error| invalid(&error, &text)).context(place)?;
        let is_whole_file = table.columns.is_empty() && text[stream.byte_offset()..].trim().is_empty();
        if is_whole_file && let Some(table) = document(value, columns, &mut lines)? {
            return Ok(table);
        }
        add_row(&mut table, place, value)?;
    }
}

/// The table in a file that is one JSON value, unless that value is a single row.
fn document(value: &RawValue, columns: &Columns, lines: &mut Lines) -> Result<Option<Table>> {
    let rows = match fields(value) {
        None => items(value),
        Some(fields) => match fields.iter().find(|(key, _)| columns.is_problem(key)) {
            Some((_, value)) if holds_rows(value, columns) => items(value),
            Some((_, problems)) => return by_columns(problems, &fields),
            None => wrapped_rows(&fields, columns)?,
        },
    };
    let Some(rows) = rows else { return Ok(None) };
    let mut table = Table::new(Format::Json);
    for (row, value) in (1..).zip(rows) {
        add_row(&mut table, Place::Item { row, line: lines.of(value.get()) }, value)?;
    }
    Ok(Some(table))
}

/// Whether `value` is a list that starts with an object that has a problem, and is no chat message.
fn holds_rows(value: &RawValue, columns: &Columns) -> bool {
    let first = items(value).and_then(|items| fields(items.first()?));
    first.is_some_and(|fields| {
        fields.iter().any(|(key, _)| columns.is_problem(key)) && fields.iter().all(|(key, _)| key != "role")
    })
}

/// The list of rows under one of an object's keys.
fn wrapped_rows<'a>(fields: &[Field<'a>], columns: &Columns) -> Result<Option<Vec<&'a RawValue>>> {
    let mut lists: Vec<&Field> = fields.iter().filter(|(_, value)| value.get().starts_with('[')).collect();
    if lists.iter().any(|(_, value)| holds_rows(value, columns)) {
        lists.retain(|(_, value)| holds_rows(value, columns));
    } else if fields.len() > 1 {
        // Beside other keys, a list of texts is more likely one row's tags or options.
        lists.retain(|(key, value)| key != "choices" && value.get()[1..].trim_start().starts_with('{'));
    }
    let keys: Vec<&String> = lists.iter().map(|(key, _)| key).collect();
    ensure!(keys.len() <= 1, "there are lists of rows under several keys ({}); keep one in the file", listed(&keys));
    Ok(lists.first().and_then(|(_, value)| items(value)))
}

/// An object of columns, each a list or, as pandas writes it, an object with a key for each row.
fn by_columns(problems: &RawValue, columns: &[Field]) -> Result<Option<Table>> {
    let cells_of = |column| {
        let by_number = || fields(column).filter(|cells| cells.iter().all(|(key, _)| key.parse::<u64>().is_ok()));
        let numbered = |items: Vec<_>| (0..).map(|number: usize| number.to_string()).zip(items).collect();
        items(column).map(numbered).or_else(by_number)
    };
    let are_messages = problems.get().starts_with('[') && texts(problems.get()).is_none();
    let Some(problems): Option<Vec<Field>> =
        cells_of(problems).filter(|cells| !are_messages && (!cells.is_empty() || columns.len() == 1))
    else {
        return Ok(None);
    };
    let mut table = Table::new(Format::Json);
    let mut rows: Vec<Row> = (1..=problems.len()).map(|row| Row { place: Place::Row(row), cells: vec![] }).collect();
    for (name, column) in columns {
        let Some(cells) = cells_of(column) else { continue };
        let is_aligned = cells.iter().map(|(key, _)| key).eq(problems.iter().map(|(key, _)| key));
        ensure!(is_aligned, "the column `{name}` does not have the same rows as the problems");
        for (row, (_, value)) in rows.iter_mut().zip(cells) {
            add_cell(&mut table, row, name, value, 1).context(row.place)?;
        }
    }
    rows.into_iter().try_for_each(|row| table.push(row))?;
    Ok(Some(table))
}

fn add_row(table: &mut Table, place: Place, value: &RawValue) -> Result<()> {
    let mut row = Row { place, cells: Vec::new() };
    match value.get().as_bytes()[0] {
        b'{' => add_fields(table, &mut row, "", value, 1),
        b'"' => add_cell(table, &mut row, "problem", value, 1),
        b'[' if texts(value.get()).is_none() => add_cell(table, &mut row, "messages", value, 1),
        _ => bail!("{place}: a row must be an object, such as {{\"problem\": \"…\"}}"),
    }
    .context(place)?;
    table.push(row)
}

fn add_fields(table: &mut Table, row: &mut Row, parent: &str, object: &RawValue, depth: usize) -> Result<()> {
    check_nesting(depth)?;
    let Fields(fields) = serde_json::from_str(object.get())?;
    fields.into_iter().try_for_each(|(key, value)| add_cell(table, row, &nested_name(parent, &key), value, depth))
}

fn add_cell(table: &mut Table, row: &mut Row, name: &str, value: &RawValue, depth: usize) -> Result<()> {
    let cell = cell(value);
    let is_nested = matches!(cell, Some(Cell::Nested));
    let column = table.column(name, !is_nested);
    row.cells.extend(cell.map(|cell| (column, cell)));
    if is_nested { add_fields(table, row, name, value, depth + 1) } else { Ok(()) }
}

fn cell(value: &RawValue) -> Option<Cell> {
    match value.get().as_bytes()[0] {
        b'"' => serde_json::from_str(value.get()).map(with_latex_restored).map_or(Some(Cell::Broken), Cell::text),
        b'[' => Some(Cell::List(value.get().into())),
        b'{' => Some(Cell::Nested),
        b'n' => None,
        _ => Cell::text(value.get().into()),
    }
}

/// The texts and numbers in a list, if it has nothing nested.
pub fn texts(list: &str) -> Option<Vec<String>> {
    Some(texts_in_place(list)?.into_iter().filter(|text| !text.is_empty()).collect())
}

/// As [`texts`], with an empty text for each blank item.
pub fn texts_in_place(list: &str) -> Option<Vec<String>> {
    let items: Vec<&RawValue> = serde_json::from_str(list).ok()?;
    let text = |item| match cell(item) {
        Some(Cell::Text(text)) => Some(text),
        Some(_) => None,
        None => Some(String::new()),
    };
    items.into_iter().map(text).collect()
}

fn items(list: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(list.get()).ok()
}

fn fields(object: &RawValue) -> Option<Vec<Field<'_>>> {
    serde_json::from_str(object.get()).ok().map(|Fields(fields)| fields)
}

type Field<'a> = (String, &'a RawValue);

/// An object's fields in the file's order.
struct Fields<'a>(Vec<Field<'a>>);

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

/// Finds the lines of slices of `text`, which must be asked for in order.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    fn of(&mut self, slice: &str) -> usize {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += line_breaks(&self.text.as_bytes()[self.offset..offset]);
        self.offset = offset;
        self.line
    }
}
