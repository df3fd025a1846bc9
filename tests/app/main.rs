//! The real app, driven through its accessibility tree against the real command line.

mod window;

use std::{fs, process::Command};
use uopsd_core::run::{Phase, Round, RunFolder};
use uopsd_core::vote::Outcome;
use uopsd_ui::egui::{Key, Modifiers};
use window::{Home, UOPSD, Window};

fn steps_of(run: &RunFolder) -> Vec<usize> {
    run.metrics().unwrap().iter().map(|record| record.step).collect()
}

#[test]
fn from_the_demo_to_an_exported_adapter() {
    let home = Home::new();
    let mut window = Window::open(&home);
    window.press("Try the demo");
    window.sees("tokens/s");
    window.sees("not that the method helps a real model");
    let run = home.run("demo-1");
    window.until("a trained step", |_| run.metrics().unwrap().iter().any(|step| step.outcomes.trained > 0));
    let step = run.metrics().unwrap().iter().find(|step| step.outcomes.trained > 0).unwrap().step;
    let votes = run.votes(Round::training(step)).unwrap();
    let vote = votes.iter().find(|vote| vote.outcome == Outcome::Trained).unwrap();

    window.press("Votes");
    window.press("Trained");
    window.fill("Search", &vote.problem.to_uppercase());
    window.press(&format!("Step {step}, problem {}, trained", vote.id));
    window.sees("What the teacher was shown");
    window.sees("What the student was trained on");
    window.press("Raw text");
    for rollout in [vote.reference.unwrap(), vote.targets[0]] {
        window.sees(vote.rollouts[rollout].text.lines().next().unwrap());
    }
    window.until("a correction", |window| window.input("Correction").is_some());
    window.input("Correction").unwrap().focus();
    window.sees("The teacher prefers");
    window.key(Modifiers::NONE, Key::Escape);

    window.press("Stop");
    window.sees("stopped");
    assert_eq!((run.is_live(), run.status().unwrap().unwrap().phase), (false, Phase::Stopped));
    let stopped_at = steps_of(&run).len();
    window.press("Resume");
    window.until("another step", |_| steps_of(&run).len() > stopped_at);
    window.press("Stop");
    window.sees("stopped");
    assert_eq!(steps_of(&run), Vec::from_iter(1..=steps_of(&run).len()));

    window.press("Try");
    window.fill("Problem", "Mia has 40 shells, finds 12 more. How many now?");
    window.fill("Answer", "52");
    window.press("Compare");
    window.until("both votes", |window| {
        window.texts().iter().filter(|text| text.starts_with("Copy Rollout")).count() == 2
    });

    window.press("Export");
    window.press("Export it");
    window.sees("PeftModel");
    let exported = run.path().join(format!("exports/demo-1-step-{}-peft", run.checkpoints().last().unwrap()));
    assert!(exported.join("adapter_model.safetensors").is_file());
    window.press("Export it");
    window.sees("Nothing was exported");
    window.press("Replace what is there");
    window.sees("Exported");
    window.press("GGUF model");
    window.press("Export it");
    window.sees("Rounding to bf16");
}

#[test]
fn a_run_outlives_the_window_and_a_killed_trainer_is_resumed() {
    let home = Home::new();
    let mut window = Window::open(&home);
    window.press("Try the demo");
    window.sees("tokens/s");
    drop(window);

    let (run, mut window) = (home.run("demo-1"), Window::open(&home));
    window.press("demo-1, running");
    window.until("a checkpoint after a step", |_| run.checkpoints().len() > 1);
    assert_eq!(home.kill_trainers(), 1);
    window.sees("The trainer died");
    window.sees(if cfg!(unix) { "killed (SIGKILL)" } else { "Resume goes on" });
    let died_at = steps_of(&run).len();

    // What the trainer refuses only after it has locked the folder is shown too.
    let (problems, moved) = (run.path().join("train.jsonl"), home.path("moved"));
    fs::rename(&problems, &moved).unwrap();
    window.press("Resume");
    window.sees("train.jsonl");
    fs::rename(&moved, &problems).unwrap();

    window.press("Resume");
    window.until("another step", |_| steps_of(&run).len() > died_at);
    window.press("Stop");
    window.sees("stopped");
    assert!(!window.shows("The trainer died"));
    assert_eq!(steps_of(&run), Vec::from_iter(1..=steps_of(&run).len()));
}

