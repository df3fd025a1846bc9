//! Choosing a step or an evaluation, on a chart of each step's outcomes.

use super::query::Listing;
use crate::follow::index::{Index, RoundRows};
use crate::follow::summary::Summary;
use crate::theme::{self, SMALL, palette};
use crate::{widgets, words};
use eframe::egui::{Align, Align2, CursorIcon, Label, Layout, Rect, RichText, Sense, Shape, Stroke, Ui, pos2, vec2};
use uopsd_core::{run::Round, vote::Outcome};

pub fn show(ui: &mut Ui, run: &Summary, index: &Index, listing: &Listing, chosen: &mut Option<Round>) {
    ui.horizontal(|ui| {
        if index.rounds.len() > 1 || run.trains() {
            choose(ui, run, index, chosen);
        } else {
            widgets::title(ui, index.rounds.first().map_or("Votes".into(), |rows| run.round_name(rows.file.round)));
        }
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            ui.add(Label::new(RichText::new(describe(listing)).weak()).truncate());
        });
    });
    let (rect, colours) = (ui.available_rect_before_wrap(), palette(ui));
    let (chart, key) = rect.split_left_right_at_x(rect.right() - 104.0);
    let seen =
        Outcome::ALL.into_iter().enumerate().filter(|(kind, _)| index.rounds.iter().any(|rows| rows.counts[*kind] > 0));
    let has_diamonds = run.trains() && index.rounds.iter().any(|rows| rows.file.round.eval_file.is_some());
    let lines = seen.clone().count() + usize::from(has_diamonds);
    let line = (key.height() / lines.max(1) as f32).min(18.0);
    // From the top down, as they are stacked.
    let mut swatch = Rect::from_center_size(
        pos2(key.left() + 20.0, key.center().y - line * (lines as f32 - 1.0) / 2.0),
        vec2(9.0, 9.0),
    );
    for outcome in seen.rev().map(|(_, outcome)| Some(outcome)).chain(has_diamonds.then_some(None)) {
        match outcome {
            Some(outcome) => drop(ui.painter().rect_filled(swatch, 2, words::outcome_fill(outcome, colours))),
            None => paint_diamond(ui, swatch, false),
        }
        let name = outcome.map_or("evaluation", |outcome| words::outcome(outcome, run.trains()));
        ui.painter().text(
            swatch.right_center() + vec2(5.0, 0.0),
            Align2::LEFT_CENTER,
            name,
            theme::regular(SMALL),
            colours.weak,
        );
        swatch = swatch.translate(vec2(0.0, line));
    }
    if run.trains() { steps(ui, chart, run, index, chosen) } else { totals(ui, chart, listing) }
}

fn choose(ui: &mut Ui, run: &Summary, index: &Index, chosen: &mut Option<Round>) {
    let choices: Vec<Option<Round>> =
        [None].into_iter().chain(index.rounds.iter().map(|rows| Some(rows.file.round))).collect();
    let name = |choice: Option<Round>| choice.map_or("Whole run".into(), |round| run.round_name(round));
    let mut position = choices.iter().position(|choice| choice == chosen).unwrap_or(0);
    let list = widgets::list("round", 190.0).show_index(ui, &mut position, choices.len(), |index| name(choices[index]));
    list.accessible_name("Step or evaluation");
    ui.spacing_mut().item_spacing.x = 4.0;
    *chosen = choices[widgets::stepper(ui, "step", Some(position), choices.len()).unwrap_or(position)];
}

fn describe(listing: &Listing) -> String {
    let (rows, unread) =
        (&listing.scope, listing.rounds.iter().filter(|rows| !rows.is_read && !rows.file.is_pending).count());
    let mut parts = vec![words::count(rows.len(), "vote")];
    if unread > 0 && listing.rounds.len() > 2 {
        parts.push(format!("reading {} more", words::count(unread, "step")));
    } else if !rows.is_empty() {
        let percent = |part: f64, whole: usize| format!("{:.0}%", 100.0 * part / whole as f64);
        parts.push(percent(rows.iter().map(|row| row.tally.agreement()).sum(), rows.len()) + " agreement");
        let grades = rows.iter().filter_map(|row| row.majority_correct);
        let (graded, right) = (grades.clone().count(), grades.filter(|&is_right| is_right).count());
        parts.extend((graded > 0).then(|| percent(right as f64, graded) + " of majorities right"));
    }
    parts.join("  ·  ")
}

