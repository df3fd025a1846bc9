//! Exporting a checkpoint, and the lines that load it.

use crate::cli::{Cli, arguments, as_typed};
use crate::follow::summary::Summary;
use crate::task::{Fallible, Task, finished, worded};
use crate::theme::palette;
use crate::{widgets, words};
use anyhow::Context;
use eframe::egui::Ui;
use std::ffi::OsString;
use std::path::PathBuf;
use uopsd_core::reports::{ExportReport as Report, Rounding};
use uopsd_core::run::DEMO_CAVEAT;

struct Format {
    flag: &'static str,
    name: &'static str,
    content: &'static str,
    readers: &'static str,
    /// What ends its default name.
    suffix: &'static str,
}

const FORMATS: [Format; 4] = [
    Format {
        flag: "peft",
        name: "PEFT adapter",
        content: "The adapter and a model card",
        readers: "transformers, vLLM, the Hub",
        suffix: "-peft",
    },
    Format {
        flag: "gguf-lora",
        name: "GGUF adapter",
        content: "The adapter in one file",
        readers: "llama.cpp with --lora",
        suffix: "-lora.gguf",
    },
    Format {
        flag: "merged",
        name: "Merged model",
        content: "The whole model as a folder",
        readers: "transformers, vLLM, mlx-lm",
        suffix: "-merged",
    },
    Format {
        flag: "gguf",
        name: "GGUF model",
        content: "The whole model in one file",
        readers: "Ollama, LM Studio, llama.cpp",
        suffix: ".gguf",
    },
];

fn describe(Report { path, bytes, rounding, rejected, .. }: &Report) -> String {
    let place = format!("{} ({}, {})", path.display(), rounding.precision, words::bytes(*bytes));
    let cost = |Rounding { precision, drift }: &Rounding, verb: &str| {
        Some(format!("\nRounding to {precision} {verb} {:.1}% of the adapter's change.", 100.0 * (*drift)?))
    };
    let rejected = rejected.iter().filter_map(|tried| cost(tried, "was rejected, as it would err by"));
    [place].into_iter().chain(rejected).chain(cost(rounding, "errs by")).collect()
}

#[derive(Default)]
pub struct Export {
    step: Option<usize>,
    format: usize,
    /// Where exports go, if not into the run's folder.
    folder: Option<String>,
    choosing: Option<Task<Option<PathBuf>>>,
    writing: Option<Task<Fallible<Report>>>,
    /// The last export's arguments, and what came of them.
    asked: Vec<OsString>,
    result: Option<Fallible<Report>>,
}

/// Until one is chosen, the run's own choice. `run` must have a checkpoint.
pub fn choose_checkpoint(ui: &mut Ui, run: &Summary, chosen: &mut Option<usize>) -> usize {
    let accuracy = run.accuracy();
    let name = |step: usize| {
        let measured = accuracy
            .iter()
            .find(|record| record.step == step)
            .map(|record| format!(", accuracy {:.1}%", record.accuracy.avg));
        format!("Step {step}{}{}", if step == 0 { " (untrained)" } else { "" }, measured.unwrap_or_default())
    };
    let current = run.checkpoint(*chosen);
    let list = widgets::list("checkpoint", 220.0).selected_text(name(current)).show_ui(ui, |ui| {
        for &step in run.checkpoints.iter().rev() {
            if ui.selectable_label(step == current, name(step)).clicked() {
                *chosen = Some(step);
            }
        }
    });
    let response = list.response.accessible_name("Checkpoint");
    let reason = run.choice.as_ref().map(|choice| choice.reason.as_str());
    for text in reason.into_iter().chain(run.is_demo().then_some(DEMO_CAVEAT)) {
        response.clone().on_hover_text(text);
    }
    current
}

impl Export {
    pub fn show(&mut self, ui: &mut Ui, cli: &Cli, run: &Summary) {
        if run.checkpoints.is_empty() {
            return widgets::nothing_here(
                ui,
                "No checkpoint yet",
                "The adapter can be exported once the run has saved one.",
            );
        }
        if let Some(folder) = finished(&mut self.choosing).flatten() {
            self.folder = Some(folder.display().to_string());
        }
        self.result = finished(&mut self.writing).or(self.result.take());
        widgets::page(ui, "export", 920.0, |ui| {
            let arguments = widgets::card(ui, |ui| self.form(ui, run)).inner;
            let result = self.result.clone().filter(|_| self.asked == arguments);
            let is_in_the_way = matches!(&result, Some(Err(error)) if error.contains("--force"));
            ui.horizontal(|ui| {
                let is_asked = widgets::primary(ui, self.writing.is_none(), "Export it").clicked();
                let is_forced = is_in_the_way && ui.button("Replace what is there").clicked();
                if is_asked || is_forced {
                    let (cli, mut all) = (cli.clone(), arguments.clone());
                    all.extend(is_forced.then(|| "--force".into()));
                    let write = move || cli.report::<Report>(&all)?.pop().context("uopsd reported no export");
                    (self.writing, self.asked, self.result) =
                        (Some(Task::spawn(ui, move || worded(write()))), arguments.clone(), None);
                }
                if self.writing.is_some() {
                    ui.weak("Writing…");
                }
            });
            match &result {
                Some(Ok(exported)) => {
                    widgets::notice(ui, palette(ui).green, "✓ Exported", &describe(exported));
                    widgets::card(ui, |ui| widgets::code(ui, "The lines that load it", exported.usage.trim_end()));
                }
                Some(Err(error)) => {
                    widgets::notice(ui, palette(ui).red, "Nothing was exported", &words::sentence(error))
                }
                None => drop(widgets::card(ui, |ui| widgets::code(ui, "Command line", &as_typed(&arguments)))),
            }
        });
    }

    /// Returns the arguments of the export that it describes.
    fn form(&mut self, ui: &mut Ui, run: &Summary) -> Vec<OsString> {
        widgets::title(ui, "Checkpoint");
        let step = choose_checkpoint(ui, run, &mut self.step);
        widgets::hint(ui, run.choice.as_ref().map_or("No checkpoint of this run is good.", |choice| &choice.reason));
        widgets::title(ui, "Format");
        ui.horizontal(|ui| {
            let (width, colours) = ((ui.available_width() - 3.0 * ui.spacing().item_spacing.x) / 4.0, palette(ui));
            for (index, format) in FORMATS.iter().enumerate() {
                let lines = [(format.content.into(), colours.text), (format.readers.into(), colours.weak)];
                if widgets::tile(ui, width, index == self.format, format.name, &lines).clicked() {
                    self.format = index;
                }
            }
        });
        let label = widgets::title(ui, "Save in");
        let folder = self.folder.get_or_insert_with(|| run.folder.path().join("exports").display().to_string());
        ui.horizontal(|ui| {
            ui.add(widgets::text_box(folder).desired_width(ui.available_width() - 96.0)).labelled_by(label.id);
            if ui.add_enabled(self.choosing.is_none(), eframe::egui::Button::new("Choose…")).clicked() {
                self.choosing =
                    Some(Task::spawn(ui, || rfd::FileDialog::new().set_title("Save the export in").pick_folder()));
            }
        });
        let format = &FORMATS[self.format];
        let out = PathBuf::from(&*folder).join(format!("{}-step-{step}{}", run.name(), format.suffix));
        arguments!["export", run.folder.path(), "--step", step.to_string(), "--format", format.flag, "--out", out]
    }
}
