//! Excel's workbooks. Cells are streamed, as one stray cell can make a sheet span billions.

use super::header::{HEAD_ROWS, Header, Names, filled};
use super::{Format, guarded};
use crate::problems::Columns;
use crate::problems::table::{Place, Table, check_row_count, listed};
use crate::text::{check_size, unpacked_size};
use anyhow::{Context, Result, ensure};
use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use csv::StringRecord;
use std::io::BufReader;
use std::{fs::File, path::Path};

const UNREADABLE: &str = "the file is damaged, has a password, or is not an Excel workbook";

type Workbook = Xlsx<BufReader<File>>;

/// The rows that hold something, and the number of each.
#[derive(Default)]
struct Sheet {
    rows: Vec<StringRecord>,
    numbers: Vec<usize>,
}

/// The one visible sheet that has problems, or else the first that has anything.
pub fn read(path: &Path, columns: &Columns) -> Result<Table> {
    let open = || File::open(path).map(BufReader::new).context("cannot read the file");
    guarded::run(UNREADABLE, || {
        check_unpacked_size(open()?)?;
        let mut workbook = Workbook::new(open()?).context(UNREADABLE)?;
        let mut headers = Vec::new();
        for sheet in workbook.sheets_metadata().to_vec() {
            if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
                let head = Sheet::read(&mut workbook, &sheet.name, HEAD_ROWS)?;
                headers.extend(head.header(columns).map(|header| (sheet.name, header)));
            }
        }
        let with_problems = Vec::from_iter(headers.iter().filter(|(_, header)| header.has_problem));
        let names = Vec::from_iter(with_problems.iter().map(|(name, _)| name));
        ensure!(names.len() <= 1, "several sheets have problems ({}); hide all but one", listed(&names));
        let (name, header) = with_problems.first().copied().or(headers.first()).context("there are no problems")?;
        Sheet::read(&mut workbook, name, usize::MAX)?.into_table(header.position, columns)
    })
}

fn check_unpacked_size(file: BufReader<File>) -> Result<()> {
    let (mut archive, mut bytes) = (zip::ZipArchive::new(file).context(UNREADABLE)?, 0);
    for part in 0..archive.len() {
        let part = archive.by_index(part).context(UNREADABLE)?;
        check_size(part.size())?;
        bytes += unpacked_size(part).context(UNREADABLE)?;
        check_size(bytes)?;
    }
    Ok(())
}

impl Sheet {
    fn read(workbook: &mut Workbook, name: &str, most_rows: usize) -> Result<Self> {
        const MOST_COLUMNS: u32 = 1 << 14;
        let (mut sheet, mut bytes) = (Self::default(), 0);
        let mut cells = workbook.worksheet_cells_reader(name).context(UNREADABLE)?;
        while let Some((cell, style)) = cells.next_cell_with_style_id().context(UNREADABLE)? {
            let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
            let text = text_of(cell.get_value(), format.map_or("", |format| &format.format_code));
            let (number, column) = cell.get_position();
            if text.trim().is_empty() {
                continue;
            }
            if sheet.numbers.last() != Some(&(number as usize + 1)) {
                if sheet.rows.len() == most_rows {
                    break;
                }
                sheet.numbers.push(number as usize + 1);
                sheet.rows.push(StringRecord::new());
                check_row_count(sheet.rows.len())?;
            }
            let row = sheet.rows.last_mut().expect("it was just added");
            let skipped =
                (column as usize).checked_sub(row.len()).filter(|_| column < MOST_COLUMNS).context(UNREADABLE)?;
            // Many cells may share one stored text, and an empty cell takes room too.
            bytes += text.len() + skipped * size_of::<usize>();
            check_size(bytes as u64)?;
            row.extend(std::iter::repeat_n("", skipped).chain([text.as_str()]));
        }
        Ok(sheet)
    }

    fn header(mut self, columns: &Columns) -> Option<Header> {
        // As in the CSV file that Excel would save.
        let width = self.rows.iter().map(StringRecord::len).max()?;
        self.rows.iter_mut().for_each(|row| row.extend(vec![""; width - row.len()]));
        let follows_gap = |at: usize| at > 0 && self.numbers[at] > self.numbers[at - 1] + 1;
        Header::among(&self.rows, follows_gap, columns)
    }

    fn into_table(self, header: usize, columns: &Columns) -> Result<Table> {
        let mut table = Table::new(Format::Xlsx);
        let names = Names::add(&mut table, &self.rows[header], columns, Place::Row(self.numbers[header]))?;
        for (mut cells, number) in self.rows.into_iter().zip(self.numbers).skip(header + 1) {
            // Whatever stands beside the table is a note.
            cells.truncate(names.columns.len());
            if filled(&cells) > 0 && cells != names.cells {
                table.push(names.row(&cells, Place::Row(number)))?;
            }
        }
        Ok(table)
    }
}

/// What was typed into a cell, as far as its value and its number `format` tell.
fn text_of(value: &DataRef, format: &str) -> String {
    // Excel keeps 15 digits, so a formula's 0.1 + 0.2 is 0.3.
    let rounded = |number: f64| format!("{number:.14e}").parse().unwrap_or(number);
    match value {
        DataRef::Float(number) if format.ends_with('%') && !format.ends_with("\\%") => {
            format!("{}%", rounded(number * 100.0))
        }
        DataRef::Float(number) => rounded(*number).to_string(),
        DataRef::DateTime(moment) => date_and_time(moment),
        other => Data::from(other.clone()).to_string(),
    }
}

fn date_and_time(moment: &ExcelDateTime) -> String {
    let clock = |hours, minutes, seconds| match seconds {
        0 => format!("{hours}:{minutes:02}"),
        _ => format!("{hours}:{minutes:02}:{seconds:02}"),
    };
    let seconds = (moment.as_f64() * 86_400.0).round() as u64;
    if moment.is_duration() || moment.as_f64() < 1.0 {
        return clock(seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, ..) = moment.to_ymd_hms_milli();
    match seconds % 86_400 {
        0 => format!("{year}-{month:02}-{day:02}"),
        time => format!("{year}-{month:02}-{day:02} {}", clock(time / 3600, time / 60 % 60, time % 60)),
    }
}
