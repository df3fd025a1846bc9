//! Showing a model's text: typeset or raw, selectable, and shaded token by token.

mod formula;
mod markup;
mod paragraph;

pub use formula::Formula;

use crate::theme::{self, palette};
use eframe::egui::style::ScrollAnimation;
use eframe::egui::text_selection::LabelSelectionState;
use eframe::egui::{Align, Color32, Mesh, Rect, Role, Sense, Stroke, Ui, WidgetInfo, pos2, vec2};
use markup::Block;
use paragraph::{Paragraph, Setting};
use std::ops::Range;

/// The height of a blank line in typeset text.
const GAP: f32 = 8.0;

/// How strongly each token of a text is marked.
pub struct Shades {
    /// The byte at which each token ends.
    pub ends: Vec<usize>,
    /// From 0 to 1.
    pub strengths: Vec<f32>,
}

impl Shades {
    /// Tokens from this strength up are also underlined.
    pub const STRONG: f32 = 0.5;

    /// The strongest of the tokens that make up `bytes`.
    fn strongest(&self, bytes: &Range<usize>) -> Option<usize> {
        let first = self.ends.partition_point(|&end| end <= bytes.start);
        let last = self.ends.partition_point(|&end| end < bytes.end);
        (first..self.ends.len().min(last + 1)).max_by(|&a, &b| self.strengths[a].total_cmp(&self.strengths[b]))
    }

    pub fn paint(ui: &Ui, rect: Rect, strength: f32) {
        let colours = palette(ui);
        let most = if ui.visuals().dark_mode { 0.55 } else { 0.95 };
        ui.painter().rect_filled(rect, 2, colours.amber.gamma_multiply(most * strength));
        if strength >= Self::STRONG {
            ui.painter().hline(rect.x_range(), rect.bottom() - 1.0, Stroke::new(2.0, colours.orange));
        }
    }
}

/// A text of any length. Only the blocks in view are laid out.
pub struct Document {
    text: String,
    /// Each with its height: measured, or guessed until it has been in view.
    blocks: Vec<(Block, f32)>,
    setting: Option<Setting>,
    /// A byte to scroll to.
    wanted: Option<usize>,
    /// The byte in the middle of the view, once the start has been scrolled out of it.
    middle: Option<usize>,
}

impl Document {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), blocks: Vec::new(), setting: None, wanted: None, middle: None }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn scroll_to(&mut self, byte: usize) {
        self.wanted = Some(byte);
    }

    /// Returns the shaded token under the pointer.
    pub fn show(&mut self, ui: &mut Ui, size: f32, is_raw: bool, shades: Option<&Shades>) -> Option<usize> {
        let setting = Setting { size, width: ui.available_width().floor().max(40.0), is_raw };
        if self.setting.is_some_and(|old| old.is_raw != is_raw) {
            self.wanted = self.middle;
        }
        if self.setting.replace(setting) != Some(setting) {
            let guess = |block: &Block| (block.range.len() as f32 * size * 0.5 / setting.width).ceil() * size * 1.55;
            let blocks = markup::blocks(&self.text, is_raw).into_iter();
            self.blocks =
                blocks.map(|block| (block.clone(), if block.spans.is_empty() { GAP } else { guess(&block) })).collect();
        }
        let (corner, view) = (ui.cursor().min, ui.clip_rect().y_range().expand(60.0));
        let (mut top, mut hovered) = (corner.y, None);
        for (index, (block, height)) in self.blocks.iter_mut().enumerate() {
            let is_wanted = self.wanted.take_if(|byte| *byte < block.range.end).is_some();
            if !block.spans.is_empty() && top + *height >= view.min && top <= view.max {
                let paragraph = Paragraph::new(ui, &self.text, &block.spans, setting);
                *height = paragraph.galley.size().y;
                let rect = Rect::from_min_size(pos2(corner.x, top), vec2(setting.width, *height));
                hovered = hovered.or(shades.and_then(|shades| shade(ui, &paragraph, rect, shades)));
                show_paragraph(ui, paragraph, rect, index);
            }
            if is_wanted {
                // At once: gliding there would measure the blocks on the way, and so move the goal.
                let goal = Rect::from_min_size(pos2(corner.x, top), vec2(1.0, *height));
                ui.scroll_to_rect_animation(goal, Some(Align::Center), ScrollAnimation::none());
                ui.request_repaint();
            }
            if top <= view.center() {
                self.middle = (corner.y < view.min).then_some(block.range.start);
            }
            top += *height;
        }
        self.wanted = None;
        ui.allocate_space(vec2(setting.width, top - corner.y));
        hovered
    }
}

