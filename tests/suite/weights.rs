//! Which checkpoint and which base a command takes, and which problems it may measure them on.

use crate::fixtures::{self, DEMO_MODEL, DEMO_PROBLEMS, PROBLEM, copy_folder, edit_json, fails_naming};
use crate::fixtures::{json_lines, read_lines, succeeds, train, uopsd};
use crate::{Suite, register};
use serde_json::{Value, json};
use std::{fs, path::Path};
use uopsd::core::run::{Round, RunFolder};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]):
        a_run_is_measured_on_its_own_held_out_problems_whatever_happens_to_the_file,
        a_run_of_an_earlier_release_keeps_its_split,
        a_merged_export_never_becomes_the_base,
        a_checkpoint_that_evaluation_shows_ruined_is_passed_over,
        a_collapse_is_remembered_after_a_resume,
        a_run_that_never_trained_is_exported_only_on_request,
        sample_and_eval_find_the_base_of_a_run_or_an_adapter,
    );
}

/// The problems of the first evaluation in `run`, sorted.
fn measured(run: &Path) -> Vec<String> {
    let votes = RunFolder::open(run).unwrap().votes(Round { step: 0, eval_file: Some(1) }).unwrap();
    let mut problems = Vec::from_iter(votes.into_iter().map(|vote| vote.problem));
    problems.sort();
    problems
}

fn write_lines<'a>(path: impl AsRef<Path>, lines: impl IntoIterator<Item = &'a str>) {
    fs::write(path, String::from_iter(lines.into_iter().map(|line| format!("{line}\n")))).unwrap();
}

fn export(folder: &Path, line: &str) -> Value {
    json_lines(&succeeds(&mut uopsd(folder, &format!("export --json {line}"))).0).remove(0)
}

fn first_logprob(folder: &Path, flags: &str) -> Value {
    let mut command = uopsd(folder, &format!("sample --json --device cpu --temperature 0 --max-new-tokens 1 {flags}"));
    json_lines(&succeeds(command.args(["--prompt", PROBLEM])).0)[0]["logprobs"][0].clone()
}

fn a_run_is_measured_on_its_own_held_out_problems_whatever_happens_to_the_file() {
    let (folder, text) = (tempfile::tempdir().unwrap(), fs::read_to_string(DEMO_PROBLEMS).unwrap());
    let (folder, lines) = (folder.path(), Vec::from_iter(text.lines()));
    write_lines(folder.join("p.jsonl"), lines[..60].iter().copied());
    let flags = "--problems p.jsonl --holdout 20 --steps 1 --eval-samples 1 --eval-max-new-tokens 1";
    succeeds(&mut train(folder, &format!("{flags} --out run")));
    let held = measured(&folder.join("run"));
    let is_held = |line: &&str| held.iter().any(|problem| line.contains(problem));
    let trained = *lines.iter().find(|line| !is_held(line)).unwrap();

    write_lines(folder.join("p.jsonl"), lines.iter().rev().copied().filter(|&line| line != trained));
    let (_, stderr) = succeeds(&mut uopsd(folder, "eval run --out longer"));
    assert!(held.len() == 20 && measured(&folder.join("longer")) == held && !stderr.contains("also training"));
    succeeds(&mut uopsd(folder, "resume longer"));
    let (_, stderr) = succeeds(&mut train(folder, &format!("{flags} --holdout 100 --adapter run --out next")));
    assert!(!stderr.contains("also training"), "{stderr}");

    write_lines(folder.join("seen.jsonl"), [trained, lines[100]]);
    let (_, stderr) = succeeds(&mut uopsd(folder, "eval run --problems seen.jsonl"));
    assert!(stderr.contains("1 of the 2 problems of") && stderr.contains("also training"), "{stderr}");
    fails_naming(&mut uopsd(folder, "eval run --holdout 190"), "that the adapter was trained on");
    write_lines(folder.join("p.jsonl"), lines.iter().copied().filter(|line| !line.contains(&held[0])));
    fails_naming(&mut uopsd(folder, "eval run"), "lacks 1 of the 20 problems that were held out");
}

