//! `uopsd bench`.

use super::output::Output;
use super::{choose_device, open_engine, options};
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::{Arg, ArgAction, ArgMatches, Command, builder::ArgPredicate, builder::RangedU64ValueParser};
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;
use uopsd::bench::{Bench, Sampled, Shape, Timed, peaks::Peaks, profile::KernelTime, profile::Profile, replay};
use uopsd::core::settings::{Settings, SpeculativeTokens};
use uopsd::device::DeviceKind;
use uopsd::formats::source::Source;
use uopsd::kernel::Engine;
use uopsd::rollout::Request;

/// Enough target tokens to warm up the kernels for long batches.
const WARM_UP_TOKENS: usize = 72;

pub fn command() -> Command {
    let count = |name, least: u64, help| {
        Arg::new(name)
            .long(name)
            .value_name("N")
            .value_parser(RangedU64ValueParser::<usize>::new().range(least..=1 << 20))
            .help(help)
    };
    let command = Command::new("bench")
        .about("Time prefill, decode and the update; --model random:Qwen3-1.7B needs no download")
        .args([
            count("batch", 1, "Rollouts, which share one prompt unless they are replayed").default_value("8"),
            count("prompt-tokens", 2, "The prompt's length").default_value("64"),
            count("new-tokens", 1, "Tokens for each rollout and each target; a replayed one may have fewer")
                .default_value("64")
                .default_value_if("replay", ArgPredicate::IsPresent, "1024"),
            count("update-targets", 0, "Targets in the update; 0 leaves it out [default: one for every 8 rollouts]"),
            options::path(
                "replay",
                "FILE",
                "Completions to replay, with their lengths and the drafts that they accept",
            )
            .long("replay")
            .conflicts_with("prompt-tokens"),
            options::path("tokenizer", "FILE", "The tokenizer.json for --replay [default: the model's]")
                .long("tokenizer")
                .requires("replay"),
            Arg::new("profile").long("profile").action(ArgAction::SetTrue).help("Also time each shader"),
        ]);
    Settings::default()
        .add_flags(command, |key| ["model", "rank"].contains(&key) || options::DEVICE_KEYS.contains(&key))
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let mut settings = Settings::default().with_flags(matches)?;
    let [batch, prompt_tokens, new_tokens] =
        ["batch", "prompt-tokens", "new-tokens"].map(|name| *matches.get_one::<usize>(name).expect("it has a default"));
    let targets = matches.get_one("update-targets").copied().unwrap_or(batch.div_ceil(8));
    let source = Source::new(&settings.model)?;
    let config = source.config()?;
    let replayed = matches.get_one::<PathBuf>("replay").map(|file| {
        let tokenizer =
            matches.get_one::<PathBuf>("tokenizer").cloned().map_or_else(|| source.require("tokenizer.json"), Ok)?;
        replay::requests(file, &tokenizer, config.vocabulary, batch, new_tokens)
    });
    let replayed = replayed.transpose()?;
    let synthetic = Shape::of_one_prompt(batch, prompt_tokens, new_tokens, targets);
    let shape = replayed.as_ref().map_or(synthetic, |requests| Shape::of_requests(requests, targets));
    // What follows random tokens repeats itself, which would flatter the drafts.
    if replayed.is_none() && !Settings::given(matches).contains(&"speculative_tokens") {
        settings.speculative_tokens = SpeculativeTokens::UpTo(0);
    }
    let (prompt_tokens, new_tokens) = (shape.sampling.prompt_tokens, shape.sampling.new_tokens);
    let engine = open_engine(choose_device(&settings)?, &settings)?;
    let (gpu, is_profiled) = (engine.device().gpu.as_ref(), matches.get_flag("profile"));
    ensure!(gpu.is_some() || !is_profiled, "--profile times shaders, and the CPU runs none");
    let peaks = Peaks::measure(&engine)?;

    let mut bench = Bench::new(&engine, &config, || source.tensors(), settings.clone(), shape)?;
    let requests = replayed.unwrap_or_else(|| vec![bench.synthetic_request()]);
    let batch: usize = requests.iter().map(|request| request.rollouts).sum();
    bench.sample(&engine, &requests, 2)?;
    // A GPU must have tuned every shape before it is timed. A CPU would take too long over a second whole update.
    let is_slow = [DeviceKind::Cpu, DeviceKind::Software].contains(&engine.device().info.kind);
    let (targets, tokens) =
        if is_slow && new_tokens >= WARM_UP_TOKENS { (1, WARM_UP_TOKENS) } else { (shape.targets, new_tokens) };
    bench.update(&engine, targets, tokens)?;
    engine.device().release_unused()?;
    gpu.inspect(|gpu| gpu.reset_peak());
    let Sampled { prefill, decode, decode_bytes, counts } = bench.sample(&engine, &requests, new_tokens)?;
    let update = bench.update(&engine, shape.targets, new_tokens)?;
    let peak_bytes = gpu.map(|gpu| gpu.peak_bytes());

    let matmul_share = |timed: Timed| timed.flops / timed.seconds / peaks.matmul_flops_per_second;
    let (prefill_share, decode_share) = (matmul_share(prefill), matmul_share(decode));
    let update_share = update.map(matmul_share);
    let bandwidth_share = gpu.map(|_| decode_bytes / decode.seconds / peaks.bandwidth_bytes_per_second);
    let record = json!({
        "model": settings.model, "device": engine.device().info.to_string(),
        "batch": batch, "prompt_tokens": prompt_tokens, "new_tokens": new_tokens, "update_targets": shape.targets,
        "prefill_tokens_per_second": prefill.rate(), "decode_tokens_per_second": decode.rate(),
        "sampled_tokens": counts.drawn_tokens, "decode_steps": counts.decode_steps, "kv_cache": bench.plan.sampling.kv_cache,
        "update_tokens_per_second": update.map(|update| update.rate()),
        "step_seconds": prefill.seconds + decode.seconds + update.map_or(0.0, |update| update.seconds),
        "peak_device_bytes": peak_bytes, "planned_bytes": bench.plan.peak_bytes,
        "matmul_flops_per_second": peaks.matmul_flops_per_second, "bandwidth_bytes_per_second": peaks.bandwidth_bytes_per_second,
        "prefill_share_of_matmul": prefill_share, "decode_share_of_matmul": decode_share,
        "decode_share_of_bandwidth": bandwidth_share, "update_share_of_matmul": update_share,
    });
    let line = |name, timed: Timed, share: f64| {
        format!("{name:<8}{:>10.1} tokens/s  {:>3.0}% of the matmul peak", timed.rate(), 100.0 * share)
    };
    let of_bandwidth =
        bandwidth_share.map_or(String::new(), |share| format!(", {:.0}% of the bandwidth", 100.0 * share));
    let mut lines = vec![line("prefill", prefill, prefill_share), line("decode", decode, decode_share) + &of_bandwidth];
    let [accepted, rows] =
        [counts.drawn_tokens, counts.decode_rows].map(|count| count as f64 / counts.decode_steps as f64);
    lines.extend((rows > 1.0).then(|| format!("drafts  {accepted:.2} tokens a decode step, from {rows:.2} rows")));
    lines.extend(update.zip(update_share).map(|(update, share)| line("update", update, share)));
    lines.push(format!(
        "peaks   {:.0} GFLOP/s, {:.1} GB/s",
        peaks.matmul_flops_per_second / 1e9,
        peaks.bandwidth_bytes_per_second / 1e9
    ));
    lines.extend(peak_bytes.map(|bytes| {
        format!("memory  {} at most; the plan said {}", ByteSize(bytes), ByteSize(bench.plan.peak_bytes as u64))
    }));
    output.result(&record, lines.join("\n"));
    if is_profiled { profile(&engine, &mut bench, &requests, shape, peaks, output) } else { Ok(()) }
}

