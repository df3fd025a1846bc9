//! Telling a file's format, and reading it into a table.

mod delimited;
mod guarded;
mod header;
pub mod json;
mod json_slips;
pub mod parquet;
mod plain;
mod xlsx;

use super::{Columns, table::Table};
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::{fmt, path::Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jsonl,
    Json,
    Csv,
    Tsv,
    Parquet,
    Xlsx,
    Text,
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Jsonl => "JSONL",
            Self::Json => "JSON",
            Self::Csv => "CSV",
            Self::Tsv => "TSV",
            Self::Parquet => "Parquet",
            Self::Xlsx => "Excel",
            Self::Text => "plain text",
        })
    }
}

/// Hands the file's table to `consume`, and names the file in any error. `columns` helps to find a header.
pub fn with_table<T>(path: &Path, columns: &Columns, consume: impl FnOnce(Table) -> Result<T>) -> Result<T> {
    let shown = path.display();
    let extension = extension(path);
    let table = match extension.as_str() {
        "parquet" | "pq" | "xlsx" | "xlsm" if text::is_gzip(path) => bail!("{shown} is compressed; unpack it first"),
        "parquet" | "pq" => parquet::open(path),
        "xlsx" | "xlsm" => xlsx::read(path, columns),
        "xls" | "xlsb" | "ods" | "numbers" => bail!("{shown} cannot be read; save it as .xlsx or CSV"),
        "zst" | "zip" | "bz2" | "xz" | "tar" | "tgz" => bail!("{shown} is compressed; unpack it first"),
        "arrow" | "feather" | "pdf" | "docx" => bail!("{shown} cannot be read; {FORMATS}"),
        // JSON is Unicode by its standard, so other bytes in it are damage.
        "jsonl" | "ndjson" | "json" => parse(text::read(path)?, &extension, columns),
        _ => {
            let (text, encoding) = text::read_any_encoding(path)?;
            parse(text, &extension, columns).map(|table| table.in_encoding(encoding))
        }
    };
    table.and_then(consume).with_context(|| format!("in {shown}"))
}

/// What makes a file in a folder a shard.
pub const EXTENSIONS: [&str; 9] = ["jsonl", "ndjson", "json", "csv", "tsv", "parquet", "pq", "xlsx", "txt"];
const FORMATS: &str = "a problem file is .jsonl, .json, .csv, .tsv, .xlsx, .parquet or .txt";

/// In small letters, and without `.gz`.
pub fn extension(path: &Path) -> String {
    let unpacked = if text::is_gzip(path) { path.with_extension("") } else { path.into() };
    unpacked.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn parse(mut text: String, extension: &str, columns: &Columns) -> Result<Table> {
    // Joining files leaves byte-order marks at the starts of lines.
    for line_end in ["\r\n", "\r", "\n\u{feff}"] {
        if text.contains(line_end) {
            text = text.replace(line_end, "\n");
        }
    }
    if let Some(at) = text.find('\0') {
        let line = 1 + text::line_breaks(&text.as_bytes()[..at]);
        bail!("line {line} has a NUL byte, which text does not; save the file as UTF-8");
    }
    let text = without_code_fence(&text);
    ensure!(!text.trim().is_empty(), "there are no problems");
    match extension {
        "jsonl" | "ndjson" | "json" => json::parse(text, columns),
        _ if json::looks_like(text) => json::parse(text, columns),
        "csv" | "tsv" | "tab" => delimited::parse(text, columns),
        // Spreadsheets save tab-separated values as .txt.
        _ if delimited::looks_like(text, columns) => delimited::parse(text, columns),
        "txt" | "text" | "" => plain::parse(text),
        _ => bail!("the format is not known; {FORMATS}"),
    }
}

/// Text that was copied from a chat may keep its fence. Line numbers stay as they are.
fn without_code_fence(text: &str) -> &str {
    let inside = text.strip_prefix("```").and_then(|rest| rest.trim_end().strip_suffix("\n```"));
    inside.and_then(|inside| Some(&inside[inside.find('\n')?..])).unwrap_or(text)
}
