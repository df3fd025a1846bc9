//! Running a library that reads a binary format.

use anyhow::{Result, anyhow};
use std::{panic, sync::Once, thread};

/// Such libraries panic on some damaged files, and recurse as deep as the file goes. So `read` gets a thread of its own
/// with a large stack, whose panics print nothing and become the error `unreadable`.
pub fn run<T: Send>(unreadable: &'static str, read: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    const THREAD: &str = "file reader";
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if thread::current().name() != Some(THREAD) {
                report(panic);
            }
        }));
    });
    thread::scope(|scope| {
        let reading = thread::Builder::new().name(THREAD.into()).stack_size(64 << 20).spawn_scoped(scope, read)?;
        reading.join().unwrap_or_else(|_| Err(anyhow!(unreadable)))
    })
}