#[test]
fn a_new_run_names_each_mistake_and_then_trains() {
    let home = Home::new();
    let mut window = Window::open(&home);
    window.key(Modifiers::COMMAND, Key::N);
    window.fill("Another model", home.path("absent").to_str().unwrap());
    window.sees("is neither a folder nor a Hugging Face id");

    let (broken, unusual) = (home.path("broken.jsonl"), home.path("unusual.csv"));
    fs::write(&broken, "{\"problem\": \"a\"}\n{\"problem\": \n{\"problem\": \"c\"}\n").unwrap();
    fs::write(&unusual, "riddle,who\n\"Mia has 40 shells, finds 12 more. How many now?\",me\n").unwrap();
    window.fill("File or public set", broken.to_str().unwrap());
    window.sees("The problems cannot be read");
    assert!(window.shows("broken.jsonl") && window.shows("line ") && window.input("Start training").is_none());
    window.drop_on(&unusual);
    window.press("Problem column");
    window.press("riddle");
    window.sees("1 problem, none with an answer");
    window.sees("Columns that are not used: who");
    window.press("Show the prompt");
    window.sees("How many now?\n\nPlease reason step by step");
    window.press("Show the prompt");

    window.fill("Steps", "0");
    window.sees("`steps` is 0");
    assert!(window.input("Start training").is_none());
    for (name, text) in [("Steps", "1"), ("Problems per step", "1"), ("Rollouts", "2"), ("Max new tokens", "8")] {
        window.fill(name, text);
    }
    window.press("Device");
    window.press("cpu");
    window.press("Start training");
    window.sees("The run could not start");
    assert!(!home.path("runs/absent-1").exists());

    window.fill("Another model", concat!(env!("CARGO_MANIFEST_DIR"), "/assets/demo/model"));
    window.sees("at its peak");
    window.sees("--problem-column=riddle");
    window.press("Start training");
    window.sees("Train more");
    let run = home.run("model-1");
    assert_eq!((steps_of(&run), run.votes(Round::training(1)).unwrap()[0].rollouts.len()), (vec![1], 2));
}

#[test]
fn ready_completions_are_filtered_and_another_threshold_is_tried() {
    let home = Home::new();
    let lines = [("sure", "1 1 1 1"), ("split", "1 1 1 2"), ("misled", "2 2 1 3"), ("lost", "1 2 3 4")].map(|(name, answers)| {
        let completions = Vec::from_iter(answers.split(' ').map(|answer| format!(r"So $x = \boxed{{{answer}}}$.")));
        serde_json::json!({ "id": name, "problem": format!(r"Solve $\sqrt{{x}} = 1$, {name}."), "answer": "1", "completions": completions }).to_string()
    });
    let (file, out) = (home.path("completions.jsonl"), home.path("votes"));
    fs::write(&file, lines.join("\n")).unwrap();
    assert!(Command::new(UOPSD).arg("vote").arg(&file).arg("--out").arg(&out).output().unwrap().status.success());

    let mut window = Window::open(&home);
    window.drop_on(&home.path(""));
    window.sees("is not a run folder");
    window.drop_on(&out);
    window.sees("Would train on 2 of 4");
    for (share, expected) in [(0.25, "Would train on 3 of 4"), (0.75, "Would train on 1 of 4, 0 with a wrong majority")]
    {
        window.input("Threshold").unwrap().set_value_accesskit(share);
        window.sees(expected);
    }
    window.sees("problem misled, would not train");
    window.press("Outvoted");
    assert!(window.shows("problem misled") && !window.shows("problem split"));

    window.press("All 4");
    window.input("Completions, problem sure").unwrap().focus();
    window.0.run_steps(2);
    window.key(Modifiers::NONE, Key::ArrowDown);
    window.key(Modifiers::NONE, Key::Enter);
    window.sees("Problem split");
    window.key(Modifiers::NONE, Key::CloseBracket);
    window.sees("Problem misled");
    window.key(Modifiers::NONE, Key::Escape);
    assert!(window.input("Completions, problem misled").unwrap().is_focused());
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_display_the_help_is_named() {
    let mut command = Command::new(UOPSD);
    let output =
        command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY").env_remove("WAYLAND_SOCKET").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && message.contains("no display") && message.contains("uopsd --help"),
        "{message}"
    );
}
