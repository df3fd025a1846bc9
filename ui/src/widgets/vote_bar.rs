//! One vote as a stacked bar: the winner first, each group labelled with its answer, and the threshold marked.

use crate::follow::tally::Tally;
use crate::text::Formula;
use crate::theme::{self, INK, SMALL, palette};
use crate::words;
use eframe::egui::{Align2, Color32, Rect, Role, Sense, Shape, Stroke, Ui, WidgetInfo, pos2, vec2};
use uopsd_core::vote::Outcome;

const GAP: f32 = 2.0;

/// The fill of the group at `rank`, and the ink on it.
pub fn colours_of(ui: &Ui, tally: &Tally, rank: usize, threshold: Option<f64>) -> (Color32, Color32) {
    let colours = palette(ui);
    match tally.outcome_at(threshold.unwrap_or(0.0)) {
        Outcome::NoMajority => (colours.grey, INK),
        Outcome::Unanimous => (words::outcome_fill(Outcome::Unanimous, colours), colours.text),
        _ if rank == 0 => (colours.blue, colours.on_blue),
        _ => (colours.amber, INK),
    }
}

pub fn show(ui: &mut Ui, height: f32, tally: &Tally, threshold: Option<f64>) {
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), height + 8.0), Sense::hover());
    paint(ui, rect.shrink2(vec2(0.0, 4.0)), tally, threshold);
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, tally.in_words()));
    response.on_hover_text(tally.in_words());
}

pub fn paint(ui: &Ui, rect: Rect, tally: &Tally, threshold: Option<f64>) {
    let (colours, painter) = (palette(ui), ui.painter());
    if tally.rollouts == 0 {
        super::paint_text(ui, rect, "nothing was sampled", theme::regular(SMALL), colours.weak);
        return;
    }
    let x_of = |share: f32| rect.left() + share * (rect.width() + GAP);
    let mut done = 0;
    let mut next_segment = |size: usize| {
        let [left, right] = [done, done + size].map(|rollouts| x_of(rollouts as f32 / tally.rollouts as f32).round());
        done += size;
        Rect::from_x_y_ranges(left..=(right - GAP).max(left + 1.0), rect.y_range())
    };
    for (rank, group) in tally.groups.iter().enumerate() {
        let (segment, (fill, ink)) = (next_segment(group.members.len()), colours_of(ui, tally, rank, threshold));
        painter.rect_filled(segment, 4, fill);
        let tick = if group.is_right == Some(true) { "✓" } else { "" };
        label(ui, segment, &group.answer, tick, group.members.len(), ink);
    }
    if !tally.answerless.is_empty() {
        let segment = next_segment(tally.answerless.len());
        hatch(ui, segment);
        if segment.width() > 90.0 {
            let label = Rect::from_center_size(segment.center(), vec2(68.0, 16.0));
            painter.rect_filled(label, 4, colours.raised);
            painter.text(label.center(), Align2::CENTER_CENTER, "no answer", theme::regular(11.5), colours.weak);
        }
    }
    if let Some(threshold) = threshold.filter(|&share| share <= 1.0) {
        // Outside the bar only, so that it never crosses a label.
        let x = (x_of(threshold as f32) - GAP / 2.0).round().clamp(rect.left(), rect.right());
        for (y, outwards) in [(rect.top() + 2.0, -6.0), (rect.bottom() - 2.0, 6.0)] {
            let corners =
                vec![pos2(x, y), pos2(x + 0.7 * outwards, y + outwards), pos2(x - 0.7 * outwards, y + outwards)];
            painter.add(Shape::convex_polygon(corners, colours.text, Stroke::NONE));
        }
    }
}

/// Rollouts without an answer.
pub fn hatch(ui: &Ui, rect: Rect) {
    let (colours, inside) = (palette(ui), ui.painter_at(rect.shrink(1.0)));
    ui.painter().rect_filled(rect, 4, colours.raised);
    for x in (0..(rect.width() + rect.height()) as usize).step_by(6).map(|offset| rect.left() + offset as f32) {
        inside.line_segment(
            [pos2(x, rect.top()), pos2(x - rect.height(), rect.bottom())],
            (1.0, colours.grey.gamma_multiply(0.6)),
        );
    }
}

/// The answer with its tick at the left, and at the right its votes if there is room.
fn label(ui: &Ui, segment: Rect, answer: &str, tick: &str, votes: usize, ink: Color32) {
    let is_narrow = segment.width() < 64.0;
    let mut room = segment.shrink2(vec2(if is_narrow { 4.0 } else { 8.0 }, 0.0));
    if room.width() < 10.0 {
        return;
    }
    if votes > 1 && !is_narrow {
        let galley = ui.painter().layout_no_wrap(format!("×{votes}"), theme::regular(11.0), ink.gamma_multiply(0.8));
        room.max.x -= galley.size().x + 4.0;
        ui.painter().galley(pos2(room.right() + 4.0, room.center().y - galley.size().y / 2.0), galley, ink);
    }
    if !tick.is_empty() {
        room.min.x = super::paint_text(ui, room, tick, theme::bold(11.0), ink) + if is_narrow { 1.0 } else { 4.0 };
    }
    paint_answer(ui, room, answer, ink);
}

/// Typeset if it is TeX, and shrunk a little or cut short to fit. Returns where it ends.
pub fn paint_answer(ui: &Ui, room: Rect, answer: &str, ink: Color32) -> f32 {
    const SIZE: f32 = 12.5;
    let is_tex = answer.contains(['\\', '^', '_']) && answer.len() < 400;
    let Some(natural) = is_tex.then(|| Formula::new(ui.ctx(), answer, false, SIZE, f32::INFINITY)).flatten() else {
        let width = ui.painter().layout_no_wrap(answer.chars().take(80).collect(), theme::bold(SIZE), ink).size().x;
        let size = if width > room.width() { 10.5 } else { SIZE };
        let is_illegible = room.width() < 20.0 && width * size / SIZE > room.width();
        if is_illegible {
            return room.left();
        }
        return super::paint_text(ui, room, answer, theme::bold(size), ink);
    };
    let fit = (room.height() / (natural.ascent() + natural.descent() + 2.0)).min(room.width() / natural.width());
    let formula = Formula::new(ui.ctx(), answer, false, SIZE * fit.clamp(0.75, 1.0), f32::INFINITY).unwrap_or(natural);
    let is_cut = formula.width() > room.width() + 1.0;
    let shown = room.with_max_x(room.right() + if is_cut { -11.0 } else { 2.0 });
    let baseline = room.center().y + (formula.ascent() - formula.descent()) / 2.0;
    formula.paint(&ui.painter_at(shown.with_min_x(room.left() - 2.0)), pos2(room.left(), baseline), ink);
    if is_cut {
        super::paint_text(ui, room.expand(2.0).with_min_x(shown.right()), "…", theme::regular(11.0), ink);
    }
    room.left() + formula.width().min(room.width())
}
