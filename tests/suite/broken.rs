//! Broken and hostile model files. Each gets one clear message from the real binary, under a cap on memory and time.

use crate::Suite;
use crate::fixtures::{copy_of_demo_model, demo_config, edit_json, edit_tensors, random_adapter};
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use uopsd::formats::peft;

const WEIGHTS: &str = "model.safetensors";
const TOO_MUCH: &str = "it takes more than";
const COMMANDS: [&str; 3] = [
    "sample --model . --adapter adapter --device cpu --prompt hi",
    "train --model . --adapter adapter --device cpu --problems problems.txt --steps 1 --max-new-tokens 4 --out run",
    "export adapter --model . --format gguf --out out",
];

enum Damage {
    Write(&'static str, Vec<u8>),
    Resize(&'static str, u64),
    Edit(&'static str, Value),
    /// Sets the value at a JSON pointer of `tokenizer.json`.
    Tokenizer(&'static str, Value),
    /// Names the shards in an index, after moving the weights to `a` and `b`.
    Shards(&'static [&'static str]),
    Other(fn(&Path)),
}

fn write(name: &'static str, content: impl Into<Vec<u8>>) -> Damage {
    Damage::Write(name, content.into())
}

fn template(text: impl Into<Vec<u8>>) -> Damage {
    write("chat_template.jinja", text)
}

fn config(changes: Value) -> Damage {
    Damage::Edit("config.json", changes)
}

/// Runs `body` a number of times, with `ns.x` starting as `start`, and prints the result.
fn repeated(start: &str, times: usize, body: &str) -> Damage {
    let set = format!("{{% set ns = namespace(x={start}) %}}");
    template(format!("{set}{{% for _ in range({times}) %}}{{% set ns.x = {body} %}}{{% endfor %}}{{{{ ns.x }}}}"))
}

fn cases() -> Vec<(&'static str, Damage, &'static str)> {
    use Damage::{Edit, Other, Resize, Shards, Tokenizer};
    let nested = format!("{{\"a\": {}", "[".repeat(100_000));
    vec![
        ("truncated_weights", Resize(WEIGHTS, 900_000), "cut short"),
        ("truncated_header", Resize(WEIGHTS, 100), "cut short"),
        ("empty_weights", Resize(WEIGHTS, 0), "cut short"),
        ("overlong_weights", Resize(WEIGHTS, 9_000_000), "its header describes"),
        ("web_page_as_weights", write(WEIGHTS, "<!doctype html>"), "no safetensors file"),
        ("lfs_pointer", write(WEIGHTS, "version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        ("broken_header", write(WEIGHTS, *b"\x02\0\0\0\0\0\0\0{]"), "broken header"),
        ("weights_that_are_no_numbers", Other(spoil_a_weight), "down_proj.weight holds values that are not numbers"),
        ("fewer_layers", config(json!({"num_hidden_layers": 3})), "model.layers.3."),
        ("other_width", config(json!({"intermediate_size": 385})), "but the config needs"),
        ("other_vocabulary", config(json!({"vocab_size": 449})), "the config needs [449, 128]"),
        ("missing_head", config(json!({"tie_word_embeddings": false})), "lm_head.weight is missing"),
        ("shard_above", Shards(&["../a"]), "outside the model's folder"),
        ("shard_at_the_root", Shards(&["/a"]), "outside the model's folder"),
        ("shard_missing", Shards(&["a", "c"]), "has no c"),
        ("shard_that_is_a_folder", Shards(&["adapter"]), "has no adapter"),
        ("shards_that_overlap", Shards(&["a", "b"]), "a second time"),
        ("config_cut_short", write("config.json", "{"), "config.json is not valid JSON"),
        ("config_that_is_a_list", write("config.json", "[]"), "not a JSON object"),
        ("config_nested_deeply", write("config.json", nested.clone()), "recursion limit"),
        ("huge_config", Resize("config.json", 5 << 20), "larger than the limit"),
        ("huge_size_in_config", config(json!({"hidden_size": 1u64 << 60})), "`hidden_size`"),
        ("end_token_out_of_range", Edit("generation_config.json", json!({"eos_token_id": 999})), "end token 999"),
        ("tokenizer_cut_short", Resize("tokenizer.json", 5000), "tokenizer.json"),
        ("tokenizer_that_is_a_list", write("tokenizer.json", "[]"), "tokenizer.json"),
        ("tokenizer_nested_deeply", write("tokenizer.json", nested), "recursion limit"),
        ("huge_tokenizer", Resize("tokenizer.json", 65 << 20), "larger than the limit"),
        ("huge_token_id", Tokenizer("/model/vocab/a", json!(4_000_000_000u32)), "but the model has 448"),
        ("merge_of_unknown_tokens", Tokenizer("/model/merges/0", json!(["no", "such"])), "tokenizer.json"),
        ("template_syntax", template("{% for"), "chat template"),
        ("template_without_the_message", template("hello"), "leaves out the user's message"),
        ("template_that_raises", template("{{ raise_exception('no users') }}"), "no users"),
        ("huge_template", template("a".repeat(65 << 10)), "longer than the limit"),
        ("template_that_loops", repeated("0", 99_999, "0"), "fuel"),
        ("template_that_recurses", template("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "recursion"),
        ("template_that_doubles", repeated("'ab'", 60, "ns.x ~ ns.x"), "fuel"),
        ("template_that_is_slow", repeated("0", 60, "[ns.x, ns.x]"), TOO_MUCH),
        ("template_that_asks_for_memory", template("{{ '{:9999999999}'.format('a') }}"), TOO_MUCH),
        ("template_with_a_cycle", repeated("0", 1, "ns"), TOO_MUCH),
        ("template_that_prints_much", template("{{ 'a' * 99999 }}"), "adds more than"),
        (
            "template_with_deep_values",
            repeated("0", 140, &format!("{}ns.x{}", "[".repeat(70), "]".repeat(70))),
            "template",
        ),
        ("template_with_a_long_chain", template(format!("{{{{ {}1 }}}}", "-".repeat(60_000))), "template"),
        ("truncated_adapter", Resize("adapter/adapter_model.safetensors", 20_000), "cut short"),
        ("adapter_of_another_rank", Edit("adapter/adapter_config.json", json!({"r": 1024})), "shape"),
    ]
}

pub fn register(suite: &mut Suite) {
    for (name, damage, cause) in cases() {
        suite.add(format!("broken::{name}"), &[], move || {
            let model = copy_of_demo_model();
            let (folder, config) = (model.path(), demo_config());
            fs::create_dir(folder.join("adapter")).unwrap();
            peft::save(&folder.join("adapter"), &config, &random_adapter(&config, 4, 6.0), "base").unwrap();
            damage.apply(folder);
            fs::write(folder.join("problems.txt"), "1 + 1?").unwrap();
            for line in COMMANDS {
                let output = capped().args(line.split(' ')).current_dir(folder).output().unwrap();
                let stderr = String::from_utf8_lossy(&output.stderr);
                let messages: Vec<&str> = stderr.lines().skip_while(|line| !line.starts_with("error: ")).collect();
                let is_clear = matches!(messages[..], [only] if only.contains(cause)) && !stderr.contains("panicked");
                assert!(output.status.code() == Some(1) && is_clear, "{line}: {}: {stderr}", output.status);
            }
            let mut names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
            assert!(!names.any(|name| name.to_string_lossy().contains("out")));
        });
    }
}

/// `uopsd`, on Linux with 1 GiB of memory and 30 seconds of processor time.
fn capped() -> Command {
    let uopsd = env!("CARGO_BIN_EXE_uopsd");
    let mut command = Command::new(if cfg!(target_os = "linux") { "sh" } else { uopsd });
    if cfg!(target_os = "linux") {
        command.args(["-c", r#"ulimit -d 1048576 && ulimit -t 30 && exec "$0" "$@""#, uopsd]);
    }
    command.env("RUST_BACKTRACE", "1");
    command
}

fn spoil_a_weight(folder: &Path) {
    edit_tensors(&folder.join(WEIGHTS), |tensors| {
        tensors.iter_mut().find(|tensor| tensor.0.contains("down_proj")).unwrap().3[100..102].fill(0xff);
    });
}

impl Damage {
    fn apply(self, folder: &Path) {
        match self {
            Self::Write(name, content) => fs::write(folder.join(name), content).unwrap(),
            Self::Resize(name, size) => {
                fs::File::options().write(true).open(folder.join(name)).unwrap().set_len(size).unwrap()
            }
            Self::Edit(name, changes) => edit_json(&folder.join(name), changes),
            Self::Tokenizer(pointer, value) => {
                let path = folder.join("tokenizer.json");
                let mut json: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
                *json.pointer_mut(pointer).unwrap() = value;
                fs::write(path, json.to_string()).unwrap();
            }
            Self::Shards(names) => {
                fs::copy(folder.join(WEIGHTS), folder.join("a")).unwrap();
                fs::rename(folder.join(WEIGHTS), folder.join("b")).unwrap();
                let map: Value = names.iter().map(|&name| (name, name)).collect();
                fs::write(folder.join("model.safetensors.index.json"), json!({"weight_map": map}).to_string()).unwrap();
            }
            Self::Other(damage) => damage(folder),
        }
    }
}
