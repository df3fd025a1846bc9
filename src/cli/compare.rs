//! `uopsd compare`.

use super::options;
use super::output::Output;
use super::report::{self, excerpt};
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde::Serialize;
use std::path::{Path, PathBuf};
use uopsd::core::intervals::Estimate;
use uopsd::core::naming::file_name;
use uopsd::core::run::{EvalRecord, RunFolder, RunKind};
use uopsd::core::settings::{Settings, name_of};

/// Settings that have their own column, or that say only where a run's files lie.
const NOT_LISTED: [&str; 5] = ["method", "model", "problems", "eval_problems", "adapter"];

/// One evaluation file of one run, at the last step that was evaluated.
#[derive(Clone, Default, Serialize)]
struct Compared {
    run: String,
    model: String,
    method: String,
    /// Those in which the runs differ.
    settings: String,
    file: Option<String>,
    step: Option<usize>,
    problems: Option<usize>,
    base_avg: Option<f64>,
    avg: Option<f64>,
    avg_low: Option<f64>,
    avg_high: Option<f64>,
    change: Option<f64>,
    change_low: Option<f64>,
    change_high: Option<f64>,
    maj: Option<f64>,
    pass: Option<f64>,
    mean_length: Option<f64>,
    cut_off: Option<f64>,
    looping: Option<f64>,
}

pub fn command() -> Command {
    Command::new("compare").about("Put the results of runs in one table").args([
        options::path("runs", "RUN", "Folders made by train, demo, eval or vote").required(true).num_args(1..),
        Arg::new("csv").long("csv").action(ArgAction::SetTrue).conflicts_with("json").help("Print CSV"),
    ])
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let open = |path| {
        let folder = RunFolder::open(path)?;
        Ok((path, folder.settings()?, folder))
    };
    let paths = matches.get_many::<PathBuf>("runs").expect("they are required").map(PathBuf::as_path);
    let runs: Vec<(&Path, Settings, RunFolder)> = paths.map(open).collect::<Result<_>>()?;
    let texts: Vec<Vec<String>> = runs.iter().map(|(_, settings, _)| settings.texts()).collect();
    let mut rows = Vec::new();
    for ((path, settings, folder), own) in runs.iter().zip(&texts) {
        let keys = Settings::declarations().iter().map(|declared| declared.key.as_str()).enumerate();
        let differing =
            keys.filter(|&(at, key)| !NOT_LISTED.contains(&key) && texts.iter().any(|other| other[at] != own[at]));
        let run = Compared {
            run: path.display().to_string(),
            model: settings.model.clone(),
            method: match folder.kind() {
                RunKind::Train => name_of(&settings.method),
                RunKind::Eval => "eval".into(),
                RunKind::Vote => "vote".into(),
            },
            settings: Vec::from_iter(differing.map(|(at, key)| format!("{key}={}", excerpt(&own[at], 24)))).join(" "),
            ..Compared::default()
        };
        rows.extend(rows_of(run, &folder.evals()?));
    }
    match (output.is_json, matches.get_flag("csv")) {
        (true, _) => output.lines(&rows),
        (_, true) => output.heading(csv(rows)?.trim_end()),
        _ => output.heading(text(&rows)),
    }
    Ok(())
}

fn rows_of(run: Compared, evals: &[EvalRecord]) -> Vec<Compared> {
    let base = EvalRecord::at_step(evals, 0);
    // The last step whose evaluation is whole.
    let mut steps = evals.iter().rev().map(|record| EvalRecord::at_step(evals, record.step));
    let Some(last) = steps.find(|records| records.len() == base.len()) else { return vec![run] };
    let row = |(base, record): (&EvalRecord, EvalRecord)| {
        let (interval, change) = (record.intervals.map(|all| all.avg), record.change.map(|all| all.avg));
        Compared {
            step: Some(record.step),
            problems: Some(record.problems),
            base_avg: Some(base.accuracy.avg),
            avg: Some(record.accuracy.avg),
            avg_low: interval.map(|[low, _]| low),
            avg_high: interval.map(|[_, high]| high),
            change: change.map(|change| change.value),
            change_low: change.map(|change| change.interval[0]),
            change_high: change.map(|change| change.interval[1]),
            maj: Some(record.accuracy.maj),
            pass: Some(record.accuracy.pass),
            mean_length: Some(record.rollouts.mean_length),
            cut_off: Some(record.rollouts.cut_off),
            looping: Some(record.rollouts.looping),
            file: Some(file_name(&record.file)),
            ..run.clone()
        }
    };
    base.iter().zip(last).map(row).collect()
}

fn text(rows: &[Compared]) -> String {
    let estimate = |value: Option<f64>, low: Option<f64>, high: Option<f64>| {
        Some(Estimate { value: value?, interval: [low?, high?] })
    };
    let number = |value: Option<f64>| value.map(|value| format!("{value:.1}"));
    let cells = |row: &Compared| {
        let cells = [
            Some(excerpt(&row.run, 60)),
            Some(row.method.clone()),
            row.file.clone(),
            row.step.map(|step| step.to_string()),
            number(row.base_avg),
            estimate(row.avg, row.avg_low, row.avg_high).map(report::with_interval).or(number(row.avg)),
            estimate(row.change, row.change_low, row.change_high).map(report::change),
            number(row.maj),
            number(row.pass),
            number(row.mean_length),
            Some(row.settings.clone()),
        ];
        cells.map(|cell| cell.unwrap_or("-".into())).to_vec()
    };
    let heading = ["run", "method", "problems", "step", "base", "avg", "change", "maj", "pass", "length", "settings"];
    report::table(&Vec::from_iter([heading.map(String::from).to_vec()].into_iter().chain(rows.iter().map(cells))))
}

fn csv(rows: Vec<Compared>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for mut row in rows {
        // A spreadsheet would run such a name as a formula.
        let names = [&mut row.run, &mut row.model].into_iter().chain(&mut row.file);
        names.filter(|name| name.starts_with(['=', '+', '-', '@', '\t', '\r'])).for_each(|name| name.insert(0, '\''));
        writer.serialize(row)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
