//! Forced answers and adaptive rollouts in whole runs, and the benchmark's replay.

use crate::fixtures::{DEMO_MODEL, DEMO_PROBLEMS, json_lines, read_lines, succeeds, train, uopsd};
use crate::{Suite, register};
use std::path::Path;
use uopsd::core::run::{Round, RunFolder};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]): an_answerless_rollout_votes_and_only_its_own_tokens_are_trained, groups_that_agree_stay_small, the_benchmark_replays_completions);
}

fn trained(folder: &Path, name: &str, flags: &str) -> RunFolder {
    succeeds(&mut train(folder, &format!("{flags} --out {name}")));
    RunFolder::open(&folder.join(name)).unwrap()
}

fn an_answerless_rollout_votes_and_only_its_own_tokens_are_trained() {
    let folder = tempfile::tempdir().unwrap();
    let unlabelled = read_lines(DEMO_PROBLEMS)
        .into_iter()
        .map(|row| format!("{}\n", serde_json::json!({"problem": row["problem"]})));
    std::fs::write(folder.path().join("unlabelled.jsonl"), String::from_iter(unlabelled)).unwrap();
    // The demo's model does not know the cue, but one of the labels is always the likeliest.
    let labels = Vec::from_iter((40..60).map(|label| label.to_string())).join(",");
    let flags = format!("--problems unlabelled.jsonl --labels {labels} --steps 1 --max-new-tokens 20 --threshold 0");
    let [plain, forced] =
        ["false", "true"].map(|on| trained(folder.path(), on, &format!("{flags} --force-answers {on}")));
    let [before, after] = [&plain, &forced].map(|run| run.votes(Round::training(1)).unwrap());
    for (before, after) in
        before.iter().zip(&after).flat_map(|(before, after)| before.rollouts.iter().zip(&after.rollouts))
    {
        assert_eq!((&before.tokens, &before.text), (&after.tokens, &after.text));
        assert_eq!(after.forced, before.answer.is_none() && after.answer.is_some());
        assert!(!after.forced || after.closing.contains(after.answer.as_ref().unwrap()));
    }
    let targets =
        Vec::from_iter(after.iter().flat_map(|vote| vote.targets.iter().map(|&target| &vote.rollouts[target])));
    let [before, after] = [plain, forced].map(|run| run.metrics().unwrap().remove(0));
    assert!(before.rollouts.forced == 0.0 && after.rollouts.forced > 50.0, "{after:?}");
    assert!(targets.iter().any(|target| target.forced));
    assert_eq!(after.trained_tokens, targets.iter().map(|target| target.tokens.len()).sum::<usize>());
}

fn groups_that_agree_stay_small() {
    let folder = tempfile::tempdir().unwrap();
    let flags = "--steps 2 --problems-per-step 32 --temperature 0.8 --lr 0 --holdout 4 --eval-samples 6";
    let [full, adaptive] =
        ["false", "true"].map(|on| trained(folder.path(), on, &format!("{flags} --adaptive-rollouts {on}")));
    let sizes = |round| Vec::from_iter(adaptive.votes(round).unwrap().iter().map(|vote| vote.rollouts.len()));
    assert_eq!((sizes(Round::training(1)), sizes(Round { step: 2, eval_file: Some(1) })), (vec![8; 32], vec![6; 4]));
    assert!([4, 8].iter().all(|size| sizes(Round::training(2)).contains(size)));
    let [full, adaptive] = [full, adaptive].map(|run| run.votes(Round::training(2)).unwrap());
    for (full, adaptive) in full.iter().zip(&adaptive) {
        let first_agree = full.rollouts[..4].iter().all(|rollout| rollout.group == Some(0));
        let expected = full.rollouts.iter().take(if first_agree { 4 } else { 8 });
        assert!(adaptive.rollouts.iter().map(|rollout| &rollout.tokens).eq(expected.map(|rollout| &rollout.tokens)));
    }
}

fn the_benchmark_replays_completions() {
    let folder = tempfile::tempdir().unwrap();
    let row =
        serde_json::json!({"problem": "How many now?", "completions": ["1+2=3. ".repeat(8), "1+2=3. 4".to_owned()]});
    std::fs::write(folder.path().join("completions.jsonl"), row.to_string()).unwrap();
    let line = "bench --json --device cpu --replay completions.jsonl --update-targets 0 --speculative-tokens 7 --model";
    let report = json_lines(&succeeds(uopsd(folder.path(), line).arg(DEMO_MODEL)).0).remove(0);
    let [tokens, steps, longest] =
        ["sampled_tokens", "decode_steps", "new_tokens"].map(|key| report[key].as_u64().unwrap());
    assert!(report["batch"] == 2 && longest < tokens && tokens < 2 * longest && 2 * steps < tokens, "{report}");
}
