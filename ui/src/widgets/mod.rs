//! The small parts that every screen is made of.

pub mod logo;
pub mod vote_bar;

use crate::theme::{self, BODY, RADIUS, SMALL, palette};
use eframe::egui::text::{LayoutJob, TextWrapping};
use eframe::egui::{
    Align, Align2, Button, Color32, ComboBox, FontId, Frame, InnerResponse, Key, Label, Layout, Margin, Pos2, Rect,
    Response, RichText, Role, ScrollArea, Sense, Sides, StrokeKind, TextEdit, Ui, UiBuilder, WidgetInfo, vec2,
};

/// Around a screen, and between its cards.
pub const GUTTER: f32 = 12.0;

pub fn card_frame(ui: &Ui) -> Frame {
    Frame::new().fill(palette(ui).card).stroke((1.0, palette(ui).line)).corner_radius(10).inner_margin(14)
}

/// As wide as there is room.
pub fn card<R>(ui: &mut Ui, contents: impl FnOnce(&mut Ui) -> R) -> InnerResponse<R> {
    card_frame(ui).show(ui, |ui| {
        ui.take_available_width();
        ui.vertical(contents).inner
    })
}

/// Lays `contents` out in `rect`, leaving the parent's layout alone.
pub fn within<R>(ui: &mut Ui, salt: &str, rect: Rect, contents: impl FnOnce(&mut Ui) -> R) -> R {
    // Its widgets keep their ids, and so the focus, whatever comes and goes before it.
    let builder = UiBuilder::new().scope_id(ui.scope_id().with(salt)).max_rect(rect);
    contents(&mut ui.new_child(builder.layout(Layout::top_down(Align::Min))))
}

/// A card that fills `rect`.
pub fn card_in<R>(ui: &mut Ui, salt: &str, rect: Rect, contents: impl FnOnce(&mut Ui) -> R) -> R {
    let frame = card_frame(ui);
    let inside = rect - frame.total_margin();
    ui.painter().add(frame.paint(inside));
    within(ui, salt, inside, |ui| {
        ui.shrink_clip_rect(rect.shrink(2.0));
        contents(ui)
    })
}

/// `rect` cut in two with a gutter between; the left part is `width` wide.
pub fn split(rect: Rect, width: f32) -> (Rect, Rect) {
    (rect.with_max_x(rect.left() + width), rect.with_min_x(rect.left() + width + GUTTER))
}

/// A scrolling page whose contents are centred, and at most `width` wide.
pub fn page(ui: &mut Ui, salt: &str, width: f32, contents: impl FnOnce(&mut Ui)) {
    // The scroll bar lies in the gutter, clear of the cards.
    let (outer, overhang) = (ui.available_rect_before_wrap(), GUTTER - 4.0);
    let mut ui = ui.new_child(UiBuilder::new().max_rect(outer.with_max_x(outer.right() + overhang)));
    ScrollArea::vertical().id_salt(salt).auto_shrink(false).show(&mut ui, |ui| {
        scroll_by_keys(ui);
        let room = ui.available_rect_before_wrap().with_max_x(outer.right());
        let column = room.shrink2(vec2((room.width() - width).max(0.0) / 2.0, 0.0));
        ui.scope_builder(UiBuilder::new().max_rect(column), |ui| {
            ui.spacing_mut().item_spacing.y = GUTTER;
            contents(ui);
        });
    });
}

pub fn strong(text: impl Into<String>, size: f32) -> RichText {
    RichText::new(text).font(theme::bold(size))
}

pub fn title(ui: &mut Ui, text: impl Into<String>) -> Response {
    ui.label(strong(text, 14.5))
}

/// A line of help.
pub fn hint(ui: &mut Ui, text: impl Into<String>) -> Response {
    ui.label(RichText::new(text).size(SMALL).weak())
}

pub fn mistake(ui: &mut Ui, text: &str) {
    ui.add(Label::new(RichText::new(format!("⚠ {text}")).size(SMALL).color(palette(ui).red)).wrap());
}

/// The one thing that a screen leads to.
pub fn primary(ui: &mut Ui, is_enabled: bool, text: &str) -> Response {
    if !is_enabled {
        return ui.add_enabled(false, Button::new(strong(text, BODY)));
    }
    let colours = palette(ui);
    let button = Button::new(strong(text, BODY).color(colours.on_blue)).fill(colours.blue).stroke((1.0, colours.blue));
    let response = ui.add(button);
    if response.has_focus() || response.hovered() {
        ui.painter().rect_stroke(response.rect.expand(1.0), RADIUS + 1, (1.5, colours.blue), StrokeKind::Outside);
    }
    response
}

/// A button that looks like text until it is pointed at.
pub fn quiet(ui: &mut Ui, text: impl Into<RichText>) -> Response {
    ui.add(Button::new(text.into()).frame_when_inactive(false))
}

