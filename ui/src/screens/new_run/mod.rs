//! Setting up a run: the form on the left, and what it comes to on the right.

mod form;
mod model;
mod plan;
mod problems;

use super::Go;
use crate::cli::{Cli, arguments, as_typed};
use crate::task::{Derived, Fallible, Task, finished, worded};
use crate::theme::palette;
use crate::widgets::{self, GUTTER};
use crate::words;
use clap::ValueEnum;
use eframe::egui::{Context, ScrollArea, Ui, vec2};
use form::{Form, command_line};
use model::ModelChoice;
use plan::Plan;
use problems::ProblemChoice;
use std::path::{Path, PathBuf};
use uopsd_core::naming::file_name;
use uopsd_core::settings::{Preset, Settings, name_of};

/// The settings that matter most.
const MAIN: [&str; 6] = ["steps", "problems_per_step", "rollouts", "max_new_tokens", "threshold", "lr"];
/// These have an input of their own, which is always in view.
const PLACED: [&str; 3] = ["model", "device", "problems"];

pub struct NewRun {
    cli: Cli,
    form: Form,
    model: ModelChoice,
    problems: ProblemChoice,
    plan: Derived<(Preset, Settings), Fallible<Plan>>,
    starting: Option<Task<Fallible<PathBuf>>>,
    /// With the settings that were refused.
    refusal: Option<(Settings, String)>,
}

impl NewRun {
    pub fn new(ctx: &Context, cli: &Cli) -> Self {
        let (model, problems) = (ModelChoice::new(ctx, cli), ProblemChoice::default());
        Self {
            cli: cli.clone(),
            form: Form::new(),
            model,
            problems,
            plan: Derived::default(),
            starting: None,
            refusal: None,
        }
    }

    pub fn take_problems(&mut self, path: &Path) {
        self.problems.take(&mut self.form, path);
    }

    pub fn show(&mut self, ui: &mut Ui) -> Option<Go> {
        match finished(&mut self.starting) {
            Some(Ok(path)) => return Some(Go::Run(path)),
            Some(Err(error)) => self.refusal = Some((self.form.settings.clone(), error)),
            None => {}
        }
        let (cli, inputs) = (self.cli.clone(), (self.form.preset(), plan::inputs(&self.form.settings)));
        let plan = move |(preset, settings)| worded(plan::of(&cli, preset, &settings));
        let refusal =
            self.form.mistakes.is_empty().then(|| self.plan.of(ui, &inputs, plan)?.as_ref().err().cloned()).flatten();

        let room = ui.available_rect_before_wrap();
        let room = room.shrink2(vec2((room.width() - 1300.0).max(0.0) / 2.0, 0.0));
        let (left, right) = widgets::split(room, room.width() - GUTTER - (0.29 * room.width()).max(320.0));
        let mut obstacle = None;
        widgets::within(ui, "form", left, |ui| {
            widgets::page(ui, "form", f32::INFINITY, |ui| {
                widgets::card(ui, |ui| self.model.show(ui, &self.cli, &mut self.form, refusal.as_ref()));
                obstacle = widgets::card(ui, |ui| self.problems.show(ui, &self.cli, &mut self.form)).inner;
                widgets::card(ui, |ui| self.settings(ui));
            });
        });
        widgets::within(ui, "outcome", right, |ui| {
            ScrollArea::vertical().show(ui, |ui| {
                ui.spacing_mut().item_spacing.y = GUTTER;
                widgets::card(ui, |ui| self.summary(ui, obstacle));
                let line = as_typed(&command_line("train", self.form.preset(), &self.form.settings));
                widgets::card(ui, |ui| widgets::code(ui, "Command line", &line));
            });
        });
        None
    }

    fn settings(&mut self, ui: &mut Ui) {
        widgets::title(ui, "Settings");
        let help = |preset: Preset| {
            preset.to_possible_value().and_then(|value| Some(value.get_help()?.to_string())).unwrap_or_default()
        };
        ui.horizontal_wrapped(|ui| {
            ui.label("Preset");
            for &preset in Preset::value_variants() {
                let button = eframe::egui::Button::new(name_of(&preset)).selected(preset == self.form.preset());
                if ui.add(button).on_hover_text(help(preset)).clicked() {
                    self.form.set_preset(preset);
                }
            }
        });
        ui.add_space(-6.0);
        widgets::hint(ui, help(self.form.preset()));
        self.form.fields(ui, &MAIN, 3);
        let folded = Settings::declarations()
            .iter()
            .filter(|declared| !MAIN.contains(&&*declared.key) && !PLACED.contains(&&*declared.key));
        for group in Vec::from_iter(folded).chunk_by(|a, b| a.heading == b.heading) {
            let (wide, narrow): (Vec<&str>, Vec<&str>) =
                group.iter().map(|declared| &*declared.key).partition(|key| key.ends_with("_prompt"));
            let has_mistake = group.iter().any(|declared| self.form.mistakes.contains_key(&*declared.key));
            let section = eframe::egui::CollapsingHeader::new(format!("More: {}", group[0].heading.to_lowercase()));
            ui.spacing_mut().item_spacing.y = 2.0;
            section.open(has_mistake.then_some(true)).show(ui, |ui| {
                ui.spacing_mut().item_spacing.y = GUTTER;
                self.form.fields(ui, &narrow, 3);
                self.form.fields(ui, &wide, 1);
                ui.add_space(4.0);
            });
        }
    }

    fn summary(&mut self, ui: &mut Ui, obstacle: Option<&str>) {
        widgets::title(ui, "Memory plan");
        ui.scope(|ui| match self.plan.last() {
            Some(Ok(plan)) => plan.show(ui),
            Some(Err(error)) => widgets::mistake(ui, error),
            None => drop(ui.weak("Planning…")),
        });
        ui.separator();
        let obstacle = self
            .form
            .mistakes
            .keys()
            .next()
            .map(|key| format!("Correct `{key}` first."))
            .or(obstacle.map(str::to_owned));
        ui.vertical_centered_justified(|ui| {
            ui.spacing_mut().button_padding.y = 10.0;
            if widgets::primary(ui, obstacle.is_none() && self.starting.is_none(), "Start training").clicked() {
                self.start(ui);
            }
        });
        let remark = if self.starting.is_some() {
            "Checking the model and the problems…"
        } else {
            "The run goes on if you close this window."
        };
        widgets::hint(ui, obstacle.unwrap_or(remark.into()));
        if let Some((_, error)) = self.refusal.as_ref().filter(|(settings, _)| *settings == self.form.settings) {
            widgets::notice(ui, palette(ui).red, "The run could not start", &words::sentence(error));
        }
    }

    fn start(&mut self, ctx: &Context) {
        let (cli, label) = (self.cli.clone(), file_name(&self.form.settings.model));
        let train = command_line("train", self.form.preset(), &self.form.settings);
        self.refusal = None;
        self.starting = Some(Task::spawn(ctx, move || {
            let out = cli.unused_folder(&label);
            worded(cli.launch(&[train, arguments!["--out", out]].concat(), &out)).map(|()| out)
        }));
    }
}
