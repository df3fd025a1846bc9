//! Runs that are stopped, killed or failed, and then resumed.

use crate::fixtures::{
    self, DEMO_PROBLEMS, STORED_RUNS, copy_folder, fails_naming, read_lines, succeeds, train, uopsd,
};
use crate::{Need, Suite, register};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread::sleep};
use uopsd::core::run::{Phase, RunFolder};

const SHORT: &str = "--steps 4 --problems-per-step 4 --checkpoint-every 3 --teacher-ema 0.9";

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]):
        kills_at_random_moments_change_nothing,
        an_extended_run_is_one_that_was_longer,
        a_status_that_cannot_be_written_ends_nothing,
        a_stop_saves_the_last_step_and_a_live_run_is_locked,
        changed_inputs_are_refused_and_moved_ones_accepted,
        a_damaged_checkpoint_yields_to_an_earlier_one,
        the_template_keeps_the_date_on_which_the_run_began,
        restarts_are_bounded,
        an_update_that_is_not_finite_is_skipped,
        stored_runs_open_resume_and_export,
    );
    #[cfg(unix)]
    register!(suite.add(&[]): a_signal_stops_a_run_cleanly, a_run_under_nohup_outlives_its_terminal, a_renamed_run_goes_on_in_one_folder, a_full_disk_leaves_the_run_resumable);
    register!(suite.add(&[Need::Shaders]): a_lost_device_costs_nothing, a_bug_is_named_and_not_retried, a_lack_of_memory_shrinks_the_plan, a_run_moves_between_devices);
}

fn open(folder: &Path, name: &str) -> RunFolder {
    RunFolder::open(&folder.join(name)).unwrap()
}

fn spawn(command: &mut Command) -> Child {
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn wait_for(path: PathBuf, child: &mut Child) {
    while !path.exists() {
        assert!(child.try_wait().unwrap().is_none(), "it ended without {}", path.display());
        sleep(Duration::from_millis(5));
    }
}

/// The same last checkpoint bit for bit, the same votes, and each step once in each log.
fn assert_same(run: &RunFolder, whole: &RunFolder) {
    let last = *whole.checkpoints().last().unwrap();
    for file in ["adapter_model.safetensors", "trainer_state.safetensors"] {
        assert!(
            fs::read(run.checkpoint(last).join(file)).unwrap() == fs::read(whole.checkpoint(last).join(file)).unwrap(),
            "{file}"
        );
    }
    let steps =
        |run: &RunFolder| Vec::from_iter(run.metrics().unwrap().iter().map(|record| (record.step, record.loss)));
    let evals =
        |run: &RunFolder| Vec::from_iter(run.evals().unwrap().iter().map(|record| (record.step, record.problems)));
    let rounds = |run: &RunFolder| Vec::from_iter(run.rounds().iter().map(|file| (file.round, file.is_pending)));
    assert_eq!((steps(run), evals(run), rounds(run)), (steps(whole), evals(whole), rounds(whole)));
    for (round, _) in rounds(whole) {
        let [votes, expected] = [run, whole].map(|run| run.votes(round).unwrap());
        // An evaluation that continues has other batches, and so other rounding.
        assert!(if round.eval_file.is_some() { votes.len() == expected.len() } else { votes == expected }, "{round:?}");
    }
    assert_eq!(run.status().unwrap().unwrap().phase, Phase::Finished);
}

/// `UOPSD_TEST_KILLS=50` makes it the long form, on the whole demo.
fn kills_at_random_moments_change_nothing() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), ChaCha8Rng::seed_from_u64(0));
    let (kills, flags) = match std::env::var("UOPSD_TEST_KILLS") {
        Ok(count) => (count.parse().unwrap(), "--checkpoint-every 2"),
        Err(_) => (6, "--steps 4 --problems-per-step 4 --checkpoint-every 2 --eval-samples 1 --eval-max-new-tokens 8"),
    };
    let demo = |name: &str| uopsd(folder.path(), &format!("demo --device cpu --teacher-ema 0.9 {flags} --out {name}"));
    let started = Instant::now();
    succeeds(&mut demo("whole"));
    let (longest_life, mut killed) = (started.elapsed() / 3, 0);
    for name in (0..).map(|number| format!("run-{number}")) {
        let mut child = spawn(&mut demo(&name));
        wait_for(folder.path().join(&name).join("run.json"), &mut child);
        while killed < kills {
            sleep(longest_life.mul_f64(rng.random()));
            if child.try_wait().unwrap().is_some() {
                break;
            }
            child.kill().unwrap();
            child.wait().unwrap();
            (child, killed) = (spawn(&mut uopsd(folder.path(), &format!("resume {name}"))), killed + 1);
        }
        assert!(child.wait().unwrap().success());
        assert_same(&open(folder.path(), &name), &open(folder.path(), "whole"));
        if killed == kills {
            break;
        }
    }
}

