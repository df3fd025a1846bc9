//! Printing beside a progress bar. A closed pipe or terminal never ends a run.

use indicatif::MultiProgress;
use serde::Serialize;
use std::io::{Write, stderr, stdout};
use std::{fmt::Display, sync::LazyLock};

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
