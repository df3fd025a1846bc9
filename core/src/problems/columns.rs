//! Which columns hold the problem, its choices, the answer and the solution.

use super::choices::source::{self, Source};
use super::table::{Row, Table, listed};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Columns by name, in any case and with dots for nesting. What is left empty is found by its usual names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Columns {
    /// Joined by line breaks, in this order.
    pub problem: Vec<String>,
    pub answer: Option<String>,
    pub solution: Option<String>,
    /// One that has all the choices, or one for each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// All that the answer's column may hold.
    #[serde(skip)]
    pub labels: Vec<String>,
    #[serde(skip)]
    pub placeholders: Placeholders,
}

/// The columns that the prompts name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placeholders {
    pub student: Vec<String>,
    pub teacher: Vec<String>,
    /// The student's prompt has no `{problem}`, so its columns are the problem.
    pub replace_problem: bool,
}

/// The error for a column that was asked for by name.
#[derive(Debug)]
pub struct MissingColumn {
    name: String,
    columns: String,
}

impl fmt::Display for MissingColumn {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "there is no column `{}`; the columns are: {}", self.name, self.columns)
    }
}

/// The first of these lists that the file has a column from is used.
const PROBLEM: [&[&str]; 4] = [
    &["problem", "input", "question", "prompt", "query", "instruction", "question.stem"],
    &["messages", "conversations", "conversation", "body.messages"],
    &["problem_text", "question_text", "question_stem", "problem_statement", "problems", "questions", "text"],
    &["stem", "sentence", "goal", "ctx", "问题", "题目", "arguments.gen_args_0.arg_0"],
];
/// What a problem is about comes before it.
const CONTEXT: &[&str] = &["body", "context", "passage", "article", "story", "paragraph"];
const SYSTEM: &[&str] = &["system", "system_prompt", "system_message"];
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
    "gts",
    "answers.text",
    "answer.value",
    "golden_answers",
    "gold_answers",
    "correct_answers",
    "accepted_answers",
    "possible_answers",
    "答案",
];
/// These name the answer where there are choices. The first four hold its position or its letter.
const CHOICE_ANSWER: &[&str] = &[
    "answer_index",
    "answer_idx",
    "correct_index",
    "cop",
    "answerkey",
    "answer_key",
    "correct_option",
    "correct_choice",
    "correct",
    "key",
    "label",
];
const ALIASES: &[&str] =
    &["aliases", "answer.aliases", "answer_aliases", "also_accepted", "accepted_answers", "alternative_answers"];
/// These may mean something else, so they count only in a file with no other answer and no solution.
const VAGUE_ANSWER: &[&str] = &["label", "output"];
const SOLUTION: &[&str] = &["solution", "reference_solution", "worked_solution", "rationale", "solutions"];
const ID: &[&str] = &["id", "custom_id", "doc_id"];

/// `name` without the differences that do not count: `Final Answer` is `final_answer`.
pub fn folded(name: &str) -> String {
    name.trim().trim_matches('"').to_lowercase().replace([' ', '-'], "_")
}

impl Columns {
    /// Whether a column called `name` would be read for problems.
    pub(super) fn is_problem(&self, name: &str) -> bool {
        let name = folded(name);
        match self.given_problem() {
            [] => PROBLEM.iter().any(|names| names.contains(&name.as_str())),
            given => given
                .iter()
                .any(|given| folded(given.split('.').next().unwrap_or(given)) == name || folded(given) == name),
        }
    }

    fn given_problem(&self) -> &[String] {
        if self.problem.is_empty() && self.placeholders.replace_problem {
            &self.placeholders.student
        } else {
            &self.problem
        }
    }

    /// Whether a column called `name` would be read at all.
    pub(super) fn is_known(&self, name: &str) -> bool {
        let key = folded(name);
        self.is_problem(name)
            || [ANSWER, VAGUE_ANSWER, SOLUTION, ID, source::LISTS].iter().any(|names| names.contains(&key.as_str()))
            || self.answer.iter().chain(&self.solution).chain(&self.choices).any(|given| folded(given) == key)
    }
}

