//! Parquet. Only the columns that are needed are decoded.

use super::{Format, guarded};
use crate::problems::table::{Cell, Place, Row, Table, check_nesting, check_row_count, nested_name};
use crate::text::check_size;
use anyhow::{Context, Result, ensure};
use parquet::basic::{Compression, ConvertedType, Repetition};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{self, Field};
use parquet::schema::types::Type;
use serde_json::Value;
use std::{collections::HashMap, fs::File, ops::ControlFlow, path::Path};

const UNREADABLE: &str = "the file is damaged, or is not Parquet";

/// The file's columns. [`rows`] reads the rest.
pub fn open(path: &Path) -> Result<Table> {
    with_reader(path, |reader| {
        let mut table = Table::new(Format::Parquet);
        table.unread = Some(path.into());
        add_columns(&mut table, "", reader.metadata().file_metadata().schema(), 1)?;
        table.class_names = class_names(reader, &table).unwrap_or_default();
        Ok(table)
    })
}

/// Hugging Face stores a `ClassLabel` as a number, and its names in the file's metadata.
fn class_names(reader: &dyn FileReader, table: &Table) -> Option<HashMap<usize, Vec<String>>> {
    let entry =
        reader.metadata().file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == "huggingface")?;
    let metadata: Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
    let names_of = |(column, feature): (&String, &Value)| {
        Some((table.position(column)?, serde_json::from_value(feature.get("names")?.clone()).ok()?))
    };
    Some(metadata.pointer("/info/features")?.as_object()?.iter().filter_map(names_of).collect())
}

fn add_columns(table: &mut Table, parent: &str, group: &Type, depth: usize) -> Result<()> {
    check_nesting(depth)?;
    for field in group.get_fields() {
        let (name, info) = (nested_name(parent, field.name()), field.get_basic_info());
        let is_nested = field.is_group()
            && info.converted_type() == ConvertedType::NONE
            && info.repetition() != Repetition::REPEATED;
        table.column(&name, !is_nested);
        if is_nested {
            add_columns(table, &name, field, depth + 1)?;
        }
    }
    Ok(())
}

pub fn rows(path: &Path, table: &Table, needed: &[usize]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    scan(path, table, needed, |row| {
        rows.push(row);
        ControlFlow::Continue(())
    })?;
    Ok(rows)
}

/// Hands each row to `visit`. Returns whether that broke off.
pub fn scan(
    path: &Path,
    table: &Table,
    needed: &[usize],
    mut visit: impl FnMut(Row) -> ControlFlow<()> + Send,
) -> Result<bool> {
    with_reader(path, |reader| {
        let metadata = reader.metadata().file_metadata();
        check_row_count(usize::try_from(metadata.num_rows()).context(UNREADABLE)?)?;
        let mut chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
        ensure!(
            !chunks.any(|chunk| matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZO)),
            "Brotli and LZO cannot be read; save the file with Snappy, Zstandard, gzip or LZ4"
        );
        let is_needed = |field: &Type| {
            let mut below = needed.iter().filter_map(|&column| table.name(column).strip_prefix(field.name()));
            below.any(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let fields = metadata.schema().get_fields().iter().filter(|field| is_needed(field)).cloned().collect();
        let projection = Type::group_type_builder(metadata.schema().name()).with_fields(fields).build()?;

        let (mut rows, mut bytes) = (0, 0);
        for (number, record) in (1..).zip(reader.get_row_iter(Some(projection)).context(UNREADABLE)?) {
            let mut row = Row { place: Place::Row(number), cells: Vec::new() };
            bytes += add_cells(table, &mut row, "", record.context(UNREADABLE).context(Place::Row(number))?);
            check_size(bytes as u64)?;
            check_row_count(number)?;
            rows = number;
            if visit(row).is_break() {
                return Ok(true);
            }
        }
        ensure!(rows as i64 == metadata.num_rows(), UNREADABLE);
        Ok(false)
    })
}

/// Returns how many bytes of text were added.
fn add_cells(table: &Table, row: &mut Row, parent: &str, record: record::Row) -> usize {
    let mut bytes = 0;
    for (key, field) in record.into_columns() {
        let name = nested_name(parent, &key);
        let cell = match field {
            Field::Null => None,
            Field::Str(text) => Cell::text(text),
            Field::Bytes(data) => data.as_utf8().map_or(Some(Cell::Broken), |text| Cell::text(text.into())),
            // Widened to JSON's f64, 0.1 would gain digits.
            Field::Float(number) => Cell::text(number.to_string()),
            Field::Double(number) => Cell::text(number.to_string()),
            Field::Decimal(_) => Cell::text(field.to_string().trim_end_matches('.').into()),
            Field::ListInternal(_) => Some(Cell::List(field.to_json_value().to_string())),
            Field::MapInternal(_) => Some(Cell::Nested),
            Field::Group(record) => {
                bytes += add_cells(table, row, &name, record);
                Some(Cell::Nested)
            }
            other => Cell::text(other.to_string()),
        };
        if let Some(Cell::Text(text) | Cell::List(text)) = &cell {
            bytes += text.len();
        }
        row.cells.extend(table.position(&name).zip(cell));
    }
    bytes
}

fn with_reader<T: Send>(path: &Path, read: impl FnOnce(&dyn FileReader) -> Result<T> + Send) -> Result<T> {
    let file = File::open(path).context("cannot read the file")?;
    guarded::run(UNREADABLE, || read(&SerializedFileReader::new(file).context(UNREADABLE)?))
}
