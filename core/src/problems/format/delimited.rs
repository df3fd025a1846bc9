//! CSV and TSV, as spreadsheets save them and as people type them.

use super::Format;
use crate::problems::Columns;
use crate::problems::table::{Cell, Place, Row, Table};
use crate::text::line_breaks;
use anyhow::{Result, ensure};
use csv::StringRecord;
use regex::Regex;
use std::{borrow::Cow, cmp::Reverse};

/// Earlier ones win ties. A tab is first so that commas are text in a file of one column.
const SEPARATORS: [u8; 4] = *b"\t,;|";
/// How many rows the header is looked for in.
const HEAD_ROWS: usize = 50;
const QUOTED_CELL: &str = r#""(?:[^"]|"")*""#;

struct Header {
    separator: u8,
    /// Among the file's rows.
    position: usize,
    cells: StringRecord,
    has_problem: bool,
    known_names: usize,
    /// How many rows below it have as many cells.
    rows_alike: usize,
}

impl Header {
    /// The row that most looks like a header, under the separator that most makes it so.
    fn find(text: &str, columns: &Columns) -> Option<Self> {
        let candidates = SEPARATORS.into_iter().flat_map(|separator| {
            let head: Vec<StringRecord> = reader(text, separator).into_records().take(HEAD_ROWS).flatten().collect();
            Vec::from_iter((0..head.len()).map(|position| Self::at(position, &head, separator, text, columns)))
        });
        candidates.filter(|header| filled(&header.cells) > 0).min_by_key(|header| {
            // A title has one cell that is filled, however many follow it.
            let rows_alike = if filled(&header.cells) > 1 { header.rows_alike + 1 } else { 0 };
            Reverse((header.has_problem, header.known_names, rows_alike, header.cells.len()))
        })
    }

    fn at(position: usize, head: &[StringRecord], separator: u8, text: &str, columns: &Columns) -> Self {
        let cells = head[position].clone();
        let known_names = cells.iter().filter(|cell| columns.is_known(cell)).count();
        // One usual name in the midst of full rows is a value, such as `text` in a column of kinds.
        let follows_gap = cells.position().is_some_and(|start| text[start.byte() as usize..].starts_with('\n'));
        let follows_row =
            !follows_gap && head[..position].last().is_some_and(|above| filled(above) >= filled(&cells).max(2));
        let is_value = known_names == 1 && follows_row && columns.problem.is_empty();
        Self {
            separator,
            position,
            has_problem: !is_value && cells.iter().any(|cell| columns.is_problem(cell)),
            known_names: if is_value { 0 } else { known_names },
            rows_alike: head[position + 1..].iter().filter(|row| row.len() == cells.len()).count(),
            cells,
        }
    }
}

fn filled(cells: &StringRecord) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Whether text that need not be a table is one.
pub fn looks_like(text: &str, columns: &Columns) -> bool {
    Header::find(text, columns).is_some_and(|header| {
        let is_first_and_alone = header.position == 0 && header.cells.len() == 1;
        let is_tabbed = header.separator == b'\t' && filled(&header.cells) > 1;
        header.has_problem && (header.known_names > 1 || is_tabbed || is_first_and_alone)
    })
}

pub fn parse(text: &str, columns: &Columns) -> Result<Table> {
    let Some(header) = Header::find(text, columns) else { return Ok(Table::new(Format::Csv)) };
    let is_tabbed = header.separator == b'\t' && header.cells.len() > 1;
    let mut table = Table::new(if is_tabbed { Format::Tsv } else { Format::Csv });
    table.may_have_decimal_commas = header.separator == b';';

    let separator = format!(r"\x{:02x}", header.separator);
    let text = match header.cells.get(1) {
        // The reader takes a quote that follows a space as text.
        Some(second) if second.starts_with(' ') => {
            Regex::new(&format!("(?m)(^|{separator}) *({QUOTED_CELL})"))?.replace_all(text, "$1$2")
        }
        _ => Cow::Borrowed(text),
    };
    // It also lets a quote that never closes swallow the rows below.
    let cell = format!(r#"(?:{QUOTED_CELL} *|[^"{separator}\n][^{separator}\n]*|)"#);
    let well_quoted = Regex::new(&format!(r"^{cell}(?:{separator}{cell})*\n*$"))?;

    let (mut reader, mut cells) = (reader(&text, header.separator), StringRecord::new());
    let (mut start, mut line) = (0, 1);
    let mut names = Names::default();
    for position in 0.. {
        if !reader.read_record(&mut cells)? {
            break;
        }
        let end = reader.position().byte() as usize;
        let source = text[start..end].trim_start_matches('\n');
        let place = Place::Line(line + (end - start - source.len()));
        (start, line) = (end, line + line_breaks(text[start..end].as_bytes()));
        if position < header.position || cells.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        ensure!(
            !source.contains('"') || well_quoted.is_match(source),
            "{place}: a cell that opens with a quote must close with one, and have the quotes inside it doubled"
        );
        if names.cells.is_empty() {
            names = Names::add(&mut table, &cells, columns, place)?;
        } else if cells != names.cells {
            // A row that repeats the header is where two files were joined.
            table.push(names.row(&cells, place, header.separator)?)?;
        }
    }
    Ok(table)
}

/// The header, and the table's column for each of its cells up to the last that has a name.
#[derive(Default)]
struct Names {
    cells: StringRecord,
    columns: Vec<usize>,
}

impl Names {
    fn add(table: &mut Table, cells: &StringRecord, given: &Columns, place: Place) -> Result<Self> {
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

    fn row(&self, cells: &StringRecord, place: Place, separator: u8) -> Result<Row> {
        let width = self.columns.len();
        ensure!(
            cells.iter().skip(width).all(|cell| cell.trim().is_empty()),
            "{place}: the row has {} cells, but the header names {width}; put quotes around text that has {:?} in it",
            cells.len(),
            char::from(separator)
        );
        let cell = |(&column, cell): (&usize, &str)| Some((column, Cell::text(cell.trim().into())?));
        Ok(Row { place, cells: self.columns.iter().zip(cells).filter_map(cell).collect() })
    }
}
