//! Choosing the problems, with a preview of how they are read.

use super::form::{self, Form};
use crate::cli::{Cli, arguments};
use crate::task::{Derived, Fallible, Task, finished, worded};
use crate::theme::{self, BODY, SMALL, palette};
use crate::widgets::{self, paint_text, vote_bar};
use crate::{text, words};
use anyhow::{Context, Result};
use eframe::egui::{Button, CollapsingHeader, Role, Sense, Ui, WidgetInfo, vec2};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use uopsd_core::problems::{self, Columns, Location, NAMED_SETS, Problem};
use uopsd_core::{prompt, settings::Settings};

const PREVIEWED: usize = 4;

struct Sample {
    first: Vec<Problem>,
    count: usize,
    with_gold: usize,
    reading: Reading,
}

/// As `uopsd problems --summary` reports it.
#[derive(Deserialize)]
struct Reading {
    used: Columns,
    unused: Vec<String>,
}

struct Preview {
    /// Known even where no problem could be read, so that the user can point to the right one.
    columns: Vec<String>,
    sample: Fallible<Sample>,
}

#[derive(Default)]
pub struct ProblemChoice {
    /// It counts once it has been typed in full.
    typed: String,
    choosing: Option<Task<Option<PathBuf>>>,
    preview: Derived<(PathBuf, Columns), Preview>,
}

impl ProblemChoice {
    pub fn take(&mut self, form: &mut Form, source: &Path) {
        self.typed = source.display().to_string();
        if self.typed.trim() != form.text("problems") {
            // They were another file's.
            for key in ["problem_column", "answer_column", "solution_column", "choices_column"] {
                form.set(key, "");
            }
            form.set("problems", self.typed.trim());
        }
    }

    /// Returns what stands in the way of starting.
    pub fn show(&mut self, ui: &mut Ui, cli: &Cli, form: &mut Form) -> Option<&'static str> {
        if let Some(path) = finished(&mut self.choosing).flatten() {
            self.take(form, &path);
        }
        widgets::title(ui, "Problems");
        form::labelled(ui, "problems", None, |ui| ui.horizontal(|ui| self.source(ui, form)).inner);
        let settings = &form.settings;
        let Some(source) = settings.problems.clone() else { return Some("Choose the problems to train on.") };
        let (cli, columns) = (cli.clone(), settings.columns());
        let flags = reading_flags(settings);
        let Some(preview) = self
            .preview
            .of(ui, &(source, columns), move |(source, columns)| Preview::of(&cli, &source, &columns, &flags))
        else {
            ui.weak("Reading the problems…");
            return Some("The problems are being read.");
        };
        match &preview.sample {
            Ok(sample) => sample.show(ui, settings),
            Err(error) => widgets::mistake(ui, error),
        }
        preview.choose_columns(ui, form);
        let Ok(sample) = &preview.sample else { return Some("The problems cannot be read.") };
        form.fields(ui, &["holdout", "eval_problems"], 2);
        if form.settings.holdout == 0 && form.settings.eval_problems.is_empty() {
            ui.horizontal_wrapped(|ui| {
                widgets::hint(ui, "With neither, the run cannot tell you whether the model improved.");
                let share = (sample.count / 10).min(200);
                if share > 0 && sample.with_gold == sample.count && ui.button(format!("Hold out {share}")).clicked() {
                    form.set("holdout", share.to_string());
                }
            });
        }
        None
    }

    fn source(&mut self, ui: &mut Ui, form: &mut Form) -> eframe::egui::Response {
        let text = widgets::text_box(&mut self.typed)
            .hint_text("JSONL, JSON, CSV, Excel, Parquet or text; answers are optional");
        let response = ui.add(text.desired_width(ui.available_width() - 236.0));
        let mut chosen = response.lost_focus().then(|| self.typed.clone());
        if ui.add_enabled(self.choosing.is_none(), Button::new("Choose a file…")).clicked() {
            self.choosing =
                Some(Task::spawn(ui, || rfd::FileDialog::new().set_title("Choose a file of problems").pick_file()));
        }
        ui.menu_button("Public sets", |ui| {
            for set in NAMED_SETS {
                if ui.add(Button::new(set.name).shortcut_text(set.description)).clicked() {
                    chosen = Some(set.name.into());
                }
            }
        });
        if let Some(source) = chosen {
            self.take(form, Path::new(&source));
        }
        response
    }
}