fn an_extended_run_is_one_that_was_longer() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut train(folder.path(), &format!("{SHORT} --out whole")));
    succeeds(&mut train(folder.path(), &format!("{SHORT} --steps 2 --out run")));
    // As if step 2 had been saved by the clock.
    let run = open(folder.path(), "run");
    fixtures::edit_json(&run.checkpoint(2).join("trainer_state.json"), serde_json::json!({"temporary": true}));
    succeeds(&mut uopsd(folder.path(), "resume run --steps 4"));
    assert_same(&run, &open(folder.path(), "whole"));
    assert_eq!(run.checkpoints(), [0, 3, 4]);
    fails_naming(&mut uopsd(folder.path(), "resume run --steps 3"), "already past step 3");
    fails_naming(&mut uopsd(folder.path(), "resume run --lr 0.1"), "keeps its `lr`");
}

const ENDLESS: &str = "--out run --steps 9999 --checkpoint-every 5000";

fn endless_run(folder: &Path) -> Child {
    let mut child = spawn(&mut train(folder, ENDLESS));
    wait_for(folder.join("run/metrics.jsonl"), &mut child);
    child
}

fn assert_stopped_and_resumable(folder: &Path) {
    let run = open(folder, "run");
    let steps = run.metrics().unwrap().len();
    assert_eq!((run.status().unwrap().unwrap().phase, run.checkpoints()), (Phase::Stopped, vec![0, steps]));
    succeeds(&mut uopsd(folder, &format!("resume run --steps {}", steps + 1)));
    assert_eq!(run.metrics().unwrap().len(), steps + 1);
}

fn a_stop_saves_the_last_step_and_a_live_run_is_locked() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = endless_run(folder.path());
    let second = uopsd(folder.path(), "resume run").output().unwrap();
    fs::write(folder.path().join("run/stop"), "").unwrap();
    assert!(child.wait().unwrap().success());
    assert!(String::from_utf8_lossy(&second.stderr).contains("another uopsd"));
    assert_stopped_and_resumable(folder.path());
}

/// A run whose terminal has closed after its first step. `hang_up` is how it finds SIGHUP treated, which it would
/// otherwise inherit from whatever runs the tests.
#[cfg(unix)]
fn run_in_closed_terminal(folder: &Path, hang_up: libc::sighandler_t) -> Child {
    use std::io::{BufRead, BufReader};
    use std::os::{fd::FromRawFd, unix::process::CommandExt};
    use std::ptr::null_mut;
    let (mut command, mut ends) = (train(folder, ENDLESS), (0, 0));
    // SAFETY: `openpty` gives two descriptors that nothing else owns, and `signal` may be called between fork and exec.
    let [screen, terminal] = unsafe {
        assert_eq!(libc::openpty(&mut ends.0, &mut ends.1, null_mut(), null_mut(), null_mut()), 0);
        command.pre_exec(move || {
            libc::signal(libc::SIGHUP, hang_up);
            Ok(())
        });
        // Unlike the originals, the copies are not inherited.
        [ends.0, ends.1].map(|end| fs::File::from_raw_fd(end).try_clone().unwrap())
    };
    let child = command.env("TERM", "xterm").stdout(terminal.try_clone().unwrap()).stderr(terminal).spawn().unwrap();
    drop(command);
    assert!(BufReader::new(screen).lines().any(|line| line.unwrap().contains("loss")));
    child
}

#[cfg(unix)]
fn send(signals: &str, child: &Child) {
    succeeds(Command::new("sh").args(["-c", &format!("for one in {signals}; do kill -$one {}; done", child.id())]));
}

