//! The memory plan, as `uopsd plan` reports it.

use super::{form::command_line, model::published_size};
use crate::cli::Cli;
use crate::theme::palette;
use crate::{widgets, words};
use anyhow::{Context, Result};
use eframe::egui::{Rect, Sense, Sides, Ui, vec2};
use serde::Deserialize;
use uopsd_core::settings::{PerFile, Preset, Settings};

#[derive(Deserialize)]
pub struct Plan {
    budget_bytes: u64,
    peak_bytes: u64,
    weight_bytes: u64,
    adapter_bytes: u64,
    sampling: Sampling,
}

#[derive(Deserialize)]
struct Sampling {
    rows: usize,
}

/// `settings` without their problems, so that planning downloads none, and without the commonest settings that take no
/// memory, so that typing them plans nothing anew.
pub fn inputs(settings: &Settings) -> Settings {
    let Settings { steps, lr, threshold, temperature, .. } = Settings::default();
    let eval_samples = PerFile::All(settings.eval_samples.counts().iter().copied().max().unwrap_or(1));
    Settings {
        problems: None,
        eval_problems: Vec::new(),
        holdout: 0,
        eval_samples,
        steps,
        lr,
        threshold,
        temperature,
        ..settings.clone()
    }
}

/// A published size is planned from its shape, which needs no network.
pub fn of(cli: &Cli, preset: Preset, settings: &Settings) -> Result<Plan> {
    let model = published_size(&settings.model).map_or(settings.model.clone(), |size| format!("random:Qwen3-{size}"));
    cli.report(&command_line("plan", preset, &Settings { model, ..settings.clone() }))?
        .pop()
        .context("uopsd reported no plan")
}

impl Plan {
    pub fn show(&self, ui: &mut Ui) {
        let colours = palette(ui);
        ui.horizontal_wrapped(|ui| {
            ui.label(widgets::strong(words::bytes(self.peak_bytes), 21.0));
            ui.weak(format!("at its peak, of {} usable", words::bytes(self.budget_bytes)));
        });
        let working = self.peak_bytes.saturating_sub(self.weight_bytes + self.adapter_bytes);
        let parts = [
            ("Weights", self.weight_bytes, colours.blue),
            ("Adapter", self.adapter_bytes, colours.purple),
            ("Sampling, or the update", working, colours.amber),
        ];
        let (bar, _) = ui.allocate_exact_size(vec2(ui.available_width(), 14.0), Sense::hover());
        ui.painter().rect_filled(bar, 3, colours.raised);
        let mut left = bar.left();
        (ui.spacing_mut().item_spacing.y, ui.spacing_mut().interact_size.y) = (3.0, 18.0);
        for (name, bytes, colour) in parts {
            let width = (bar.width() * (bytes as f32 / self.budget_bytes as f32)).max(3.0);
            ui.painter().rect_filled(
                Rect::from_x_y_ranges(left..=(left + width - 1.0).min(bar.right()), bar.y_range()),
                2,
                colour,
            );
            left += width;
            Sides::new().show(ui, |ui| widgets::swatch(ui, colour, name), |ui| ui.small(words::bytes(bytes)));
        }
        ui.add_space(4.0);
        widgets::hint(
            ui,
            format!(
                "Samples up to {} at once. The run plans again with your problems' real lengths.",
                words::count(self.sampling.rows, "rollout")
            ),
        );
    }
}