fn profile(
    engine: &Engine,
    bench: &mut Bench,
    requests: &[Request],
    shape: Shape,
    peaks: Peaks,
    output: Output,
) -> Result<()> {
    let profile = Arc::new(Profile::default());
    let observed = engine.observed(profile.clone());
    let report = |phase: &str, times: Vec<KernelTime>| {
        let total: f64 = times.iter().map(|time| time.seconds).sum();
        output.heading(format!("\n{phase:<82}dispatches        ms  share  of matmul  of bandwidth"));
        for time in times {
            let shares = [
                time.seconds / total,
                time.flops / time.seconds / peaks.matmul_flops_per_second,
                time.bytes / time.seconds / peaks.bandwidth_bytes_per_second,
            ];
            let [share, matmul, bandwidth] = shares.map(|share| 100.0 * share);
            let mut record = json!(time);
            record["phase"] = json!(phase);
            output.result(
                &record,
                format!(
                    "  {:<80}{:>10}{:>10.3}{share:>6.0}%{matmul:>10.0}%{bandwidth:>13.0}%",
                    time.kernel,
                    time.dispatches,
                    1e3 * time.seconds
                ),
            );
        }
    };
    bench.sample(&observed, requests, shape.sampling.new_tokens.div_ceil(2))?;
    report("prefill", profile.take_waited());
    report("one decode pass, halfway", profile.take_pass(engine)?);
    if bench.update(&observed, shape.targets, shape.sampling.new_tokens)?.is_some() {
        report("update", profile.take_waited());
    }
    Ok(())
}
