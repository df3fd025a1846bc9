//! Colours, fonts and spacing. The hues are Okabe and Ito's, which people with any colour vision tell apart.

use eframe::egui::epaint::text::{FontTweak, VariationCoords};
use eframe::egui::{
    Color32, Context, CornerRadius, FontData, FontDefinitions, FontFamily, FontId, Margin, Shadow, Stroke, Style,
    TextStyle, Theme, Ui, vec2,
};
use std::sync::Arc;

pub const BODY: f32 = 13.5;
pub const SMALL: f32 = 12.0;
pub const RADIUS: u8 = 6;
const BOLD: &str = "bold";

pub struct Palette {
    pub page: Color32,
    pub card: Color32,
    /// Controls, and wells inside a card.
    pub raised: Color32,
    pub line: Color32,
    pub text: Color32,
    pub weak: Color32,
    /// These five are dark enough, or light enough, to be read as text.
    pub blue: Color32,
    pub orange: Color32,
    pub green: Color32,
    pub red: Color32,
    pub purple: Color32,
    /// Text on a fill of `blue`.
    pub on_blue: Color32,
    /// A fill under `INK`.
    pub amber: Color32,
    pub grey: Color32,
}

/// Text on `amber` or `grey`.
pub const INK: Color32 = hex(0x17212b);

const DARK: Palette = Palette {
    page: hex(0x0e1319),
    card: hex(0x161d26),
    raised: hex(0x202a36),
    line: hex(0x2b3644),
    text: hex(0xe6ebf1),
    weak: hex(0x97a5b5),
    blue: hex(0x56b4e9),
    orange: hex(0xf0b03c),
    green: hex(0x35c79a),
    red: hex(0xff8552),
    purple: hex(0xdd93bd),
    on_blue: hex(0x0b1620),
    amber: hex(0xe69f00),
    grey: hex(0x8797a9),
};

const LIGHT: Palette = Palette {
    page: hex(0xf3f5f8),
    card: hex(0xffffff),
    raised: hex(0xecf0f4),
    line: hex(0xd9e0e8),
    text: INK,
    weak: hex(0x586675),
    blue: hex(0x0072b2),
    orange: hex(0x946200),
    green: hex(0x007a59),
    red: hex(0xb84a00),
    purple: hex(0xa3487b),
    on_blue: hex(0xffffff),
    amber: hex(0xf5bb45),
    grey: hex(0xb4c0cd),
};

pub const fn hex(rgb: u32) -> Color32 {
    Color32::from_rgb((rgb >> 16) as u8, (rgb >> 8) as u8, rgb as u8)
}

pub fn palette(ui: &Ui) -> &'static Palette {
    if ui.visuals().dark_mode { &DARK } else { &LIGHT }
}

impl Palette {
    /// A wash of `colour` over a card.
    pub fn tint(&self, colour: Color32) -> Color32 {
        self.card.lerp_to_gamma(colour, 0.13)
    }
}

pub fn regular(size: f32) -> FontId {
    FontId::proportional(size)
}

pub fn bold(size: f32) -> FontId {
    FontId::new(size, FontFamily::Name(BOLD.into()))
}

/// Characters that these fonts lack come from the system's, which eframe looks up.
pub fn install(ctx: &Context) {
    let mut fonts = FontDefinitions::default();
    let fallbacks = fonts.families[&FontFamily::Monospace].clone();
    for (name, weight, family) in
        [("regular", 400.0, FontFamily::Proportional), (BOLD, 600.0, FontFamily::Name(BOLD.into()))]
    {
        let tweak = FontTweak { coords: VariationCoords::new([(b"wght", weight)]), ..FontTweak::default() };
        let data = FontData::from_static(damascene_fonts_inter::INTER_VARIABLE).tweak(tweak);
        fonts.font_data.insert(name.into(), Arc::new(data));
        fonts.families.insert(family, [vec![name.into()], fallbacks.clone()].concat());
    }
    ctx.set_fonts(fonts);
    ctx.style_mut_of(Theme::Dark, |style| apply(style, &DARK));
    ctx.style_mut_of(Theme::Light, |style| apply(style, &LIGHT));
}

