//! Finding the header among a sheet's first rows, and naming the cells below it.

use crate::problems::Columns;
use crate::problems::table::{Cell, Place, Row, Table};
use anyhow::{Result, ensure};
use csv::StringRecord;
use std::cmp::Reverse;

/// How many rows the header is looked for in.
pub const HEAD_ROWS: usize = 50;

pub struct Header {
    /// Among the rows.
    pub position: usize,
    pub cells: StringRecord,
    pub has_problem: bool,
    pub known_names: usize,
    /// How many rows below it have as many cells.
    rows_alike: usize,
    /// All of them do, as a spreadsheet saves them, so a cell under no name is a note and no stray separator.
    pub is_rectangular: bool,
}

impl Header {
    /// The row of `head` that most looks like a header. `follows_gap` says whether an empty line is above a row.
    pub fn among(head: &[StringRecord], follows_gap: impl Fn(usize) -> bool, columns: &Columns) -> Option<Self> {
        let candidates = (0..head.len()).map(|position| Self::at(position, head, follows_gap(position), columns));
        candidates.filter(|header| filled(&header.cells) > 0).min_by_key(Self::rank)
    }

    /// The least is the best.
    pub fn rank(&self) -> impl Ord + use<> {
        // A title has one cell that is filled, however many follow it.
        let rows_alike = if filled(&self.cells) > 1 { self.rows_alike + 1 } else { 0 };
        Reverse((self.has_problem, self.known_names, rows_alike, self.cells.len()))
    }

    fn at(position: usize, head: &[StringRecord], follows_gap: bool, columns: &Columns) -> Self {
        let cells = head[position].clone();
        let known_names = cells.iter().filter(|cell| columns.is_known(cell)).count();
        // One usual name in the midst of full rows is a value, such as `text` in a column of kinds.
        let follows_row =
            !follows_gap && head[..position].last().is_some_and(|above| filled(above) >= filled(&cells).max(2));
        let is_value = known_names == 1 && follows_row && columns.problem.is_empty();
        let rows_alike = head[position + 1..].iter().filter(|row| row.len() == cells.len()).count();
        Self {
            position,
            has_problem: !is_value && cells.iter().any(|cell| columns.is_problem(cell)),
            known_names: if is_value { 0 } else { known_names },
            rows_alike,
            is_rectangular: position + 1 + rows_alike == head.len(),
            cells,
        }
    }
}

pub fn filled(cells: &StringRecord) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The header, and the table's column for each of its cells up to the last that has a name.
#[derive(Default)]
pub struct Names {
    pub cells: StringRecord,
    pub columns: Vec<usize>,
}

impl Names {
    pub fn add(table: &mut Table, cells: &StringRecord, given: &Columns, place: Place) -> Result<Self> {
        let mut names: Vec<&str> = cells.iter().map(str::trim).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let mut columns = Vec::new();
        for (number, name) in (1..).zip(names) {
            let is_repeat = table.position(name).is_some();
            ensure!(!(is_repeat && given.is_known(name)), "{place}: two columns are called `{name}`; rename one");
            let name = if name.is_empty() || is_repeat { &format!("column {number}") } else { name };
            columns.push(table.column(name, true));
        }
        Ok(Self { cells: cells.clone(), columns })
    }

    pub fn row(&self, cells: &StringRecord, place: Place) -> Row {
        let cell = |(&column, cell): (&usize, &str)| Some((column, Cell::text(cell.trim().into())?));
        Row { place, cells: self.columns.iter().zip(cells).filter_map(cell).collect() }
    }
}
