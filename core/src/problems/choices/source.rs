//! The columns that hold a question's choices.

use super::{MOST, letters, longest_run};
use crate::problems::columns::{called, filled, folded};
use crate::problems::format::json;
use crate::problems::lists;
use crate::problems::table::{Cell, Row, Table};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::Value;
use std::{collections::BTreeMap, sync::LazyLock};

pub const LISTS: &[&str] = &[
    "choices",
    "options",
    "choices.text",
    "options.text",
    "question.choices",
    "answer_choices",
    "answer_options",
    "alternatives",
    "endings",
    "选项",
];

pub enum Source {
    /// All of a row's choices are in one cell. Another may have their names.
    List { texts: Vec<usize>, names: Vec<usize> },
    /// A column for each choice, with the letter or number that the file calls it by.
    Columns(Vec<(String, usize)>),
    /// The wrong choices. The gold is the right one.
    Distractors(Vec<usize>),
}

/// One row's choices.
#[derive(Default)]
pub struct Offered {
    pub texts: Vec<String>,
    /// What the file calls them, if anything.
    pub names: Vec<String>,
    /// Those that the list itself marks as correct.
    pub marked: Vec<usize>,
    /// They are a list, whose items programs count from 0.
    pub is_list: bool,
}

impl Source {
    /// The choices in a table, if it has any outside the `taken` columns. `golds` are its answers' columns.
    pub fn usual(table: &Table, taken: &[usize], golds: &[usize]) -> Option<Self> {
        let is_free = |column: &usize| !taken.contains(column) && table.columns[*column].is_leaf;
        let has_choices = |column: &usize| {
            table.any_cell(*column, |cell| !matches!(cell, Cell::Nested) && !is_reply(cell) && !is_lone_text(cell))
        };
        let lists = Vec::from_iter(filled(table, LISTS).into_iter().filter(is_free).filter(has_choices));
        if !lists.is_empty() {
            return Some(Self::list(table, lists));
        }
        let free = Vec::from_iter((0..table.columns.len()).filter(is_free));
        let has_letter = |cell: &Cell| matches!(cell, Cell::Text(gold) if super::by_letter(gold, MOST).is_some());
        // A few columns `a`, `b` and `c` may be a sum's terms.
        let is_sure = |series: &Vec<(String, usize)>| {
            series.len() > 3
                || table.name(series[0].1) != "a"
                || golds.iter().any(|&gold| table.any_cell(gold, has_letter))
        };
        if let Some(series) = series(table, &free).into_iter().find(is_sure) {
            return Some(Self::Columns(series));
        }
        static WRONG: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:distractor|(?:incorrect|wrong)_answer)(?:s|_?[0-9])?$").expect("valid"));
        let wrong = Vec::from_iter(free.into_iter().filter(|&column| WRONG.is_match(&folded(table.name(column)))));
        // One alone is a mistaken answer to learn from.
        let is_several = wrong.len() > 1 || wrong.iter().any(|&column| table.name(column).ends_with('s'));
        (is_several && !golds.is_empty()).then_some(Self::Distractors(wrong))
    }

    /// The columns that the user named: one that has all the choices, or one for each.
    pub fn given(table: &Table, columns: Vec<usize>) -> Self {
        let [column] = columns[..] else {
            return Self::Columns((0..).map(|position| letters(&[position % MOST])).zip(columns).collect());
        };
        let prefix = format!("{}.", table.name(column));
        let fields = Vec::from_iter((0..table.columns.len()).filter(|&field| table.name(field).starts_with(&prefix)));
        let key = |field: usize| table.name(field)[prefix.len()..].to_owned();
        match fields.iter().find(|&&field| key(field) == "text") {
            Some(&texts) => Self::list(table, vec![texts]),
            None if fields.is_empty() => Self::list(table, columns),
            None => Self::Columns(fields.into_iter().map(|field| (key(field), field)).collect()),
        }
    }

    fn list(table: &Table, texts: Vec<usize>) -> Self {
        let beside = folded(table.name(texts[0])).strip_suffix(".text").map(|parent| format!("{parent}.label"));
        Self::List { texts, names: beside.map_or(Vec::new(), |name| called(table, &[&name])) }
    }

    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::List { texts, names } => [&texts[..], names].concat(),
            Self::Columns(series) => series.iter().map(|(_, column)| *column).collect(),
            Self::Distractors(columns) => columns.clone(),
        }
    }

    pub fn read(&self, table: &Table, row: &Row, gold: Option<&str>) -> Result<Offered> {
        let mut offered = match self {
            Self::List { texts, names } => {
                let Some((column, cell)) = row.first_of(texts) else { return Ok(Offered::default()) };
                let offered = in_cell(cell).with_context(|| {
                    format!(
                        "`{}` must be a list of choices, each a text or an object with a `text`",
                        table.name(*column)
                    )
                })?;
                let names = row.first_of(names).and_then(|(_, names)| lists::items(names));
                Offered { names: names.unwrap_or(offered.names), ..offered }
            }
            Self::Columns(series) => {
                let text = |(_, column): &(String, usize)| row.text(table, &[*column]).map(Option::unwrap_or_default);
                let names = series.iter().map(|(name, _)| name.clone()).collect();
                Offered { texts: series.iter().map(text).collect::<Result<_>>()?, names, ..Offered::default() }
            }
            Self::Distractors(columns) => {
                let Some(gold) = gold else { return Ok(Offered::default()) };
                let mut texts = vec![gold.to_owned()];
                for (column, cell) in columns.iter().filter_map(|&column| row.first_of(&[column])) {
                    match lists::items(cell).filter(|_| columns.len() == 1) {
                        Some(items) => texts.extend(items),
                        None => texts.extend(row.text(table, &[*column])?),
                    }
                }
                // Sorted, so that the place does not give the answer away.
                texts.sort_by_key(|text| text.trim().to_lowercase());
                let marked = Vec::from_iter(texts.iter().position(|text| text == gold));
                Offered { texts, marked, ..Offered::default() }
            }
        };
        offered.tidy();
        ensure!(offered.texts.len() <= MOST, "there are {} choices, and the limit is {MOST}", offered.texts.len());
        Ok(offered)
    }
}

