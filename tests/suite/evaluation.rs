//! `eval`, `vote`, `problems` and `compare`.

use crate::fixtures::{DEMO_MODEL, DEMO_PROBLEMS, fails_naming, json_lines, read_lines, succeeds, train, uopsd};
use crate::{Suite, register};
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use uopsd::core::run::{Round, RunFolder, RunKind};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]):
        eval_pairs_an_adapter_with_its_base_over_several_files,
        eval_continues_from_the_problems_it_has_done,
        held_out_problems_are_never_trained_on_and_overlap_is_reported,
        ready_completions_are_voted_on_and_open_as_a_run,
        problems_shows_what_was_read,
        compare_lists_what_differs_and_keeps_names_text,
    );
}

/// Two files of 6 and 4 of the demo's problems.
fn write_sets(folder: &Path) {
    let lines: Vec<String> = read_lines(DEMO_PROBLEMS).iter().map(|row| format!("{row}\n")).collect();
    fs::write(folder.join("a.jsonl"), lines[..6].concat()).unwrap();
    fs::write(folder.join("b.jsonl"), lines[6..10].concat()).unwrap();
}

fn eval(folder: &Path, flags: &str) -> Command {
    let mut command =
        uopsd(folder, &format!("eval --device cpu --student-prompt {{problem}} --max-new-tokens 64 {flags}"));
    command.args(["--model", DEMO_MODEL]);
    command
}

fn eval_pairs_an_adapter_with_its_base_over_several_files() {
    let folder = tempfile::tempdir().unwrap();
    write_sets(folder.path());
    succeeds(&mut train(folder.path(), "--out run --eval-problems a.jsonl"));
    let flags = "--adapter run/checkpoints/step-000002 --problems a.jsonl --problems b.jsonl --samples 4,2";
    let records = json_lines(&succeeds(&mut eval(folder.path(), &format!("{flags} --json"))).0);
    let field = |name: &str| Vec::from_iter(records.iter().map(|record| record[name].as_f64().unwrap()));
    assert_eq!((field("step"), field("samples")), (vec![0., 0., 0., 1., 1., 1.], vec![4., 2., 0., 4., 2., 0.]));
    let avg = field("avg");
    assert!(records[2]["file"] == "mean" && (avg[2] - (avg[0] + avg[1]) / 2.0).abs() < 1e-9);
    for (at, record) in records.iter().enumerate() {
        let [low, high] = [0, 1].map(|end| record["intervals"]["avg"][end].as_f64().unwrap());
        assert!(low <= avg[at] && avg[at] <= high && high - low > 10.0);
        let change = record["change"]["avg"]["value"].as_f64();
        assert!(if at < 3 { change.is_none() } else { (change.unwrap() - (avg[at] - avg[at - 3])).abs() < 1e-9 });
    }

    let during_training = read_lines(folder.path().join("run/evals.jsonl"));
    assert!(during_training[0]["avg"] == avg[0] && during_training[1]["avg"] == avg[3]);
    assert_eq!(json_lines(&succeeds(&mut uopsd(folder.path(), "eval run --json")).0)[1]["avg"], avg[3]);
    let (text, _) = succeeds(&mut eval(folder.path(), flags));
    assert!(text.lines().filter(|line| line.trim_start().starts_with("change")).count() == 3, "{text}");
    fails_naming(&mut uopsd(folder.path(), "eval run --step 1"), "it has 0, 2");
    fails_naming(&mut eval(folder.path(), ""), "--problems");
}

fn eval_continues_from_the_problems_it_has_done() {
    let folder = tempfile::tempdir().unwrap();
    let (run, name) = (folder.path().join("run"), "eval-votes/step-000000-1.jsonl");
    write_sets(folder.path());
    succeeds(&mut eval(folder.path(), "--problems a.jsonl --out run"));
    // As after a kill: two problems done, and a third half written. The marked text shows what was not sampled again.
    let mut votes = read_lines(run.join(name));
    votes[4]["rollouts"][0]["text"] = "kept".into();
    fs::create_dir_all(run.join("pending/eval-votes")).unwrap();
    fs::write(run.join("pending").join(name), format!("{}\n{}\n{{\"id\": \"3", votes[4], votes[1])).unwrap();
    [name, "evals.jsonl"].iter().for_each(|name| fs::remove_file(run.join(name)).unwrap());

    succeeds(&mut eval(folder.path(), "--problems a.jsonl --out run"));
    let texts = |votes: &[Value]| Vec::from_iter(votes.iter().map(|vote| vote["rollouts"][0]["text"].clone()));
    assert_eq!(texts(&read_lines(run.join(name))), texts(&votes));
    assert!(read_lines(run.join("evals.jsonl")).len() == 1 && !run.join("pending").join(name).exists());

    fails_naming(&mut eval(folder.path(), "--problems a.jsonl --seed 1 --out run"), "already exists");
    fs::copy(folder.path().join("b.jsonl"), folder.path().join("a.jsonl")).unwrap();
    fails_naming(&mut eval(folder.path(), "--problems a.jsonl --out run"), "a.jsonl has changed");
}

