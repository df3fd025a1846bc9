//! Which columns hold the problem, the answer and the solution.

use super::table::{Table, listed};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

/// Columns by name, in any case and with dots for nesting. What is left empty is found by its usual names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Columns {
    /// Joined by line breaks, in this order.
    pub problem: Vec<String>,
    pub answer: Option<String>,
    pub solution: Option<String>,
}

/// The first of these lists that the file has a column from is used.
const PROBLEM: [&[&str]; 3] = [
    &["problem", "input", "question", "prompt", "query", "instruction"],
    &["messages", "conversations", "conversation"],
    &["problem_text", "question_text", "problem_statement", "problems", "questions", "text"],
];
/// A problem's column, and the columns that come before it where the file has them.
const PREFACES: [(&str, &[&str]); 2] = [("question", &["body", "context", "passage"]), ("input", &["instruction"])];
/// The first two surely mean the answer.
const ANSWER: &[&str] = &[
    "answer",
    "target",
    "final_answer",
    "ground_truth",
    "reward_model.ground_truth",
    "gold",
    "gold_answer",
    "gt",
    "gt_answer",
    "expected_answer",
    "correct_answer",
    "reference_answer",
    "answers",
];
/// These may mean something else, so they count only in a file with no other answer and no solution.
const VAGUE_ANSWER: &[&str] = &["label", "output"];
const SOLUTION: &[&str] = &["solution", "reference_solution", "worked_solution", "rationale", "solutions"];
const ID: &[&str] = &["id"];

/// `name` without the differences that do not count: `Final Answer` is `final_answer`.
fn folded(name: &str) -> String {
    name.trim().trim_matches('"').to_lowercase().replace([' ', '-'], "_")
}

impl Columns {
    /// Whether a column called `name` would be read for problems.
    pub(super) fn is_problem(&self, name: &str) -> bool {
        let name = folded(name);
        match self.problem.as_slice() {
            [] => PROBLEM.iter().any(|names| names.contains(&name.as_str())),
            given => given
                .iter()
                .any(|given| folded(given.split('.').next().unwrap_or(given)) == name || folded(given) == name),
        }
    }

    /// Whether a column called `name` would be read at all.
    pub(super) fn is_known(&self, name: &str) -> bool {
        let key = folded(name);
        self.is_problem(name)
            || [ANSWER, VAGUE_ANSWER, SOLUTION, ID].iter().any(|names| names.contains(&key.as_str()))
            || self.answer.iter().chain(&self.solution).any(|given| folded(given) == key)
    }
}

/// Positions in a table. In each list, a row's first cell that holds something counts, because rows of JSON need not
/// agree on their keys.
pub struct Chosen {
    /// A list for each part of the problem.
    pub problem: Vec<Vec<usize>>,
    pub answer: Vec<usize>,
    /// The column is surely meant as the answer, so a cell that cannot be one is an error.
    pub answer_is_sure: bool,
    pub solution: Vec<usize>,
    pub id: Vec<usize>,
}

impl Chosen {
    /// The `taken` columns have another use.
    pub fn among(table: &Table, given: &Columns, taken: &[usize]) -> Result<Self> {
        ensure!(!table.columns.is_empty(), "there are no problems");
        let problem: Vec<Vec<usize>> = match given.problem.as_slice() {
            [] => usual_problem(table)?,
            names => names.iter().map(|name| given_column(table, name)).collect::<Result<_>>()?,
        };
        let given_answer = given.answer.as_ref().map(|name| given_column(table, name)).transpose()?;
        let given_solution = given.solution.as_ref().map(|name| given_column(table, name)).transpose()?;
        let taken: Vec<usize> =
            problem.iter().chain(&given_answer).chain(&given_solution).flatten().chain(taken).copied().collect();
        let usual = |names| Vec::from_iter(called(table, names).into_iter().filter(|column| !taken.contains(column)));

        let solution = given_solution.unwrap_or_else(|| usual(SOLUTION));
        let answer_is_sure = given_answer.is_some() || !usual(&ANSWER[..2]).is_empty();
        let mut answer = given_answer.unwrap_or_else(|| usual(ANSWER));
        if answer.is_empty() && solution.is_empty() {
            answer = usual(VAGUE_ANSWER);
        }
        Ok(Self { problem, answer, answer_is_sure, solution, id: called(table, ID) })
    }

    pub fn all(&self) -> Vec<usize> {
        self.problem.iter().chain([&self.answer, &self.solution, &self.id]).flatten().copied().collect()
    }

    pub fn names(&self, table: &Table) -> Columns {
        let name = |columns: &Vec<usize>| columns.first().map(|&column| table.name(column).to_owned());
        let problem = self.problem.iter().filter_map(name).collect();
        Columns { problem, answer: name(&self.answer), solution: name(&self.solution) }
    }
}

/// The columns that have one of the folded `names`, in the order of `names`.
pub fn called(table: &Table, names: &[&str]) -> Vec<usize> {
    let rank = |column| {
        let name = folded(table.name(column));
        Some((names.iter().position(|known| *known == name)?, column))
    };
    let mut found: Vec<(usize, usize)> = (0..table.columns.len()).filter_map(rank).collect();
    found.sort_unstable();
    found.into_iter().map(|(_, column)| column).collect()
}

fn given_column(table: &Table, name: &str) -> Result<Vec<usize>> {
    let found = table.position(name).map_or_else(|| called(table, &[&folded(name)]), |exact| vec![exact]);
    ensure!(!found.is_empty(), "there is no column `{name}`; the columns are: {}", listed(&table.leaf_names()));
    Ok(found)
}

fn usual_problem(table: &Table) -> Result<Vec<Vec<usize>>> {
    let Some(mut main) = PROBLEM.iter().map(|names| called(table, names)).find(|found| !found.is_empty()) else {
        bail!(
            "no column is known to hold problems; the columns are: {}. Call one `problem`, or choose it with \
             --problem-column",
            listed(&table.leaf_names())
        );
    };
    let name = folded(table.name(main[0]));
    let preface = PREFACES.iter().find(|(after, _)| *after == name).map_or(vec![], |(_, names)| called(table, names));
    main.retain(|column| !preface.contains(column));
    Ok([preface, main].into_iter().filter(|part| !part.is_empty()).collect())
}
