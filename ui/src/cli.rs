//! Running the command line as a child process. Everything here blocks, so it belongs in a `Task`.

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{sync::mpsc, thread, time::Duration};
use uopsd_core::naming::for_shell;
use uopsd_core::run::RunFolder;

/// A command's arguments, from strings and paths alike.
macro_rules! arguments {
    ($($word:expr),* $(,)?) => { vec![$(std::ffi::OsString::from(&$word)),*] };
}
pub(crate) use arguments;

#[derive(Clone, Debug)]
pub struct Cli {
    pub binary: PathBuf,
    /// Holds `runs`, the app's own run folders, and `logs`, what their trainers printed.
    pub home: PathBuf,
}

impl Cli {
    pub fn runs(&self) -> PathBuf {
        self.home.join("runs")
    }

    /// The first of `label-1`, `label-2`, … that no run has.
    pub fn unused_folder(&self, label: &str) -> PathBuf {
        let mut folders = (1..).map(|number| self.runs().join(format!("{label}-{number}")));
        folders.find(|folder| !folder.exists()).expect("the numbers do not end")
    }

    /// Runs a command to its end, and returns the lines that it prints with `--json`.
    pub fn report<T: DeserializeOwned>(&self, arguments: &[OsString]) -> Result<Vec<T>> {
        let output = self.command(arguments).arg("--json").output().with_context(|| self.cannot_start())?;
        if !output.status.success() {
            bail!(error_in(&String::from_utf8_lossy(&output.stderr)).unwrap_or_else(|| ending(output.status)));
        }
        let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        lines.collect::<Result<_, _>>().context("cannot understand what uopsd printed")
    }

    /// Starts a command that outlives the window, and returns once it has accepted `run`.
    pub fn launch(&self, arguments: &[OsString], run: &Path) -> Result<()> {
        let path = self.log_of(run);
        let mut log = fs::create_dir_all(self.home.join("logs"))
            .and_then(|()| File::create(&path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        // A command locks the folder before it checks it, so only a new status shows that it has gone ahead.
        let status = || RunFolder::open(run).and_then(|folder| folder.status()).ok().flatten();
        let before = status();
        let mut command = self.command(arguments);
        // A group of its own keeps the terminal's Ctrl-C and hang-up from reaching it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        let mut child = command.spawn().with_context(|| self.cannot_start())?;

        let (sender, ended) = mpsc::channel();
        thread::spawn(move || {
            let Ok(status) = child.wait() else { return };
            // Status 1 and 2 come with a message of their own.
            if !matches!(status.code(), Some(0..=2)) {
                writeln!(log, "\nerror: {}", ending(status)).ok();
            }
            sender.send(status).ok();
        });
        loop {
            match ended.recv_timeout(Duration::from_millis(50)) {
                Ok(status) if status.success() => return Ok(()),
                Ok(status) => bail!(self.last_error(run).unwrap_or_else(|| ending(status))),
                Err(_) if status() != before => return Ok(()),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => bail!("uopsd ended before it opened {}", run.display()),
            }
        }
    }

    /// Why the last command that the app launched for `run` failed, if it said.
    pub fn last_error(&self, run: &Path) -> Option<String> {
        let (log, changed) = (self.log_of(run), |path: &Path| path.metadata().and_then(|file| file.modified()).ok());
        // A folder that changed later was last worked on by some other command.
        (changed(&log) >= changed(run)).then(|| error_in(&String::from_utf8_lossy(&fs::read(&log).ok()?)))?
    }

    fn log_of(&self, run: &Path) -> PathBuf {
        let name = run.file_name().unwrap_or_default().display();
        self.home.join("logs").join(format!("{name}-{:016x}.log", eframe::egui::util::hash(run)))
    }

    fn command(&self, arguments: &[OsString]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).stdin(Stdio::null());
        // CREATE_NO_WINDOW: no console flashes up, and closing the app's own does not end the child.
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut command, 0x0800_0000);
        command
    }

    fn cannot_start(&self) -> String {
        format!("cannot start {}", self.binary.display())
    }
}

/// The last `error:` message, up to the blank line after which a usage text would follow.
fn error_in(printed: &str) -> Option<String> {
    let starts = printed.rmatch_indices("error: ").map(|(start, _)| start);
    let start = starts.into_iter().find(|&start| start == 0 || printed[..start].ends_with('\n'))?;
    Some(printed[start + "error: ".len()..].split("\n\n").next()?.trim().into())
}

fn ending(status: ExitStatus) -> String {
    #[cfg(unix)]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(9) {
        return "the process was killed (SIGKILL); the system does that when it runs out of memory".into();
    }
    format!("the process ended unexpectedly ({status})")
}

/// The command as it would be typed into this system's shell.
pub fn as_typed(arguments: &[OsString]) -> String {
    let quoted = arguments.iter().map(|word| for_shell(&word.to_string_lossy()));
    ["uopsd".into()].into_iter().chain(quoted).collect::<Vec<String>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_error_is_found_without_the_usage() {
        let printed = "Device: cpu\nerror: old\nerror: bad row: parse error: x\nline 2\n\nUsage: uopsd";
        assert_eq!(error_in(printed).unwrap(), "bad row: parse error: x\nline 2");
        assert_eq!(error_in("no error: here"), None);
    }

    #[test]
    #[cfg(unix)]
    fn a_shell_reads_the_typed_command_back() {
        let words = ["--problems", "my file's.csv", "$HOME `x` \\boxed{}\n", ""];
        let line = as_typed(&words.map(OsString::from));
        let script = format!("uopsd() {{ printf '%s|' \"$@\"; }}; {line}");
        let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), words.join("|") + "|");
    }
}