fn held_out_problems_are_never_trained_on_and_overlap_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    write_sets(folder.path());
    let flags = "--problems a.jsonl --holdout 2 --eval-problems a.jsonl --eval-problems b.jsonl --steps 1 --out run";
    let (_, stderr) = succeeds(&mut train(folder.path(), flags));
    assert!(stderr.contains("4 of the 6 problems of") && stderr.matches("also training").count() == 1, "{stderr}");
    let run = RunFolder::open(&folder.path().join("run")).unwrap();
    let [trained, held] = [None, Some(3)].map(|eval_file| run.votes(Round { step: 1, eval_file }).unwrap());
    assert!(held.len() == 2 && held.iter().all(|one| trained.iter().all(|other| other.problem != one.problem)));
}

fn ready_completions_are_voted_on_and_open_as_a_run() {
    let folder = tempfile::tempdir().unwrap();
    let rows = [
        json!({"problem": "Half?", "answer": "1/2", "completions": ["\\boxed{0.5}", "So it is \\boxed{\\frac12}", "\\boxed{2}", "?"]}),
        json!({"problem": "Name it. End with a line of the form Answer: $Answer", "completions": ["Answer: 7", "Answer: 7"]}),
    ];
    fs::write(folder.path().join("made.jsonl"), rows.map(|row| format!("{row}\n")).concat()).unwrap();
    let votes = json_lines(&succeeds(&mut uopsd(folder.path(), "vote made.jsonl --json --out run")).0);
    let of_first = ["outcome", "reference", "targets", "majority_correct"].map(|name| votes[0][name].clone());
    assert_eq!(of_first, [json!("trained"), json!(1), json!([2]), json!(true)]);
    assert!(votes[1]["outcome"] == "unanimous" && votes[1]["majority"] == "7");

    let run = RunFolder::open(&folder.path().join("run")).unwrap();
    assert!(run.kind() == RunKind::Vote && run.settings().is_ok() && run.evals().unwrap()[0].accuracy.avg == 50.0);
    assert_eq!(read_lines(&run.rounds()[0].path), votes);
    let (text, _) = succeeds(&mut uopsd(folder.path(), "vote made.jsonl --threshold 0.6"));
    assert!(text.contains("2+1 of 4") && text.contains("1 no majority"), "{text}");
    fails_naming(&mut uopsd(folder.path(), "resume run"), "nothing to resume");
}

fn problems_shows_what_was_read() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("odd.csv"), "setting,ask,key\nAda has 2.,How many?\u{1b}[2J,2\n").unwrap();
    fails_naming(&mut uopsd(folder.path(), "problems odd.csv"), "ask");
    let line = "problems odd.csv --problem-column setting --problem-column ask --answer-column key";
    let row = json_lines(&succeeds(uopsd(folder.path(), line).arg("--json")).0).remove(0);
    assert!(row["id"] == "1" && row["gold"] == "2" && row["problem"].as_str().unwrap().starts_with("Ada has 2."));
    let (text, _) = succeeds(&mut uopsd(folder.path(), line));
    assert!(
        text.contains("from `setting` and `ask`") && text.contains("How many?") && !text.contains('\u{1b}'),
        "{text}"
    );
    assert!(succeeds(&mut uopsd(folder.path(), "problems")).0.contains("gsm8k-train"));
}

fn compare_lists_what_differs_and_keeps_names_text() {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut train(folder.path(), "--steps 1 --holdout 4 --out a"));
    succeeds(&mut train(folder.path(), "--steps 1 --holdout 4 --method ttrl --seed 1 --out =b"));
    let compare = |flags| succeeds(&mut uopsd(folder.path(), &format!("compare a =b {flags}"))).0;
    let (rows, last) = (json_lines(&compare("--json")), read_lines(folder.path().join("=b/evals.jsonl")).remove(1));
    assert!(
        rows[1]["method"] == "ttrl" && rows[1]["settings"] == "seed=1" && rows[1]["avg"] == last["avg"],
        "{rows:?}"
    );
    assert_eq!(rows[1]["change_low"], last["change"]["avg"]["interval"][0]);
    assert!(compare("--csv").lines().nth(2).unwrap().starts_with("'=b,") && compare("").lines().count() == 3);
    fails_naming(&mut uopsd(folder.path(), "compare a ."), "not a run folder");
}
