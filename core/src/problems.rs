//! Problem files: JSONL with `problem` or `input`, and optionally `answer` or `target`, and `id`.

use crate::random::{Purpose, generator};
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use rand::seq::SliceRandom;
use serde::Serialize;
use serde_json::value::RawValue;
use std::{collections::BTreeMap, path::Path};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// The row's `id`, or else its line number.
    pub id: String,
    pub problem: String,
    /// Only ever used to report accuracy.
    pub gold: Option<String>,
}

/// Raw values keep a number's digits as they were written.
type Row<'a> = BTreeMap<String, &'a RawValue>;

pub fn read(path: &Path) -> Result<Vec<Problem>> {
    parse(&text::read(path)?).with_context(|| format!("in {}", path.display()))
}

fn parse(text: &str) -> Result<Vec<Problem>> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let problems: Vec<Problem> = lines
        .map(|(number, line)| parse_line(number, line).with_context(|| format!("line {number}")))
        .collect::<Result<_>>()?;
    ensure!(!problems.is_empty(), "there are no problems");
    Ok(problems)
}

fn parse_line(number: usize, line: &str) -> Result<Problem> {
    let row: Row = serde_json::from_str(line).context("each line must be one JSON object")?;
    let Some(problem) = field(&row, &["problem", "input"])? else {
        let keys: Vec<&str> = row.keys().map(String::as_str).collect();
        bail!("no text under `problem` or `input`; the keys are: {}", keys.join(", "));
    };
    let id = field(&row, &["id"])?.unwrap_or_else(|| number.to_string());
    Ok(Problem { id, problem, gold: field(&row, &["answer", "target"])? })
}

/// The first of `names`, in any case, that holds something.
fn field(row: &Row, names: &[&str]) -> Result<Option<String>> {
    for name in names {
        let Some((_, raw)) = row.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name)) else { continue };
        let text: String = match raw.get().as_bytes()[0] {
            b'"' => serde_json::from_str(raw.get())?,
            b'[' | b'{' => bail!("`{name}` must be text or a number"),
            b'n' => continue,
            _ => raw.get().to_owned(),
        };
        if !text.trim().is_empty() {
            return Ok(Some(text));
        }
    }
    Ok(None)
}

/// The indices of the problems that `step` (from 1) visits. Each epoch is a fresh shuffle of all `count`.
pub fn visited_at(step: usize, per_step: usize, count: usize, seed: u64) -> Vec<usize> {
    let first = (step - 1) * per_step;
    let epochs = (first / count..).flat_map(|epoch| {
        let mut order: Vec<usize> = (0..count).collect();
        order.shuffle(&mut generator(seed, Purpose::Shuffle, epoch, 0));
        order
    });
    epochs.skip(first % count).take(per_step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_namings() {
        let text = "{\"Problem\": \"a\", \"answer\": 123456789012345678901234}\r\n\r\n\
                    {\"id\": 7, \"input\": \"b\", \"target\": \"x\"}\n{\"problem\": \"c\", \"answer\": null}";
        let rows: Vec<_> = parse(text).unwrap().into_iter().map(|row| (row.id, row.problem, row.gold)).collect();
        let row = |id: &str, problem: &str, gold: Option<&str>| (id.into(), problem.into(), gold.map(String::from));
        assert_eq!(
            rows,
            [row("1", "a", Some("123456789012345678901234")), row("7", "b", Some("x")), row("4", "c", None)]
        );
    }

    #[test]
    fn a_byte_order_mark_changes_nothing() {
        let text = "\u{feff}{\"problem\": \"π?\"}\n";
        for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read(file.path()).unwrap()[0].problem, "π?");
        }
    }

    #[test]
    fn a_bad_row_names_its_line() {
        let error = |text| format!("{:#}", parse(text).unwrap_err());
        assert!(error("{\"problem\": \"a\"}\n{\"text\": \"b\"}").starts_with("line 2: no text under"));
        assert!(error("{\"problem\": \"a\"}\n\n{oops").starts_with("line 3"));
        assert!(error("{\"problem\": [1]}").contains("must be text"));
        assert!(error("\n").contains("no problems"));
    }

    #[test]
    fn every_epoch_visits_every_problem_once() {
        let visits: Vec<usize> = (1..=5).flat_map(|step| visited_at(step, 4, 10, 3)).collect();
        assert_ne!(visits[..10], visits[10..]);
        for epoch in visits.chunks(10) {
            let mut sorted = epoch.to_vec();
            sorted.sort();
            assert_eq!(sorted, Vec::from_iter(0..10));
        }
    }
}
