//! A TeX formula, typeset by RaTeX. It is measured at once and drawn into a texture on a worker thread; both are kept
//! for as long as the formula is in view.

use eframe::egui::cache::{ComputerMut, FrameCache};
use eframe::egui::emath::GuiRounding;
use eframe::egui::{Color32, ColorImage, Context, Painter, Pos2, Rect, TextureHandle, TextureOptions, pos2, vec2};
use ratex_layout::LayoutOptions;
use ratex_render::RenderOptions;
use ratex_types::{color::Color, display_item::DisplayList, math_style::MathStyle};
use std::sync::{Arc, Mutex};

/// KaTeX's fonts look smaller than the text's at the same size.
const MAGNIFICATION: f32 = 1.16;
/// Pixels around a picture, for strokes that overhang their box.
const PADDING: f32 = 3.0;
/// A taller formula is shown as its source, so that no `\rule` can blot out a text.
const TALLEST_EMS: f64 = 100.0;

struct Typeset {
    drawing: DisplayList,
    /// The pixels to an em that were last asked for, and the texture once it is ready.
    picture: Mutex<(f32, Option<TextureHandle>)>,
}

#[derive(Default)]
struct Typesetter;

impl ComputerMut<(&str, bool, u32), Option<Arc<Typeset>>> for Typesetter {
    fn compute(&mut self, (tex, is_display, _size): (&str, bool, u32)) -> Option<Arc<Typeset>> {
        let style = if is_display { MathStyle::Display } else { MathStyle::Text };
        // White takes any tint.
        let options = LayoutOptions { style, color: Color::WHITE, ..LayoutOptions::default() };
        let nodes = ratex_parser::parse(tex).ok()?;
        let layout = ratex_layout::layout(&nodes, &options);
        ratex_layout::validate_layout(&layout).ok()?;
        let drawing = ratex_layout::to_display_list(&layout);
        let is_sensible = drawing.width > 0.0 && drawing.height + drawing.depth <= TALLEST_EMS;
        is_sensible.then(|| Arc::new(Typeset { drawing, picture: Mutex::default() }))
    }
}

#[derive(Clone)]
pub struct Formula {
    typeset: Arc<Typeset>,
    em: f32,
}

impl Formula {
    /// To go with text of `size`, but shrunk to `room` if it is wider. None if it cannot be typeset.
    pub fn new(ctx: &Context, tex: &str, is_display: bool, size: f32, room: f32) -> Option<Self> {
        let key = (tex, is_display, size.to_bits() ^ room.to_bits().rotate_left(16));
        let typeset = ctx.memory_mut(|memory| {
            memory.caches.cache::<FrameCache<Option<Arc<Typeset>>, Typesetter>>().get(key).clone()
        })?;
        let em = (size * MAGNIFICATION).min(room.max(1.0) / typeset.drawing.width as f32);
        Some(Self { typeset, em })
    }

    pub fn width(&self) -> f32 {
        self.typeset.drawing.width as f32 * self.em
    }

    /// Above the baseline.
    pub fn ascent(&self) -> f32 {
        self.typeset.drawing.height as f32 * self.em
    }

    pub fn descent(&self) -> f32 {
        self.typeset.drawing.depth as f32 * self.em
    }

    pub fn rect(&self, baseline_start: Pos2) -> Rect {
        Rect::from_min_max(
            baseline_start - vec2(0.0, self.ascent()),
            baseline_start + vec2(self.width(), self.descent()),
        )
    }

    pub fn paint(&self, painter: &Painter, baseline_start: Pos2, colour: Color32) {
        let scale = painter.pixels_per_point();
        let mut picture = self.typeset.picture.lock().expect("no holder panics");
        if picture.0 != self.em * scale {
            *picture = (self.em * scale, None);
            let (typeset, ctx, em_pixels) = (self.typeset.clone(), painter.ctx().clone(), picture.0);
            rayon::spawn(move || draw(&typeset, em_pixels, &ctx));
        }
        if let Some(texture) = &picture.1 {
            let corner = (self.rect(baseline_start).min - vec2(PADDING, PADDING) / scale).round_to_pixels(scale);
            let whole = Rect::from_min_max(Pos2::ZERO, pos2(1.0, 1.0));
            painter.image(texture.id(), Rect::from_min_size(corner, texture.resolution_vec2() / scale), whole, colour);
        }
    }
}

fn draw(typeset: &Arc<Typeset>, em_pixels: f32, ctx: &Context) {
    let has_left_the_view = Arc::strong_count(typeset) == 1;
    if has_left_the_view {
        return;
    }
    let background_color = Color { a: 0.0, ..Color::WHITE };
    let options = RenderOptions { font_size: em_pixels, padding: PADDING, background_color, ..Default::default() };
    let Ok(png) = ratex_render::render_to_png(&typeset.drawing, &options) else { return };
    let pixels = image::load_from_memory(&png).expect("RaTeX writes valid PNGs").into_rgba8();
    let size = [pixels.width() as usize, pixels.height() as usize];
    if size.iter().all(|&side| side <= ctx.input(|input| input.max_texture_side)) {
        // Thin strokes need the same help as the text's glyphs get.
        let ink = pixels
            .pixels()
            .map(|pixel| Color32::from_white_alpha((255.0 * (pixel[3] as f32 / 255.0).powf(0.75)) as u8));
        let texture = ctx.load_texture("formula", ColorImage::new(size, ink.collect()), TextureOptions::LINEAR);
        let mut picture = typeset.picture.lock().expect("no holder panics");
        if picture.0 == em_pixels {
            picture.1 = Some(texture);
        }
        drop(picture);
        ctx.request_repaint();
    }
}

#[cfg(test)]
#[test]
fn only_sensible_tex_is_typeset() {
    let is_typeset = |tex: &str| Formula::new(&Context::default(), tex, true, 14.0, 400.0).is_some();
    assert!(is_typeset(r"\frac{1}{\sqrt{2}}"));
    for tex in [r"\rule{1em}{9999em}", r"\def\a{\a\a}\a", &("{".repeat(1400) + &"}".repeat(1400))] {
        assert!(!is_typeset(tex), "{tex}");
    }
}
