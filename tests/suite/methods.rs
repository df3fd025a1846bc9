//! What the methods need, and what guards a run. Their arithmetic is checked in tests/test_methods.py.

use crate::fixtures::{DEMO_PROBLEMS, fails_naming, json_lines, read_lines, succeeds, train, uopsd};
use crate::{Suite, register};
use serde_json::json;
use std::fs;
use uopsd::core::settings::Settings;

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]):
        a_method_with_labels_trains_only_on_problems_that_have_them,
        with_no_reference_a_frozen_teacher_has_nothing_to_teach,
        a_collapse_ends_the_run_and_names_a_good_checkpoint,
        a_probe_reports_a_step_and_leaves_nothing,
        training_goes_on_from_an_adapter_at_its_rank,
        the_example_configs_are_valid,
    );
}

fn a_method_with_labels_trains_only_on_problems_that_have_them() {
    let folder = tempfile::tempdir().unwrap();
    fails_naming(&mut train(folder.path(), "--method sft"), "sft needs each problem's solution");
    let rows = read_lines(DEMO_PROBLEMS);
    let lines = [json!({"problem": rows[0]["problem"]}), rows[1].clone()].map(|row| format!("{row}\n"));
    fs::write(folder.path().join("none.jsonl"), &lines[0]).unwrap();
    fs::write(folder.path().join("some.jsonl"), lines.concat()).unwrap();
    fails_naming(&mut train(folder.path(), "--method grpo --problems none.jsonl"), "grpo needs each problem's answer");
    let (_, stderr) = succeeds(&mut train(folder.path(), "--method grpo --problems some.jsonl --steps 1 --out run"));
    assert!(stderr.contains("1 of 2 problems have no answer"), "{stderr}");
    assert!(read_lines(folder.path().join("run/votes/step-000001.jsonl")).iter().all(|vote| vote["id"] == "2"));
}

fn with_no_reference_a_frozen_teacher_has_nothing_to_teach() {
    let folder = tempfile::tempdir().unwrap();
    let step = json_lines(&succeeds(&mut train(folder.path(), "--reference none --steps 1 --json")).0).remove(0);
    assert!(step["trained_tokens"] != 0 && step["kl"].as_f64().unwrap().abs() < 1e-6, "{step}");
}

fn a_collapse_ends_the_run_and_names_a_good_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    fails_naming(&mut train(folder.path(), "--lr 1 --steps 20 --problems-per-step 8 --out run"), "step-000000");
    let status = || read_lines(folder.path().join("run/status.json")).remove(0);
    assert!(status()["phase"] == "failed" && status()["last_good_step"] == 0 && status()["step"] == 4, "{}", status());
    succeeds(&mut uopsd(folder.path(), "resume run --steps 5 --stop-on-collapse false"));
    assert_eq!(status()["phase"], "finished");
}

fn a_probe_reports_a_step_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let probe = json_lines(&succeeds(&mut train(folder.path(), "--probe --steps 50 --holdout 8 --json")).0).remove(0);
    let number = |name: &str| probe[name].as_f64().unwrap();
    assert!((number("training_seconds") / (number("sample_seconds") + number("update_seconds")) - 50.0).abs() < 1e-6);
    // Three evaluations of 8 × 4 rollouts, against a step's 6 × 8.
    assert!((number("evaluation_seconds") / number("sample_seconds") - 2.0).abs() < 1e-6);
    let (text, _) = succeeds(&mut train(folder.path(), "--probe --max-new-tokens 4 --force-answers false"));
    assert!(
        text.contains("100% no answer") && text.contains("100% cut off") && text.contains("Raise --max-new-tokens"),
        "{text}"
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

fn training_goes_on_from_an_adapter_at_its_rank() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut train(folder.path(), "--rank 3 --alpha 5 --steps 1 --out a"));
    succeeds(&mut train(folder.path(), "--adapter a/checkpoints/step-000001 --steps 1 --out b"));
    let adapter = |run: &str, step| {
        fs::read(folder.path().join(format!("{run}/checkpoints/step-00000{step}/adapter_model.safetensors"))).unwrap()
    };
    assert!(adapter("b", 0) == adapter("a", 1) && adapter("b", 1) != adapter("a", 1));
    let settings = Settings::from_file(&folder.path().join("b/config.toml"), None).unwrap();
    assert_eq!((settings.rank, settings.alpha), (3, 5.0));
}

fn the_example_configs_are_valid() {
    let files =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap().map(|file| file.unwrap().path());
    let configs: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect();
    assert!(configs.len() >= 4);
    configs.iter().for_each(|path| Settings::from_file(path, None).unwrap().check().unwrap());
}
