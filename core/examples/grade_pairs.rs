//! Grades a JSONL file of `{gold, answer, equal}`, and prints the disagreements and the time taken as JSON.
//!
//!     cargo run --release -p uopsd-core --example grade_pairs -- PAIRS.jsonl

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::hint::black_box;
use std::time::Instant;
use uopsd_core::answer::{AnswerKey, group};

#[derive(Deserialize, Serialize)]
struct Pair {
    gold: String,
    answer: String,
    equal: bool,
}

/// The least time of several runs, in seconds.
fn fastest<T>(work: impl Fn() -> T) -> f64 {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    (0..5).map(time).fold(f64::INFINITY, f64::min)
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("give a JSONL file of {gold, answer, equal}")?;
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let pairs: Vec<Pair> = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?;
    let grade = |pair: &Pair| AnswerKey::of(&pair.gold) == AnswerKey::of(&pair.answer);
    let answers = || pairs.iter().flat_map(|pair| [&pair.gold, &pair.answer]);
    let keys: Vec<AnswerKey> = answers().map(|answer| AnswerKey::of(answer)).collect();
    let report = serde_json::json!({
        "pairs": pairs.len(),
        "disagreements": pairs.iter().filter(|pair| grade(pair) != pair.equal).collect::<Vec<_>>(),
        "unparsed": answers().zip(&keys).filter(|(_, key)| !key.is_parsed()).map(|(text, _)| text).collect::<Vec<_>>(),
        "seconds": fastest(|| pairs.iter().map(grade).collect::<Vec<_>>()),
        "slowest_pair_seconds": pairs.iter().map(|pair| fastest(|| grade(pair))).fold(0.0, f64::max),
        "seconds_to_group_all": fastest(|| group(&keys)),
    });
    println!("{report:#}");
    Ok(())
}
