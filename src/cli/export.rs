//! `uopsd export`.

use super::output::{BARS, Output, note};
use super::{signals::Signals, weights::OTHER_BASE};
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::{LazyLock, atomic::Ordering};
use uopsd::export::{Report, Request, Rounding, export};

pub fn command() -> Command {
    Request::augment_args(Command::new("export")).about("Write an adapter, or the model with it, for other tools")
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let style = ProgressStyle::with_template("Writing {bar:24} {percent}%")?;
    // Not before the writing starts: until then Ctrl-C has nothing large to clear away, and must end a download.
    let writing = LazyLock::new(|| {
        let bar = ProgressBar::new(1000).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
        (BARS.add(bar), Signals::catch().unwrap_or_default())
    });
    let report = export(&Request::from_arg_matches(matches)?, &|share| {
        let (bar, signals) = &*writing;
        bar.set_position((1000.0 * share) as u64);
        ensure!(!signals.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    });
    drop(writing);
    let report = report?;
    report.reason.iter().for_each(note);
    for Rounding { precision, drift } in &report.rejected {
        note(format!(
            "Keeping a wider type than {precision}, whose rounding error would be {:.0}% of the adapter's change. \
             --max-drift sets the limit.",
            100.0 * drift.unwrap_or_default()
        ));
    }
    if report.other_base {
        note(OTHER_BASE);
    }
    if report.step == Some(0) {
        note("Step 0 is from before any training.");
    }
    output.result(&report, summary(&report));
    Ok(())
}

fn summary(Report { path, step, rounding, bytes, usage, .. }: &Report) -> String {
    let what = step.map_or("the adapter".into(), |step| format!("step {step}"));
    let drift = rounding.drift.map_or(String::new(), |drift| {
        format!("\nRounding drift: {:.1}% of the adapter's change to the weights.", 100.0 * drift)
    });
    format!("Exported {what} to {} ({}, {}).{drift}\n\n{usage}", path.display(), rounding.precision, ByteSize(*bytes))
}
