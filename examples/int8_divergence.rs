//! How far int8 weights move a model: the mean KL from bf16 to int8 over the bf16 model's own samples.
//!
//!     cargo run --release --example int8_divergence -- MODEL PROBLEMS.jsonl [DEVICE]

use anyhow::{Context, Result};
use burn::tensor::activation::log_softmax;
use uopsd::chat::Chat;
use uopsd::core::problems;
use uopsd::core::random::{self, Purpose};
use uopsd::core::settings::{Settings, WeightFormat};
use uopsd::device::{self, Device, Table, host_tensor};
use uopsd::formats::source::Source;
use uopsd::kernel::{Engine, EngineOptions};
use uopsd::model::decoder::{Attend, Decoder, Pass};
use uopsd::ops::heads::Place;
use uopsd::plan::{Plan, SamplingLoad, Workload};
use uopsd::sample::{Request, Sampler, Sampling};

const PROBLEMS: usize = 16;
const NEW_TOKENS: usize = 96;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (model, file) = arguments.next().zip(arguments.next()).context("give a model and a file of problems")?;
    let choice = arguments.next().as_deref().unwrap_or("auto").parse().map_err(anyhow::Error::msg)?;
    let options = EngineOptions::of(&Default::default());
    let engine = &Engine::new(Device::open(device::choose(choice)?)?, options);
    let (device, source) = (engine.device(), Source::new(&model)?);
    let config = source.config()?;
    let chat = Chat::load(&source, &config)?;

    let mut requests = Vec::new();
    for (index, problem) in
        problems::read(file.as_ref(), &Default::default())?.problems.iter().take(PROBLEMS).enumerate()
    {
        let (prompt, key) = (chat.prompt(&problem.problem, false)?.tokens, random::key(0, Purpose::Rollouts, 0, index));
        requests.push(Request { prompt, rollouts: 1, max_new_tokens: NEW_TOKENS, key });
    }
    let prompt_tokens = requests.iter().map(|request| request.prompt.len()).max().unwrap_or(1);
    let sampling = SamplingLoad { prompts: PROBLEMS, rollouts: 1, prompt_tokens, new_tokens: NEW_TOKENS };
    let workload = Workload { format: WeightFormat::Bf16, rank: 0, sampling, evaluation: None, update: None };
    let plan = Plan::new(&config, &workload, &device.info, None)?;
    let load = |format| Decoder::load(device, &config, &source.checkpoint()?, format, plan.positions);
    let (bf16, int8) = (load(WeightFormat::Bf16)?, load(WeightFormat::Int8)?);

    let sampler = Sampler {
        engine,
        decoder: &bf16,
        lora: None,
        plan: plan.sampling,
        sampling: Sampling::of(&Settings::default(), 1.0),
        vocabulary: chat.vocabulary,
        stop_tokens: &chat.stop_tokens,
    };
    let (mut divergence, mut agreeing, mut positions) = (0.0, 0, 0);
    for (request, completion) in requests.iter().zip(sampler.sample(&requests, |_| Ok(()))?.concat()) {
        let ids: Vec<i32> = request.prompt.iter().chain(&completion.tokens).map(|&token| token as i32).collect();
        let (places, tokens) = (Table::new(device, Place::packed([ids.len()])), Table::new(device, ids));
        let log_probabilities = |decoder| -> Result<_> {
            let hidden = Pass { engine, decoder, lora: None, places: &places }.hidden(&tokens, Attend::Within)?;
            let logits = decoder.logits(engine, &hidden)?;
            let scoring = host_tensor(device.read(&logits)?, logits.dims()).narrow(
                0,
                request.prompt.len() - 1,
                completion.tokens.len(),
            );
            Ok(log_softmax(scoring.narrow(1, 0, config.vocabulary), 1))
        };
        let (log_p, log_q) = (log_probabilities(&bf16)?, log_probabilities(&int8)?);
        agreeing += log_p.clone().argmax(1).equal(log_q.clone().argmax(1)).int().sum().into_scalar::<i64>();
        divergence += (log_p.clone().exp() * (log_p - log_q)).sum().into_scalar::<f64>();
        positions += completion.tokens.len();
        device.release_unused()?;
    }
    let mean = |total: f64| total / positions as f64;
    println!(
        "mean KL {:.5} nats over {positions} tokens; the same likeliest token at {:.1}%",
        mean(divergence),
        100.0 * mean(agreeing as f64)
    );
    Ok(())
}
