//! One problem: its groups and rollouts, its other visits, and the reference beside the target.

mod corrections;
pub mod reader;

use crate::follow::index::{Index, IndexedVote, Place};
use crate::follow::summary::Summary;
use crate::task::{Derived, Fallible, worded};
use crate::text::Document;
use crate::theme::{self, BODY, RADIUS, SMALL, palette};
use crate::widgets::{self, GUTTER, paint_text, vote_bar};
use crate::words;
use eframe::egui::{Align, Button, Key, Label, Layout, Rect, Role, ScrollArea, Sense, Ui, vec2};
use reader::Reader;
use std::sync::Arc;
use uopsd_core::settings::Method;
use uopsd_core::vote::Vote;

pub struct ProblemView {
    row: Arc<IndexedVote>,
    loaded: Derived<Place, Fallible<Arc<Vote>>>,
    /// The left and the right one.
    readers: Option<[Reader; 2]>,
    statement: Document,
    statement_height: f32,
    is_raw: bool,
}

impl ProblemView {
    pub fn new(row: Arc<IndexedVote>) -> Self {
        let statement = Document::new(&row.problem);
        Self { row, loaded: Derived::default(), readers: None, statement, statement_height: 0.0, is_raw: false }
    }

    pub fn position_in(&self, list: &[Arc<IndexedVote>]) -> Option<usize> {
        list.iter().position(|row| row.round == self.row.round && row.position == self.row.position)
    }

    /// Returns whether to go back to the list.
    pub fn show(&mut self, ui: &mut Ui, run: &Summary, index: &Index, list: &[Arc<IndexedVote>]) -> bool {
        if let Some(current) = index.find(&self.row) {
            self.row = current.clone();
        }
        let (is_back, mut next) = ui.horizontal(|ui| self.header(ui, run, list)).inner;
        let threshold = (run.settings.method == Method::Uopsd).then_some(run.settings.threshold);
        let room = ui.available_rect_before_wrap();
        let (side, main) = widgets::split(room, (0.235 * room.width()).clamp(240.0, 380.0));
        let top =
            main.with_max_y(main.top() + (self.statement_height + 31.0).clamp(52.0, 0.27 * main.height().max(200.0)));
        widgets::card_in(ui, "statement", top, |ui| {
            let area = ScrollArea::vertical().id_salt(&self.row.problem).min_scrolled_height(0.0).auto_shrink(false);
            let height = area.show(ui, |ui| self.statement.show(ui, BODY + 1.0, self.is_raw, None)).content_size.y;
            if std::mem::replace(&mut self.statement_height, height) != height {
                ui.request_discard("the card takes its text's height");
            }
        });

        let (left, right) = widgets::split(main.with_min_y(top.bottom() + GUTTER), (main.width() - GUTTER) / 2.0);
        match self.loaded.of(ui, &self.row.place, |place| worded(place.read().map(Arc::new))) {
            Some(Ok(vote)) if self.readers.as_ref().is_none_or(|readers| !readers[0].reads(vote)) => {
                self.readers = Some(Reader::pair(vote, run.trains() && self.row.round.eval_file.is_none()));
            }
            Some(Err(error)) if self.readers.is_none() => {
                widgets::card_in(ui, "error", left.union(right), |ui| widgets::mistake(ui, error))
            }
            _ => {}
        }
        widgets::card_in(ui, "vote", side, |ui| {
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
                self.groups(ui, threshold);
                ui.add_space(GUTTER);
                next = visits(ui, run, &self.row, &index.visits(&self.row), threshold).or(next.take());
            });
        });
        let is_one_text = self.readers.as_ref().is_some_and(|[left, right]| left.rollout() == right.rollout());
        let places = if is_one_text { vec![left.union(right)] } else { vec![left, right] };
        for ((reader, rect), salt) in self.readers.iter_mut().flatten().zip(places).zip(["left", "right"]) {
            widgets::card_in(ui, salt, rect, |ui| reader.show(ui, self.is_raw));
        }
        if let Some(row) = next {
            *self = Self { is_raw: self.is_raw, statement_height: self.statement_height, ..Self::new(row) };
            ui.request_repaint();
        }
        is_back
    }

    fn header(&mut self, ui: &mut Ui, run: &Summary, list: &[Arc<IndexedVote>]) -> (bool, Option<Arc<IndexedVote>>) {
        let is_escape = !ui.any_popup_open() && ui.input(|input| input.key_pressed(Key::Escape));
        let is_back = ui.button("‹ All votes").on_hover_text("Esc").clicked() || is_escape;
        let (row, position) = (&self.row, self.position_in(list));
        let next = widgets::stepper(ui, "problem", position, list.len()).map(|position| list[position].clone());
        ui.add_space(4.0);
        ui.scope(|ui| {
            ui.set_max_width(0.3 * ui.available_width());
            ui.add(Label::new(widgets::strong(format!("Problem {}", row.id), 16.0)).truncate());
        });
        ui.weak(run.round_name(row.round));
        let name = words::outcome(row.outcome, run.trains() && row.round.eval_file.is_none());
        widgets::chip(ui, name, words::outcome_colour(row.outcome, palette(ui)))
            .on_hover_text(words::outcome_meaning(row.outcome));
        match row.majority_correct {
            Some(true) => drop(widgets::chip(ui, "✓ top answer right", palette(ui).green)),
            Some(false) if !row.tally.groups.is_empty() => {
                drop(widgets::chip(ui, "✗ top answer wrong", palette(ui).red))
            }
            _ => {}
        }
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            if ui.button("Copy the problem").clicked() {
                ui.copy_text(row.problem.clone());
            }
            ui.checkbox(&mut self.is_raw, "Raw text");
        });
        (is_back, next)
    }

    /// Each answer with its rollouts. Choosing one of the winner's opens it on the left, and any other on the right.
    fn groups(&mut self, ui: &mut Ui, threshold: Option<f64>) {
        let (tally, colours) = (&self.row.tally, palette(ui));
        widgets::title(ui, "The vote");
        vote_bar::show(ui, 26.0, tally, threshold);
        let line = |ui: &mut Ui| ui.allocate_exact_size(vec2(ui.available_width(), 24.0), Sense::hover()).0;
        if let Some(gold) = &self.row.gold {
            let rect = line(ui);
            let end = paint_text(ui, rect, "Gold answer", theme::regular(SMALL), colours.weak);
            vote_bar::paint_answer(ui, rect.with_min_x(end + 8.0), gold, colours.text);
        }
        let answerless = (!tally.answerless.is_empty()).then_some((None, &tally.answerless));
        for (rank, (group, members)) in
            tally.groups.iter().map(|group| (Some(group), &group.members)).chain(answerless).enumerate()
        {
            ui.separator();
            ui.spacing_mut().item_spacing = vec2(4.0, 4.0);
            let rect = line(ui);
            let swatch = Rect::from_center_size(rect.left_center() + vec2(6.0, 0.0), vec2(12.0, 12.0));
            let (name, votes) = rect.with_min_x(swatch.right() + 8.0).split_left_right_at_x(rect.right() - 96.0);
            if let Some(group) = group {
                ui.painter().rect_filled(swatch, 3, vote_bar::colours_of(ui, tally, rank, threshold).0);
                vote_bar::paint_answer(ui, name, &group.answer, colours.text);
            } else {
                vote_bar::hatch(ui, swatch);
                paint_text(ui, name, "no answer", theme::regular(BODY), colours.weak);
            }
            let (grade, colour) = match group.and_then(|group| group.is_right) {
                Some(true) => ("✓ right, ", colours.green),
                Some(false) => ("✗ wrong, ", colours.weak),
                None => ("", colours.weak),
            };
            let share = format!("{grade}{} of {}", members.len(), tally.rollouts);
            ui.painter().text(
                votes.right_center() - vec2(2.0, 0.0),
                eframe::egui::Align2::RIGHT_CENTER,
                share,
                theme::regular(SMALL),
                colour,
            );
            let Some(readers) = &mut self.readers else { continue };
            ui.horizontal_wrapped(|ui| {
                ui.spacing_mut().button_padding = vec2(9.0, 3.0);
                for &member in members {
                    let is_open = readers.iter().any(|reader| reader.rollout() == Some(member));
                    let button = ui
                        .add(Button::new((member + 1).to_string()).selected(is_open))
                        .accessible_name(format!("Read rollout {}", member + 1));
                    if button.on_hover_text(readers[0].describe(member)).clicked() {
                        readers[usize::from(rank > 0)].open(member);
                    }
                }
            });
        }
    }
}