/// Positions in a table. In each list, a row's first cell that holds something counts, because rows of JSON need not
/// agree on their keys.
pub struct Chosen {
    /// A list for each part of the problem.
    pub problem: Vec<Vec<usize>>,
    pub system: Vec<usize>,
    pub choices: Option<Source>,
    /// The student's prompt names the choices' columns, so they are not added to the problem.
    pub prompt_shows_choices: bool,
    pub answer: Vec<usize>,
    /// The column is surely meant as the answer, so a cell that cannot be one is an error.
    pub answer_is_sure: bool,
    pub answer_is_index: bool,
    pub aliases: Vec<usize>,
    pub solution: Vec<usize>,
    pub id: Vec<usize>,
    /// Each placeholder, with its columns.
    pub fields: Vec<(String, Vec<usize>)>,
}

impl Chosen {
    /// The `taken` columns have another use.
    pub fn among(table: &Table, given: &Columns, taken: &[usize]) -> Result<Self> {
        ensure!(!table.columns.is_empty(), "there are no problems");
        let Placeholders { student, teacher, replace_problem } = &given.placeholders;
        let field = |name: &String| {
            let unknown =
                || format!("a prompt has the placeholder {{{name}}} (write {{{{{name}}}}} to keep it as text)");
            Ok((name.clone(), given_column(table, name).with_context(unknown)?))
        };
        let fields: Vec<(String, Vec<usize>)> = student.iter().chain(teacher).map(field).collect::<Result<_>>()?;
        let shown = Vec::from_iter(fields[..student.len()].iter().flat_map(|(_, columns)| columns).copied());
        let mut problem: Vec<Vec<usize>> = match given.given_problem() {
            [] => usual_problem(table, &shown)?,
            names => names.iter().map(|name| given_column(table, name)).collect::<Result<_>>()?,
        };
        let given_answer = given.answer.as_ref().map(|name| given_column(table, name)).transpose()?;
        let given_solution = given.solution.as_ref().map(|name| given_column(table, name)).transpose()?;
        let given_choices = given.choices.iter().map(|name| Ok(given_column(table, name)?[0]));
        let given_choices: Vec<usize> = given_choices.collect::<Result<_>>()?;

        let named = given_answer.iter().chain(&given_solution).flatten();
        let mut taken: Vec<usize> = named.chain(&problem[0]).chain(taken).copied().collect();
        let free =
            |names, taken: &[usize]| Vec::from_iter(filled(table, names).into_iter().filter(|at| !taken.contains(at)));
        let choices = if given_choices.is_empty() {
            Source::usual(table, &taken, &given_answer.clone().unwrap_or_else(|| free(ANSWER, &taken)))
        } else {
            Some(Source::given(table, given_choices))
        };
        let offering = choices.as_ref().map_or(Vec::new(), Source::columns);
        let prompt_shows_choices = offering.iter().any(|column| shown.contains(column));
        ensure!(
            !replace_problem || prompt_shows_choices || offering.is_empty(),
            "the student's prompt leaves out the choices; put {{problem}} in it, which has them"
        );
        // Choices that were named as a part of the problem are lettered like any others.
        let first = problem.remove(0);
        problem.retain(|part| !offering.contains(&part[0]));
        problem.insert(0, first);
        taken.extend(problem.iter().flatten().chain(&offering));

        let usual = |names| free(names, &taken);
        let solution = given_solution.unwrap_or_else(|| usual(SOLUTION));
        let answer_is_sure = given_answer.is_some() || !usual(&ANSWER[..2]).is_empty();
        let mut answer = given_answer.unwrap_or_else(|| usual(ANSWER));
        if answer.is_empty() && choices.is_some() {
            answer = usual(CHOICE_ANSWER);
        }
        if answer.is_empty() && solution.is_empty() {
            answer = usual(VAGUE_ANSWER);
        }
        Ok(Self {
            problem,
            system: usual(SYSTEM),
            choices,
            prompt_shows_choices,
            answer_is_index: answer.first().is_some_and(|at| called(table, &CHOICE_ANSWER[..4]).contains(at)),
            answer,
            answer_is_sure,
            aliases: usual(ALIASES),
            solution,
            id: called(table, ID),
            fields,
        })
    }

    pub fn all(&self) -> Vec<usize> {
        let lists = [&self.system, &self.answer, &self.aliases, &self.solution, &self.id];
        let fields = self.fields.iter().map(|(_, columns)| columns);
        let choices = self.choices.iter().flat_map(Source::columns);
        self.problem.iter().chain(lists).chain(fields).flatten().copied().chain(choices).collect()
    }

