//! Turning Ctrl-C, SIGTERM and a closed terminal into a request to stop.

use anyhow::Result;
use signal_hook::{consts::signal, flag};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Default)]
pub struct Signals {
    pub interrupted: Arc<AtomicBool>,
    exit_code: Arc<AtomicUsize>,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let (signals, is_second) = (Self::default(), Arc::new(AtomicBool::new(false)));
        for signal in [signal::SIGINT, signal::SIGTERM] {
            // A second one ends the process at once. A hang-up does not count, as it often comes twice.
            flag::register_conditional_shutdown(signal, 128 + signal, is_second.clone())?;
            flag::register(signal, is_second.clone())?;
            signals.stop_on(signal)?;
        }
        signals.stop_on_hang_up()?;
        Ok(signals)
    }

    /// What the process should exit with, if one has come.
    pub fn exit_code(&self) -> Option<i32> {
        Some(self.exit_code.load(Relaxed) as i32).filter(|&code| code != 0)
    }

    fn stop_on(&self, signal: i32) -> Result<()> {
        flag::register_usize(signal, self.exit_code.clone(), 128 + signal as usize)?;
        flag::register(signal, self.interrupted.clone())?;
        Ok(())
    }

    /// Under `nohup` it stays ignored, so that the work outlives the terminal.
    #[cfg(unix)]
    fn stop_on_hang_up(&self) -> Result<()> {
        // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only reads the present one.
        let is_ignored = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
        };
        if is_ignored { Ok(()) } else { self.stop_on(signal::SIGHUP) }
    }

    #[cfg(windows)]
    fn stop_on_hang_up(&self) -> Result<()> {
        use windows::Win32::System::Console::{CTRL_CLOSE_EVENT, SetConsoleCtrlHandler};
        static INTERRUPTED: std::sync::OnceLock<Arc<AtomicBool>> = std::sync::OnceLock::new();
        extern "system" fn on_event(event: u32) -> windows::core::BOOL {
            if let Some(interrupted) = INTERRUPTED.get().filter(|_| event == CTRL_CLOSE_EVENT) {
                interrupted.store(true, Relaxed);
                // Windows ends the process when this returns, and otherwise allows it a few seconds.
                loop {
                    std::thread::park();
                }
            }
            false.into()
        }
        INTERRUPTED.get_or_init(|| self.interrupted.clone());
        // SAFETY: the handler is a plain function, which touches only a static.
        let installed = unsafe { SetConsoleCtrlHandler(Some(on_event), true) };
        installed.map_err(|error| anyhow::anyhow!("cannot watch the console: {error}"))
    }
}
