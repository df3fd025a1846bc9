//! Laying out text with formulas in it.
//!
//! egui lays out only text. So a formula's source goes into the line, too small to see and with a gap of the formula's
//! width before its last character; the picture is painted over the gap. Selecting and copying then gives the source.

use super::{formula::Formula, markup::Span};
use crate::theme;
use eframe::egui::emath::GuiRounding;
use eframe::egui::text::LayoutJob;
use eframe::egui::{Color32, FontId, Galley, Painter, Pos2, Rect, TextFormat, Ui, pos2, vec2};
use std::{ops::Range, sync::Arc};

const LINE_HEIGHT: f32 = 1.55;

#[derive(Clone, Copy, PartialEq)]
pub struct Setting {
    pub size: f32,
    /// Infinite for a single line, in which displayed maths is set inline.
    pub width: f32,
    pub is_raw: bool,
}

pub struct Paragraph {
    pub galley: Arc<Galley>,
    /// For each character of the galley, its place in the source; None inside a formula.
    origins: Vec<Option<usize>>,
    /// Each with its source and the start of its baseline.
    formulas: Vec<(Formula, Range<usize>, Pos2)>,
}

impl Paragraph {
    pub fn new<'a>(ui: &Ui, text: &str, spans: impl IntoIterator<Item = &'a Span>, setting: Setting) -> Self {
        let Setting { size, width, is_raw } = setting;
        let (mut job, mut origins, mut gaps) = (LayoutJob::default(), Vec::new(), Vec::new());
        (job.wrap.max_width, job.break_on_newline) = (width, false);
        let format = |font_id| TextFormat {
            line_height: Some((size * LINE_HEIGHT).round()),
            ..TextFormat::simple(font_id, Color32::PLACEHOLDER)
        };
        let unseen = TextFormat::simple(theme::regular(0.01), Color32::TRANSPARENT);
        let (mut previous_end, mut was_display) = (None, false);
        for span in spans {
            let is_after_break = |end: usize| was_display || text[end..span.start()].contains('\n');
            if width.is_infinite() && previous_end.is_some_and(is_after_break) {
                job.append(" ", 0.0, format(theme::regular(size)));
                origins.push(None);
            }
            was_display = matches!(span, Span::Maths { is_display: true, .. });
            let (range, font) = match span {
                Span::Bullet { at } => {
                    job.append("•  ", 0.0, format(theme::regular(size)));
                    origins.extend([Some(*at); 3]);
                    previous_end = Some(*at);
                    continue;
                }
                Span::Text { range, .. } if is_raw => (range, FontId::monospace(size - 1.0)),
                Span::Text { range, is_bold } => {
                    (range, if *is_bold { theme::bold(size) } else { theme::regular(size) })
                }
                Span::Maths { range, tex, is_display } => {
                    let is_display = *is_display && width.is_finite();
                    if let Some(formula) = Formula::new(ui.ctx(), &text[tex.clone()], is_display, size, width - 4.0) {
                        // The delimiters are ASCII.
                        let (body, last) = text[range.clone()].split_at(range.len() - 1);
                        let indent = if is_display { (width - formula.width()).max(4.0) / 2.0 - 2.0 } else { 0.0 };
                        job.append(&body.replace(char::is_whitespace, " "), 0.0, unseen.clone());
                        job.append(last, indent + formula.width(), unseen.clone());
                        origins.extend(text[range.clone()].chars().map(|_| None));
                        gaps.push((origins.len() - 1, formula, range.clone()));
                        previous_end = Some(range.end);
                        continue;
                    }
                    (range, FontId::monospace(size - 1.0))
                }
            };
            let shown = &text[range.clone()];
            job.append(&shown.replace(['\n', '\r'], " "), 0.0, format(font));
            origins.extend(shown.char_indices().map(|(index, _)| Some(range.start + index)));
            previous_end = Some(range.end);
        }
        job.first_row_min_height = (size * LINE_HEIGHT).round();
        let mut galley = ui.fonts_mut(|fonts| fonts.layout_job(job));
        let formulas = if gaps.is_empty() { Vec::new() } else { make_room(Arc::make_mut(&mut galley), gaps, size) };
        Self { galley, origins, formulas }
    }

    pub fn paint_formulas(&self, painter: &Painter, corner: Pos2, colour: Color32) {
        for (formula, _, start) in &self.formulas {
            if painter.clip_rect().intersects(formula.rect(corner + start.to_vec2())) {
                formula.paint(painter, corner + start.to_vec2(), colour);
            }
        }
    }

    /// Where each character and each formula lies, with the bytes of the source that it shows.
    pub fn pieces(&self) -> impl Iterator<Item = (Rect, Range<usize>)> {
        let glyphs = self.galley.rows.iter().flat_map(|row| row.glyphs.iter().map(move |glyph| (row, glyph)));
        let characters = glyphs.zip(&self.origins).filter_map(|((row, glyph), origin)| {
            let corner = row.pos + vec2(glyph.pos.x, 1.0);
            let rect = Rect::from_min_size(corner, vec2(glyph.advance_width, row.size.y - 2.0));
            origin.map(|start| (rect, start..start + glyph.chr.len_utf8()))
        });
        let formulas = self.formulas.iter();
        characters.chain(
            formulas.map(|(formula, range, start)| (formula.rect(*start).expand2(vec2(1.0, 3.0)), range.clone())),
        )
    }
}

/// Moves rows apart for tall formulas, and finds each formula's place from the character after its gap.
fn make_room(
    galley: &mut Galley,
    gaps: Vec<(usize, Formula, Range<usize>)>,
    size: f32,
) -> Vec<(Formula, Range<usize>, Pos2)> {
    let (line, scale) = ((size * LINE_HEIGHT).round(), galley.pixels_per_point);
    let (mut gaps, mut placed) = (gaps.into_iter().peekable(), Vec::new());
    let (mut first, mut top) = (0, 0.0);
    for row in &mut galley.rows {
        let here: Vec<_> = std::iter::from_fn(|| gaps.next_if(|gap| gap.0 < first + row.glyphs.len())).collect();
        let seen = row.glyphs.iter().find(|glyph| glyph.font_height > 1.0);
        let baseline = seen.map_or(0.72 * line, |glyph| glyph.pos.y);
        let margin = if seen.is_some() { 2.0 } else { 7.0 };
        let above = here.iter().map(|gap| gap.1.ascent() + margin - baseline).fold(0.0, f32::max);
        let below = here.iter().map(|gap| gap.1.descent() + margin + baseline - line).fold(0.0, f32::max);
        row.pos.y = (top + above).round_to_pixels(scale);
        for (index, formula, range) in here {
            let x = (row.glyphs[index - first].pos.x - formula.width()).max(0.0);
            placed.push((formula, range, pos2(row.pos.x + x, row.pos.y + baseline)));
        }
        (first, top) = (first + row.glyphs.len(), row.pos.y + line + below);
    }
    galley.rect.max.y = top.round_to_pixels(scale);
    galley.mesh_bounds = galley.mesh_bounds.union(galley.rect);
    placed
}
