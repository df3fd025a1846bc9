//! Where the teacher disagreed with a target, and what it would have written.

use crate::text::Shades;
use crate::theme::{SMALL, palette};
use crate::widgets;
use eframe::egui::{Button, Grid, PopupAnchor, Rect, RichText, Sense, Sides, Tooltip, Ui, vec2};
use uopsd_core::vote::Correction;

/// A target's largest KL gets the full shade, unless it is below this many nats.
const LEAST_FULL_KL: f32 = 0.1;
/// Below this KL, a token is not worth listing.
const NOTABLE_KL: f32 = 0.01;
const LISTED: usize = 4;

pub struct Corrections {
    correction: Correction,
    pub shades: Shades,
    full_kl: f32,
    /// Tokens, by falling KL.
    largest: Vec<usize>,
}

impl Corrections {
    pub fn new(correction: &Correction) -> Self {
        let tokens = correction.pieces.len().min(correction.kl.len()).min(correction.teacher.len());
        let ends = correction.pieces[..tokens].iter().scan(0, |end, piece| {
            *end += piece.len();
            Some(*end)
        });
        let full_kl = correction.kl.iter().copied().fold(LEAST_FULL_KL, f32::max);
        let strengths = correction.kl[..tokens].iter().map(|kl| (kl / full_kl).clamp(0.0, 1.0).sqrt()).collect();
        let mut largest: Vec<usize> = (0..tokens).filter(|&token| correction.kl[token] >= NOTABLE_KL).collect();
        largest.sort_by(|&a, &b| correction.kl[b].total_cmp(&correction.kl[a]));
        largest.truncate(LISTED);
        Self { correction: correction.clone(), shades: Shades { ends: ends.collect(), strengths }, full_kl, largest }
    }

    /// The key to the shades, and the largest corrections. Returns the byte of the one that was chosen.
    pub fn list(&self, ui: &mut Ui) -> Option<usize> {
        ui.add_space(6.0);
        (ui.spacing_mut().item_spacing, ui.spacing_mut().interact_size.y) = (vec2(6.0, 6.0), 20.0);
        let heading = if self.largest.is_empty() { "The teacher hardly differs" } else { "Largest corrections" };
        Sides::new().show(
            ui,
            |ui| widgets::hint(ui, heading),
            |ui| {
                widgets::hint(ui, format!("{:.1}", self.full_kl));
                let (rect, _) = ui.allocate_exact_size(vec2(70.0, 12.0), Sense::hover());
                for level in 0..5 {
                    let cell = Rect::from_min_size(rect.min + vec2(14.0 * level as f32, 0.0), vec2(13.0, 12.0));
                    Shades::paint(ui, cell, (level + 1) as f32 / 5.0);
                }
                widgets::hint(ui, "KL  0");
            },
        );
        let mut chosen = None;
        ui.horizontal_wrapped(|ui| {
            ui.spacing_mut().button_padding = vec2(7.0, 3.0);
            for &token in &self.largest {
                let (written, teacher) = (&self.correction.pieces[token], &self.correction.teacher[token]);
                let preferred = &teacher[0].0;
                let text = if preferred == written {
                    format!("{} ↑", visible(written))
                } else {
                    format!("{} → {}", visible(written), visible(preferred))
                };
                let response =
                    ui.add(Button::new(RichText::new(&text).monospace())).accessible_name(format!("Correction {text}"));
                if response.has_focus() && !response.hovered() {
                    response.show_tooltip_ui(|ui| self.details(ui, token));
                }
                if response.on_hover_ui(|ui| self.details(ui, token)).clicked() {
                    chosen = Some(self.shades.ends[token].saturating_sub(1));
                }
            }
        });
        chosen
    }

    pub fn show_at_pointer(&self, ui: &Ui, token: usize) {
        let tooltip =
            Tooltip::always_open(ui.ctx().clone(), ui.layer_id(), ui.scope_id().with("token"), PopupAnchor::Pointer);
        tooltip.gap(14.0).show(|ui| self.details(ui, token));
    }

    fn details(&self, ui: &mut Ui, token: usize) {
        let written = &self.correction.pieces[token];
        (ui.spacing_mut().item_spacing.y, ui.spacing_mut().interact_size.y) = (4.0, 18.0);
        ui.style_mut().wrap_mode = Some(eframe::egui::TextWrapMode::Extend);
        ui.horizontal(|ui| {
            widgets::hint(ui, "The student wrote");
            ui.monospace(visible(written));
            widgets::hint(ui, format!("KL {:.2}", self.correction.kl[token]));
        });
        widgets::hint(ui, "The teacher prefers");
        Grid::new("teacher").spacing([10.0, 2.0]).show(ui, |ui| {
            for (text, probability) in &self.correction.teacher[token] {
                ui.monospace(visible(text));
                widgets::progress(ui, 110.0, *probability, "Probability");
                ui.label(RichText::new(format!("{:.1}%", 100.0 * probability)).size(SMALL).color(palette(ui).text));
                ui.end_row();
            }
        });
    }
}

/// A token with its white space shown.
fn visible(token: &str) -> String {
    if token.is_empty() { "(none)".into() } else { token.replace(' ', "·").replace('\n', "\\n").replace('\t', "\\t") }
}
