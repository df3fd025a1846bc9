//! Choosing the model and the device.

use super::form::{self, Form};
use super::plan;
use crate::cli::Cli;
use crate::task::{Derived, Fallible, Task, finished, worded};
use crate::theme::palette;
use crate::{widgets, words};
use eframe::egui::{Button, Context, Ui};
use std::path::PathBuf;
use uopsd_core::reports::DeviceReport;
use uopsd_core::settings::{Preset, Settings, WeightFormat, name_of};

/// The published Qwen3 sizes, with the gigabytes of their weight files.
const SIZES: [(&str, f32); 6] = [("0.6B", 1.5), ("1.7B", 4.1), ("4B", 8.0), ("8B", 16.4), ("14B", 29.5), ("32B", 65.5)];

fn id_of(size: &str) -> String {
    format!("Qwen/Qwen3-{size}")
}

/// The size, if `model` is one of the published ones.
pub fn published_size(model: &str) -> Option<&'static str> {
    SIZES.iter().map(|size| size.0).find(|size| id_of(size) == model)
}

pub struct ModelChoice {
    devices: Task<Fallible<Vec<DeviceReport>>>,
    /// For the smallest sizes, the widest format in which each fits.
    fits: Derived<(Preset, Settings), Vec<WeightFormat>>,
    /// A model that is not one of the sizes. It counts once it has been typed in full.
    other: String,
    choosing: Option<Task<Option<PathBuf>>>,
}

impl ModelChoice {
    pub fn new(ctx: &Context, cli: &Cli) -> Self {
        let cli = cli.clone();
        let devices = Task::spawn(ctx, move || worded(cli.report(&["devices".into()])));
        Self { devices, fits: Derived::default(), other: String::new(), choosing: None }
    }

    /// `refusal` is why the plan failed, which for a model of the user's own is shown beside it.
    pub fn show(&mut self, ui: &mut Ui, cli: &Cli, form: &mut Form, refusal: Option<&String>) {
        widgets::title(ui, "Model");
        self.sizes(ui, cli, form);
        if let Some(folder) = finished(&mut self.choosing).flatten() {
            self.other = folder.display().to_string();
            form.set("model", &self.other);
        }
        let is_other = published_size(&form.settings.model).is_none();
        ui.columns_const(|[left, right]| {
            left.vertical(|ui| {
                form::labelled(ui, "model", refusal.filter(|_| is_other), |ui| {
                    let row = ui.horizontal(|ui| {
                        let text = widgets::text_box(&mut self.other)
                            .hint_text("owner/name, or a folder")
                            .desired_width(ui.available_width() - 88.0);
                        let response = ui.add(text);
                        if ui.add_enabled(self.choosing.is_none(), Button::new("Folder…")).clicked() {
                            self.choosing = Some(Task::spawn(ui, || {
                                rfd::FileDialog::new().set_title("Choose a model folder").pick_folder()
                            }));
                        }
                        response
                    });
                    if row.inner.lost_focus() && (is_other || !self.other.trim().is_empty()) {
                        let typed = Some(self.other.clone()).filter(|typed| !typed.trim().is_empty());
                        form.set("model", typed.unwrap_or(form.preset().settings().model));
                    }
                    row.inner
                });
            });
            right.vertical(|ui| self.device(ui, form));
        });
    }

    fn sizes(&mut self, ui: &mut Ui, cli: &Cli, form: &mut Form) {
        let (cli, preset) = (cli.clone(), form.preset());
        let check = move |(_, settings): (Preset, Settings)| {
            let fits = |size, weights| {
                plan::of(&cli, preset, &Settings { model: id_of(size), weights, ..settings.clone() }).is_ok()
            };
            SIZES
                .iter()
                .map_while(|size| {
                    [WeightFormat::Bf16, WeightFormat::Int8].into_iter().find(|&weights| fits(size.0, weights))
                })
                .collect()
        };
        if form.mistakes.is_empty() {
            let any_model = Settings {
                model: String::new(),
                weights: WeightFormat::Bf16,
                adapter: None,
                ..plan::inputs(&form.settings)
            };
            self.fits.of(ui, &(preset, any_model), check);
        }
        let (colours, gap) = (palette(ui), ui.spacing().item_spacing.x);
        let across = if ui.available_width() < 720.0 { 3 } else { 6 };
        let width = (ui.available_width() + gap) / across as f32 - gap;
        for (row, sizes) in SIZES.chunks(across).enumerate() {
            ui.horizontal(|ui| {
                for (column, &(size, gigabytes)) in sizes.iter().enumerate() {
                    let fit = self.fits.last().map(|fits| fits.get(row * across + column).copied());
                    let (verdict, colour) = match fit {
                        None => ("checking…", colours.weak),
                        Some(Some(WeightFormat::Bf16)) => ("✓ fits", colours.green),
                        Some(Some(WeightFormat::Int8)) => ("✓ fits as int8", colours.orange),
                        Some(None) => ("✗ does not fit", colours.red),
                    };
                    let lines = [(format!("{gigabytes:.1} GB download"), colours.weak), (verdict.into(), colour)];
                    if widgets::tile(ui, width, form.settings.model == id_of(size), &format!("Qwen3-{size}"), &lines)
                        .clicked()
                    {
                        self.other.clear();
                        form.set("model", id_of(size));
                        if let Some(weights) = fit.flatten() {
                            form.set("weights", name_of(&weights));
                        }
                    }
                }
            });
        }
    }

    fn device(&self, ui: &mut Ui, form: &mut Form) {
        let (devices, error) = match self.devices.get() {
            Some(Ok(devices)) => (&devices[..], None),
            other => (&[][..], other.and_then(|result| result.as_ref().err())),
        };
        let describe = |device: &DeviceReport| {
            let free = device.free_bytes.map_or(String::new(), |bytes| format!(", {} free", words::bytes(bytes)));
            format!("{}: {}{free}", device.device, device.name)
        };
        let best = devices
            .iter()
            .find(|device| device.auto)
            .map_or("auto".into(), |best| format!("auto → {}", describe(best)));
        let choices: Vec<(&str, String)> = [("auto", best)]
            .into_iter()
            .chain(devices.iter().map(|device| (device.device.as_str(), describe(device))))
            .collect();
        let mut position = choices.iter().position(|choice| choice.0 == form.text("device")).unwrap_or(0);
        form::labelled(ui, "device", error, |ui| {
            let list = widgets::list("device", ui.available_width()).truncate();
            list.show_index(ui, &mut position, choices.len(), |index| choices[index].1.clone())
        });
        if choices[position].0 != form.text("device") {
            form.set("device", choices[position].0);
        }
    }
}
