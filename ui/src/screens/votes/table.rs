//! The list of votes. Only the rows in view are drawn.

use super::query::{Listing, Query};
use super::threshold::Mark;
use crate::follow::{index::IndexedVote, summary::Summary};
use crate::theme::{self, RADIUS, SMALL, palette};
use crate::widgets::{self, paint_text, vote_bar};
use crate::{text, words};
use eframe::egui::{Align, CursorIcon, Rangef, Rect, Role, ScrollArea, Sense, Ui, vec2};
use std::sync::Arc;
use uopsd_core::vote::Outcome;

const ROW_HEIGHT: f32 = 38.0;

pub struct Table<'a> {
    pub run: &'a Summary,
    pub listing: &'a Listing,
    pub query: &'a Query,
    pub threshold: Option<Mark>,
    pub is_training: bool,
}

/// A column that has nothing to show has no width.
struct Columns {
    round: Rangef,
    problem: Rangef,
    bar: Rangef,
    outcome: Rangef,
    grade: Rangef,
}

impl Table<'_> {
    /// Returns the row that was chosen.
    pub fn show(&self, ui: &mut Ui, refocus: Option<usize>) -> Option<Arc<IndexedVote>> {
        let (rows, colours) = (&self.listing.rows, palette(ui));
        let (header, _) = ui.allocate_exact_size(vec2(ui.available_width(), 24.0), Sense::hover());
        let columns = self.columns(header.x_range());
        let bar = if self.threshold.is_some() { "Answers, with the threshold marked" } else { "Answers" };
        let round = if self.run.trains() { "Step" } else { "Of" };
        let Columns { round: first, problem, bar: bars, outcome, grade } = columns;
        for (column, name) in
            [(first, round), (problem, "Problem"), (bars, bar), (outcome, "Outcome"), (grade, "Top answer")]
        {
            if column.span() > 0.0 {
                paint_text(
                    ui,
                    Rect::from_x_y_ranges(column, header.y_range()),
                    name,
                    theme::regular(SMALL),
                    colours.weak,
                );
            }
        }
        ui.painter().hline(header.x_range(), header.bottom(), (1.0, colours.line));
        ui.add_space(2.0 - ui.spacing().item_spacing.y);

        // Another query starts at the top.
        let area =
            ScrollArea::vertical().id_salt((self.run.folder.path(), format!("{:?}", self.query))).auto_shrink(false);
        let shown = area.show_viewport(ui, |ui, view| {
            widgets::scroll_by_keys(ui);
            let (all, _) = ui.allocate_exact_size(vec2(header.width(), rows.len() as f32 * ROW_HEIGHT), Sense::hover());
            // The arrow keys need a row beyond each edge to move to.
            let [first, last] =
                [view.top() - 2.0 * ROW_HEIGHT, view.bottom() + 3.0 * ROW_HEIGHT].map(|y| (y / ROW_HEIGHT) as usize);
            let mut chosen = None;
            for position in
                (first..last.min(rows.len())).chain(refocus.filter(|position| !(first..last).contains(position)))
            {
                let (row, corner) = (&rows[position], all.min + vec2(0.0, position as f32 * ROW_HEIGHT));
                let rect = Rect::from_min_size(corner, vec2(all.width(), ROW_HEIGHT));
                let response = ui.interact(rect, ui.scope_id().with((row.round, row.position)), Sense::click());
                if refocus == Some(position) {
                    response.request_focus();
                    response.scroll_to_me((!ui.is_rect_visible(rect)).then_some(Align::Center));
                }
                if ui.is_rect_visible(rect) {
                    self.paint_row(ui, row, rect, &columns, response.hovered() || response.has_focus());
                }
                widgets::pressable(ui, &response, Role::Button, false, &self.in_words(row));
                if response.hover_pos().is_some_and(|pointer| columns.bar.contains(pointer.x)) {
                    response.clone().on_hover_text_at_pointer(row.tally.in_words());
                }
                if response.on_hover_cursor(CursorIcon::PointingHand).clicked() {
                    chosen = Some(row.clone());
                }
            }
            chosen
        });
        shown.inner
    }

    fn columns(&self, all: Rangef) -> Columns {
        let round = if self.listing.rounds.len() <= 1 {
            0.0
        } else if self.run.trains() {
            32.0
        } else {
            56.0
        };
        let grade = if self.listing.scope.iter().any(|row| row.gold.is_some()) { 132.0 } else { 0.0 };
        let (outcome, bar) = (108.0, (0.33 * all.span()).min(560.0));
        let spaced = |width: f32| if width > 0.0 { width + 18.0 } else { 0.0 };
        let problem = all.span() - 12.0 - [round, bar, outcome, grade].map(spaced).iter().sum::<f32>();
        let mut left = all.min + 8.0;
        let [round, problem, bar, outcome, grade] = [round, problem, bar, outcome, grade].map(|width| {
            let column = Rangef::new(left, left + width);
            left += spaced(width);
            column
        });
        Columns { round, problem, bar, outcome, grade }
    }

    /// What the problem came to, or what it would at the slider's threshold where that differs.
    fn outcome(&self, row: &IndexedVote) -> (Outcome, &'static str) {
        let moved = self.threshold.filter(|mark| mark.is_moved).map(|mark| row.tally.outcome_at(mark.share));
        match (row.outcome, moved) {
            (Outcome::NoMajority, Some(Outcome::Trained)) => (Outcome::Trained, "would train"),
            (Outcome::Trained, Some(Outcome::NoMajority)) => (Outcome::NoMajority, "would not train"),
            (outcome, _) => (outcome, words::outcome(outcome, self.is_training)),
        }
    }

    fn paint_row(&self, ui: &Ui, row: &IndexedVote, rect: Rect, columns: &Columns, is_lit: bool) {
        let (colours, cell) = (palette(ui), |column: Rangef| Rect::from_x_y_ranges(column, rect.y_range()));
        let background = if is_lit { colours.card.lerp_to_gamma(colours.raised, 0.8) } else { colours.card };
        ui.painter().rect_filled(rect, RADIUS, background);
        if columns.round.span() > 0.0 {
            let name = match row.round.step {
                step if self.run.trains() => step.to_string(),
                0 => "base".into(),
                _ => "adapter".into(),
            };
            paint_text(ui, cell(columns.round), &name, theme::regular(SMALL), colours.weak);
        }
        text::paint_line(ui, cell(columns.problem), &row.problem, background);
        vote_bar::paint(
            ui,
            cell(columns.bar).shrink2(vec2(0.0, 7.0)),
            &row.tally,
            self.threshold.map(|mark| mark.share),
        );
        let (outcome, name) = self.outcome(row);
        widgets::paint_chip(ui, cell(columns.outcome).left_center(), name, words::outcome_colour(outcome, colours));
        let (grade, font) = (cell(columns.grade), theme::regular(SMALL + 0.5));
        match (row.majority_correct, &row.gold) {
            (Some(true), _) => drop(paint_text(ui, grade, "✓ right", font, colours.green)),
            (Some(false), Some(gold)) => {
                let end = paint_text(ui, grade, "✗ gold is", font, colours.red);
                vote_bar::paint_answer(ui, grade.with_min_x(end + 4.0).shrink2(vec2(0.0, 5.0)), gold, colours.red);
            }
            _ => {}
        }
    }

    fn in_words(&self, row: &IndexedVote) -> String {
        let grade =
            row.majority_correct.map_or("", |is_right| if is_right { ", majority right" } else { ", majority wrong" });
        let problem = &row.problem[..row.problem.floor_char_boundary(200)];
        format!(
            "{}, problem {}, {}{grade}. {}. {problem}",
            self.run.round_name(row.round),
            row.id,
            self.outcome(row).1,
            row.tally.in_words()
        )
    }
}