impl Offered {
    /// Drops blanks at the end, and letters that the texts already start with.
    fn tidy(&mut self) {
        static MARK: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?s)^[(（]?([A-Za-z]) ?[.):）．：、]\s*(.+)").expect("valid"));
        self.texts.iter_mut().for_each(|text| *text = text.trim().into());
        while self.texts.pop_if(|text| text.is_empty()).is_some() {}
        let unmarked = |(position, text): (usize, &String)| {
            let (_, [letter, rest]) = MARK.captures(text)?.extract();
            letter.eq_ignore_ascii_case(&letters(&[position % MOST])).then(|| rest.to_owned())
        };
        if let Some(texts) = self.texts.iter().enumerate().map(unmarked).collect() {
            self.texts = texts;
        }
    }
}

/// Each run of columns such as `A`, `B`, `C` or `option1`, `option2`.
fn series(table: &Table, free: &[usize]) -> Vec<Vec<(String, usize)>> {
    let mut stems: BTreeMap<String, Vec<(u32, String, usize)>> = BTreeMap::new();
    for &column in free {
        if let Some((stem, name)) = stem_and_name(table.name(column)) {
            let rank = name.parse().unwrap_or_else(|_| u32::from(name.as_bytes()[0] - b'A'));
            stems.entry(stem).or_default().push((rank, name, column));
        }
    }
    let run = |mut members: Vec<(u32, String, usize)>| {
        members.sort();
        let first = if members[0].1 == "1" { 1 } else { 0 };
        let run = (first..).zip(members).take_while(|(expected, (rank, ..))| rank == expected);
        Vec::from_iter(run.map(|(_, (_, name, column))| (name, column)))
    };
    let is_used = |run: &Vec<(String, usize)>| run.len() > 1 && table.is_filled(run[0].1);
    stems.into_values().rev().map(run).filter(is_used).collect()
}

