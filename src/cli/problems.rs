//! `uopsd problems`.

use super::options::{self, COLUMN_KEYS};
use super::output::Output;
use super::report::{excerpt, table};
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::json;
use std::path::PathBuf;
use uopsd::core::problems::{NAMED_SETS, Problem, ProblemFile, requested_style};
use uopsd::core::settings::Settings;
use uopsd::experiment::read_problems;

const SHOWN_ROWS: usize = 10;

pub fn command() -> Command {
    let command =
        Command::new("problems").about("Show how a problem file is read, or list the sets known by name").args([
            options::path("file", "FILE", "A file, hf://datasets/OWNER/NAME/FILE, or a set's name"),
            Arg::new("summary").long("summary").action(ArgAction::SetTrue).help("Only the format, columns and counts"),
        ]);
    Settings::default().add_flags(command, |key| COLUMN_KEYS.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let Some(name) = matches.get_one::<PathBuf>("file") else {
        for set in NAMED_SETS {
            let record = json!({ "name": set.name, "description": set.description, "dataset": set.dataset });
            output.result(&record, format!("{:<14}{} ({})", set.name, set.description, set.dataset));
        }
        return Ok(());
    };
    let file = read_problems(name, &Settings::default().with_flags(matches)?.columns())?;
    if output.is_json && !matches.get_flag("summary") {
        output.lines(&file.problems);
        return Ok(());
    }
    summarise(&file, output);
    if !matches.get_flag("summary") {
        let row = |row: &Problem| {
            vec![excerpt(&row.id, 24), excerpt(row.gold.as_deref().unwrap_or("-"), 20), excerpt(&row.problem, 70)]
        };
        let heading = ["id", "answer", "problem"].map(String::from).to_vec();
        let rows = Vec::from_iter([heading].into_iter().chain(file.problems.iter().take(SHOWN_ROWS).map(row)));
        output.heading(format!("\n{}", table(&rows)));
        if file.problems.len() > SHOWN_ROWS {
            output.heading(format!("and {} more; --json prints them all", file.problems.len() - SHOWN_ROWS));
        }
    }
    Ok(())
}

fn summarise(ProblemFile { problems, format, columns, used }: &ProblemFile, output: Output) {
    let count = |has: fn(&Problem) -> bool| problems.iter().filter(|problem| has(problem)).count();
    let (answers, solutions) = (count(|problem| problem.gold.is_some()), count(|problem| problem.solution.is_some()));
    let instructed = count(|problem| requested_style(&problem.problem).is_some());
    let record = json!({
        "format": format, "columns": columns, "used": used, "problems": problems.len(), "answers": answers,
        "solutions": solutions, "instructed": instructed,
    });
    let from = |names: &[String]| {
        if names.is_empty() { String::new() } else { format!(", from `{}`", excerpt(&names.join("` and `"), 200)) }
    };
    let mut lines = vec![
        format!("{format}: {} problems{}", problems.len(), from(&used.problem)),
        format!("{answers} with an answer{}", from(used.answer.as_slice())),
        format!("{solutions} with a solution{}", from(used.solution.as_slice())),
    ];
    lines.extend((instructed > 0).then(|| format!("{instructed} say how to answer, and get no second instruction")));
    output.result(&record, lines.join("\n"));
}