fn apply(style: &mut Style, colours: &Palette) {
    style.text_styles = [
        (TextStyle::Small, regular(SMALL)),
        (TextStyle::Body, regular(BODY)),
        (TextStyle::Button, regular(BODY)),
        (TextStyle::Heading, bold(20.0)),
        (TextStyle::Monospace, FontId::monospace(12.5)),
    ]
    .into();
    style.interaction.tooltip_delay = 0.15;

    let spacing = &mut style.spacing;
    (spacing.item_spacing, spacing.button_padding) = (vec2(8.0, 8.0), vec2(11.0, 5.0));
    (spacing.interact_size.y, spacing.menu_margin) = (28.0, Margin::same(8));
    (spacing.slider_rail_height, spacing.combo_height, spacing.tooltip_width) = (4.0, 420.0, 440.0);
    (spacing.icon_width, spacing.icon_width_inner, spacing.icon_spacing) = (16.0, 9.0, 6.0);
    spacing.scroll.dormant_handle_opacity = 0.3;
    spacing.scroll.floating_width = 4.0;
    spacing.scroll.fade.strength = 0.0;

    let visuals = &mut style.visuals;
    (visuals.panel_fill, visuals.window_fill, visuals.faint_bg_color) = (colours.page, colours.card, colours.raised);
    (visuals.extreme_bg_color, visuals.text_edit_bg_color) = (colours.card, Some(colours.page));
    (visuals.weak_text_color, visuals.hyperlink_color) = (Some(colours.weak), colours.blue);
    (visuals.warn_fg_color, visuals.error_fg_color) = (colours.orange, colours.red);
    visuals.window_stroke = Stroke::new(1.0, colours.line);
    visuals.popup_shadow = Shadow { offset: [0, 4], blur: 16, spread: 0, color: Color32::from_black_alpha(48) };
    visuals.selection.bg_fill = colours.card.lerp_to_gamma(colours.blue, 0.28);
    visuals.selection.stroke = Stroke::new(1.5, colours.text);
    (visuals.slider_trailing_fill, visuals.indent_has_left_vline) = (false, false);
    // A blinking cursor would repaint an idle window.
    visuals.text_cursor.blink = false;

    let (widgets, hovered) = (&mut visuals.widgets, colours.raised.lerp_to_gamma(colours.text, 0.07));
    for (widget, fill, outline) in [
        (&mut widgets.noninteractive, colours.card, colours.line),
        (&mut widgets.inactive, colours.raised, colours.line),
        (&mut widgets.hovered, hovered, colours.grey),
        (&mut widgets.active, hovered, colours.blue),
        (&mut widgets.open, hovered, colours.blue),
    ] {
        (widget.bg_fill, widget.weak_bg_fill) = (fill, fill);
        (widget.bg_stroke, widget.fg_stroke) = (Stroke::new(1.0, outline), Stroke::new(1.5, colours.text));
        (widget.corner_radius, widget.expansion) = (CornerRadius::same(RADIUS), 0.0);
    }
    widgets.inactive.bg_fill = colours.line;
}

#[cfg(test)]
#[test]
fn text_has_the_contrast_that_wcag_aa_asks() {
    let luminance = |colour: Color32| {
        let linear = eframe::egui::Rgba::from(colour);
        0.2126 * linear.r() + 0.7152 * linear.g() + 0.0722 * linear.b() + 0.05
    };
    for colours in [&DARK, &LIGHT] {
        let Palette { text, weak, blue, orange, green, red, purple, .. } = *colours;
        let on_cards = [text, weak, blue, orange, green, red, purple].map(|ink| (ink, colours.card));
        let others = [(weak, colours.page), (colours.on_blue, blue), (INK, colours.amber), (INK, colours.grey)];
        for (ink, paper) in on_cards.into_iter().chain(others) {
            let ratio = luminance(ink) / luminance(paper);
            assert!(ratio.max(1.0 / ratio) >= 4.5, "{ink:?} on {paper:?}");
        }
    }
}
