//! An open run: its tabs, its progress, and stopping and resuming it.

mod overview;
mod plots;

use super::{export::Export, trial::Trial, votes::Votes};
use crate::cli::{Cli, arguments};
use crate::follow::summary::{State, Summary};
use crate::task::{Fallible, Feed, Task, finished, worded};
use crate::theme::{BODY, palette};
use crate::{widgets, words};
use eframe::egui::containers::menu::{MenuButton, MenuConfig};
use eframe::egui::{
    Align, Button, Context, DragValue, Key, Label, Layout, Margin, Modifiers, PopupCloseBehavior, Ui, vec2,
};
use overview::Overview;
use std::path::PathBuf;
use uopsd_core::naming::file_name;
use uopsd_core::run::{Phase, RunKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tab {
    Overview,
    Votes,
    Try,
    Export,
}

pub struct Run {
    cli: Cli,
    path: PathBuf,
    summary: Feed<Fallible<Summary>>,
    /// Until one is chosen, the first.
    tab: Option<Tab>,
    /// A request to stop or resume.
    request: Option<Task<Fallible<()>>>,
    refusal: Option<String>,
    extra_steps: usize,
    overview: Overview,
    votes: Votes,
    trial: Trial,
    export: Export,
}

fn tabs_of(run: &Summary) -> &'static [Tab] {
    match run.folder.kind() {
        RunKind::Train => &[Tab::Overview, Tab::Votes, Tab::Try, Tab::Export],
        RunKind::Eval | RunKind::Vote => &[Tab::Votes, Tab::Overview],
    }
}

impl Run {
    pub fn new(ctx: &Context, cli: &Cli, path: PathBuf, opened: &[PathBuf]) -> Self {
        Self {
            summary: Summary::follow(ctx, cli, &path),
            tab: None,
            request: None,
            refusal: None,
            extra_steps: 10,
            overview: Overview::new(opened),
            votes: Votes::new(ctx, &path),
            trial: Trial::default(),
            export: Export::default(),
            cli: cli.clone(),
            path,
        }
    }

    /// The left of the top bar.
    pub fn navigation(&mut self, ui: &mut Ui) {
        ui.weak("/");
        ui.scope(|ui| {
            ui.set_max_width((ui.available_width() - 600.0).max(70.0));
            let name =
                Label::new(widgets::strong(file_name(&self.path), 14.5)).truncate().show_tooltip_when_elided(false);
            ui.add(name).on_hover_text(self.path.display().to_string());
        });
        let summary = self.summary.get();
        let Some(Ok(run)) = summary.as_deref() else { return };
        let (state, colour) = words::state(run, palette(ui));
        let chip = widgets::chip(ui, state, colour);
        // The tabs stay put as the state changes.
        ui.add_space((100.0 - chip.rect.width()).max(0.0));
        let current = *self.tab.get_or_insert(tabs_of(run)[0]);
        for (&tab, key) in tabs_of(run).iter().zip([Key::Num1, Key::Num2, Key::Num3, Key::Num4]) {
            let is_clicked = widgets::tab(ui, tab == current, &format!("{tab:?}")).clicked();
            if is_clicked || ui.input_mut(|input| input.consume_key(Modifiers::COMMAND, key)) {
                if tab == current {
                    self.votes.close_problem();
                }
                self.tab = Some(tab);
            }
        }
    }

    /// The right of the top bar.
    pub fn controls(&mut self, ui: &mut Ui) {
        let summary = self.summary.get();
        let Some(Ok(run)) = summary.as_deref() else { return };
        let is_free = self.request.is_none();
        match run.state {
            State::Running | State::Stopping => {
                let button = ui.add_enabled(is_free && run.state == State::Running, Button::new("Stop"));
                if button.on_hover_text("Saves its progress, so that it can be resumed").clicked() {
                    let folder = run.folder.clone();
                    self.request = Some(Task::spawn(ui, move || worded(folder.request_stop())));
                }
            }
            State::Finished if run.trains() => {
                let config = MenuConfig::new().close_behavior(PopupCloseBehavior::CloseOnClickOutside);
                MenuButton::new("Train more…").config(config).ui(ui, |ui| {
                    ui.add(DragValue::new(&mut self.extra_steps).range(1..=100_000).suffix(" more steps"))
                        .accessible_name("More steps");
                    if widgets::primary(ui, is_free, "Continue").clicked() {
                        self.resume(ui, Some(run.settings.steps + self.extra_steps));
                        ui.close();
                    }
                });
            }
            State::Stopped | State::Failed(_) | State::Died(_) if run.folder.kind() != RunKind::Vote => {
                let button = widgets::primary(ui, is_free, "Resume");
                if button.on_hover_text("Goes on from its last checkpoint").clicked() {
                    self.resume(ui, None);
                }
            }
            _ => {}
        }
    }

