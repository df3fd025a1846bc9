//! A run at a glance: its result, the trainer's advice, the plots and the settings.

use super::{Tab, plots};
use crate::cli::Cli;
use crate::follow::summary::{self, Recent, State, Summary};
use crate::task::{Fallible, Feed};
use crate::theme::palette;
use crate::widgets::{self, GUTTER};
use crate::words;
use eframe::egui::containers::menu::{MenuButton, MenuConfig};
use eframe::egui::{Align, Grid, Label, Layout, PopupCloseBehavior, RichText, ScrollArea, Ui};
use std::path::PathBuf;
use uopsd_core::intervals::Estimate;
use uopsd_core::naming::file_name;
use uopsd_core::run::{DEMO_CAVEAT, EvalRecord, RunKind};
use uopsd_core::settings::Settings;

pub struct Overview {
    opened: Vec<PathBuf>,
    /// Runs to choose from, followed while their menu is open.
    candidates: Option<Feed<Vec<Recent>>>,
    overlays: Vec<(PathBuf, Feed<Fallible<Summary>>)>,
}

impl Overview {
    pub fn new(opened: &[PathBuf]) -> Self {
        Self { opened: opened.to_vec(), candidates: None, overlays: Vec::new() }
    }

    pub fn show(&mut self, ui: &mut Ui, cli: &Cli, run: &Summary) -> Option<Tab> {
        let (mut tab, height) = (None, ui.available_height());
        widgets::page(ui, "overview", 1800.0, |ui| {
            let top = ui.cursor().top();
            widgets::card(ui, |ui| {
                figures(ui, run);
                if run.is_demo() {
                    widgets::hint(ui, DEMO_CAVEAT);
                }
            });
            for advice in &run.status.advice {
                widgets::notice(ui, palette(ui).orange, "Advice", &words::sentence(advice));
            }
            if run.trains() {
                tab = ui.horizontal(|ui| self.toolbar(ui, cli, run)).inner;
                let others: Vec<_> = self.overlays.iter().filter_map(|(_, feed)| feed.get()).collect();
                let runs: Vec<&Summary> =
                    [run].into_iter().chain(others.iter().flat_map(|other| other.as_ref())).collect();
                plots::show(ui, &runs, ((height - (ui.cursor().top() - top) - GUTTER) / 2.0).clamp(190.0, 380.0));
            }
            if !run.evals.is_empty() {
                widgets::card(ui, |ui| ScrollArea::horizontal().show(ui, |ui| evaluations(ui, run)));
            }
            widgets::card(ui, |ui| settings(ui, run));
        });
        tab
    }

    fn toolbar(&mut self, ui: &mut Ui, cli: &Cli, run: &Summary) -> Option<Tab> {
        let config = MenuConfig::new().close_behavior(PopupCloseBehavior::CloseOnClickOutside);
        let (_, menu) = MenuButton::new("Compare with…").config(config).ui(ui, |ui| self.choose_overlays(ui, cli, run));
        if menu.is_none() {
            self.candidates = None;
        }
        if !self.overlays.is_empty() {
            let paths = [run.folder.path()].into_iter().chain(self.overlays.iter().map(|(path, _)| path.as_path()));
            paths.enumerate().for_each(|(index, path)| plots::key(ui, index, &file_name(path)));
        }
        let next_steps = ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            let is_done = run.state == State::Finished;
            let export = is_done && widgets::primary(ui, true, "Export the adapter").clicked();
            let trial = is_done && ui.button("Try it on a problem").clicked();
            let votes = ui.button("See the votes").clicked();
            [(export, Tab::Export), (trial, Tab::Try), (votes, Tab::Votes)].into_iter().find(|choice| choice.0)
        });
        next_steps.inner.map(|choice| choice.1)
    }

    fn choose_overlays(&mut self, ui: &mut Ui, cli: &Cli, run: &Summary) {
        let feed = self.candidates.get_or_insert_with(|| summary::recent(ui, cli, self.opened.clone()));
        let Some(recent) = feed.get() else { return };
        let others =
            recent.iter().map(|recent| &recent.summary).filter(|other| other.trains() && other.folder != run.folder);
        if others.clone().next().is_none() {
            ui.weak("There is no other run yet. Start or open one, and it is listed here.");
        }
        for other in others.take(20) {
            let path = other.folder.path();
            let mut is_shown = self.overlays.iter().any(|(shown, _)| shown == path);
            let has_room = is_shown || self.overlays.len() + 1 < plots::MOST_RUNS;
            if ui.add_enabled(has_room, eframe::egui::Checkbox::new(&mut is_shown, other.name())).changed() {
                self.overlays.retain(|(shown, _)| shown != path);
                self.overlays.extend(is_shown.then(|| (path.into(), Summary::follow(ui, cli, path))));
            }
        }
    }
}

