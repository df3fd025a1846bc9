//! `uopsd export` as a command. tests/test_export.py checks what it writes in the tools that read it.

use crate::fixtures::{edit_json, fails_naming, json_lines, read_lines, succeeds, uopsd};
use crate::{Suite, register};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const FORMATS: [&str; 4] = ["peft", "gguf-lora", "merged", "gguf"];

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]):
        a_moved_run_exports_with_no_paths_or_tokens,
        the_step_is_the_latest_the_last_good_or_the_one_asked_for,
        force_replaces_only_an_unchanged_export,
        a_merged_model_samples_like_the_adapter,
        a_failed_export_leaves_nothing_and_a_killed_one_is_cleared_away,
    );
}

/// A folder with a demo run of two steps in `run`.
fn with_run() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let line = "demo --out run --device cpu --steps 2 --checkpoint-every 1 --eval-samples 1 --eval-max-new-tokens 1";
    succeeds(uopsd(folder.path(), line).args(["--problems-per-step", "6", "--lr", "0.01"]));
    folder
}

fn export(folder: &Path, line: &str) -> Value {
    json_lines(&succeeds(&mut uopsd(folder, &format!("export --json {line}"))).0).remove(0)
}

fn refused(folder: &Path, line: &str, cause: &str) {
    let before = files_in(folder);
    fails_naming(&mut uopsd(folder, &format!("export {line}")), cause);
    assert!(files_in(folder) == before, "{line} changed files");
}

fn files_in(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => [(path.into(), fs::read(path).unwrap())].into(),
    }
}

fn a_moved_run_exports_with_no_paths_or_tokens() {
    let folder = with_run();
    let folder = folder.path();
    fs::rename(folder.join("run"), folder.join("moved")).unwrap();
    let private =
        json!({"_name_or_path": "secret/model", "token": "secret", "vocab_file": "secret", "a": "C:\\secret"});
    for name in ["config.json", "generation_config.json", "tokenizer_config.json"] {
        edit_json(&folder.join("moved/model").join(name), private.clone());
    }
    refused(folder, "moved --format merged --out out", "has changed since the run began");
    for format in FORMATS {
        let base = if ["merged", "gguf"].contains(&format) { "--model moved/model" } else { "" };
        let report = export(folder, &format!("moved --format {format} --out out/{format} {base}"));
        assert_eq!(report["other_base"], !base.is_empty());
        assert_eq!((&report["format"], &report["step"]), (&json!(format), &json!(2)));
        assert!(report["usage"].as_str().unwrap().contains(format));
    }
    let files = files_in(&folder.join("out"));
    assert_eq!(files.len(), 4 + 1 + 8 + 2);
    for (path, bytes) in files {
        let (text, own_name) = (String::from_utf8_lossy(&bytes), folder.file_name().unwrap().to_str().unwrap());
        assert!(!text.contains(own_name) && !text.contains("secret"), "{}", path.display());
    }
    let card = fs::read_to_string(folder.join("out/peft/README.md")).unwrap();
    let result = format!("| 2 | {:.1} |", read_lines(folder.join("moved/evals.jsonl"))[1]["avg"].as_f64().unwrap());
    for fact in [
        "for `model`",
        "Thinking mode was **off**",
        "lr = 0.01",
        "`test.jsonl`",
        &result,
        uopsd::core::run::DEMO_CAVEAT,
    ] {
        assert!(card.contains(fact), "no {fact} in {card}");
    }
}

fn the_step_is_the_latest_the_last_good_or_the_one_asked_for() {
    let folder = with_run();
    let folder = folder.path();
    let exported = |line: &str| {
        let step = export(folder, &format!("{line} --format peft --out out --force"))["step"].clone();
        (step, fs::read(folder.join("out/adapter_model.safetensors")).unwrap())
    };
    let (latest, first) = (exported("run"), exported("run --step 1"));
    assert!(latest.0 == 2 && first.0 == 1 && latest.1 != first.1);
    assert!(fs::read_to_string(folder.join("out/README.md")).unwrap().contains("This step was not evaluated"));
    assert!(exported("run/checkpoints/step-000001") == first);
    edit_json(&folder.join("run/status.json"), json!({"last_good_step": 1}));
    assert!(exported("run") == first && exported("run --step 2") == latest);

    refused(folder, "run --step 7 --format peft --out new", "it has 0, 1, 2");
    refused(folder, "out --step 1 --format peft --out new", "--step needs a run folder");
    refused(folder, "out --format gguf --out new", "give --model");
    edit_json(&folder.join("run/model/tokenizer.json"), json!({"normalizer": {"type": "Lowercase"}}));
    refused(folder, "run --format gguf --out new", "GGUF cannot hold the tokenizer");
    refused(folder, "run --format merged --type q8_0 --out new", "needs --format gguf");
    refused(folder, "run --format peft --type bf16 --out new", "exported in f32");
    assert!(export(folder, "out --model run/model --format merged --out new")["step"].is_null());
}

