//! Printing beside a progress bar. A closed pipe or terminal never ends a run.

use indicatif::MultiProgress;
use serde::Serialize;
use std::io::{BufWriter, Write, stderr, stdout};
use std::{fmt::Display, sync::LazyLock};
use uopsd::core::run::json_lines;

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// One result, in whichever form was asked for.
    pub fn result(self, record: &impl Serialize, text: impl Display) {
        let line = if self.is_json {
            serde_json::to_string(record).expect("records are plain data")
        } else {
            text.to_string()
        };
        BARS.suspend(|| writeln!(stdout(), "{line}")).ok();
    }

    /// Many results as JSON. It ends early if nobody reads them.
    pub fn lines(self, records: &[impl Serialize]) {
        let mut out = BufWriter::new(stdout().lock());
        let mut write = |record| out.write_all(&json_lines([record]).expect("records are plain data"));
        records.iter().try_for_each(&mut write).ok();
    }

    /// A heading, which JSON has no need of.
    pub fn heading(self, text: impl Display) {
        if !self.is_json {
            self.result(&(), text);
        }
    }
}

pub fn note(text: impl Display) {
    BARS.suspend(|| writeln!(stderr(), "{text}")).ok();
}
