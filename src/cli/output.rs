//! Printing beside a progress bar. No text can steer the terminal, and a failure to print never ends a run.

use anyhow::{Result, bail};
use indicatif::MultiProgress;
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write, stderr, stdout};
use std::sync::{LazyLock, OnceLock};
use uopsd::core::{naming::printable, run::json_lines};

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
/// The first write to stdout that failed. Nothing is written after it, so the results have no gap.
static FAILURE: OnceLock<io::Error> = OnceLock::new();

const LINES_A_WRITE: usize = 256;

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// One result, in whichever form was asked for.
    pub fn result(self, record: &impl Serialize, text: impl Display) {
        if self.is_json {
            self.lines(&[record]);
        } else {
            print(|| writeln!(stdout(), "{}", printable(&text.to_string())));
        }
    }

    /// Many results as JSON. It ends early if nobody reads them.
    pub fn lines(self, records: &[impl Serialize]) {
        for records in records.chunks(LINES_A_WRITE) {
            print(|| stdout().write_all(&json_lines(records).map_err(io::Error::other)?));
        }
    }

    /// A heading, which JSON has no need of.
    pub fn heading(self, text: impl Display) {
        if !self.is_json {
            self.result(&(), text);
        }
    }
}

/// Has `write` print to stdout, and keeps its failure for [`finish`].
pub fn print(write: impl FnOnce() -> io::Result<()>) {
    if FAILURE.get().is_none()
        && let Err(error) = above_bars(|| write().and_then(|()| stdout().flush()))
    {
        FAILURE.get_or_init(|| error);
    }
}

/// Fails if results were lost. A reader that has seen enough, such as `head`, has lost none.
pub fn finish() -> Result<()> {
    match FAILURE.get().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        Some(error) => bail!("cannot write the results to stdout: {error}"),
        None => Ok(()),
    }
}

pub fn note(text: impl Display) {
    above_bars(|| writeln!(stderr(), "{}", printable(&text.to_string()))).ok();
}

/// The bars come back at their next change. `MultiProgress::suspend` would panic once the terminal has closed.
fn above_bars<T>(write: impl FnOnce() -> T) -> T {
    BARS.clear().ok();
    write()
}
