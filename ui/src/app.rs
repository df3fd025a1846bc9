//! The window: its top bar, which screen is shown, and what is remembered between launches.

use crate::cli::Cli;
use crate::screens::{Go, new_run::NewRun, run::Run, start::Start};
use crate::task::{Fallible, Task, finished, worded};
use crate::theme::{self, palette};
use crate::widgets::{self, GUTTER, logo};
use eframe::egui::{
    Align, CentralPanel, Context, Frame, Key, Layout, Margin, Modifiers, Panel, ScrollArea, Sense, ThemePreference, Ui,
    Vec2, gui_zoom, vec2,
};
use std::path::PathBuf;
use uopsd_core::run::RunFolder;

/// The least room that the screens are laid out in.
pub const SMALLEST: Vec2 = vec2(960.0, 560.0);
const OPENED_KEY: &str = "opened runs";
const OPENED_KEPT: usize = 20;

pub struct Options {
    /// The `uopsd` binary.
    pub cli: PathBuf,
    /// Where the app keeps its runs and logs.
    pub home: PathBuf,
    /// A run to open at once.
    pub run: Option<PathBuf>,
    /// Added to `uopsd demo`.
    pub demo_flags: Vec<String>,
}

enum Screen {
    Start(Start),
    NewRun,
    Run(Box<Run>),
}

pub struct App {
    cli: Cli,
    demo_flags: Vec<String>,
    screen: Screen,
    /// It keeps what was typed while other screens are shown.
    form: Option<NewRun>,
    /// The latest first.
    opened: Vec<PathBuf>,
    /// A folder that is being chosen or checked; None if the dialog was cancelled.
    opening: Option<Task<Option<Fallible<PathBuf>>>>,
    refusal: Option<String>,
}

impl App {
    pub fn new(creation: &eframe::CreationContext<'_>, options: Options) -> Self {
        let (ctx, cli) = (&creation.egui_ctx, Cli { binary: options.cli, home: options.home });
        theme::install(ctx);
        let opened: Vec<PathBuf> =
            creation.storage.and_then(|storage| eframe::get_value(storage, OPENED_KEY)).unwrap_or_default();
        let screen = Screen::Start(Start::new(ctx, &cli, &opened));
        let mut app =
            Self { cli, demo_flags: options.demo_flags, screen, form: None, opened, opening: None, refusal: None };
        if let Some(path) = options.run {
            app.go(ctx, Go::Run(path));
        }
        app
    }

    fn go(&mut self, ctx: &Context, to: Go) {
        self.refusal = None;
        match to {
            Go::Start => self.screen = Screen::Start(Start::new(ctx, &self.cli, &self.opened)),
            Go::NewRun => self.screen = Screen::NewRun,
            Go::ChooseFolder => self.open(ctx, || rfd::FileDialog::new().set_title("Open a run folder").pick_folder()),
            Go::Run(path) => {
                self.opened.retain(|known| *known != path);
                self.opened.insert(0, path.clone());
                self.opened.truncate(OPENED_KEPT);
                self.screen = Screen::Run(Box::new(Run::new(ctx, &self.cli, path, &self.opened)));
            }
        }
    }

    fn open(&mut self, ctx: &Context, choose: impl FnOnce() -> Option<PathBuf> + Send + 'static) {
        let check = |path: PathBuf| worded(RunFolder::open(&path).map(|folder| folder.path().to_owned()));
        self.opening = Some(Task::spawn(ctx, move || choose().map(check)));
    }

