//! The first screen: the demo, a new run, and recent runs.

use super::Go;
use crate::cli::{Cli, arguments};
use crate::follow::summary::{self, Recent, Summary};
use crate::follow::tally::{Group, Tally};
use crate::task::{Fallible, Feed, Task, finished, worded};
use crate::theme::{self, BODY, SMALL, palette};
use crate::widgets::{self, GUTTER, paint_text, vote_bar};
use crate::words;
use eframe::egui::{Context, Rect, RichText, Role, Sense, Ui, vec2};
use std::path::PathBuf;
use uopsd_core::run::{DEMO_CAVEAT, RunKind};

pub struct Start {
    recent: Feed<Vec<Recent>>,
    demo: Option<Task<Fallible<PathBuf>>>,
    error: Option<String>,
}

impl Start {
    pub fn new(ctx: &Context, cli: &Cli, opened: &[PathBuf]) -> Self {
        Self { recent: summary::recent(ctx, cli, opened.to_vec()), demo: None, error: None }
    }

    pub fn show(&mut self, ui: &mut Ui, cli: &Cli, demo_flags: &[String]) -> Option<Go> {
        let mut go = None;
        match finished(&mut self.demo) {
            Some(Ok(path)) => go = Some(Go::Run(path)),
            Some(Err(error)) => self.error = Some(error),
            None => {}
        }
        widgets::page(ui, "start", 920.0, |ui| {
            ui.add_space(22.0);
            ui.label(widgets::strong("Improve a model on unlabelled problems", 26.0));
            let pitch =
                "The model answers each problem several times, the answers vote, and it learns from the majority.";
            ui.label(RichText::new(pitch).size(15.0).weak());
            ui.add_space(4.0);
            ui.horizontal(|ui| {
                ui.spacing_mut().button_padding = vec2(18.0, 10.0);
                if widgets::primary(ui, self.demo.is_none(), "Try the demo").clicked() {
                    (self.demo, self.error) = (Some(launch_demo(ui, cli, demo_flags)), None);
                }
                for (text, to) in [("New run", Go::NewRun), ("Open a folder…", Go::ChooseFolder)] {
                    if ui.button(text).clicked() {
                        go = Some(to);
                    }
                }
                ui.add_space(6.0);
                let remark = "The demo trains a tiny bundled model, and downloads nothing.";
                ui.weak(if self.demo.is_some() { "Starting the demo…" } else { remark });
            });
            if let Some(error) = &self.error {
                widgets::notice(ui, palette(ui).red, "The demo could not start", error);
            }
            ui.add_space(8.0);
            explain(ui);
            ui.add_space(8.0);
            widgets::title(ui, "Recent runs");
            match self.recent.get() {
                Some(runs) if runs.is_empty() => {
                    ui.weak("None yet. Runs that you start or open are listed here. You can also drop a run folder on this window.");
                }
                Some(runs) => {
                    ui.spacing_mut().item_spacing.y = 6.0;
                    for run in runs.iter().filter(|run| run_row(ui, run)) {
                        go = Some(Go::Run(run.summary.folder.path().into()));
                    }
                    if runs.iter().any(|run| run.summary.is_demo()) {
                        widgets::hint(ui, DEMO_CAVEAT);
                    }
                }
                None => {}
            }
        });
        go
    }
}

fn launch_demo(ctx: &Context, cli: &Cli, flags: &[String]) -> Task<Fallible<PathBuf>> {
    let (cli, flags) = (cli.clone(), flags.to_vec());
    Task::spawn(ctx, move || {
        let out = cli.unused_folder("demo");
        let mut arguments = arguments!["demo", "--out", out];
        arguments.extend(flags.iter().map(Into::into));
        worded(cli.launch(&arguments, &out)).map(|()| out)
    })
}

