//! `uopsd vote`.

use super::options::{self, COLUMN_KEYS};
use super::output::{Output, note};
use super::report::{self, excerpt};
use anyhow::Result;
use clap::{Arg, ArgMatches, Command};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use uopsd::core::problems::read_completions_under;
use uopsd::core::run::{EvalRecord, Phase, Round, RunFolder, RunKind, RunWriter, Status, StepRecord};
use uopsd::core::settings::Settings;
use uopsd::core::vote::Vote;

const USED: [&str; 6] = ["answer_style", "threshold", "reference", "target", "targets", "seed"];

pub fn command() -> Command {
    let command = Command::new("vote").about("Vote on completions that were made elsewhere").args([
        options::path("file", "FILE", "A problem file that also has completions, or a folder of such files")
            .required(true),
        Arg::new("completions_column")
            .long("completions-column")
            .value_name("NAME")
            .help("The column that holds the completions, if it has no usual name"),
        options::out().help("Also write the votes as a run folder, which the app opens"),
    ]);
    Settings::default().add_flags(command, |key| USED.contains(&key) || COLUMN_KEYS.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let (file, out) = (matches.get_one::<PathBuf>("file").expect("it is required"), matches.get_one::<PathBuf>("out"));
    let settings = Settings { model: String::new(), steps: 1, ..Settings::default() }.with_flags(matches)?;
    out.map_or(Ok(()), |out| RunFolder::check_unused(out))?;
    let column = matches.get_one::<String>("completions_column").map(String::as_str);
    let rows = read_completions_under(file, &settings.columns(), column)?.into_par_iter().enumerate();
    let votes: Vec<Vote> = rows.map(|(place, row)| Vote::on_completions(row, place, &settings)).collect();

    let (step, accuracy) =
        (StepRecord::of(1, &votes), EvalRecord::of(0, &file.display().to_string(), &votes, &[], 0.0));
    if let Some(out) = out {
        let settings = Settings { problems: Some(std::path::absolute(file)?), ..settings };
        write_run(out, settings, &votes, &step, accuracy.as_ref())?;
        note(format!("Run folder: {}", out.display()));
    }
    if output.is_json {
        output.lines(&votes);
        return Ok(());
    }
    let heading = ["id", "outcome", "groups", "majority", "gold", "right"].map(String::from).to_vec();
    output.heading(report::table(&Vec::from_iter([heading].into_iter().chain(votes.iter().map(row)))));
    output.heading(format!("\n{} problems: {}", votes.len(), report::outcomes(step.outcomes)));
    accuracy.inspect(|accuracy| output.heading(report::scores(accuracy)));
    Ok(())
}

fn row(vote: &Vote) -> Vec<String> {
    let mut sizes = vote.group_sizes();
    sizes.sort_by(|left, right| right.cmp(left));
    let sizes = Vec::from_iter(sizes.iter().map(usize::to_string)).join("+");
    vec![
        excerpt(&vote.id, 24),
        vote.outcome.label().into(),
        format!("{} of {}", if sizes.is_empty() { "0".into() } else { excerpt(&sizes, 24) }, vote.rollouts.len()),
        excerpt(vote.majority.as_deref().unwrap_or("-"), 24),
        excerpt(vote.gold.as_deref().unwrap_or("-"), 24),
        vote.majority_correct.map_or("-", |is_right| if is_right { "yes" } else { "no" }).into(),
    ]
}

fn write_run(
    out: &Path,
    settings: Settings,
    votes: &[Vote],
    step: &StepRecord,
    accuracy: Option<&EvalRecord>,
) -> Result<()> {
    let writer = RunWriter::create(out, RunKind::Vote, |_| Ok(settings))?;
    writer.write_votes(Round::training(1), votes)?;
    writer.write_step(step)?;
    accuracy.map_or(Ok(()), |record| writer.write_eval(record))?;
    writer.write_status(&Status { phase: Phase::Finished, step: 1, steps: 1, progress: 1.0, ..Status::default() })
}
