//! The product's mark, as in `packaging/uopsd.svg`: three votes, each more of one colour than the last.

use crate::theme::{INK, hex};
use eframe::egui::{Color32, IconData, Rect, Sense, Ui, Vec2, pos2, vec2};

const SIDE: f32 = 64.0;
const CORNER: f32 = 14.0;

fn bars() -> [(Rect, Color32); 5] {
    let (blue, amber) = (hex(0x56b4e9), hex(0xe69f00));
    [(12, 14.0, 21, blue), (35, 14.0, 17, amber), (12, 27.5, 30, blue), (44, 27.5, 8, amber), (12, 41.0, 40, blue)]
        .map(|(x, y, width, colour)| (Rect::from_min_size(pos2(x as f32, y), vec2(width as f32, 9.0)), colour))
}

pub fn show(ui: &mut Ui, side: f32) {
    let ((rect, _), scale) = (ui.allocate_exact_size(Vec2::splat(side), Sense::hover()), side / SIDE);
    ui.painter().rect_filled(rect, CORNER * scale, if ui.visuals().dark_mode { hex(0x263240) } else { INK });
    for (bar, colour) in bars() {
        ui.painter().rect_filled((bar * scale).translate(rect.min.to_vec2()), 0, colour);
    }
}

pub fn icon() -> IconData {
    const PIXELS: u32 = 256;
    let inner = Rect::from_min_size(pos2(CORNER, CORNER), Vec2::splat(SIDE - 2.0 * CORNER));
    let rgba = (0..PIXELS * PIXELS).flat_map(|index| {
        let point = pos2((index % PIXELS) as f32 + 0.5, (index / PIXELS) as f32 + 0.5) * (SIDE / PIXELS as f32);
        let ground = if inner.distance_to_pos(point) <= CORNER { INK } else { Color32::TRANSPARENT };
        bars().iter().find(|bar| bar.0.contains(point)).map_or(ground, |bar| bar.1).to_array()
    });
    IconData { rgba: rgba.collect(), width: PIXELS, height: PIXELS }
}