fn show_paragraph(ui: &Ui, paragraph: Paragraph, rect: Rect, index: usize) {
    let response = ui.interact(rect, ui.unique_id().with(index), Sense::CLICK | Sense::DRAG);
    response.widget_info(|| WidgetInfo::labeled(Role::Label, true, paragraph.galley.text()));
    let colour = palette(ui).text;
    LabelSelectionState::label_text_selection(ui, &response, rect.min, paragraph.galley.clone(), colour, Stroke::NONE);
    paragraph.paint_formulas(ui.painter(), rect.min, colour);
}

/// Paints each token's shade, and returns the token under the pointer.
fn shade(ui: &Ui, paragraph: &Paragraph, rect: Rect, shades: &Shades) -> Option<usize> {
    let mut marks: Vec<(usize, Rect)> = Vec::new();
    for (piece, bytes) in paragraph.pieces() {
        let (Some(token), piece) = (shades.strongest(&bytes), piece.translate(rect.min.to_vec2())) else { continue };
        match marks.last_mut() {
            Some((last, mark)) if *last == token && mark.top() == piece.top() => *mark = mark.union(piece),
            _ => marks.push((token, piece)),
        }
    }
    let mut hovered = None;
    for (token, mark) in marks {
        if shades.strengths[token] > 0.04 {
            Shades::paint(ui, mark, shades.strengths[token]);
        }
        if hovered.is_none() && ui.rect_contains_pointer(mark) {
            ui.painter().rect_stroke(mark, 2, Stroke::new(1.0, palette(ui).text), eframe::egui::StrokeKind::Middle);
            hovered = Some(token);
        }
    }
    hovered
}

/// Paints the start of `text` on one line in `rect`, fading into `background` where it does not fit.
pub fn paint_line(ui: &Ui, rect: Rect, text: &str, background: Color32) {
    let text = &text[..text.floor_char_boundary(1000)];
    let blocks = markup::blocks(text, false);
    let spans =
        blocks.iter().flat_map(|block| &block.spans).take_while(|span| (span.start() as f32) < rect.width() / 2.0);
    let paragraph = Paragraph::new(ui, text, spans, Setting { size: theme::BODY, width: f32::INFINITY, is_raw: false });
    let (painter, size) = (ui.painter_at(rect), paragraph.galley.size());
    let corner = pos2(rect.left(), (rect.center().y - size.y / 2.0).round());
    painter.galley(corner, paragraph.galley.clone(), palette(ui).text);
    paragraph.paint_formulas(&painter, corner, palette(ui).text);
    if size.x > rect.width() {
        let mut fade = Mesh::default();
        fade.add_colored_rect(rect.with_min_x(rect.right() - 36.0), background);
        for vertex in fade.vertices.iter_mut().filter(|vertex| vertex.pos.x < rect.right()) {
            vertex.color = Color32::TRANSPARENT;
        }
        painter.add(fade);
    }
}

#[cfg(test)]
#[test]
fn a_formula_takes_the_shade_of_its_strongest_token() {
    let shades = Shades { ends: vec![2, 5, 5, 9], strengths: vec![0.1, 0.9, 0.0, 0.3] };
    assert_eq!(
        [0..1, 1..2, 2..3, 0..9, 5..9, 9..10].map(|bytes| shades.strongest(&bytes)),
        [Some(0), Some(0), Some(1), Some(1), Some(3), None]
    );
}
