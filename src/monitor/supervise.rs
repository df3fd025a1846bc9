//! Seeing work through to a final status, however it ends.

use super::{Monitor, Stopped};
use crate::kernel::Engine;
use anyhow::Result;
use std::sync::Arc;
use uopsd_core::run::Phase;

impl Monitor {
    /// Runs `work` with the computer kept awake, and writes how it ended. A stop is no error.
    pub(crate) fn supervise(&self, work: impl FnOnce(&Engine) -> Result<()>) -> Result<()> {
        // A server has no desktop to ask, and does not sleep.
        let _awake = keepawake::Builder::default().idle(true).app_name("uopsd").reason("Running a model").create();
        let watcher = self.clone();
        let engine = self.0.engine.watched(Arc::new(move |news| watcher.tune(news)));
        let ending = self.begin(Phase::Loading).and_then(|()| engine.device().catching_failure(|| work(&engine)));

        let mut board = self.board();
        (board.status.phase, board.status.error) = match &ending {
            Ok(()) => (Phase::Finished, None),
            Err(error) if error.is::<Stopped>() => (Phase::Stopped, None),
            Err(error) => (Phase::Failed, Some(format!("{error:#}"))),
        };
        (board.status.progress, board.status.seconds_left, board.status.memory_bytes) = (1.0, None, None);
        self.publish(&mut board);
        ending.or_else(|error| if error.is::<Stopped>() { Ok(()) } else { Err(error) })
    }
}