    fn show(&mut self, ui: &mut Ui) {
        let mut go = self.requests(ui);
        let bar = Frame::new().fill(palette(ui).card).inner_margin(Margin::symmetric(GUTTER as i8 + 2, 0));
        Panel::top("top bar").exact_size(48.0).frame(bar).show(ui, |ui| {
            go = ui.horizontal_centered(|ui| self.top_bar(ui)).inner.or(go.take());
        });
        CentralPanel::default().frame(Frame::new().fill(palette(ui).page).inner_margin(GUTTER)).show(ui, |ui| {
            if ui.input(|input| !input.raw.hovered_files.is_empty()) {
                let text = "Drop a run folder to open it, or a file of problems on a new run.";
                widgets::notice(ui, palette(ui).blue, "Drop it here", text);
            } else if let Some(refusal) = &self.refusal {
                widgets::notice(ui, palette(ui).red, "That cannot be opened", refusal);
                if ui.input(|input| input.pointer.any_click() || input.key_pressed(Key::Escape)) {
                    self.refusal = None;
                }
            }
            let chosen = match &mut self.screen {
                Screen::Start(start) => start.show(ui, &self.cli, &self.demo_flags),
                Screen::NewRun => self.form.get_or_insert_with(|| NewRun::new(ui, &self.cli)).show(ui),
                Screen::Run(run) => {
                    run.show(ui);
                    None
                }
            };
            go = chosen.or(go.take());
        });
        if let Some(to) = go {
            self.go(ui, to);
            ui.request_repaint();
        }
    }

    /// Dropped files, finished dialogs and shortcuts.
    fn requests(&mut self, ui: &Ui) -> Option<Go> {
        if let Some(path) = ui.input(|input| input.raw.dropped_files.first().map(|file| file.path().to_owned())) {
            match (&self.screen, &mut self.form) {
                (Screen::NewRun, Some(form)) if path.extension().is_some() => form.take_problems(&path),
                _ => self.open(ui, || Some(path)),
            }
        }
        match finished(&mut self.opening).flatten() {
            Some(Ok(path)) => return Some(Go::Run(path)),
            Some(Err(error)) => self.refusal = Some(error),
            None => {}
        }
        let shortcuts = [(Key::N, Go::NewRun), (Key::O, Go::ChooseFolder), (Key::R, Go::Start)].into_iter();
        shortcuts
            .into_iter()
            .find(|(key, _)| ui.input_mut(|input| input.consume_key(Modifiers::COMMAND, *key)))
            .map(|(_, to)| to)
    }

    fn top_bar(&mut self, ui: &mut Ui) -> Option<Go> {
        logo::show(ui, 26.0);
        ui.add_space(-8.0);
        let is_home = widgets::quiet(ui, widgets::strong("uopsd", 15.0))
            .accessible_name("All runs")
            .on_hover_text("All runs")
            .clicked();
        match &mut self.screen {
            Screen::Start(_) => {}
            Screen::NewRun => drop((ui.weak("/"), widgets::title(ui, "New run"))),
            Screen::Run(run) => run.navigation(ui),
        }
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            ui.menu_button("View", view_menu);
            if let Screen::Run(run) = &mut self.screen {
                run.controls(ui);
            }
        });
        is_home.then_some(Go::Start)
    }
}

fn view_menu(ui: &mut Ui) {
    let mut preference = ui.options(|options| options.theme_preference);
    for (value, name) in
        [(ThemePreference::System, "As the system"), (ThemePreference::Light, "Light"), (ThemePreference::Dark, "Dark")]
    {
        if ui.radio_value(&mut preference, value, name).changed() {
            ui.set_theme(preference);
        }
    }
    ui.separator();
    gui_zoom::zoom_menu_buttons(ui);
}

impl eframe::App for App {
    fn ui(&mut self, ui: &mut Ui, _frame: &mut eframe::Frame) {
        // Zooming in can leave less room than the screens need, and then the whole window scrolls.
        let size = ui.available_size().max(SMALLEST);
        ScrollArea::both().auto_shrink(false).show(ui, |ui| {
            let (rect, _) = ui.allocate_exact_size(size, Sense::hover());
            widgets::within(ui, "window", rect, |ui| self.show(ui));
        });
    }

    fn save(&mut self, storage: &mut dyn eframe::Storage) {
        let writable: Vec<&str> = self.opened.iter().filter_map(|path| path.to_str()).collect();
        eframe::set_value(storage, OPENED_KEY, &writable);
    }
}
