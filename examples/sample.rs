//! Completes one message four times:  cargo run --release --example sample -- MODEL "What is 17 × 23?"

use anyhow::Context;
use uopsd::Settings;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (model, message) = arguments.next().zip(arguments.next()).context("give a model and a message")?;
    let settings = Settings { model, rollouts: 4, max_new_tokens: 256, ..Settings::default() };
    for sample in uopsd::sample(&settings, &message)? {
        println!("{:8.2}  {}", sample.logprobs.iter().sum::<f32>(), sample.text);
    }
    Ok(())
}