fn a_run_of_an_earlier_release_keeps_its_split() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, run) = (folder.path(), folder.path().join("run"));
    copy_folder(&Path::new(fixtures::STORED_RUNS).join("0.2.0-holdout"), &run);
    copy_folder(Path::new(DEMO_MODEL), &run.join("model"));
    let held = Vec::from_iter(
        read_lines(run.join("eval-votes/step-000000-1.jsonl")).into_iter().map(|vote| vote["problem"].clone()),
    );
    let is_same = |votes: &str| read_lines(folder.join(votes)).iter().map(|vote| &vote["problem"]).eq(&held);

    // As if it had been stopped in its first evaluation.
    copy_folder(&run, &folder.join("early"));
    fs::remove_file(folder.join("early/eval-votes/step-000000-1.jsonl")).unwrap();
    succeeds(&mut uopsd(folder, "resume early --steps 3"));
    assert!(is_same("early/eval-votes/step-000003-1.jsonl"));

    let text = fs::read_to_string(run.join("train.jsonl")).unwrap();
    write_lines(run.join("train.jsonl"), text.lines().chain([r#"{"problem": "One more?", "answer": 1}"#]));
    succeeds(&mut uopsd(folder, "eval run --out again"));
    assert!(is_same("again/eval-votes/step-000001-1.jsonl"));
    succeeds(&mut uopsd(
        folder,
        "eval run/config.toml --model run/model --training-problems run/train.jsonl --out base",
    ));
    assert!(is_same("base/eval-votes/step-000000-1.jsonl"));
}

fn a_merged_export_never_becomes_the_base() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    copy_folder(Path::new(DEMO_MODEL), &folder.join("model"));
    succeeds(&mut train(folder, "--model model --holdout 4 --eval-max-new-tokens 8 --out run"));
    let adapted = first_logprob(folder, "run");
    export(folder, "run --format merged --out run/model");
    succeeds(&mut uopsd(folder, "eval run --out measured"));
    let model = RunFolder::open(&folder.join("measured")).unwrap().settings().unwrap().model;
    assert_eq!(Path::new(&model).canonicalize().unwrap(), folder.join("model").canonicalize().unwrap());
    // The same for a run that does not say whether it is a demo, and a merged model from another tool.
    edit_json(&folder.join("run/run.json"), json!({"demo": null}));
    fs::rename(folder.join("run/model/uopsd-export.json"), folder.join("aside")).unwrap();
    assert_eq!(first_logprob(folder, "run"), adapted);
    fs::rename(folder.join("aside"), folder.join("run/model/uopsd-export.json")).unwrap();

    export(folder, "run --format peft --out adapter");
    for line in [
        "eval run --model run/model",
        "sample --prompt a --adapter adapter --model run/model",
        "export run --format gguf --out new --model run/model",
    ] {
        fails_naming(&mut uopsd(folder, line), "applied twice");
    }
    fails_naming(&mut uopsd(folder, "export run --format peft --out run/checkpoints/step-000009"), "files of its own");

    fixtures::edit_tensors(&folder.join("model/model.safetensors"), |tensors| tensors[3].3[0] ^= 1);
    for line in ["eval run", "eval run --model model", "sample run --prompt a", "sample adapter --prompt a"] {
        fails_naming(&mut uopsd(folder, line), "has changed since the run began");
    }
    let (_, stderr) =
        succeeds(&mut uopsd(folder, "sample --device cpu --max-new-tokens 1 --prompt a --model model --adapter run"));
    assert!(stderr.contains("may not suit"), "{stderr}");
}

fn a_checkpoint_that_evaluation_shows_ruined_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let flags = "--lr 0.01 --steps 20 --problems-per-step 4 --eval-every 5 --holdout 20 --eval-samples 2 --json";
    let more = "--eval-max-new-tokens 64 --stop-on-collapse false --out run";
    let (stdout, _) = succeeds(&mut train(folder, &format!("{flags} {more}")));
    let evals = read_lines(folder.join("run/evals.jsonl"));
    let score_at = |step: &Value| evals.iter().find(|eval| eval["step"] == *step).unwrap()["avg"].as_f64().unwrap();
    let report = export(folder, "run --format peft --out out");
    let (base, last) = (score_at(&json!(0)), score_at(&json!(20)));
    assert!(last < base - 25.0 && score_at(&report["step"]) >= base, "{base} {last} {report}");
    assert!(report["reason"].as_str().unwrap().contains("accuracy fell from"), "{report}");

    let chosen = format!("step-{:06}", report["step"].as_u64().unwrap());
    assert!(json_lines(&stdout).pop().unwrap()["adapter"].as_str().unwrap().ends_with(&chosen));
    assert_eq!(first_logprob(folder, "run"), first_logprob(folder, &format!("run/checkpoints/{chosen}")));
    let (stdout, stderr) = succeeds(&mut uopsd(folder, "eval run --json"));
    assert!(
        json_lines(&stdout)[1]["avg"].as_f64().unwrap() > last && stderr.contains("accuracy fell from"),
        "{stderr}"
    );
    assert!(
        export(folder, "run --step 20 --format peft --out out --force")["reason"]
            .as_str()
            .unwrap()
            .contains("although")
    );
}