/// The flags that say how a file is read.
fn reading_flags(settings: &Settings) -> Vec<String> {
    let mut flags = settings.flags_from(&Settings::default());
    let is_for_reading = |name: &str| name.ends_with("-column") || name.ends_with("-prompt") || name == "--labels";
    flags.retain(|flag| flag.split_once('=').is_some_and(|(name, _)| is_for_reading(name)));
    flags
}

impl Preview {
    fn of(cli: &Cli, source: &Path, columns: &Columns, flags: &[String]) -> Self {
        let mut names = Vec::new();
        let mut read = || -> Result<Sample> {
            let (mut all, reading) = match Location::of(source)? {
                Location::File(path) => {
                    let file = problems::read(&path, columns)
                        .inspect_err(|_| names = problems::columns_of(&path).unwrap_or_default())?;
                    names = file.columns;
                    (file.problems, Reading { used: file.used, unused: file.unused })
                }
                // Only the command line downloads.
                Location::Hub { .. } => {
                    let mut arguments = arguments!["problems", source];
                    arguments.extend(flags.iter().map(Into::into));
                    let all = cli.report::<Problem>(&arguments)?;
                    arguments.push("--summary".into());
                    (all, cli.report(&arguments)?.pop().context("uopsd reported no summary")?)
                }
            };
            let (count, with_gold) = (all.len(), all.iter().filter(|problem| problem.gold.is_some()).count());
            Ok(Sample { first: all.drain(..count.min(PREVIEWED)).collect(), count, with_gold, reading })
        };
        let sample = worded(read());
        Self { columns: names, sample }
    }

    fn choose_columns(&self, ui: &mut Ui, form: &mut Form) {
        if self.columns.len() < 2 && self.sample.is_ok() || self.columns.is_empty() {
            return;
        }
        let used = self.sample.as_ref().map(|sample| sample.reading.used.clone()).unwrap_or_default();
        let found = [Some(used.problem.join(" + ")).filter(|names| !names.is_empty()), used.answer, used.solution];
        ui.columns(3, |places| {
            for ((ui, key), found) in
                places.iter_mut().zip(["problem_column", "answer_column", "solution_column"]).zip(found)
            {
                let mut chosen = form.text(key).to_owned();
                let shown = if chosen.is_empty() {
                    found.map_or("none found".into(), |name| name + " (found)")
                } else {
                    chosen.replace('\n', " + ")
                };
                ui.vertical(|ui| {
                    form::labelled(ui, key, None, |ui| {
                        let list = widgets::list(key, ui.available_width()).truncate().selected_text(shown).show_ui(
                            ui,
                            |ui| {
                                ui.selectable_value(&mut chosen, String::new(), "Find it by its name");
                                self.columns
                                    .iter()
                                    .for_each(|name| drop(ui.selectable_value(&mut chosen, name.clone(), name)));
                            },
                        );
                        list.response
                    });
                });
                if chosen != form.text(key) {
                    form.set(key, chosen);
                }
            }
        });
    }
}

impl Sample {
    fn show(&self, ui: &mut Ui, settings: &Settings) {
        let colours = palette(ui);
        let answers = match self.with_gold {
            0 => "none with an answer".into(),
            all if all == self.count => "each with an answer".into(),
            some => format!("{} with an answer", words::number(some)),
        };
        widgets::card_frame(ui).fill(colours.page).inner_margin(10).show(ui, |ui| {
            ui.spacing_mut().item_spacing.y = 2.0;
            ui.label(
                widgets::strong(format!("✓ {}, {answers}", words::count(self.count, "problem")), BODY)
                    .color(colours.green),
            );
            for problem in &self.first {
                let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), 26.0), Sense::hover());
                let (statement, gold) =
                    rect.split_left_right_at_x(rect.right() - if self.with_gold > 0 { 110.0 } else { 0.0 });
                text::paint_line(ui, statement, &problem.problem, colours.page);
                if let Some(answer) = &problem.gold {
                    let end =
                        paint_text(ui, gold.with_min_x(gold.left() + 10.0), "→", theme::regular(SMALL), colours.weak);
                    vote_bar::paint_answer(ui, gold.with_min_x(end + 6.0), answer, colours.text);
                }
                response.widget_info(|| WidgetInfo::labeled(Role::Label, true, &problem.problem));
            }
        });
        if !self.reading.unused.is_empty() {
            widgets::hint(ui, format!("Columns that are not used: {:.400}", self.reading.unused.join(", ")));
        }
        CollapsingHeader::new("Show the prompt").show(ui, |ui| {
            widgets::code(ui, "The first problem's prompt", &prompt::student(settings, &self.first[0]).to_string());
        });
    }
}