#[cfg(unix)]
fn wait_for_two_more_steps(run: &RunFolder, child: &mut Child) {
    wait_for(run.path().join(format!("votes/step-{:06}.jsonl", run.metrics().unwrap().len() + 2)), child);
}

#[cfg(unix)]
fn a_signal_stops_a_run_cleanly() {
    for (signals, code) in [("INT", 130), ("TERM", 143), ("HUP HUP", 129)] {
        let folder = tempfile::tempdir().unwrap();
        let mut child = run_in_closed_terminal(folder.path(), libc::SIG_DFL);
        send(signals, &child);
        assert_eq!(child.wait().unwrap().code(), Some(code));
        assert_stopped_and_resumable(folder.path());
    }
}

#[cfg(unix)]
fn a_run_under_nohup_outlives_its_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = run_in_closed_terminal(folder.path(), libc::SIG_IGN);
    send("HUP", &child);
    wait_for_two_more_steps(&open(folder.path(), "run"), &mut child);
    send("TERM", &child);
    assert_eq!(child.wait().unwrap().code(), Some(143));
}

#[cfg(unix)]
fn a_renamed_run_goes_on_in_one_folder() {
    let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut child = endless_run(first.path());
    fs::rename(first.path().join("run"), second.path().join("run")).unwrap();
    let run = open(second.path(), "run");
    wait_for_two_more_steps(&run, &mut child);
    run.request_stop().unwrap();
    assert!(child.wait().unwrap().success() && !first.path().join("run").exists());
    assert_stopped_and_resumable(second.path());
}

fn a_damaged_checkpoint_yields_to_an_earlier_one() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    succeeds(&mut train(folder, &format!("{SHORT} --out whole")));
    type Damage = fn(&mut Vec<u8>);
    let damages: [(&str, Damage); 4] = [
        ("adapter_model.safetensors", |bytes| bytes.truncate(1000)),
        ("trainer_state.safetensors", |bytes| *bytes.last_mut().unwrap() ^= 1),
        ("trainer_state.json", Vec::clear),
        ("adapter_config.json", |bytes| bytes.fill(0)),
    ];
    for (file, damage) in damages {
        copy_folder(&folder.join("whole"), &folder.join(file));
        let run = open(folder, file);
        let mut bytes = fs::read(run.checkpoint(4).join(file)).unwrap();
        damage(&mut bytes);
        fs::write(run.checkpoint(4).join(file), &bytes).unwrap();
        assert_eq!(run.choose_checkpoint(None).unwrap().step, if file.starts_with("adapter") { 3 } else { 4 });
        let (_, stderr) = succeeds(&mut uopsd(folder, &format!("resume {file}")));
        assert!(stderr.contains("Resuming from step 3") && stderr.contains(&format!("damaged: {file}")), "{stderr}");
        assert_same(&run, &open(folder, "whole"));
        assert!(fs::read(run.checkpoint(4).with_extension("damaged-1").join(file)).unwrap() == bytes);
    }
    let run = open(folder, "whole");
    for step in run.checkpoints() {
        fs::remove_file(run.checkpoint(step).join("trainer_state.safetensors")).unwrap();
    }
    fails_naming(&mut uopsd(folder, "resume whole"), "no checkpoint of");
    assert_eq!((run.checkpoints(), run.metrics().unwrap().len()), (vec![0, 3, 4], 4));
}

fn the_template_keeps_the_date_on_which_the_run_began() {
    let (folder, model) = (tempfile::tempdir().unwrap(), fixtures::copy_of_demo_model());
    let template = model.path().join("chat_template.jinja");
    // The hour in these two zones always differs.
    let (here, there) = ("AAA0", "BBB-6");
    let check = "{% if strftime_now('%Y') == '1999' %}{{ raise_exception('the date is ' ~ strftime_now('%d %b %Y')) }}{% endif %}";
    fs::write(&template, format!("{check}{{{{ strftime_now('%H') }}}}{}", fs::read_to_string(&template).unwrap()))
        .unwrap();
    let mut command = train(folder.path(), "--steps 1 --holdout 2 --eval-max-new-tokens 8 --out run");
    succeeds(command.arg("--model").arg(model.path()).env("TZ", here));
    copy_folder(&folder.path().join("run"), &folder.path().join("whole"));
    succeeds(uopsd(folder.path(), "resume whole --steps 2").env("TZ", here));
    succeeds(uopsd(folder.path(), "resume run --steps 2").env("TZ", there));
    assert_same(&open(folder.path(), "run"), &open(folder.path(), "whole"));

    fixtures::edit_json(&folder.path().join("run/inputs.json"), serde_json::json!({"clock": "1999-12-31T23:59:59"}));
    for line in ["resume run --steps 3", "eval run"] {
        fails_naming(&mut uopsd(folder.path(), line), "the date is 31 Dec 1999");
    }
}

