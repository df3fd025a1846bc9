//! Devices, models and command lines for the tests.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use uopsd::chat::Chat;
use uopsd::core::settings::{KernelFamily, Settings, SpeculativeTokens};
use uopsd::device::{self, Device, DeviceInfo, Features, host_tensor};
use uopsd::formats::source::Source;
use uopsd::kernel::{Engine, EngineOptions};
use uopsd::model::{adapter::Adapter, config::ModelConfig, decoder::Decoder, lora::Lora};
use uopsd::plan::{Plan, SamplingLoad, UpdateLoad, Workload};
use uopsd::rollout::{Completion, Request, Sampler, Sampling, TokenSource};

pub const DEMO_MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/demo/model");
pub const DEMO_PROBLEMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/demo/test.jsonl");
pub const STORED_RUNS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored-runs");
pub const PROBLEM: &str = "Ada has 51 stamps, wins 5 more, loses 9, finds 5 more. How many now?";
/// Timings taken beside other tests are kept out of the user's cache.
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/kernel-cache");

/// `UOPSD_TEST_DEVICE`, or else the best device that runs shaders, software or not.
pub fn gpu_info() -> Option<&'static DeviceInfo> {
    static INFO: LazyLock<Option<DeviceInfo>> = LazyLock::new(|| match std::env::var("UOPSD_TEST_DEVICE") {
        Ok(choice) => Some(device::choose(choice.parse().unwrap()).unwrap()),
        Err(_) => device::list().into_iter().filter(|info| info.features.is_some()).min_by_key(|info| info.kind),
    });
    INFO.as_ref()
}

/// A variant that computes wrongly would be dropped in a user's run. Here it fails the test.
pub fn gpu(adjust: impl FnOnce(&mut EngineOptions)) -> Engine {
    let notify = Box::new(|text: &str| assert!(!text.starts_with("Not using"), "{text}"));
    let mut options = EngineOptions { cache_folder: Some(CACHE.into()), notify, ..EngineOptions::default() };
    adjust(&mut options);
    Engine::new(Device::open(gpu_info().unwrap().clone()).unwrap(), options)
}

/// A GPU that offers the variants of another, for an observer to run or inspect in its place.
pub fn posing_as(features: Features) -> Engine {
    let mut info = gpu_info().unwrap().clone();
    (info.features, info.name) = (Some(features), format!("{features:?}"));
    let options =
        EngineOptions { family: KernelFamily::Direct, cache_folder: Some(CACHE.into()), ..EngineOptions::default() };
    Engine::new(Device::open(info).unwrap(), options)
}

pub fn data(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("UOPSD_TEST_DATA").unwrap()).join(path)
}

pub struct Model {
    pub decoder: Decoder,
    pub chat: Chat,
    pub plan: Plan,
}

impl Model {
    pub fn demo(engine: &Engine) -> Self {
        Self::load(engine, Path::new(DEMO_MODEL)).unwrap()
    }

    pub fn load(engine: &Engine, folder: &Path) -> anyhow::Result<Self> {
        let source = Source::new(folder.to_str().unwrap())?;
        let config = source.config()?;
        let sampling = SamplingLoad { prompts: 8, rollouts: 8, prompt_tokens: 100, new_tokens: 300 };
        let workload = Workload {
            update: Some(UpdateLoad {
                targets: 8,
                student_tokens: 256,
                teacher_tokens: 256,
                teacher_has_adapter: true,
            }),
            ..Workload::of_sampling(&Settings::demo(), 16, sampling)
        };
        let plan = Plan::new(&config, &workload, &engine.device().info, Some("1GiB".parse().unwrap()))?;
        let decoder = Decoder::load(engine.device(), &config, &source.tensors()?, workload.format, plan.positions)?;
        Ok(Self { chat: Chat::load(&source, &config)?, decoder, plan })
    }