/// The method in three pictures.
fn explain(ui: &mut Ui) {
    let tally = |groups: &[(&str, usize)]| Tally {
        groups: groups
            .iter()
            .map(|&(answer, size)| Group { answer: answer.into(), members: vec![0; size], is_right: None })
            .collect(),
        answerless: Vec::new(),
        rollouts: 8,
    };
    // Before the vote, no answer can win.
    let steps = [
        (
            "1  Sample",
            "Eight tries at one problem give several different answers.",
            tally(&["42", "40", "42", "42", "24", "42", "40", "42"].map(|answer| (answer, 1))),
            Some(f64::INFINITY),
        ),
        (
            "2  Vote",
            "The commonest answer wins, if enough of the tries agree on it.",
            tally(&[("42", 5), ("40", 2), ("24", 1)]),
            Some(0.5),
        ),
        (
            "3  Learn",
            "Shown a winning solution, the model corrects a try that disagreed.",
            tally(&[("42", 7), ("40", 1)]),
            None,
        ),
    ];
    let (rect, _) = ui.allocate_exact_size(vec2(ui.available_width(), 128.0), Sense::hover());
    let width = (rect.width() - 2.0 * GUTTER) / 3.0;
    for (index, (name, text, tally, threshold)) in steps.into_iter().enumerate() {
        let place =
            Rect::from_min_size(rect.min + vec2(index as f32 * (width + GUTTER), 0.0), vec2(width, rect.height()));
        widgets::card_in(ui, name, place, |ui| {
            ui.spacing_mut().item_spacing.y = 6.0;
            widgets::title(ui, name);
            let (bar, _) = ui.allocate_exact_size(vec2(ui.available_width(), 34.0), Sense::hover());
            vote_bar::paint(ui, bar.shrink2(vec2(0.0, 5.0)), &tally, threshold);
            ui.weak(text);
        });
    }
}

/// Returns whether it was chosen.
fn run_row(ui: &mut Ui, recent: &Recent) -> bool {
    let (run, colours) = (&recent.summary, palette(ui));
    let (rect, _) = ui.allocate_exact_size(vec2(ui.available_width(), 56.0), Sense::hover());
    let response = ui.interact(rect, ui.scope_id().with(run.folder.path()), Sense::click());
    let fill = if response.hovered() { colours.raised } else { colours.card };
    ui.painter().add(widgets::card_frame(ui).fill(fill).inner_margin(0).paint(rect.shrink(1.0)));
    let cell = |from: f32, to: f32, y: f32| {
        Rect::from_x_y_ranges(
            rect.lerp_inside([from, 0.0]).x + 14.0..=rect.lerp_inside([to, 0.0]).x - 8.0,
            rect.top() + y..=rect.top() + y,
        )
    };
    let ((state, colour), (result, remark)) = (words::state(run, colours), result_of(run));
    let what = match run.folder.kind() {
        RunKind::Train => {
            format!("{}, step {} of {}", words::capitalised(&run.model()), run.metrics.len(), run.settings.steps)
        }
        RunKind::Eval => format!("Evaluation of {}", run.model()),
        RunKind::Vote => "Votes on ready completions".into(),
    };
    paint_text(ui, cell(0.0, 0.42, 19.0), &run.name(), theme::bold(BODY), colours.text);
    paint_text(ui, cell(0.0, 0.42, 38.0), &what, theme::regular(SMALL), colours.weak);
    paint_text(ui, cell(0.42, 0.74, 19.0), &result, theme::regular(BODY), colours.text);
    paint_text(ui, cell(0.42, 0.74, 38.0), &remark, theme::regular(SMALL), colours.weak);
    widgets::paint_chip(ui, cell(0.74, 0.86, 28.0).left_center(), state, colour);
    let when = match (run.is_live(), recent.changed.elapsed().map_or(0.0, |age| age.as_secs_f64())) {
        (true, _) => {
            run.status.seconds_left.map_or(words::phase(run.status.phase), |left| words::duration(left) + " left")
        }
        (false, ..600.0) => "just now".into(),
        (false, age) => words::duration(age) + " ago",
    };
    paint_text(ui, cell(0.86, 1.0, 28.0), &when, theme::regular(SMALL), colours.weak);
    widgets::pressable(ui, &response, Role::Button, false, &format!("{}, {state}. {what}. {result}", run.name()));
    response.on_hover_text(run.folder.path().display().to_string()).clicked()
}

fn result_of(run: &Summary) -> (String, String) {
    match &run.accuracy()[..] {
        [] => ("No accuracy measured".into(), String::new()),
        [only] => (format!("Accuracy {:.1}%", only.accuracy.avg), words::count(only.problems, "problem")),
        [base, .., last] => {
            let change = last.change.map(|change| change.avg).map(|change| {
                format!(
                    "{:+.1} points, 95% interval {:+.1} to {:+.1}",
                    change.value, change.interval[0], change.interval[1]
                )
            });
            (format!("Accuracy {:.1}% → {:.1}%", base.accuracy.avg, last.accuracy.avg), change.unwrap_or_default())
        }
    }
}