/// A limit on the size of files makes writes fail part way, as a full disk does.
#[cfg(unix)]
fn a_full_disk_leaves_the_run_resumable() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut train(folder.path(), &format!("{SHORT} --out whole")));
    succeeds(&mut train(folder.path(), &format!("{SHORT} --steps 1 --out run")));
    // Too small for a step's votes, and then only for a checkpoint.
    for (blocks, cause) in [(8, "step-000002.jsonl"), (400, "checkpoints")] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" resume run --steps 4");
        let mut limited = Command::new("sh");
        fails_naming(limited.current_dir(folder.path()).args(["-c", &script, env!("CARGO_BIN_EXE_uopsd")]), cause);
        assert_eq!(open(folder.path(), "run").checkpoints(), [0, 1]);
    }
    succeeds(&mut uopsd(folder.path(), "resume run"));
    assert_same(&open(folder.path(), "run"), &open(folder.path(), "whole"));
}

fn changed_inputs_are_refused_and_moved_ones_accepted() {
    let (folder, model) = (tempfile::tempdir().unwrap(), fixtures::copy_of_demo_model());
    let problems = fs::read_to_string(DEMO_PROBLEMS).unwrap();
    fs::write(folder.path().join("p.jsonl"), &problems).unwrap();
    succeeds(train(folder.path(), "--steps 1 --problems p.jsonl --out run").arg("--model").arg(model.path()));
    let resume = |flags: &str| uopsd(folder.path(), &format!("resume run --steps 2 {flags}"));

    fs::write(folder.path().join("p.jsonl"), problems.replacen("How many", "How few", 1)).unwrap();
    fails_naming(&mut resume(""), "p.jsonl has changed");
    fixtures::edit_tensors(&model.path().join("model.safetensors"), |tensors| tensors[3].3[0] ^= 1);
    fails_naming(resume("").args(["--problems", DEMO_PROBLEMS]), "the model");
    let run = open(folder.path(), "run");
    assert!(run.settings().unwrap().steps == 1 && run.status().unwrap().unwrap().phase == Phase::Finished);
    succeeds(resume("").args(["--problems", DEMO_PROBLEMS, "--model", fixtures::DEMO_MODEL]));
    assert_eq!(run.checkpoints(), [0, 1, 2]);
}

fn on_shaders(folder: &Path, name: &str, fault: &str) -> String {
    let flags = format!("{SHORT} --steps 2 --device {} --out {name}", fixtures::gpu_choice());
    succeeds(train(folder, &flags).env("UOPSD_FAULT", fault)).1
}

fn a_lost_device_costs_nothing() {
    let folder = tempfile::tempdir().unwrap();
    // Both runs go on from the same steps, and so with the kernels that those chose.
    on_shaders(folder.path(), "run", "");
    copy_folder(&folder.path().join("run"), &folder.path().join("whole"));
    succeeds(&mut uopsd(folder.path(), "resume whole --steps 3"));
    let (_, stderr) = succeeds(uopsd(folder.path(), "resume run --steps 3").env("UOPSD_FAULT", "lost:3"));
    assert!(stderr.contains("Restarting (1 of") && !stderr.contains("panicked"), "{stderr}");
    assert_same(&open(folder.path(), "run"), &open(folder.path(), "whole"));
}

fn a_bug_is_named_and_not_retried() {
    let (folder, flags) =
        (tempfile::tempdir().unwrap(), format!("{SHORT} --device {} --out run", fixtures::gpu_choice()));
    // A restart would go on with no fault, and succeed.
    fails_naming(train(folder.path(), &flags).env("UOPSD_FAULT", "bug:1"), "uopsd has a bug at src");
}

