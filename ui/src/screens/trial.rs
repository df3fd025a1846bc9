//! Trying a typed problem on the base and on a checkpoint.

use super::problem::reader::Reader;
use super::{export::choose_checkpoint, run};
use crate::cli::{Cli, arguments};
use crate::follow::summary::{State, Summary};
use crate::follow::tally::Tally;
use crate::task::{Fallible, Feed, Task, finished, worded};
use crate::theme::palette;
use crate::widgets::{self, GUTTER, vote_bar};
use crate::words;
use anyhow::{Context as _, Result};
use eframe::egui::{Align, Context, Key, Layout, Margin, Modifiers, TextEdit, Ui};
use std::path::{Path, PathBuf};
use std::{fs, sync::Arc, time::Duration};
use uopsd_core::run::{Round, RunFolder, replace};
use uopsd_core::vote::Vote;

/// The demo model knows only problems of this form.
const DEMO_PROBLEM: &str = "Mia has 47 shells, finds 16 more, gives away 8, loses 19. How many now?";

#[derive(PartialEq)]
struct Progress {
    summary: Summary,
    /// The base's, and the checkpoint's.
    votes: [Option<Arc<Vote>>; 2],
}

struct Attempt {
    step: usize,
    feed: Feed<Fallible<Progress>>,
    readers: [Option<(Tally, Reader)>; 2],
}

#[derive(Default)]
pub struct Trial {
    problem: Option<String>,
    gold: String,
    step: Option<usize>,
    is_raw: bool,
    /// Gives the checkpoint's step, and the evaluation's folder.
    starting: Option<Task<Fallible<(usize, PathBuf)>>>,
    stopping: Option<Task<Fallible<()>>>,
    attempt: Option<Attempt>,
    error: Option<String>,
}

impl Trial {
    pub fn show(&mut self, ui: &mut Ui, cli: &Cli, run: &Summary) {
        match finished(&mut self.starting) {
            Some(Ok((step, out))) => {
                self.attempt = Some(Attempt { step, feed: follow(ui, cli, out), readers: [None, None] })
            }
            Some(Err(error)) => self.error = Some(error),
            None => {}
        }
        if run.checkpoints.is_empty() {
            return widgets::nothing_here(
                ui,
                "No checkpoint yet",
                "A problem can be tried once the run has saved one.",
            );
        }
        let latest = self.attempt.as_ref().and_then(|attempt| attempt.feed.get());
        let progress = latest.as_deref().and_then(|latest| latest.as_ref().ok());
        let live = progress.map(|progress| &progress.summary).filter(|summary| summary.is_live());
        widgets::card(ui, |ui| self.form(ui, cli, run, live));
        let failure = match (progress.map(|progress| &progress.summary.state), latest.as_deref()) {
            (Some(State::Failed(error) | State::Died(Some(error))), _) | (_, Some(Err(error))) => Some(error),
            _ => self.error.as_ref(),
        };
        if let Some(error) = failure {
            widgets::notice(ui, palette(ui).red, "The problem could not be tried", &words::sentence(error));
        }
        if let Some(summary) = live {
            run::progress(ui, summary);
        }
        ui.add_space(GUTTER - ui.spacing().item_spacing.y);

        let (room, is_busy) = (
            ui.available_rect_before_wrap(),
            live.is_some() || self.starting.is_some() || (self.attempt.is_some() && latest.is_none()),
        );
        let (left, right) = widgets::split(room, (room.width() - GUTTER) / 2.0);
        let step = self.attempt.as_ref().map_or(run.checkpoint(self.step), |attempt| attempt.step);
        for (side, (rect, name)) in
            [(left, "The base model".to_owned()), (right, format!("After step {step}"))].into_iter().enumerate()
        {
            widgets::card_in(ui, &format!("side {side}"), rect, |ui| {
                ui.label(widgets::strong(name, 16.0));
                let Some((attempt, vote)) =
                    self.attempt.as_mut().zip(progress.and_then(|progress| progress.votes[side].as_ref()))
                else {
                    let idle =
                        format!("It answers your problem {} times, and the answers vote.", run.settings.rollouts);
                    return widgets::nothing_here(
                        ui,
                        if is_busy { "Waiting for its answers…" } else { "No votes yet" },
                        &idle,
                    );
                };
                let (tally, reader) = attempt.readers[side].get_or_insert_with(|| {
                    let [winner, _] = Reader::pair(vote, false);
                    (Tally::of(vote), winner)
                });
                vote_bar::show(ui, 30.0, tally, Some(run.settings.threshold));
                reader.show(ui, self.is_raw);
            });
        }
    }