/// A column for each step, and under them a diamond for each evaluation.
fn steps(ui: &mut Ui, rect: Rect, run: &Summary, index: &Index, chosen: &mut Option<Round>) {
    let (colours, (columns, axis)) = (palette(ui), rect.split_top_bottom_at_y(rect.bottom() - 15.0));
    let last = index.rounds.last().map_or(0, |rows| rows.file.round.step).max(run.settings.steps);
    let slot = (rect.width() - 8.0) / last as f32;
    let end_of = |step: usize| rect.left() + 4.0 + step as f32 * slot;
    let place = |round: Round| match round.eval_file {
        None => Rect::from_x_y_ranges(end_of(round.step) - slot..=end_of(round.step), columns.y_range()),
        Some(_) => Rect::from_center_size(pos2(end_of(round.step), axis.center().y + 2.0), vec2(10.0, 10.0)),
    };
    let response = ui.interact(rect.expand(4.0), ui.scope_id().with("steps"), Sense::CLICK);
    let is_pointed_at = |round: Round| {
        let reach = if round.eval_file.is_some() { 4.0 } else { 0.0 };
        response.hover_pos().is_some_and(|pointer| place(round).expand(reach).contains(pointer))
    };
    let hovered = index.rounds.iter().find(|rows| is_pointed_at(rows.file.round));

    ui.painter().hline(rect.x_range(), columns.bottom() + 1.0, (1.0, colours.line));
    let every =
        [1, 5, 10, 25, 50, 100, 1000, 10_000].into_iter().find(|&every| every as f32 * slot >= 30.0).unwrap_or(100_000);
    for step in (every..=last).step_by(every) {
        // A diamond would lie on the number.
        if slot >= 30.0 || !index.rounds.iter().any(|rows| rows.file.round == Round { step, eval_file: Some(1) }) {
            ui.painter().text(
                pos2(end_of(step) - slot / 2.0, axis.center().y + 2.0),
                Align2::CENTER_CENTER,
                step,
                theme::regular(10.5),
                colours.weak,
            );
        }
    }
    for rows in &index.rounds {
        let (round, area) = (rows.file.round, place(rows.file.round));
        let is_pointed = hovered.is_some_and(|hovered| hovered.file.round == round);
        if round.eval_file.is_some() {
            let is_chosen = chosen.is_some_and(|chosen| chosen.step == round.step && chosen.eval_file.is_some());
            paint_diamond(ui, area, is_chosen || is_pointed);
        } else {
            let is_dim = !is_pointed && chosen.is_some_and(|chosen| chosen != round);
            paint_column(
                ui,
                area.shrink2(vec2((0.09 * slot).min(4.0), 0.0)),
                rows,
                run.settings.problems_per_step,
                is_dim,
            );
        }
    }
    if let Some(rows) = hovered {
        let counts = Outcome::ALL.into_iter().zip(rows.counts).filter(|(_, count)| *count > 0);
        let lines = counts.map(|(outcome, count)| {
            format!("\n{count} {}", words::outcome(outcome, rows.file.round.eval_file.is_none()))
        });
        let response = response.on_hover_cursor(CursorIcon::PointingHand);
        if response.on_hover_text_at_pointer(run.round_name(rows.file.round) + &lines.collect::<String>()).clicked() {
            *chosen = Some(rows.file.round).filter(|&round| Some(round) != *chosen);
        }
    }
}

fn paint_diamond(ui: &Ui, rect: Rect, is_lit: bool) {
    let (colours, corners) =
        (palette(ui), [rect.center_top(), rect.right_center(), rect.center_bottom(), rect.left_center()]);
    let fill = if is_lit { colours.text } else { colours.card };
    ui.painter().add(Shape::convex_polygon(corners.to_vec(), fill, Stroke::new(1.5, colours.weak)));
}

fn paint_column(ui: &Ui, rect: Rect, rows: &RoundRows, problems: usize, is_dim: bool) {
    let (mut bottom, unit) = (rect.bottom(), rect.height() / problems.max(rows.rows.len()) as f32);
    for (outcome, count) in Outcome::ALL.into_iter().zip(rows.counts).filter(|(_, count)| *count > 0) {
        let (top, fill) = (bottom - unit * count as f32, words::outcome_fill(outcome, palette(ui)));
        let part = Rect::from_x_y_ranges(rect.x_range(), (top + 1.0).min(bottom - 1.0)..=bottom);
        ui.painter().rect_filled(
            part,
            if rect.width() > 8.0 { 2 } else { 0 },
            fill.gamma_multiply(if is_dim { 0.35 } else { 1.0 }),
        );
        bottom = top;
    }
}

/// For a folder without steps: its outcomes side by side.
fn totals(ui: &Ui, rect: Rect, listing: &Listing) {
    let (mut left, unit) = (rect.left(), rect.width() / listing.scope.len() as f32);
    for (kind, outcome) in Outcome::ALL.into_iter().enumerate() {
        let count: usize = listing.rounds.iter().map(|rows| rows.counts[kind]).sum();
        if count > 0 {
            let part = Rect::from_x_y_ranges(
                left..=left + (unit * count as f32 - 2.0).max(1.0),
                rect.top() + 12.0..=rect.bottom() - 28.0,
            );
            ui.painter().rect_filled(part, 4, words::outcome_fill(outcome, palette(ui)));
            let name = if part.width() > 110.0 { words::outcome(outcome, false) } else { "" };
            let caption = part.with_min_y(part.bottom()).with_max_y(rect.bottom()).expand2(vec2(1.0, 0.0));
            widgets::paint_text(ui, caption, &format!("{count} {name}"), theme::regular(SMALL), palette(ui).weak);
            left += unit * count as f32;
        }
    }
}