/// `Option B` is `option_` and `B`.
pub fn stem_and_name(column: &str) -> Option<(String, String)> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let stem = "choices?|options?|opt|ending|sol|选项";
        Regex::new(&format!(r"^(?:((?:(?:{stem}|op|answers?)[._]?)?)\(?([a-r])\)?|((?:{stem})[._]?)([0-9]{{1,2}}))$"))
            .expect("valid")
    });
    let name = folded(column);
    let (_, [stem, name]) = NAME.captures(name.strip_prefix("doc.").unwrap_or(&name))?.extract();
    Some((stem.into(), name.to_uppercase()))
}

fn in_cell(cell: &Cell) -> Option<Offered> {
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[\s,;|])[(（]?([A-Za-z]) ?[.):）．：、]").expect("valid"));
    if let Some(texts) = lists::items(cell) {
        return Some(Offered { texts, is_list: true, ..Offered::default() });
    }
    let (Cell::Text(text) | Cell::List(text)) = cell else { return None };
    if text.starts_with("[{") || text.starts_with("{'") || text.starts_with("{\"") || matches!(cell, Cell::List(_)) {
        return in_json(&serde_json::from_str(text).ok()?);
    }
    let lettered = Some(longest_run(text, &MARK)).filter(|texts| texts.len() > 1);
    let texts = match lettered {
        Some(texts) => texts.iter().map(|text| text.trim_end_matches('|').into()).collect(),
        None => lists::separated(text, &["\n", "|", ";", ", ", ","]),
    };
    Some(Offered { texts, ..Offered::default() })
}

/// `[{"label": "A", "text": "tin"}]`, or an object that a table keeps as text.
fn in_json(choices: &Value) -> Option<Offered> {
    let text_of = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let field = |item: &Value, keys: &[&str]| keys.iter().find_map(|key| text_of(item.get(key)?));
    if let Value::Object(fields) = choices {
        let listed = |key| json::texts_in_place(&fields.get(key)?.to_string());
        let texts = listed("text").or_else(|| fields.values().map(text_of).collect())?;
        let names = listed("label").unwrap_or_else(|| fields.keys().filter(|key| *key != "text").cloned().collect());
        return Some(Offered { texts, names, ..Offered::default() });
    }
    let items = choices.as_array()?;
    let texts = items.iter().map(|item| field(item, &["text", "value", "content", "option", "choice"]));
    let names: Option<_> = items.iter().map(|item| field(item, &["label", "key", "letter", "id"])).collect();
    let is_marked = |at: &usize| ["correct", "is_correct", "isCorrect"].iter().any(|key| items[*at][key] == true);
    Some(Offered {
        texts: texts.collect::<Option<_>>()?,
        names: names.unwrap_or_default(),
        marked: (0..items.len()).filter(is_marked).collect(),
        is_list: true,
    })
}

fn is_lone_text(cell: &Cell) -> bool {
    in_cell(cell).is_some_and(|offered| offered.texts.len() < 2)
}

/// Whether a cell of `choices` has completions, as OpenAI's API calls them.
pub fn is_reply(cell: &Cell) -> bool {
    let (Cell::Text(list) | Cell::List(list)) = cell else { return false };
    let is_completion = |item: &Value| {
        let text = item.get("text").unwrap_or(item).as_str();
        ["message", "finish_reason", "finished"].iter().any(|key| item.get(key).is_some())
            || text.is_some_and(|text| ["\\boxed{", "####", "Answer:"].iter().any(|mark| text.contains(mark)))
    };
    serde_json::from_str::<Vec<Value>>(list).is_ok_and(|items| items.iter().any(is_completion))
}