fn a_collapse_is_remembered_after_a_resume() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let line = "demo --device cpu --lr 0.05 --problems-per-step 8 --eval-samples 1 --eval-max-new-tokens 1 --out run";
    fails_naming(&mut uopsd(folder, line), "has collapsed");
    let run = RunFolder::open(&folder.join("run")).unwrap();
    let (good, last) = (run.status().unwrap().unwrap().last_good_step.unwrap(), run.checkpoints().pop().unwrap());
    let exported = || export(folder, "run --format peft --out out --force");
    assert!(good < last && exported()["step"] == good);

    succeeds(&mut uopsd(folder, &format!("resume run --stop-on-collapse false --steps {}", last + 1)));
    assert_eq!((run.status().unwrap().unwrap().last_good_step, &exported()["step"]), (Some(good), &json!(good)));
    // Release 0.2.0 dropped it from the status.
    edit_json(&folder.join("run/status.json"), json!({"last_good_step": null}));
    assert!(exported()["step"] == good && exported()["reason"].as_str().unwrap().contains("collapsed"));
}

fn a_run_that_never_trained_is_exported_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut train(folder.path(), "--temperature 0 --problems-per-step 1 --out run"));
    fails_naming(&mut uopsd(folder.path(), "export run --format peft --out out"), "changes nothing");
    assert_eq!(export(folder.path(), "run --step 0 --format peft --out out")["step"], 0);
}

fn sample_and_eval_find_the_base_of_a_run_or_an_adapter() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    copy_folder(Path::new(DEMO_MODEL), &folder.join("kept/base"));
    succeeds(&mut train(folder, "--model kept/base --out run"));
    export(folder, "run --format peft --out kept/adapter");
    let adapted = first_logprob(folder, "--model kept/base --adapter run/checkpoints/step-000002");
    for flags in
        ["run", "--model run", "--adapter run", "run/checkpoints/step-000002", "kept/adapter", "--adapter kept/adapter"]
    {
        assert_eq!(first_logprob(folder, flags), adapted, "{flags}");
    }
    assert_ne!(first_logprob(folder, "run --step 0"), adapted);

    write_lines(folder.join("p.jsonl"), [r#"{"problem": "1 + 1?", "answer": 2}"#]);
    for source in ["kept/adapter", "--adapter run"] {
        let line = format!("eval {source} --problems p.jsonl --device cpu --max-new-tokens 1 --json");
        assert_eq!(json_lines(&succeeds(&mut uopsd(folder, &line)).0)[1]["step"], 1);
    }
    fs::rename(folder.join("kept/base"), folder.join("moved")).unwrap();
    fails_naming(&mut uopsd(folder, "sample run --prompt a"), "give --model");
    assert_eq!(first_logprob(folder, "run --model moved"), adapted);
    fails_naming(&mut uopsd(folder, "sample moved --prompt a"), "is not a run folder");
}