    fn resume(&mut self, ctx: &Context, steps: Option<usize>) {
        let (cli, path) = (self.cli.clone(), self.path.clone());
        let mut arguments = arguments!["resume", path];
        arguments.extend(steps.map(|steps| format!("--steps={steps}").into()));
        self.request = Some(Task::spawn(ctx, move || worded(cli.launch(&arguments, &path))));
    }

    pub fn show(&mut self, ui: &mut Ui) {
        let summary = self.summary.get();
        let run = match summary.as_deref() {
            None => return,
            Some(Err(error)) => return widgets::notice(ui, palette(ui).red, "This run cannot be read", error),
            Some(Ok(run)) => run,
        };
        if let Some(result) = finished(&mut self.request) {
            self.refusal = result.err();
        }
        ui.spacing_mut().item_spacing.y = widgets::GUTTER;
        match &self.refusal {
            Some(refusal) => widgets::notice(ui, palette(ui).red, "That did not work", &words::sentence(refusal)),
            None => trouble(ui, run),
        }
        if run.is_live() {
            progress(ui, run);
        }
        ui.reset_style();
        let rect = ui.available_rect_before_wrap();
        widgets::within(ui, &self.path.display().to_string(), rect, |ui| match self.tab.unwrap_or(tabs_of(run)[0]) {
            Tab::Overview => self.tab = self.overview.show(ui, &self.cli, run).or(self.tab),
            Tab::Votes => self.votes.show(ui, run),
            Tab::Try => self.trial.show(ui, &self.cli, run),
            Tab::Export => self.export.show(ui, &self.cli, run),
        });
    }
}

/// Why a run ended early, and what can be done.
fn trouble(ui: &mut Ui, run: &Summary) {
    const UNKNOWN: &str =
        "it left no message; it was killed, the computer shut down, or this folder was copied while it ran";
    let (heading, cause) = match &run.state {
        State::Failed(error) => ("The run failed", error.as_str()),
        State::Died(cause) => ("The trainer died", cause.as_deref().unwrap_or(UNKNOWN)),
        _ => return,
    };
    let remedy =
        match (run.status.last_good_step.and(run.choice.as_ref()).map(|choice| choice.step), run.checkpoints.last()) {
            (Some(step), _) => format!(" The checkpoint of step {step} can be tried and exported."),
            (None, Some(step)) => format!(" Resume goes on from the checkpoint of step {step}."),
            (None, None) if run.folder.kind() == RunKind::Vote => String::new(),
            (None, None) => " Resume tries again.".into(),
        };
    widgets::notice(ui, palette(ui).red, heading, &format!("{}{remedy}", words::sentence(cause)));
}

/// What a live run is doing now.
pub fn progress(ui: &mut Ui, run: &Summary) {
    let status = &run.status;
    widgets::card_frame(ui).inner_margin(Margin::symmetric(14, 4)).show(ui, |ui| {
        ui.horizontal(|ui| {
            let cell = |ui: &mut Ui, width: f32, label: Label| {
                ui.allocate_ui_with_layout(vec2(width, 28.0), Layout::left_to_right(Align::Center), |ui| {
                    ui.set_min_width(width);
                    ui.add(label.truncate());
                });
            };
            let bar = ((ui.available_width() - 700.0) / 2.0).clamp(20.0, 260.0);
            let phase = if run.state == State::Stopping { "Stopping".into() } else { words::phase(status.phase) };
            cell(ui, 92.0, Label::new(widgets::strong(phase, BODY)));
            widgets::progress(ui, bar, status.progress as f32, "Progress of this phase");
            cell(ui, 48.0, Label::new(format!("{:.0}%", 100.0 * status.progress)));
            if run.trains() {
                let is_in_step = matches!(status.phase, Phase::Sampling | Phase::Updating);
                let step = (status.step + usize::from(is_in_step)).min(run.settings.steps);
                cell(ui, 108.0, Label::new(widgets::strong(format!("Step {step} of {}", run.settings.steps), BODY)));
                widgets::progress(ui, bar, status.step as f32 / run.settings.steps as f32, "Progress of the run");
            }
            let left = status.seconds_left.map(|left| words::duration(left) + " left");
            cell(ui, 108.0, Label::new(left.unwrap_or_default()));
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                let planned = status
                    .planned_bytes
                    .map_or(String::new(), |bytes| format!(" The plan's peak is {}.", words::bytes(bytes)));
                if let Some(bytes) = status.memory_bytes {
                    ui.weak(format!("{} of memory", words::bytes(bytes)))
                        .on_hover_text(format!("In use on the device.{planned}"));
                    ui.add_space(8.0);
                }
                if let Some(rate) = status.tokens_per_second {
                    ui.weak(format!("{} tokens/s", words::number(rate.round() as usize)));
                }
            });
        });
    });
}