fn figures(ui: &mut Ui, run: &Summary) {
    let (accuracy, colours) = (run.accuracy(), palette(ui));
    let weak = |text: &str| RichText::new(text).weak();
    let is_expected = run.is_live() && (!run.settings.eval_problems.is_empty() || run.settings.holdout > 0);
    let accuracy_of = |record: Option<&EvalRecord>| match record {
        Some(record) => {
            let interval =
                record.intervals.map(|ends| format!("95% interval {:.1} to {:.1}", ends.avg[0], ends.avg[1]));
            (format!("{:.1}%", record.accuracy.avg), weak(&interval.unwrap_or_default()))
        }
        None => ("–".into(), weak(if is_expected { "not measured yet" } else { "not measured" })),
    };
    let last = accuracy.last().filter(|record| record.step > 0);
    let is_vote = run.folder.kind() == RunKind::Vote;
    let mut shown =
        vec![(if is_vote { "Accuracy" } else { "Accuracy of the base" }.to_owned(), accuracy_of(accuracy.first()))];
    if !is_vote {
        let name = last
            .filter(|_| run.trains())
            .map_or("with the adapter".into(), |record| format!("at step {}", record.step));
        shown.push((format!("Accuracy {name}"), accuracy_of(last)));
        let change = last.and_then(|record| record.change).map(|change| change.avg).map(|change| {
            let ((verdict, colour), [low, high]) = (words::verdict(change, colours), change.interval);
            (
                format!("{:+.1} points", change.value),
                RichText::new(format!("{verdict}, {low:+.1} to {high:+.1}")).color(colour),
            )
        });
        shown.push((
            "Change".into(),
            change.unwrap_or(("–".into(), weak(if last.is_some() { "not recorded" } else { "needs two evaluations" }))),
        ));
    }
    if run.folder.kind() != RunKind::Eval {
        let trained: usize = run.metrics.iter().map(|step| step.outcomes.trained).sum();
        let voted: usize = run.metrics.iter().flat_map(|step| step.outcomes.each()).map(|(_, count)| count).sum();
        let name = if is_vote { "Trainable problems" } else { "Problems trained on" };
        shown.push((name.into(), (words::number(trained), weak(&format!("of {} voted on", words::number(voted))))));
    }
    if run.trains() {
        let seconds: f64 = run.metrics.iter().map(|step| step.sample_seconds + step.update_seconds).sum();
        let remark = weak(&format!("in {}, on {}", words::duration(seconds), run.model()));
        shown.push(("Steps done".into(), (format!("{} of {}", run.metrics.len(), run.settings.steps), remark)));
    }
    ui.columns(5, |columns| {
        for (ui, (name, (value, remark))) in columns.iter_mut().zip(shown) {
            ui.vertical(|ui| widgets::figure(ui, &name, &value, remark));
        }
    });
}

fn evaluations(ui: &mut Ui, run: &Summary) {
    widgets::title(ui, "Evaluations");
    widgets::hint(
        ui,
        "Percentages, with 95% intervals over problems. Avg counts right samples, maj right majorities, and pass problems with any right sample.",
    );
    Grid::new("evaluations").spacing([28.0, 0.0]).show(ui, |ui| {
        for heading in ["Of", "Problems", "Avg", "Change in avg", "Maj", "Pass", "Length", "Cut off"] {
            widgets::hint(ui, heading);
        }
        ui.end_row();
        for record in &run.evals {
            let with_interval =
                |Estimate { value, interval: [low, high] }| format!("{value:.1}  ({low:.1} to {high:.1})");
            let scores =
                record.estimates().map_or(record.accuracy.named().map(|(_, value)| format!("{value:.1}")), |all| {
                    all.named().map(|(_, one)| with_interval(one))
                });
            let of = match (run.folder.kind(), record.step) {
                (RunKind::Vote, _) => "completions".into(),
                (_, 0) => "base".into(),
                (RunKind::Eval, _) => "adapter".into(),
                (RunKind::Train, step) => format!("step {step}"),
            };
            let ([avg, maj, pass], change) = (scores, record.change.map(|change| with_interval(change.avg)));
            let problems = format!("{}, {} × {}", file_name(&record.file), record.problems, record.samples);
            let (length, cut_off) =
                (format!("{:.0}", record.rollouts.mean_length), format!("{:.1}", record.rollouts.cut_off));
            for cell in [of, problems, avg, change.unwrap_or("–".into()), maj, pass, length, cut_off] {
                ui.label(cell);
            }
            ui.end_row();
        }
    });
}

fn settings(ui: &mut Ui, run: &Summary) {
    ui.collapsing(widgets::strong("Folder and settings", 14.5), |ui| {
        let folder = ("folder".to_owned(), run.folder.path().display().to_string());
        let keys = Settings::declarations().iter().map(|declared| declared.key.clone());
        for (key, text) in
            [folder].into_iter().chain(keys.zip(run.settings.texts())).filter(|(_, text)| !text.is_empty())
        {
            ui.horizontal_top(|ui| {
                ui.spacing_mut().item_spacing.x = 0.0;
                ui.label(RichText::new(format!("{key:<22}")).monospace().weak());
                ui.add(Label::new(RichText::new(text).monospace()).wrap());
            });
        }
    });
}