    fn form(&mut self, ui: &mut Ui, cli: &Cli, run: &Summary, live: Option<&Summary>) {
        let is_shortcut = ui.input_mut(|input| input.consume_key(Modifiers::COMMAND, Key::Enter));
        let example = if run.is_demo() { DEMO_PROBLEM } else { "" };
        let problem = self.problem.get_or_insert_with(|| example.into());
        eframe::egui::ScrollArea::vertical().max_height(130.0).min_scrolled_height(0.0).show(ui, |ui| {
            let text = TextEdit::multiline(problem)
                .hint_text("Type or paste a problem")
                .desired_rows(2)
                .desired_width(f32::INFINITY);
            ui.add(text.margin(Margin::same(8))).accessible_name("Problem");
        });
        ui.horizontal(|ui| {
            ui.add(widgets::text_box(&mut self.gold).hint_text("Its answer, if you know it").desired_width(190.0))
                .accessible_name("Answer");
            let step = choose_checkpoint(ui, run, &mut self.step);
            let is_ready = live.is_none() && self.starting.is_none() && !problem.trim().is_empty();
            if widgets::primary(ui, is_ready, "Compare").on_hover_text("Ctrl+Enter").clicked()
                || (is_shortcut && is_ready)
            {
                let (cli, run, problem, gold) = (cli.clone(), run.clone(), problem.clone(), self.gold.clone());
                self.starting = Some(Task::spawn(ui, move || {
                    worded(start(&cli, &run, step, &problem, &gold)).map(|out| (step, out))
                }));
                (self.attempt, self.error) = (None, None);
            }
            if let Some(summary) = live.filter(|_| ui.button("Cancel").clicked()) {
                let folder = summary.folder.clone();
                self.stopping = Some(Task::spawn(ui, move || worded(folder.request_stop())));
            }
            if run.is_live() {
                widgets::hint(ui, "This loads a second copy of the model beside the trainer's.");
            } else if self.attempt.is_some() {
                widgets::hint(ui, "One vote can differ by chance. Compare again for another.");
            }
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| ui.checkbox(&mut self.is_raw, "Raw text"));
        });
        if let Some(Err(error)) = finished(&mut self.stopping) {
            self.error = Some(error);
        }
    }
}

/// Starts an evaluation of the one problem, and returns its folder.
fn start(cli: &Cli, run: &Summary, step: usize, problem: &str, gold: &str) -> Result<PathBuf> {
    let all = cli.home.join("tries");
    forget_earlier(&all);
    // Each try has a seed of its own, so that trying again draws again.
    let seed =
        (1_u32..).map(|number| number.to_string()).find(|name| !all.join(name).exists()).context("no name is free")?;
    let own = all.join(&seed);
    let (file, out) = (own.join("problem.jsonl"), own.join("try"));
    let row = serde_json::json!({ "problem": problem, "answer": Some(gold.trim()).filter(|gold| !gold.is_empty()) });
    replace(&file, row.to_string().as_bytes())?;
    let mut arguments =
        arguments!["eval", run.folder.path(), "--step", step.to_string(), "--problems", file, "--out", out];
    arguments.extend(arguments!["--eval-samples", run.settings.rollouts.to_string(), "--seed", seed]);
    cli.launch(&arguments, &out)?;
    Ok(out)
}

/// Removes the finished tries of more than a day ago.
fn forget_earlier(all: &Path) {
    for entry in fs::read_dir(all).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        let is_live = RunFolder::open(&entry.path().join("try")).is_ok_and(|folder| folder.is_live());
        if !is_live && age > Some(Duration::from_secs(86_400)) {
            // One that stays is only clutter.
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

fn follow(ctx: &Context, cli: &Cli, out: PathBuf) -> Feed<Fallible<Progress>> {
    let (cli, mut votes) = (cli.clone(), [None, None]);
    let mut read = move || {
        let summary = Summary::read(&cli, &out)?;
        for (step, vote) in votes.iter_mut().enumerate().filter(|(_, vote)| vote.is_none()) {
            *vote = summary.folder.votes(Round { step, eval_file: Some(1) })?.pop().map(Arc::new);
        }
        Ok(Progress { summary, votes: votes.clone() })
    };
    Feed::spawn(ctx, Duration::from_millis(200), move |feed| feed.publish(worded(read())))
}
