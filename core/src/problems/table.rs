//! What every format is read into: named columns, and rows of cells.

use super::format::{Format, json, parquet};
use super::gold::is_missing;
use anyhow::{Result, bail, ensure};
use std::{collections::HashMap, fmt, ops::ControlFlow, path::PathBuf};

const MAX_ROWS: usize = 5_000_000;
const MAX_NESTING: usize = 32;

#[derive(Debug)]
pub enum Cell {
    /// Text that is not blank, or a number's digits.
    Text(String),
    /// A list, as JSON. Most lists are never looked into.
    List(String),
    /// Its fields are columns of their own.
    Nested,
    /// Not valid Unicode. That is an error only in a column that is read.
    Broken,
}

impl Cell {
    pub fn text(text: String) -> Option<Self> {
        (!text.trim().is_empty()).then_some(Self::Text(text))
    }

    /// A list with nothing in it but blanks.
    fn is_blank(&self) -> bool {
        let is_blank = |piece: &str| ["", "null"].contains(&piece);
        matches!(self, Self::List(list) if list.split(['[', ']', ',', '"', ' ', '\n', '\t']).all(is_blank))
    }
}

/// Where a row is, for messages. Both count from 1.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Line(usize),
    Row(usize),
    /// A row of a JSON list, which may share its line with others.
    Item {
        row: usize,
        line: usize,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Row(row) => write!(formatter, "row {row}"),
            Self::Item { row, line } => write!(formatter, "line {line} (row {row})"),
        }
    }
}

pub struct Row {
    pub place: Place,
    /// The cells that hold something, each with its column.
    pub cells: Vec<(usize, Cell)>,
}

impl Row {
    /// The first of `columns` that holds something.
    pub fn first_of(&self, columns: &[usize]) -> Option<&(usize, Cell)> {
        columns.iter().filter_map(|&column| self.entry(column)).find(|(_, cell)| !cell.is_blank())
    }

    pub fn entry(&self, column: usize) -> Option<&(usize, Cell)> {
        self.cells.iter().rfind(|(own, _)| *own == column)
    }

    /// The text of [`Self::first_of`], also if a list wraps it.
    pub fn text(&self, table: &Table, columns: &[usize]) -> Result<Option<String>> {
        let Some((column, cell)) = self.first_of(columns) else { return Ok(None) };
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
}

pub struct Column {
    pub name: String,
    /// False if it only ever holds nested fields.
    pub is_leaf: bool,
}

pub struct Table {
    pub format: Format,
    pub columns: Vec<Column>,
    /// Semicolons separate the cells, as where decimals are written with a comma.
    pub may_have_decimal_commas: bool,
    /// A Parquet file, whose rows are read once it is known which columns are needed.
    pub unread: Option<PathBuf>,
    /// The legacy encoding that the text was taken to be in.
    pub encoding: Option<&'static str>,
    /// For columns of numbers that stand for names.
    pub class_names: HashMap<usize, Vec<String>>,
    positions: HashMap<String, usize>,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(format: Format) -> Self {
        let (columns, class_names, positions, rows) = Default::default();
        Self {
            format,
            columns,
            may_have_decimal_commas: false,
            unread: None,
            encoding: None,
            class_names,
            positions,
            rows,
        }
    }

    pub fn in_encoding(self, encoding: Option<&'static str>) -> Self {
        Self { encoding, ..self }
    }

    /// The position of the column called `name`, which is added if it is new.
    pub fn column(&mut self, name: &str, is_leaf: bool) -> usize {
        let position = self.position(name).unwrap_or_else(|| {
            self.positions.insert(name.into(), self.columns.len());
            self.columns.push(Column { name: name.into(), is_leaf });
            self.columns.len() - 1
        });
        self.columns[position].is_leaf |= is_leaf;
        position
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn name(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    pub fn leaf_names(&self) -> Vec<String> {
        self.columns.iter().filter(|column| column.is_leaf).map(|column| column.name.clone()).collect()
    }

    /// Whether any cell of `column` passes `test`. One that cannot be read does, so that reading it says why.
    pub fn any_cell(&self, column: usize, test: impl Fn(&Cell) -> bool + Sync) -> bool {
        let passes = |row: &Row| row.first_of(&[column]).is_some_and(|(_, cell)| test(cell));
        let Some(path) = &self.unread else { return self.rows.iter().any(passes) };
        let visit = |row| if passes(&row) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        parquet::scan(path, self, &[column], visit).unwrap_or(true)
    }

    pub fn is_filled(&self, column: usize) -> bool {
        self.any_cell(column, |cell| !matches!(cell, Cell::Text(text) if is_missing(text)))
    }

    pub fn push(&mut self, row: Row) -> Result<()> {
        self.rows.push(row);
        check_row_count(self.rows.len())
    }

    /// The rows, with at least the cells of the `needed` columns.
    pub fn take_rows(&mut self, needed: &[usize]) -> Result<Vec<Row>> {
        let rows = match &self.unread {
            Some(path) => parquet::rows(path, self, needed)?,
            None => std::mem::take(&mut self.rows),
        };
        ensure!(!rows.is_empty(), "there are no problems");
        for Row { place, cells } in &rows {
            let broken = cells.iter().find(|(column, cell)| matches!(cell, Cell::Broken) && needed.contains(column));
            if let Some((column, _)) = broken {
                bail!("{place}: `{}` is not valid Unicode", self.name(*column));
            }
        }
        Ok(rows)
    }
}

pub fn nested_name(parent: &str, field: &str) -> String {
    if parent.is_empty() { field.into() } else { format!("{parent}.{field}") }
}

pub fn check_row_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_ROWS, "there are more than {MAX_ROWS} rows, which is the limit");
    Ok(())
}

pub fn check_nesting(depth: usize) -> Result<()> {
    ensure!(depth <= MAX_NESTING, "fields are nested more than {MAX_NESTING} deep, which is the limit");
    Ok(())
}

/// Names for a message. A file that is not what it seems can have any number, of any length.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 30;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{:.60}", name.as_ref())).collect();
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    shown.join(", ") + &more
}
