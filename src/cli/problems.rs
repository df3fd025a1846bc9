//! `uopsd problems`.

use super::options::{self, COLUMN_KEYS};
use super::output::Output;
use super::report::{excerpt, table};
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde::Serialize;
use serde_json::{Value, json};
use std::path::PathBuf;
use uopsd::chat::Chat;
use uopsd::core::naming::printable;
use uopsd::core::problems::{NAMED_SETS, Problem, ProblemFile};
use uopsd::core::prompt::{self, Conversation};
use uopsd::core::settings::Settings;
use uopsd::experiment::read_problems;
use uopsd::formats::source::Source;

const SHOWN_ROWS: usize = 10;
const PROMPT_KEYS: [&str; 5] = ["model", "answer_style", "system_prompt", "student_prompt", "student_thinking"];

/// A problem with what the student is sent.
#[derive(Serialize)]
struct Prompted<'a> {
    #[serde(flatten)]
    problem: &'a Problem,
    messages: Vec<Value>,
    /// The messages in the model's chat template.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
}

pub fn command() -> Command {
    let command =
        Command::new("problems").about("Show how a problem file is read, or list the sets known by name").args([
            options::path("file", "FILE", "A file, a folder of shards, hf://datasets/OWNER/NAME/FILE, or a set's name"),
            Arg::new("summary").long("summary").action(ArgAction::SetTrue).help("Only the format, columns and counts"),
        ]);
    (Settings::default().add_flags(command, |key| COLUMN_KEYS.contains(&key) || PROMPT_KEYS.contains(&key)))
        .mut_arg("model", |flag| flag.help("Show the prompt in this model's chat template"))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let Some(name) = matches.get_one::<PathBuf>("file") else {
        for set in NAMED_SETS {
            let record = json!({ "name": set.name, "description": set.description, "dataset": set.dataset });
            output.result(&record, format!("{:<14}{} ({})", set.name, set.description, set.dataset));
        }
        return Ok(());
    };
    let settings = Settings::default().with_flags(matches)?;
    let file = read_problems(name, &settings.columns())?;
    if matches.get_flag("summary") {
        summarise(&file, &settings, output);
        return Ok(());
    }
    let shown = if output.is_json { &file.problems[..] } else { &file.problems[..1] };
    let conversations = Vec::from_iter(shown.iter().map(|problem| prompt::student(&settings, problem)));
    let mut prompts = Vec::new().into_iter();
    // Only a model that was asked for is downloaded.
    if Settings::given(matches).contains(&"model") {
        let source = Source::new(&settings.model)?;
        let chat = Chat::load(&source, &source.config()?)?;
        prompts = chat.rendered(&conversations, settings.student_thinking)?.into_iter();
    }
    if output.is_json {
        let prompted = |(problem, conversation): (_, Conversation)| {
            let messages =
                conversation.turns().into_iter().map(|(role, text)| json!({ "role": role, "content": text }));
            Prompted { problem, messages: messages.collect(), prompt: prompts.next() }
        };
        output.lines(&Vec::from_iter(shown.iter().zip(conversations).map(prompted)));
        return Ok(());
    }
    summarise(&file, &settings, output);
    list(&file.problems, output);
    let prompt = prompts.next().unwrap_or_else(|| conversations[0].to_string());
    output.heading(format!("\nThe first problem's prompt:\n\n{}", printable(&prompt)));
    Ok(())
}

fn list(problems: &[Problem], output: Output) {
    let row = |row: &Problem| {
        vec![excerpt(&row.id, 24), excerpt(row.gold.as_deref().unwrap_or("-"), 20), excerpt(&row.problem, 70)]
    };
    let heading = ["id", "answer", "problem"].map(String::from).to_vec();
    let rows = Vec::from_iter([heading].into_iter().chain(problems.iter().take(SHOWN_ROWS).map(row)));
    output.heading(format!("\n{}", table(&rows)));
    if problems.len() > SHOWN_ROWS {
        output.heading(format!("and {} more; --json prints them all", problems.len() - SHOWN_ROWS));
    }
}

fn summarise(file: &ProblemFile, settings: &Settings, output: Output) {
    let ProblemFile { problems, format, columns, used, unused, encoding } = file;
    let count = |has: fn(&Problem) -> bool| problems.iter().filter(|problem| has(problem)).count();
    let (answers, solutions) = (count(|problem| problem.gold.is_some()), count(|problem| problem.solution.is_some()));
    let (choices, systems) = (count(|problem| !problem.choices.is_empty()), count(|problem| problem.system.is_some()));
    let (aliases, instructed) =
        (count(|problem| !problem.aliases.is_empty()), count(|problem| problem.requested_style().is_some()));
    let labels = problems[0].labels(settings);
    let record = json!({
        "format": format, "encoding": encoding, "columns": columns, "used": used, "unused": unused,
        "problems": problems.len(), "answers": answers, "solutions": solutions, "choices": choices, "labels": labels,
        "aliases": aliases, "systems": systems, "instructed": instructed,
    });
    let quoted = |names: &[String]| match names {
        [others @ .., last] if !others.is_empty() => excerpt(&format!("`{}` and `{last}`", others.join("`, `")), 400),
        _ => excerpt(&format!("`{}`", names.concat()), 400),
    };
    let from = |names: &[String]| if names.is_empty() { String::new() } else { format!(", from {}", quoted(names)) };
    let encoding = encoding.map_or(String::new(), |name| format!(" in {name}"));
    let lines = [
        (true, format!("{format}{encoding}: {} problems{}", problems.len(), from(&used.problem))),
        (choices > 0, format!("{choices} with choices{}", from(&used.choices))),
        (systems > 0, format!("{systems} with a system message")),
        (true, format!("{answers} with an answer{}", from(used.answer.as_slice()))),
        (aliases > 0, format!("{aliases} with several accepted spellings")),
        (true, format!("{solutions} with a solution{}", from(used.solution.as_slice()))),
        (instructed > 0, format!("{instructed} say how to answer")),
        (!labels.is_empty(), format!("Labels: {}", quoted(&labels))),
        (!unused.is_empty(), format!("Columns that are not used: {}", quoted(unused))),
    ];
    let shown = Vec::from_iter(lines.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line));
    output.result(&record, shown.join("\n"));
}
