//! The commands, as a user runs them.

use crate::fixtures::{
    self, DEMO_MODEL, DEMO_PROBLEMS, PROBLEM, fails_naming, json_lines, read_lines, succeeds, train, uopsd,
};
use crate::{Need, Suite, register};
use std::{fs, path::Path};

pub fn register(suite: &mut Suite) {
    for (name, device, needs) in [("cpu", "cpu".into(), &[][..]), ("shaders", fixtures::gpu_choice(), &[Need::Shaders])]
    {
        let for_control = device.clone();
        suite.add(format!("cli::the_demo_gains_ten_points::{name}"), needs, move || {
            assert!(demo_change(&device, "") >= 10.0)
        });
        let control = move || assert!(demo_change(&for_control, "--reference dissent") <= -5.0);
        suite.add(format!("cli::the_demo_falls_when_the_teacher_sees_the_dissent::{name}"), needs, control);
    }
    register!(suite.add(&[]):
        a_run_folder_holds_the_run_and_is_never_overwritten,
        a_saved_config_repeats_its_run_and_labels_change_nothing,
        a_run_that_trains_on_nothing_says_why,
        a_teacher_prompt_past_the_context_is_too_long,
        bad_input_is_named_and_leaves_no_folder,
        devices_lists_the_cpu,
        no_text_can_steer_the_terminal,
    );
    #[cfg(target_os = "linux")]
    register!(suite.add(&[]): lost_results_are_an_error_and_a_reader_that_has_left_is_not);
}

fn demo_change(device: &str, flags: &str) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let (stdout, _) = succeeds(&mut uopsd(folder.path(), &format!("demo --out run --device {device} {flags}")));
    let scores: Vec<f64> =
        read_lines(folder.path().join("run/evals.jsonl")).iter().map(|eval| eval["avg"].as_f64().unwrap()).collect();
    assert!(
        stdout.contains(&format!("avg@4 {:.1} → {:.1}", scores[0], scores[1])) && stdout.contains("step-000015"),
        "{stdout}"
    );
    scores[1] - scores[0]
}

fn a_run_folder_holds_the_run_and_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (stdout, stderr) = succeeds(&mut train(folder.path(), "--json"));
    let lines = json_lines(&stdout);
    let run = Path::new(lines[2]["run"].as_str().unwrap());
    assert!(
        run.parent().unwrap().ends_with("runs")
            && stderr.contains(run.to_str().unwrap())
            && stderr.contains("Memory plan"),
        "{stderr}"
    );
    assert_eq!(read_lines(run.join("metrics.jsonl")), lines[..2]);
    assert_eq!(read_lines(run.join("status.json"))[0]["phase"], "finished");
    assert_eq!(read_lines(run.join("run.json"))[0]["format"], 1);
    assert_eq!(read_lines(run.join("votes/step-000002.jsonl")).len(), 6);

    let sample = |step| {
        let mut command =
            uopsd(run, &format!("sample --json --device cpu --temperature 0 --adapter checkpoints/step-00000{step}"));
        json_lines(&succeeds(command.args(["--model", DEMO_MODEL, "--prompt", PROBLEM])).0).remove(0)
    };
    assert!(
        sample(0)["text"].as_str().unwrap().contains("\\boxed{52}") && sample(0)["logprobs"] != sample(2)["logprobs"]
    );

    fails_naming(train(folder.path(), "").arg("--out").arg(run), "already exists");
    assert_eq!(read_lines(run.join("metrics.jsonl")), lines[..2]);
}

fn a_saved_config_repeats_its_run_and_labels_change_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let unlabelled =
        read_lines(DEMO_PROBLEMS).into_iter().map(|row| format!("{}\n", serde_json::json!({"input": row["problem"]})));
    fs::write(folder.path().join("unlabelled.jsonl"), unlabelled.collect::<String>()).unwrap();
    succeeds(&mut train(folder.path(), "--out a"));
    succeeds(&mut uopsd(folder.path(), "train a/config.toml --problems unlabelled.jsonl --out b"));
    succeeds(&mut uopsd(folder.path(), "train a/config.toml --loss-temperature 2 --out c"));
    let file = |run: &str, name| fs::read(folder.path().join(run).join(name)).unwrap();
    let adapter = |run| file(run, "checkpoints/step-000002/adapter_model.safetensors");
    assert!(adapter("a") == adapter("b") && adapter("a") != adapter("c"));
    let rollouts = |run: &str| {
        read_lines(folder.path().join(run).join("votes/step-000001.jsonl"))
            .into_iter()
            .map(|vote| vote["rollouts"].clone())
    };
    assert!(rollouts("a").eq(rollouts("c")), "the loss's temperature changed the sampling");

    succeeds(&mut uopsd(folder.path(), "train a/config.toml --method ttrl --out d"));
    succeeds(&mut uopsd(folder.path(), "train d/config.toml --problems unlabelled.jsonl --out e"));
    assert!(adapter("d") == adapter("e") && adapter("d") != adapter("a"));
}

