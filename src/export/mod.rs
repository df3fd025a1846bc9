//! An adapter in the forms that other tools load. Everything is streamed on the CPU, a block of rows at a time.

mod card;
mod destination;
mod folder;
mod gguf;
mod origin;
mod precision;
mod usage;
mod weights;

pub use uopsd_core::reports::{ExportFormat as Format, ExportReport as Report, Precision, Rounding};

use crate::chat::Chat;
use crate::formats::exported::ExportManifest;
use anyhow::{Result, ensure};
use clap::Args;
use destination::Destination;
use origin::Origin;
use precision::{Drift, wider};
use std::path::PathBuf;
use weights::Weights;

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Request {
    /// A run folder, one of its checkpoints, or any PEFT LoRA folder
    pub run: PathBuf,
    /// What to write
    #[arg(long)]
    pub format: Format,
    /// A folder for peft and merged; a file for gguf-lora and gguf
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
    /// The checkpoint; otherwise the last good one
    #[arg(long, value_name = "N")]
    pub step: Option<usize>,
    /// The type of the weights; auto is bf16 for a whole model and f32 for an adapter
    #[arg(long = "type", value_name = "TYPE", default_value = "auto")]
    pub precision: Precision,
    /// Keep a wider type if the rounding error is above this share of the adapter's change to the weights
    #[arg(long, value_name = "SHARE", default_value_t = 0.5)]
    pub max_drift: f64,
    /// The base model, if it is no longer where the run found it
    #[arg(long)]
    pub model: Option<String>,
    /// Replace an earlier export
    #[arg(long)]
    pub force: bool,
}

/// Is told the share of the weights written so far, and may end the export with an error.
pub type Progress<'a> = &'a dyn Fn(f64) -> Result<()>;

pub fn export(request: &Request, progress: Progress) -> Result<Report> {
    request.check()?;
    let origin = Origin::find(request)?;
    let destination = Destination::claim(request, &origin.folders())?;
    let path = destination.path.to_string_lossy();
    let mut report = Report {
        path: destination.path.clone(),
        format: request.format,
        step: origin.run.as_ref().map(|run| run.choice.step),
        reason: origin.run.as_ref().map(|run| run.choice.reason.clone()),
        rounding: Rounding { precision: Precision::F32, drift: None },
        rejected: Vec::new(),
        other_base: false,
        bytes: 0,
        modelfile: destination.modelfile.clone(),
        usage: usage::lines(request.format, &origin, &origin.source.name(), &path),
    };
    let load_chat = || Chat::load(&origin.source, &origin.config);
    let mut manifest = ExportManifest::default();
    match request.format {
        Format::Peft => {
            folder::write_adapter(&origin, report.rounding, &destination)?;
            manifest.base = origin.base_fingerprint()?;
        }
        Format::GgufLora => gguf::write_adapter(&origin, &destination.staged())?,
        Format::Merged => {
            let (chat, weights) = (load_chat()?, Weights::open(&origin, progress)?);
            report.other_base = origin.check_base(request)?;
            (report.rounding, report.rejected) =
                widen(request, |precision| folder::write_weights(&weights, precision, &destination.staged()))?;
            folder::describe_model(&weights, &chat, report.rounding, &destination)?;
            manifest.needs_f32 = !report.rejected.is_empty();
        }
        Format::Gguf => {
            let chat = load_chat()?;
            // What GGUF cannot express is refused before the weights are fetched.
            let (description, weights) = (gguf::describe(&origin, &chat)?, Weights::open(&origin, progress)?);
            report.other_base = origin.check_base(request)?;
            (report.rounding, report.rejected) = widen(request, |precision| {
                gguf::write_model(&description, &weights, precision, &destination.staged())
            })?;
            destination.write_modelfile(&gguf::modelfile(&origin, &chat, &destination.name)?)?;
            report.usage += &usage::for_ollama(&path, description.suits_ollama, gguf::has_template(&origin, &chat));
        }
    }
    Ok(Report { bytes: destination.publish(manifest)?, ..report })
}

/// Writes the weights in ever wider types until rounding leaves enough of the adapter. Also returns the rejected ones.
fn widen(request: &Request, write: impl Fn(Precision) -> Result<Drift>) -> Result<(Rounding, Vec<Rounding>)> {
    let mut precision = if request.precision == Precision::Auto { Precision::Bf16 } else { request.precision };
    let mut rejected = Vec::new();
    loop {
        let rounding = Rounding { precision, drift: write(precision)?.share() };
        match wider(precision) {
            Some(wider) if rounding.drift.is_some_and(|drift| drift > request.max_drift) => precision = wider,
            _ => return Ok((rounding, rejected)),
        }
        rejected.push(rounding);
    }
}

impl Request {
    fn check(&self) -> Result<()> {
        use Precision::{Auto, F32, Q8_0};
        ensure!(self.max_drift >= 0.0, "--max-drift must be at least 0");
        let is_adapter = matches!(self.format, Format::Peft | Format::GgufLora);
        ensure!(
            !is_adapter || matches!(self.precision, Auto | F32),
            "an adapter is exported in f32; --type {} is for a whole model, with --format merged or gguf",
            self.precision
        );
        ensure!(self.format != Format::Merged || self.precision != Q8_0, "--type q8_0 needs --format gguf");
        Ok(())
    }
}
