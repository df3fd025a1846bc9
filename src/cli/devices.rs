//! `uopsd devices`.

use super::output::Output;
use super::{choose_device, open_engine};
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::json;
use uopsd::core::device_choice::Api;
use uopsd::core::reports::DeviceReport;
use uopsd::core::settings::{Settings, WeightFormat};
use uopsd::device::{self, DeviceInfo};
use uopsd::kernel::Size;
use uopsd::model::config::{ModelConfig, QWEN3_SIZES};
use uopsd::{experiment::plan_for, ops};

pub fn command() -> Command {
    let check = Arg::new("check")
        .long("check")
        .action(ArgAction::SetTrue)
        .help("Compare every shader variant with its plain form");
    Settings::default()
        .add_flags(Command::new("devices").about("List the devices that can be trained on").arg(check), |key| {
            key == "device"
        })
}

pub fn run(matches: &ArgMatches, output: Output) -> Result<()> {
    let settings = Settings::default().with_flags(matches)?;
    let all =
        if settings.device == Default::default() { device::list() } else { vec![device::choose(settings.device)?] };
    let best = all
        .iter()
        .min_by_key(|info| info.kind)
        .map(DeviceInfo::choice)
        .filter(|_| settings.device == Default::default());
    for info in &all {
        describe(info, best == Some(info.choice()), output);
    }
    if !matches.get_flag("check") {
        return Ok(());
    }
    let gpus: Vec<&DeviceInfo> = all.iter().filter(|info| info.features.is_some()).collect();
    ensure!(!gpus.is_empty(), "there is no GPU to check");
    output.heading(format!(
        "\nuopsd {} on {} {}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::OS,
        std::env::consts::ARCH
    ));
    let failures = gpus
        .into_iter()
        .map(|info| check(&Settings { device: info.choice(), ..settings.clone() }, output))
        .sum::<Result<usize>>()?;
    ensure!(
        failures == 0,
        "{failures} shader variants computed wrongly; training leaves out those that fail their first-use check"
    );
    Ok(())
}

fn describe(info: &DeviceInfo, is_auto: bool, output: Output) {
    let fitting = largest_qwen3(info);
    let problem =
        (info.api == Api::Cuda).then(device::check_cuda_toolkit).and_then(Result::err).map(|error| error.to_string());
    let mut features = Vec::new();
    if let Some(found) = info.features {
        features.extend(found.subgroups.then(|| "subgroups".to_owned()));
        features.extend(found.cooperative_tile.map(|side| format!("{side}×{side} cooperative matrices")));
        features.push(format!("buffers up to {}", ByteSize(found.binding_bytes as u64)));
    }
    let memory = info.free_bytes.map_or("memory unknown".into(), |bytes| format!("{} free", ByteSize(bytes)));
    let summary = [format!("{:?}", info.kind).to_lowercase(), info.driver.clone(), memory]
        .into_iter()
        .filter(|part| !part.is_empty());
    let mut lines =
        vec![format!("{:<9} {}{}", info.choice().to_string(), info.name, if is_auto { "   ← auto" } else { "" })];
    lines.push(summary.collect::<Vec<_>>().join(", "));
    lines.extend((!features.is_empty()).then(|| features.join(", ")));
    lines.push(
        fitting.as_ref().map_or("no Qwen3 fits at the default settings".into(), |model| format!("fits up to {model}")),
    );
    lines.extend(problem.clone());

    let (device, name) = (info.choice().to_string(), info.name.clone());
    let mut record = json!(DeviceReport { device, name, auto: is_auto, free_bytes: info.free_bytes });
    record.as_object_mut().expect("it is a struct").append(json!(info).as_object_mut().expect("it is a struct"));
    (record["largest_qwen3"], record["problem"]) = (json!(fitting), json!(problem));
    output.result(&record, lines.join("\n          "));
}

/// At the default settings.
fn largest_qwen3(info: &DeviceInfo) -> Option<String> {
    let options = QWEN3_SIZES
        .iter()
        .rev()
        .flat_map(|size| [(size.0, WeightFormat::Bf16, ""), (size.0, WeightFormat::Int8, " with --weights int8")]);
    let mut fitting = options.filter(|&(name, weights, _)| {
        plan_for(Settings { model: format!("random:{name}"), weights, ..Settings::default() }, info).is_ok()
    });
    fitting.next().map(|(name, _, remark)| format!("{name}{remark}"))
}

/// Checks at awkward shapes and at Qwen3's, and returns how many variants failed.
fn check(settings: &Settings, output: Output) -> Result<usize> {
    let engine = open_engine(choose_device(settings)?, settings)?;
    let mut failures = 0;
    for kernel in ops::kernels(ModelConfig::qwen3(QWEN3_SIZES[0].0)?.heads) {
        for variant in engine.variants(&*kernel) {
            let sizes = [Size::Check(0), Size::Check(1), Size::Probe(Size::QWEN3_SCALE)];
            let (verdict, error) = match sizes
                .into_iter()
                .try_fold(true, |ran, size| anyhow::Ok(ran && engine.check(&*kernel, variant, size)?))
            {
                Ok(true) => ("ok", None),
                Ok(false) => ("unfit", None),
                Err(error) => ("WRONG", Some(format!("{error:#}"))),
            };
            failures += usize::from(error.is_some());
            let record = json!({ "device": settings.device, "kernel": format!("{kernel:?}"), "variant": variant, "verdict": verdict.to_lowercase(), "error": error });
            output.result(
                &record,
                format!(
                    "{verdict:<6}{}  {kernel:?}, {variant}{}",
                    settings.device,
                    error.map_or(String::new(), |error| format!(": {error}"))
                ),
            );
        }
        engine.device().release_unused()?;
    }
    Ok(failures)
}
