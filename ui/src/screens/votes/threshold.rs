//! What another threshold would train on.

use crate::follow::{index::IndexedVote, summary::Summary, tally::Tally};
use crate::theme::{self, SMALL, palette};
use crate::{widgets, words};
use eframe::egui::style::HandleShape;
use eframe::egui::{Align2, Label, Rect, RichText, Sense, Sides, Slider, Ui, pos2, vec2};
use std::{collections::BTreeMap, sync::Arc};
use uopsd_core::{settings::Method, vote::Outcome};

/// The threshold that the bars mark.
#[derive(Clone, Copy)]
pub struct Mark {
    pub share: f64,
    /// From the run's own.
    pub is_moved: bool,
}

/// Problems with dissent whose winners have the same share, so that any threshold treats them alike.
struct Class {
    example: Tally,
    problems: usize,
    wrong: usize,
}

#[derive(Default)]
pub struct Threshold {
    tried: Option<f64>,
    classes: Vec<Class>,
    problems: usize,
    has_golds: bool,
}

impl Threshold {
    pub fn count(&mut self, rows: &[Arc<IndexedVote>]) {
        let mut classes = BTreeMap::new();
        for row in rows.iter().filter(|row| row.outcome != Outcome::TooLong && row.tally.groups.len() > 1) {
            let new = || Class { example: row.tally.clone(), problems: 0, wrong: 0 };
            let class = classes.entry(row.tally.agreement().to_bits()).or_insert_with(new);
            class.problems += 1;
            class.wrong += usize::from(row.majority_correct == Some(false));
        }
        (self.classes, self.problems) = (classes.into_values().collect(), rows.len());
        self.has_golds = rows.iter().any(|row| row.gold.is_some());
    }

    pub fn show(&mut self, ui: &mut Ui, run: &Summary, is_training: bool) -> Option<Mark> {
        if run.settings.method != Method::Uopsd {
            widgets::title(ui, "Threshold");
            ui.weak("This run's method has none.");
            return None;
        }
        let own = run.settings.threshold;
        let mut share = self.tried.unwrap_or(own);
        (ui.spacing_mut().item_spacing.y, ui.spacing_mut().interact_size.y) = (3.0, 18.0);
        let reset = |ui: &mut Ui| match self.tried {
            Some(_) => ui.link(RichText::new(format!("Back to {:.0}%", 100.0 * own)).small()).clicked(),
            None => {
                widgets::hint(ui, "the share that a winner needs");
                false
            }
        };
        if Sides::new().show(ui, |ui| widgets::title(ui, format!("Threshold {:.0}%", 100.0 * share)), reset).1 {
            share = own;
        }
        let trains = |class: &Class| class.example.outcome_at(share) == Outcome::Trained;
        let passing = self.classes.iter().filter(|class| trains(class));
        let (problems, wrong) = passing.fold((0, 0), |sum, class| (sum.0 + class.problems, sum.1 + class.wrong));
        let mistakes =
            if self.has_golds { format!(", {} with a wrong majority", words::number(wrong)) } else { String::new() };
        let verb = if self.tried.is_some() || !is_training { "Would train" } else { "Trains" };
        let sentence = format!("{verb} on {} of {}{mistakes}", words::number(problems), words::number(self.problems));
        ui.add(Label::new(RichText::new(sentence).small().weak()).truncate());

        let (chart, response) =
            ui.allocate_exact_size(vec2(ui.available_width(), ui.available_height() - 22.0), Sense::hover());
        response.on_hover_text("Problems whose answers differ, by the winner's share of the rollouts");
        // The slider's handle stops short of each end by its radius.
        self.paint_histogram(ui, chart.shrink2(vec2(18.0 / 2.5, 0.0)), trains);
        ui.spacing_mut().slider_width = ui.available_width();
        let slider = Slider::new(&mut share, 0.0..=1.0).show_value(false).handle_shape(HandleShape::Circle);
        if ui.add(slider).accessible_name("Threshold").changed() {
            // Keys move it by less than a percent, so this rounds away from where it was.
            let before = self.tried.unwrap_or(own);
            share = if share > before { (100.0 * share - 1e-6).ceil() } else { (100.0 * share + 1e-6).floor() }.abs()
                / 100.0;
        }
        self.tried = (share != own).then_some(share);
        Some(Mark { share, is_moved: self.tried.is_some() })
    }

    fn paint_histogram(&self, ui: &Ui, rect: Rect, trains: impl Fn(&Class) -> bool) {
        let (colours, most) = (palette(ui), self.classes.iter().map(|class| class.problems).max().unwrap_or(1));
        let rollouts = self.classes.iter().map(|class| class.example.rollouts).max().unwrap_or(1);
        let width = (0.7 * rect.width() / rollouts as f32).clamp(1.0, 30.0);
        for class in &self.classes {
            let height = ((rect.height() - 15.0) * class.problems as f32 / most as f32).max(2.0);
            let foot = pos2(rect.lerp_inside([class.example.agreement() as f32, 0.0]).x, rect.bottom());
            let bar = Align2::CENTER_BOTTOM.anchor_size(foot, vec2(width, height));
            ui.painter().rect_filled(
                bar,
                2,
                if trains(class) { colours.blue } else { colours.grey.gamma_multiply(0.6) },
            );
            if width >= 16.0 {
                ui.painter().text(
                    bar.center_top(),
                    Align2::CENTER_BOTTOM,
                    class.problems,
                    theme::regular(SMALL - 1.5),
                    colours.weak,
                );
            }
        }
    }
}