/// A region that can be clicked, focused and named, and is painted by the caller.
pub fn pressable(ui: &Ui, response: &Response, role: Role, is_selected: bool, name: &str) {
    response.widget_info(|| WidgetInfo::selected(role, true, is_selected, name));
    if response.has_focus() {
        ui.painter().rect_stroke(response.rect, RADIUS, (1.5, palette(ui).blue), StrokeKind::Inside);
    }
    if response.gained_focus() {
        response.scroll_to_me(None);
    }
}

pub fn tab(ui: &mut Ui, is_selected: bool, text: &str) -> Response {
    let colours = palette(ui);
    let galley = ui.painter().layout_no_wrap(text.into(), theme::bold(BODY), Color32::PLACEHOLDER);
    let (rect, response) = ui.allocate_exact_size(vec2(galley.size().x + 20.0, ui.available_height()), Sense::click());
    let colour = if is_selected || response.hovered() { colours.text } else { colours.weak };
    ui.painter().galley(rect.center() - galley.size() / 2.0, galley, colour);
    if is_selected {
        ui.painter().rect_filled(rect.with_min_y(rect.bottom() - 3.0).shrink2(vec2(6.0, 0.0)), 1, colours.blue);
    }
    pressable(ui, &response, Role::Tab, is_selected, text);
    response
}

/// One of a few choices, with room to describe it.
pub fn tile(ui: &mut Ui, width: f32, is_selected: bool, name: &str, lines: &[(String, Color32)]) -> Response {
    let colours = palette(ui);
    let (rect, response) = ui.allocate_exact_size(vec2(width, 36.0 + 17.0 * lines.len() as f32), Sense::click());
    let outline = match (is_selected, response.hovered()) {
        (true, _) => (2.0, colours.blue),
        (false, true) => (1.0, colours.grey),
        (false, false) => (1.0, colours.line),
    };
    let fill = if is_selected { colours.tint(colours.blue) } else { colours.card };
    ui.painter().rect(rect, RADIUS + 2, fill, outline, StrokeKind::Inside);
    let line = |y: f32| Rect::from_min_size(rect.min + vec2(11.0, y), vec2(width - 20.0, 17.0));
    paint_text(ui, line(9.0), name, theme::bold(BODY), colours.text);
    for (index, (text, colour)) in lines.iter().enumerate() {
        paint_text(ui, line(28.0 + 17.0 * index as f32), text, theme::regular(SMALL), *colour);
    }
    let described: Vec<&str> = [name].into_iter().chain(lines.iter().map(|line| line.0.as_str())).collect();
    pressable(ui, &response, Role::RadioButton, is_selected, &described.join(", "));
    response
}

/// One line at the left of `rect`, cut short if need be. Returns where it ends.
pub fn paint_text(ui: &Ui, rect: Rect, text: &str, font: FontId, colour: Color32) -> f32 {
    let mut job = LayoutJob::simple_singleline(text[..text.floor_char_boundary(600)].replace('\n', " "), font, colour);
    job.wrap = TextWrapping::truncate_at_width(rect.width());
    let galley = ui.painter().layout_job(job);
    let placed = Align2::LEFT_CENTER.anchor_size(rect.left_center(), galley.size());
    ui.painter().galley(placed.min, galley, colour);
    placed.right()
}

pub fn paint_chip(ui: &Ui, left_centre: Pos2, text: &str, colour: Color32) -> Rect {
    let galley = ui.painter().layout_no_wrap(text.into(), theme::bold(11.5), colour);
    let rect = Align2::LEFT_CENTER.anchor_size(left_centre, vec2(galley.size().x + 16.0, 21.0));
    ui.painter().rect_filled(rect, 11, palette(ui).tint(colour));
    ui.painter().galley(rect.center() - galley.size() / 2.0, galley, colour);
    rect
}

pub fn chip(ui: &mut Ui, text: &str, colour: Color32) -> Response {
    let width = ui.painter().layout_no_wrap(text.into(), theme::bold(11.5), colour).size().x + 16.0;
    let (rect, response) = ui.allocate_exact_size(vec2(width, 21.0), Sense::hover());
    paint_chip(ui, rect.left_center(), text, colour);
    response.widget_info(|| WidgetInfo::labeled(Role::Label, true, text));
    response
}

/// Something that the user should read, on a wash of `colour`.
pub fn notice(ui: &mut Ui, colour: Color32, heading: &str, text: &str) {
    let frame = card_frame(ui).fill(palette(ui).tint(colour)).stroke((1.0, colour.gamma_multiply(0.5)));
    frame.inner_margin(Margin::symmetric(14, 10)).show(ui, |ui| {
        ui.take_available_width();
        ui.spacing_mut().item_spacing.y = 3.0;
        ui.label(strong(heading, BODY));
        ui.add(Label::new(text).wrap());
    });
}

