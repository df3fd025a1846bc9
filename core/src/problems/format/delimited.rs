//! CSV and TSV, as spreadsheets save them and as people type them.

use super::Format;
use super::header::{HEAD_ROWS, Header, Names, filled};
use crate::problems::Columns;
use crate::problems::table::{Place, Table};
use crate::text::line_breaks;
use anyhow::{Result, ensure};
use csv::StringRecord;
use regex::Regex;
use std::borrow::Cow;

/// Earlier ones win ties. A tab is first so that commas are text in a file of one column.
const SEPARATORS: [u8; 4] = *b"\t,;|";
const QUOTED_CELL: &str = r#""(?:[^"]|"")*""#;

/// The row that most looks like a header, and the separator that most makes it so.
fn find_header(text: &str, columns: &Columns) -> Option<(Header, u8)> {
    let candidates = SEPARATORS.into_iter().filter_map(|separator| {
        let head: Vec<StringRecord> = reader(text, separator).into_records().take(HEAD_ROWS).flatten().collect();
        let follows_gap =
            |at: usize| head[at].position().is_some_and(|start| text[start.byte() as usize..].starts_with('\n'));
        Some((Header::among(&head, follows_gap, columns)?, separator))
    });
    candidates.min_by_key(|(header, _)| header.rank())
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Whether text that need not be a table is one.
pub fn looks_like(text: &str, columns: &Columns) -> bool {
    find_header(text, columns).is_some_and(|(header, separator)| {
        let is_first_and_alone = header.position == 0 && header.cells.len() == 1;
        let is_tabbed = separator == b'\t' && filled(&header.cells) > 1;
        header.has_problem && (header.known_names > 1 || is_tabbed || is_first_and_alone)
    })
}

pub fn parse(text: &str, columns: &Columns) -> Result<Table> {
    let Some((header, delimiter)) = find_header(text, columns) else { return Ok(Table::new(Format::Csv)) };
    let is_tabbed = delimiter == b'\t' && header.cells.len() > 1;
    let mut table = Table::new(if is_tabbed { Format::Tsv } else { Format::Csv });
    table.may_have_decimal_commas = delimiter == b';';

    let separator = format!(r"\x{:02x}", delimiter);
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

    let (mut reader, mut cells) = (reader(&text, delimiter), StringRecord::new());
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
            check_width(
                &cells,
                if header.is_rectangular { names.cells.len() } else { names.columns.len() },
                place,
                delimiter,
            )?;
            table.push(names.row(&cells, place))?;
        }
    }
    Ok(table)
}

fn check_width(cells: &StringRecord, width: usize, place: Place, separator: u8) -> Result<()> {
    ensure!(
        cells.iter().skip(width).all(|cell| cell.trim().is_empty()),
        "{place}: the row has {} cells, but the header names {width}; put quotes around text that has {:?} in it",
        cells.len(),
        char::from(separator)
    );
    Ok(())
}