fn a_run_that_trains_on_nothing_says_why() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, advice) in [("--max-new-tokens 4", "Raise --max-new-tokens"), ("--temperature 0", "unanimous")] {
        let (stdout, stderr) = succeeds(&mut train(folder.path(), &format!("--steps 3 --problems-per-step 2 {flags}")));
        assert!(stderr.contains("3 steps in a row trained on nothing") && stderr.contains(advice), "{stderr}");
        assert!(stdout.contains("the adapter changes nothing"));
    }
}

fn a_teacher_prompt_past_the_context_is_too_long() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(
        train(folder.path(), "--out run --steps 1")
            .args(["--teacher-prompt", &format!("{{problem}}{{solution}}{}", "7".repeat(470))]),
    );
    let outcomes = &read_lines(folder.path().join("run/metrics.jsonl"))[0]["outcomes"];
    assert!(outcomes["too_long"].as_u64().unwrap() > 0 && outcomes["trained"] == 0);
}

fn bad_input_is_named_and_leaves_no_folder() {
    let folder = tempfile::tempdir().unwrap();
    let long = format!("{{\"id\": \"big\", \"problem\": \"{}\"}}", "7".repeat(600));
    for (name, content) in [
        ("bad.jsonl", "{\"problem\": \"a\"}\nnope"),
        ("plain.jsonl", "{\"problem\": \"a\"}"),
        ("long.jsonl", &long),
        ("c.toml", "stepz = 1"),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    for (flags, cause) in [
        ("--problems missing.jsonl", "missing.jsonl"),
        ("--problems bad.jsonl", "line 2"),
        ("--problems long.jsonl", "problem big"),
        ("--eval-problems plain.jsonl", "no `answer`"),
        ("--model ./nowhere", "neither a folder nor"),
        ("--model .", "has no config.json"),
        ("--device vulkan:99", "there is no"),
        ("--threshold 2", "`threshold`"),
        ("--memory 1MiB", "needs at least"),
        ("c.toml", "the nearest is `steps`"),
    ] {
        fails_naming(&mut train(folder.path(), flags), cause);
    }
    fails_naming(&mut uopsd(folder.path(), "train"), "--problems");
    fails_naming(&mut uopsd(folder.path(), "demo --model x"), "uopsd train");
    assert!(!folder.path().join("runs").exists());
}

fn devices_lists_the_cpu() {
    let devices = json_lines(&succeeds(&mut uopsd(Path::new("."), "devices --json")).0);
    assert!(devices.iter().any(|device| device["device"] == "cpu"));
    let chosen: Vec<_> = devices.iter().filter(|device| device["auto"] == true).collect();
    assert!(chosen.len() == 1 && chosen[0]["kind"] != "software");
}

fn no_text_can_steer_the_terminal() {
    let (folder, steering) = (tempfile::tempdir().unwrap(), "a\u{1b}[2J\u{9b}2J\u{7}\rb");
    let row = serde_json::json!({"id": steering, "problem": steering, "answer": steering, "completions": [steering]});
    fs::write(folder.path().join("p.jsonl"), row.to_string()).unwrap();
    fs::write(folder.path().join("odd.jsonl"), serde_json::json!({steering: 1, "other": 2}).to_string()).unwrap();
    let lines = ["vote p.jsonl", "problems p.jsonl", "problems p.jsonl --json", "problems odd.jsonl"];
    let mut commands = Vec::from(lines.map(|line| uopsd(folder.path(), line)));
    for line in ["problems", "train --steps", "sample --prompt a --model"] {
        commands.push(uopsd(folder.path(), line));
        commands.last_mut().unwrap().arg(steering);
    }
    for mut command in commands {
        let output = command.env("CLICOLOR_FORCE", "1").output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!printed.is_empty() && !printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    }
    assert_eq!(json_lines(&succeeds(&mut uopsd(folder.path(), "vote p.jsonl --json")).0)[0]["problem"], steering);
}

#[cfg(target_os = "linux")]
fn lost_results_are_an_error_and_a_reader_that_has_left_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let full = || fs::File::options().write(true).open("/dev/full").unwrap();
    fs::write(folder.path().join("made.jsonl"), r#"{"problem": "a", "completions": ["\\boxed{1}"]}"#).unwrap();
    for line in ["vote made.jsonl --json", "vote made.jsonl", "problems", "completions bash", "--help"] {
        fails_naming(uopsd(folder.path(), line).stdout(full()), "cannot write the results");
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        succeeds(uopsd(folder.path(), line).stdout(writer));
    }
    fails_naming(train(folder.path(), "--json --out run").stdout(full()), "cannot write the results");
    assert_eq!(read_lines(folder.path().join("run/status.json"))[0]["phase"], "finished");
}