/// Says why there is nothing to see.
pub fn nothing_here(ui: &mut Ui, heading: &str, explanation: &str) {
    ui.vertical_centered(|ui| {
        ui.add_space((ui.available_height() / 2.0 - 40.0).clamp(8.0, 160.0));
        title(ui, heading);
        ui.set_max_width(ui.available_width().min(460.0));
        ui.weak(explanation);
    });
}

pub fn copy_button(ui: &mut Ui, what: &str, text: &str) {
    let response = ui.button("Copy").accessible_name(format!("Copy {what}"));
    if response.clicked() {
        ui.copy_text(text.into());
    }
}

/// Lines for a terminal or a program.
pub fn code(ui: &mut Ui, heading: &str, text: &str) {
    Sides::new().show(ui, |ui| title(ui, heading), |ui| copy_button(ui, &heading.to_lowercase(), text));
    Frame::new().fill(palette(ui).page).corner_radius(RADIUS).inner_margin(10).show(ui, |ui| {
        ui.take_available_width();
        // As in a terminal: a break after a dash would split a flag from its name.
        let mut job = LayoutJob::simple(text.into(), FontId::monospace(12.5), palette(ui).text, ui.available_width());
        job.wrap.break_anywhere = true;
        ui.label(ui.painter().layout_job(job));
    });
}

pub fn progress(ui: &mut Ui, width: f32, share: f32, name: &str) {
    let (rect, response) = ui.allocate_exact_size(vec2(width, 6.0), Sense::hover());
    ui.painter().rect_filled(rect, 3, palette(ui).line);
    ui.painter().rect_filled(rect.with_max_x(rect.left() + width * share.clamp(0.0, 1.0)), 3, palette(ui).blue);
    let value = Some(f64::from(share) * 100.0);
    response.widget_info(|| WidgetInfo { value, ..WidgetInfo::labeled(Role::ProgressIndicator, true, name) });
}

/// A key to a chart.
pub fn swatch(ui: &mut Ui, colour: Color32, text: &str) {
    let galley = ui.painter().layout_no_wrap(text.into(), theme::regular(SMALL), palette(ui).weak);
    let (rect, response) = ui.allocate_exact_size(galley.size() + vec2(14.0, 0.0), Sense::hover());
    ui.painter().rect_filled(Align2::LEFT_CENTER.anchor_size(rect.left_center(), vec2(9.0, 9.0)), 2, colour);
    ui.painter().galley(rect.min + vec2(14.0, 0.0), galley, palette(ui).weak);
    response.widget_info(|| WidgetInfo::labeled(Role::Label, true, text));
}

/// A figure under its name, with a remark.
pub fn figure(ui: &mut Ui, name: &str, value: &str, remark: RichText) {
    ui.spacing_mut().item_spacing.y = 2.0;
    hint(ui, name);
    ui.add(Label::new(strong(value, 21.0)).truncate());
    ui.add(Label::new(remark.size(SMALL)).truncate());
}

/// Lets Page Up and Page Down move the scroll area that `ui` is in.
pub fn scroll_by_keys(ui: &Ui) {
    let pages = ui.input(|input| input.num_presses(Key::PageUp) as f32 - input.num_presses(Key::PageDown) as f32);
    if pages != 0.0 {
        ui.scroll_with_delta(vec2(0.0, 0.85 * pages * ui.clip_rect().height()));
    }
}

/// Buttons for the previous and the next `noun`, which `[` and `]` press too. Returns the position to go to.
pub fn stepper(ui: &mut Ui, noun: &str, position: Option<usize>, count: usize) -> Option<usize> {
    let previous = position.and_then(|position| position.checked_sub(1));
    let next = Some(position.map_or(0, |position| position + 1)).filter(|&next| next < count);
    let (mut chosen, is_typing) = (None, ui.text_edit_focused());
    for (arrow, word, key, target) in
        [("←", "Previous", Key::OpenBracket, previous), ("→", "Next", Key::CloseBracket, next)]
    {
        let response = ui.add_enabled(target.is_some(), Button::new(arrow)).accessible_name(format!("{word} {noun}"));
        let is_clicked = response.on_hover_text(format!("{word} {noun}   {}", key.symbol_or_name())).clicked();
        if is_clicked || (!is_typing && ui.input(|input| input.key_pressed(key))) {
            chosen = target;
        }
    }
    chosen
}

/// A drop-down list.
pub fn list<'a>(salt: &str, width: f32) -> ComboBox<'a> {
    ComboBox::from_id_salt(salt).width(width).icon(|ui, rect, _, _| {
        let chevron = [vec2(-4.0, -2.0), vec2(0.0, 2.0), vec2(4.0, -2.0)].map(|offset| rect.center() + offset);
        ui.painter().line(chevron.to_vec(), (1.5, palette(ui).weak));
    })
}

/// A box for one line of text.
pub fn text_box(text: &mut String) -> TextEdit<'_> {
    TextEdit::singleline(text).margin(Margin::symmetric(8, 6))
}
