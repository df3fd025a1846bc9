//! Plain text: a problem on each line, or in each paragraph.

use super::Format;
use crate::problems::table::{Cell, Place, Row, Table};
use anyhow::{Result, bail};
use regex::Regex;
use std::sync::LazyLock;

/// A line's number and text.
type Line<'a> = (usize, &'a str);

pub fn parse(text: &str) -> Result<Table> {
    let lines: Vec<Line> = (1..).zip(text.lines().map(str::trim)).collect();
    let paragraphs: Vec<&[Line]> = lines.split(|(_, line)| line.is_empty()).filter(|lines| !lines.is_empty()).collect();
    let by_paragraph = are_problems(&paragraphs)?;
    let mut table = Table::new(Format::Text);
    let column = table.column("problem", true);
    for paragraph in paragraphs {
        for lines in paragraph.chunks(if by_paragraph { paragraph.len() } else { 1 }) {
            let problem = Vec::from_iter(lines.iter().map(|(_, line)| *line)).join("\n");
            table.push(Row { place: Place::Line(lines[0].0), cells: vec![(column, Cell::Text(problem))] })?;
        }
    }
    Ok(table)
}

/// Whether the blank lines separate problems, or are strays in a list. A problem asks for something about once.
fn are_problems(paragraphs: &[&[Line]]) -> Result<bool> {
    static ASKS: LazyLock<Regex> = LazyLock::new(|| {
        let verbs = "find|compute|calculate|evaluate|solve|simplify|determine|prove|express|convert|what|how many";
        Regex::new(&format!(r"[?？]|(?i-u:\b(?:{verbs})\b)")).expect("valid")
    });
    let long: Vec<&[Line]> = paragraphs.iter().copied().filter(|lines| lines.len() > 1).collect();
    let lines: Vec<&str> = long.iter().copied().flatten().map(|(_, line)| *line).collect();
    if paragraphs.len() == 1 || !lines.iter().any(|line| line.contains(char::is_alphabetic)) {
        return Ok(false);
    }
    let asking = lines.iter().filter(|line| ASKS.is_match(line)).count();
    if 4 * asking > 3 * lines.len() {
        Ok(false)
    } else if (long.len().div_ceil(2)..=2 * long.len()).contains(&asking) {
        Ok(true)
    } else {
        bail!(
            "line {}: it is not clear whether this paragraph is one problem or has one on each line; put each \
             problem on one line, or use CSV or JSONL",
            long[0][0].0
        )
    }
}
