//! How far int8 moves a model: the mean KL to int8 weights, and to an int8 KV cache, over the model's own samples.
//!
//!     cargo run --release --example int8_divergence -- MODEL PROBLEMS.jsonl [DEVICE]

use anyhow::{Context as _, Result};
use burn::tensor::{Tensor, activation::log_softmax};
use uopsd::chat::Chat;
use uopsd::core::problems;
use uopsd::core::random::{self, Purpose};
use uopsd::core::settings::{KvCacheChoice, Settings, SpeculativeTokens, WeightFormat};
use uopsd::device::{self, Device, Table, host_tensor};
use uopsd::formats::source::Source;
use uopsd::kernel::{Engine, EngineOptions};
use uopsd::model::decoder::{Decoder, Pass};
use uopsd::ops::paged_attention::{BlockTable, Context, Contexts};
use uopsd::ops::{cache::CacheFormat, heads::PAGE};
use uopsd::plan::{Plan, SamplingLoad, Workload};
use uopsd::rollout::{Request, Sampler, Sampling, TokenSource};

const PROBLEMS: usize = 16;
const NEW_TOKENS: usize = 96;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (model, file) = arguments.next().zip(arguments.next()).context("give a model and a file of problems")?;
    let choice = arguments.next().as_deref().unwrap_or("auto").parse().map_err(anyhow::Error::msg)?;
    let settings = Settings {
        kv_cache: KvCacheChoice::F16,
        speculative_tokens: SpeculativeTokens::UpTo(0),
        ..Settings::default()
    };
    let engine = &Engine::new(Device::open(device::choose(choice)?)?, EngineOptions::of(&settings));
    let (device, source) = (engine.device(), Source::new(&model)?);
    let config = source.config()?;
    let chat = Chat::load(&source, &config)?;

    let mut requests = Vec::new();
    for (index, problem) in
        problems::read(file.as_ref(), &Default::default())?.problems.iter().take(PROBLEMS).enumerate()
    {
        let prompt = chat.prompt(&problem.problem, false)?.tokens;
        let source = TokenSource::Sampled(random::key(0, Purpose::Rollouts, 0, index));
        requests.push(Request { prompt, rollouts: 1, max_new_tokens: NEW_TOKENS, source });
    }
    let prompt_tokens = requests.iter().map(|request| request.prompt.len()).max().unwrap_or(1);
    let sampling = SamplingLoad { prompts: PROBLEMS, rollouts: 1, prompt_tokens, new_tokens: NEW_TOKENS };
    let plan = Plan::new(&config, &Workload::of_sampling(&settings, 0, sampling), &device.info, None)?;
    let load = |format| Decoder::load(device, &config, &source.tensors()?, format, plan.positions);
    let (bf16, int8) = (load(WeightFormat::Bf16)?, load(WeightFormat::Int8)?);

    let sampler = Sampler {
        engine,
        decoder: &bf16,
        lora: None,
        plan: plan.sampling,
        sampling: Sampling::of(&settings, 1.0),
        speculative_tokens: settings.speculative_tokens,
        vocabulary: chat.vocabulary,
        stop_tokens: &chat.stop_tokens,
    };
    let mut narrowed =
        [("weights", &int8, CacheFormat::F16), ("KV cache", &bf16, CacheFormat::Int8)].map(|one| (one, 0.0, 0));
    let mut positions = 0;
    for (request, completion) in requests.iter().zip(sampler.sample(&requests, |_| Ok(()))?.concat()) {
        let tokens = [&request.prompt[..], &completion.tokens[..completion.tokens.len() - 1]].concat();
        let scored = |decoder, format| {
            anyhow::Ok(log_probabilities(engine, decoder, format, &tokens)?.slice(request.prompt.len() - 1..))
        };
        let log_p = scored(&bf16, CacheFormat::F16)?;
        for ((_, decoder, format), divergence, agreeing) in &mut narrowed {
            let log_q = scored(decoder, *format)?;
            *agreeing += log_p.clone().argmax(1).equal(log_q.clone().argmax(1)).int().sum().into_scalar::<i64>();
            *divergence += (log_p.clone().exp() * (log_p.clone() - log_q)).sum().into_scalar::<f64>();
        }
        positions += completion.tokens.len();
        device.release_unused()?;
    }
    for ((name, ..), divergence, agreeing) in narrowed {
        let [divergence, agreeing] = [divergence, 100.0 * agreeing as f64].map(|total| total / positions as f64);
        println!(
            "int8 {name}: mean KL {divergence:.5} nats over {positions} tokens; the same likeliest token at {agreeing:.1}%"
        );
    }
    Ok(())
}

/// After each of `tokens`, through a KV cache of `format`.
fn log_probabilities(engine: &Engine, decoder: &Decoder, format: CacheFormat, tokens: &[u32]) -> Result<Tensor<2>> {
    let (device, rows, pages) = (engine.device(), tokens.len(), tokens.len().div_ceil(PAGE));
    let context =
        Context { table: BlockTable { pages: (0..pages as u32).collect(), shared_tokens: 0 }, tokens: 0..rows };
    let positions = Table::new(device, context.positions().collect());
    let mut contexts = Contexts::new(device, decoder.config.heads, rows, 1, rows);
    contexts.set(device, vec![context]);
    let tokens = Table::new(device, tokens.iter().map(|&token| token as i32).collect());
    let pass = Pass { engine, decoder, lora: None, positions: &positions };
    let logits = decoder
        .logits(engine, &pass.cached_hidden(&tokens, &mut decoder.new_cache(device, format, pages), &contexts)?)?;
    Ok(log_softmax(host_tensor(device.read(&logits)?, logits.dims()).narrow(1, 0, decoder.config.vocabulary), 1))
}