fn a_status_that_cannot_be_written_ends_nothing() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut train(folder.path(), &format!("{SHORT} --device cpu --steps 1 --out run")));
    fs::remove_file(folder.path().join("run/status.json")).unwrap();
    fs::create_dir(folder.path().join("run/status.json")).unwrap();
    succeeds(&mut uopsd(folder.path(), "resume run --steps 2"));
    assert_eq!(open(folder.path(), "run").checkpoints().last(), Some(&2));
}

fn a_lack_of_memory_shrinks_the_plan() {
    let folder = tempfile::tempdir().unwrap();
    let stderr = on_shaders(folder.path(), "run", "out-of-memory:2");
    assert!(stderr.contains("with smaller batches (1 of") && !stderr.contains("panicked"), "{stderr}");
    let peak = |step| {
        let state = fs::read(open(folder.path(), "run").checkpoint(step).join("trainer_state.json")).unwrap();
        serde_json::from_slice::<serde_json::Value>(&state).unwrap()["plan"]["peak_bytes"].as_f64().unwrap()
    };
    assert!(peak(2) <= 0.75 * peak(1));
}

fn a_run_moves_between_devices() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut train(folder.path(), "--steps 1 --out run"));
    succeeds(&mut uopsd(folder.path(), &format!("resume run --steps 2 --device {}", fixtures::gpu_choice())));
    let run = open(folder.path(), "run");
    assert!(
        run.settings().unwrap().device.to_string() == fixtures::gpu_choice()
            && run.metrics().unwrap()[1].loss.is_some()
    );
}

fn restarts_are_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let faults = ["lost:2"; 4].join(",");
    fails_naming(train(folder.path(), "--out run").env("UOPSD_FAULT", faults), "the device failed");
    assert_eq!(open(folder.path(), "run").checkpoints(), [0, 1]);
    succeeds(&mut uopsd(folder.path(), "resume run"));
    assert_eq!(open(folder.path(), "run").metrics().unwrap().len(), 2);
}

fn an_update_that_is_not_finite_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let adapter =
        |name, step| fs::read(open(folder.path(), name).checkpoint(step).join("adapter_model.safetensors")).unwrap();
    let (_, stderr) =
        succeeds(train(folder.path(), "--steps 3 --checkpoint-every 1 --out once").env("UOPSD_FAULT", "nan:2"));
    assert!(stderr.contains("Step 2 changed nothing") && adapter("once", 2) == adapter("once", 1), "{stderr}");
    assert!(
        adapter("once", 3) != adapter("once", 2)
            && read_lines(folder.path().join("once/metrics.jsonl"))[1]["loss"].is_null()
    );
    fails_naming(train(folder.path(), "--steps 9 --out always").env("UOPSD_FAULT", "nan:all"), "NaN");
    assert!(adapter("always", 2) == adapter("always", 0));
}

/// Each is a demo run of two steps as a release wrote it, on a few problems and less the bundled model. None may ever be changed.
fn stored_runs_open_resume_and_export() {
    let stored = Vec::from_iter(fs::read_dir(STORED_RUNS).unwrap().map(|entry| entry.unwrap().path()));
    assert!(stored.len() >= 2);
    for path in stored {
        let folder = tempfile::tempdir().unwrap();
        copy_folder(&path, &folder.path().join("run"));
        copy_folder(Path::new(fixtures::DEMO_MODEL), &folder.path().join("run/model"));
        let run = open(folder.path(), "run");
        let (metrics, evals) = (run.metrics().unwrap(), run.evals().unwrap());
        assert_eq!((metrics.len(), evals.len(), run.checkpoints()), (2, 2, vec![0, 2]));
        assert!(run.rounds().len() == 4 && run.rounds().iter().all(|file| !run.votes(file.round).unwrap().is_empty()));
        assert_eq!(run.status().unwrap().unwrap().phase, Phase::Finished);

        succeeds(&mut uopsd(folder.path(), "resume run --steps 3"));
        assert!(run.metrics().unwrap()[..2] == metrics && run.evals().unwrap()[2].change.is_some());
        succeeds(&mut uopsd(folder.path(), "compare run"));
        succeeds(&mut uopsd(folder.path(), "export run --format peft --out adapter"));
        assert!(folder.path().join("adapter/adapter_model.safetensors").exists());
    }
}