/// How the vote on this problem moved. Returns the visit that was chosen.
fn visits(
    ui: &mut Ui,
    run: &Summary,
    current: &IndexedVote,
    all: &[Arc<IndexedVote>],
    threshold: Option<f64>,
) -> Option<Arc<IndexedVote>> {
    ui.spacing_mut().item_spacing.y = 2.0;
    widgets::title(ui, "Across visits");
    if all.len() <= 1 {
        widgets::hint(ui, "This problem has been voted on only once.");
        return None;
    }
    let mut chosen = None;
    for row in all {
        let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), 34.0), Sense::click());
        let is_current = (row.round, row.position) == (current.round, current.position);
        if ui.is_rect_visible(rect) {
            if is_current || response.hovered() {
                ui.painter().rect_filled(rect, RADIUS, palette(ui).raised);
            }
            let name = match (row.round.step, row.round.eval_file) {
                (0, _) => "Base".into(),
                (_, Some(_)) if !run.trains() => "Adapter".into(),
                (step, _) => format!("Step {step}"),
            };
            let (label, bar) = rect.shrink(6.0).split_left_right_at_x(rect.left() + 64.0);
            paint_text(
                ui,
                label,
                &name,
                if is_current { theme::bold(SMALL) } else { theme::regular(SMALL) },
                palette(ui).text,
            );
            vote_bar::paint(ui, bar, &row.tally, threshold);
        }
        let name = format!("{}: {}", run.round_name(row.round), row.tally.in_words());
        widgets::pressable(ui, &response, Role::Button, is_current, &name);
        if response.on_hover_text(name).clicked() {
            chosen = Some(row.clone());
        }
    }
    chosen
}
