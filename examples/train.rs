//! Trains the demo's model with an answer extractor of its own:  cargo run --release --example train -- runs/example

use anyhow::Context;
use uopsd::{Event, Settings, Training};

/// What follows the last equals sign, up to its full stop.
fn last_result(text: &str, finished: bool) -> Option<String> {
    let (_, result) = text.rsplit_once('=').filter(|_| finished)?;
    Some(result.split_once('.')?.0.trim().to_owned())
}

fn main() -> anyhow::Result<()> {
    let out = std::env::args().nth(1).context("give a new folder for the run")?;
    let settings = Settings {
        model: "assets/demo/model".into(),
        problems: Some("assets/demo/train.jsonl".into()),
        holdout: 100,
        ..Settings::demo()
    };
    let run = Training::new(settings).with_extractor(last_result).run(out.as_ref(), |event| {
        if let Event::Step(step) = event {
            println!("step {}: trained on {} problems", step.step, step.outcomes.trained);
        }
    })?;
    for eval in run.evals()? {
        println!("step {}: {:.1}% right", eval.step, eval.accuracy.avg);
    }
    Ok(())
}