    pub fn names(&self, table: &Table) -> Columns {
        let name = |columns: &Vec<usize>| {
            let leaf = columns.iter().find(|&&column| table.columns[column].is_leaf).or(columns.first());
            leaf.map(|&column| table.name(column).to_owned())
        };
        Columns {
            problem: self.problem.iter().filter_map(name).collect(),
            answer: name(&self.answer),
            solution: name(&self.solution),
            choices: self.choices.iter().flat_map(Source::columns).map(|column| table.name(column).into()).collect(),
            ..Columns::default()
        }
    }

    /// The columns that no row was read from, though they may have lost only to a better name.
    pub fn unused(&self, table: &Table, rows: &[Row]) -> Vec<String> {
        let mut is_used = vec![false; table.columns.len()];
        let lists = [&self.system, &self.answer, &self.aliases, &self.solution, &self.id];
        for list in self.problem.iter().chain(lists).chain(self.fields.iter().map(|(_, columns)| columns)) {
            let leaves = Vec::from_iter(list.iter().copied().filter(|&column| table.columns[column].is_leaf));
            rows.iter().filter_map(|row| row.first_of(&leaves)).for_each(|(column, _)| is_used[*column] = true);
        }
        self.choices.iter().flat_map(Source::columns).for_each(|column| is_used[column] = true);
        let unused = table.columns.iter().zip(is_used).filter(|(column, is_used)| column.is_leaf && !is_used);
        unused.map(|(column, _)| column.name.clone()).collect()
    }
}

/// The columns that have one of the folded `names`, in the order of `names`. Those under `doc`, where
/// lm-evaluation-harness keeps a set's own columns, come last.
pub fn called(table: &Table, names: &[&str]) -> Vec<usize> {
    let rank = |column| {
        let name = folded(table.name(column));
        let position = |name: &str| names.iter().position(|known| *known == name);
        Some((position(&name).or_else(|| Some(names.len() + position(name.strip_prefix("doc.")?)?))?, column))
    };
    let mut found: Vec<(usize, usize)> = (0..table.columns.len()).filter_map(rank).collect();
    found.sort_unstable();
    found.into_iter().map(|(_, column)| column).collect()
}

/// Those of [`called`] that hold something, so that an empty column never wins over a full one.
pub fn filled(table: &Table, names: &[&str]) -> Vec<usize> {
    called(table, names).into_iter().filter(|&column| table.is_filled(column)).collect()
}

pub fn given_column(table: &Table, name: &str) -> Result<Vec<usize>> {
    let found = table.position(name).map_or_else(|| called(table, &[&folded(name)]), |exact| vec![exact]);
    ensure!(!found.is_empty(), MissingColumn { name: name.into(), columns: listed(&table.leaf_names()) });
    Ok(found)
}

pub fn has_usual_problem(table: &Table) -> bool {
    PROBLEM.iter().any(|names| !called(table, names).is_empty())
}

/// Columns that the student's prompt has `shown` are not put before the problem again.
fn usual_problem(table: &Table, shown: &[usize]) -> Result<Vec<Vec<usize>>> {
    let first_of = |find: fn(&Table, &[&str]) -> Vec<usize>| {
        PROBLEM.iter().map(|names| find(table, names)).find(|found| !found.is_empty())
    };
    let Some(mut main) = first_of(filled).or_else(|| first_of(called)) else {
        bail!(
            "no column is known to hold problems; the columns are: {}. Call one `problem`, or choose it with \
             --problem-column",
            listed(&table.leaf_names())
        );
    };
    // `question` may only be what holds `question.stem`.
    main.sort_by_key(|&column| !table.columns[column].is_leaf);
    let name = folded(table.name(main[0]));
    let mut context = filled(table, CONTEXT);
    context.retain(|&column| table.columns[column].is_leaf || name == "question");
    let mut split_off = |preface: &str| {
        let columns = filled(table, &[preface]);
        main.retain(|column| !columns.contains(column));
        columns
    };
    let instruction = if name == "instruction" { Vec::new() } else { split_off("instruction") };
    let is_asked_about = name == "input" && !filled(table, &["question"]).is_empty();
    let input = if is_asked_about { split_off("input") } else { Vec::new() };
    let prefaces =
        [instruction, context, input].into_iter().filter(|part| !part.iter().any(|column| shown.contains(column)));
    Ok(prefaces.chain([main]).filter(|part| !part.is_empty()).collect())
}