    pub fn sampler<'a>(&'a self, engine: &'a Engine, lora: Option<&'a Lora>) -> Sampler<'a> {
        Sampler {
            engine,
            decoder: &self.decoder,
            lora,
            plan: self.plan.sampling,
            sampling: Sampling::of(&Settings::demo(), 1.0),
            speculative_tokens: SpeculativeTokens::UpTo(0),
            vocabulary: self.chat.vocabulary,
            stop_tokens: &self.chat.stop_tokens,
        }
    }

    pub fn tokens(&self, message: &str) -> Vec<u32> {
        self.chat.prompt(message, false).unwrap().tokens
    }

    pub fn request(&self, message: &str, rollouts: usize, max_new_tokens: usize) -> Request {
        Request {
            prompt: self.tokens(message),
            rollouts,
            max_new_tokens,
            source: TokenSource::Sampled([message.len() as u8; 32]),
        }
    }

    pub fn complete(&self, engine: &Engine, lora: Option<&Lora>) -> Completion {
        self.sampler(engine, lora).sample(&[self.request(PROBLEM, 1, 12)], |_| Ok(())).unwrap().remove(0).remove(0)
    }
}

/// The `--device` of the shader tests.
pub fn gpu_choice() -> String {
    gpu_info().map_or(String::new(), |info| info.choice().to_string())
}

pub fn demo_config() -> ModelConfig {
    Source::new(DEMO_MODEL).unwrap().config().unwrap()
}

/// With B ≠ 0, so that it changes the model.
pub fn random_adapter(config: &ModelConfig, rank: usize, alpha: f64) -> Adapter {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let mut adapter = Adapter::new(config, rank, alpha, &mut rng);
    for b in adapter.factors.iter_mut().skip(1).step_by(2) {
        *b = host_tensor((0..b.shape().num_elements()).map(|_| rng.random_range(-0.02..0.02)).collect(), b.dims());
    }
    adapter
}

pub fn copy_of_demo_model() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(DEMO_MODEL).unwrap().map(Result::unwrap) {
        std::fs::write(folder.path().join(entry.file_name()), std::fs::read(entry.path()).unwrap()).unwrap();
    }
    folder
}

pub fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

pub fn edit_json(path: &Path, changes: Value) {
    let mut json: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    std::fs::write(path, json.to_string()).unwrap();
}

/// Rewrites a safetensors file whose tensors `edit` has changed. Each is a name, a type, a shape and bytes.
pub fn edit_tensors(path: &Path, edit: impl FnOnce(&mut Vec<(String, safetensors::Dtype, Vec<usize>, Vec<u8>)>)) {
    let bytes = std::fs::read(path).unwrap();
    let stored = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
    let mut tensors: Vec<_> = stored
        .into_iter()
        .map(|(name, view)| (name, view.dtype(), view.shape().to_vec(), view.data().to_vec()))
        .collect();
    tensors.sort_by(|left, right| left.0.cmp(&right.0));
    edit(&mut tensors);
    let views = tensors.iter().map(|(name, dtype, shape, bytes)| {
        (name, safetensors::tensor::TensorView::new(*dtype, shape.clone(), bytes).unwrap())
    });
    std::fs::write(path, safetensors::serialize(views, None).unwrap()).unwrap();
}

/// `uopsd` in `folder`, with the words of `line` as arguments.
pub fn uopsd(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_uopsd"));
    command.current_dir(folder).env("UOPSD_CACHE", CACHE).args(line.split_whitespace());
    command
}

/// A short run of the demo's model on the CPU.
pub fn train(folder: &Path, flags: &str) -> Command {
    let mut command = uopsd(
        folder,
        "train --device cpu --steps 2 --problems-per-step 6 --max-new-tokens 64 --lr 1e-3 --student-prompt {problem}",
    );
    command
        .args([
            "--teacher-prompt",
            "{problem}\nReference: {solution}",
            "--model",
            DEMO_MODEL,
            "--problems",
            DEMO_PROBLEMS,
        ])
        .args(flags.split_whitespace());
    command
}

pub fn succeeds(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert!(status.success(), "{stderr}");
    (stdout, stderr)
}

/// Asserts one error message, which names `cause`.
pub fn fails_naming(command: &mut Command, cause: &str) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(!status.success() && stdout.is_empty() && !stderr.contains("panicked"), "{stderr}");
    assert!(
        stderr.split_once("error: ").is_some_and(|(_, message)| message.contains(cause)),
        "no `{cause}` in: {stderr}"
    );
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn read_lines(path: impl AsRef<Path>) -> Vec<Value> {
    json_lines(&std::fs::read_to_string(path).unwrap())
}

/// The length of the difference, as a share of the length of `expected`.
pub fn relative_error(values: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(values.len(), expected.len());
    let squares: f32 = values.iter().zip(expected).map(|(value, expected)| (value - expected).powi(2)).sum();
    (squares / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}
