//! `uopsd sample`.

use super::output::{BARS, Output};
use super::{choose_device, open_engine};
use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, Command};
use indicatif::ProgressBar;
use serde_json::json;
use uopsd::core::random::{self, Purpose};
use uopsd::core::settings::Settings;
use uopsd::model::plan::{Plan, SamplingLoad, Workload};
use uopsd::model::{chat::Chat, decoder::Decoder, lora::Lora, peft, source::Source};
use uopsd::sample::{Request, Sampler, Sampling};

const USED: [&str; 13] = [
    "model",
    "adapter",
    "student_thinking",
    "device",
    "weights",
    "memory",
    "kernels",
    "rollouts",
    "temperature",
    "top_p",
    "top_k",
    "max_new_tokens",
    "seed",
];

fn defaults() -> Settings {
    Settings { rollouts: 1, ..Settings::default() }
}

pub fn command() -> Command {
    let command =
        Command::new("sample").about("Complete one prompt, with or without an adapter").args([Arg::new("prompt")
            .long("prompt")
            .value_name("TEXT")
            .required(true)
            .allow_hyphen_values(true)
            .help("Sent as one user message")]);
    defaults().add_flags(command, |key| USED.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let settings = defaults().with_flags(matches)?;
    let (info, source) = (choose_device(&settings)?, Source::new(&settings.model)?);
    let config = source.config()?;
    let adapter = settings.adapter.as_ref().map(|folder| peft::load(folder, &config)).transpose()?;
    let chat = Chat::load(&source, &config)?;
    let prompt =
        chat.prompt(matches.get_one::<String>("prompt").expect("it is required"), settings.student_thinking)?.tokens;
    ensure!(
        prompt.len() < config.context,
        "the prompt's {} tokens do not fit the model's context of {}",
        prompt.len(),
        config.context
    );

    let (rollouts, max_new_tokens) = (settings.rollouts, settings.max_new_tokens.min(config.context - prompt.len()));
    let load = SamplingLoad { prompts: 1, rollouts, prompt_tokens: prompt.len(), new_tokens: max_new_tokens };
    let rank = adapter.as_ref().map_or(0, |adapter| adapter.rank);
    let plan = Plan::new(
        &config,
        &Workload { format: settings.weights, rank, sampling: load, evaluation: None, update: None },
        &info,
        settings.memory,
    )?;
    let engine = open_engine(info, &settings)?;
    let decoder = Decoder::of(&source, engine.device(), settings.weights, plan.positions)?;
    let lora = adapter.map(|adapter| Lora::upload(engine.device(), &config, &adapter));

    let sampler = Sampler {
        engine: &engine,
        decoder: &decoder,
        lora: lora.as_ref(),
        plan: plan.sampling,
        sampling: Sampling::of(&settings, settings.temperature),
        vocabulary: chat.vocabulary,
        stop_tokens: &chat.stop_tokens,
    };
    let request = Request {
        prompt: prompt.clone(),
        rollouts,
        max_new_tokens,
        key: random::key(settings.seed, Purpose::Rollouts, 0, 0),
    };
    let spinner = BARS.add(ProgressBar::new_spinner());
    let completions = sampler.sample(&[request], |progress| {
        spinner.set_message(format!("{} tokens", progress.tokens));
        Ok(())
    });
    spinner.finish_and_clear();
    for (number, completion) in (1..).zip(completions?.concat()) {
        if rollouts > 1 {
            output.heading(format!("--- {number} of {rollouts} ---"));
        }
        let text = chat.text(&completion.tokens)?;
        let record = json!({
            "tokens": completion.tokens, "logprobs": completion.logprobs, "text": text, "prompt_tokens": prompt, "finished": completion.finished,
        });
        output.result(&record, text);
    }
    Ok(())
}