fn force_replaces_only_an_unchanged_export() {
    let folder = with_run();
    let folder = folder.path();
    fs::write(folder.join("notes"), "mine").unwrap();
    for format in FORMATS {
        let line = format!("run --format {format} --out");
        export(folder, &format!("{line} {format} --step 1"));
        refused(folder, &format!("{line} {format}"), "add --force");
        let before = files_in(&folder.join(format));
        export(folder, &format!("{line} {format} --force"));
        assert!(files_in(&folder.join(format)) != before);
        for out in [".", "run", "run/model", "run/model/config.json", "run/checkpoints/step-000001", "notes"] {
            refused(folder, &format!("{line} {out} --force"), "");
        }
    }
    refused(folder, "run --model merged --format merged --out merged --force", "its base model");
    refused(folder, "peft --model run/model --format peft --out peft --force", "holds the adapter");
    for (format, edited) in
        [("peft", "peft/README.md"), ("merged", "merged/mine"), ("gguf", "gguf.Modelfile"), ("gguf-lora", "gguf-lora")]
    {
        let content = fs::read(folder.join(edited)).unwrap_or_default();
        fs::write(folder.join(edited), [&content[..], b"mine"].concat()).unwrap();
        refused(folder, &format!("run --format {format} --out {format} --force"), "not an unchanged export");
    }
}

fn a_merged_model_samples_like_the_adapter() {
    let folder = with_run();
    let first_logprob = |flags: &str| {
        let line = format!("sample --json --device cpu --temperature 0 --max-new-tokens 1 --prompt Ada {flags}");
        json_lines(&succeeds(&mut uopsd(folder.path(), &line)).0)[0]["logprobs"][0].as_f64().unwrap()
    };
    let (text, _) = succeeds(&mut uopsd(folder.path(), "export run --format merged --out merged"));
    assert!(text.contains("(bf16, ") && text.contains("Rounding drift: "), "{text}");
    let adapted = first_logprob("--model run/model --adapter run/checkpoints/step-000002");
    let [merged, base] = ["--model merged", "--model run/model"].map(|flags| (first_logprob(flags) - adapted).abs());
    assert!(merged < 0.1 * base, "{merged} {base}");
}

fn a_failed_export_leaves_nothing_and_a_killed_one_is_cleared_away() {
    let folder = with_run();
    let folder = folder.path();
    let stage = folder.join(".out.uopsd-partial");
    fs::create_dir_all(stage.join("work/new")).unwrap();
    fs::write(stage.join("work/new/model.safetensors"), "half").unwrap();
    let lock = fs::File::create(stage.join("lock")).unwrap();
    lock.lock().unwrap();
    fails_naming(&mut uopsd(folder, "export run --format peft --out out"), "another export");
    lock.unlock().unwrap();
    export(folder, "run --format peft --out out");
    assert!(!stage.exists() && !folder.join("out/model.safetensors").exists());

    let before = files_in(folder);
    let request = uopsd::export::Request {
        run: folder.join("run"),
        format: uopsd::export::Format::Merged,
        out: folder.join("out"),
        step: None,
        precision: uopsd::export::Precision::Auto,
        max_drift: 0.5,
        model: None,
        force: true,
    };
    let error = uopsd::export::export(&request, &|share| if share > 0.5 { anyhow::bail!("disk full") } else { Ok(()) });
    assert_eq!(format!("{:#}", error.unwrap_err()), "nothing was exported: disk full");
    assert!(files_in(folder) == before);
}
