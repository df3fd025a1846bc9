//! A window on the app, which is read and worked as a screen reader would.

use egui_kittest::kittest::{NodeT, Queryable};
use egui_kittest::{Harness, Node};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use uopsd_core::run::RunFolder;
use uopsd_ui::egui::{self, Key, Modifiers, Role};
use uopsd_ui::{App, Options};

pub const UOPSD: &str = env!("CARGO_BIN_EXE_uopsd");
/// Only there to end a test that would hang.
const PATIENCE: Duration = Duration::from_secs(240);
/// So many steps that a test always stops the run before it ends.
const DEMO_FLAGS: &str =
    "--device=cpu --steps=5000 --problems-per-step=4 --checkpoint-every=1 --eval-samples=1 --eval-every=5000";

/// The app's data folder. No trainer outlives it.
pub struct Home(tempfile::TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn run(&self, name: &str) -> RunFolder {
        RunFolder::open(&self.path("runs").join(name)).unwrap()
    }

    /// Kills this test's own children that work in this folder, and returns how many there were.
    pub fn kill_trainers(&self) -> usize {
        let mut system = System::new();
        let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always).without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let children =
            system.processes().values().filter(|process| process.parent() == sysinfo::get_current_pid().ok());
        let own =
            children.filter(|process| process.cmd().iter().any(|word| Path::new(word).starts_with(self.0.path())));
        own.filter(|process| process.kill()).count()
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.kill_trainers();
    }
}

pub struct Window(pub Harness<'static, App>);

impl Window {
    pub fn open(home: &Home) -> Self {
        let demo_flags = DEMO_FLAGS.split(' ').map(String::from).collect();
        let options = Options { cli: UOPSD.into(), home: home.path(""), run: None, demo_flags };
        // The harness fails on any input without an accessible name, and on any character that the bundled fonts lack.
        let builder = Harness::builder().with_size([1280.0, 720.0]).with_accessibility_check(true);
        Self(builder.build_eframe(|creation| App::new(creation, options)))
    }

    pub fn until(&mut self, what: &str, is_so: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !is_so(self) {
            assert!(began.elapsed() < PATIENCE, "gave up waiting for {what:?}; the window shows {:#?}", self.texts());
            thread::sleep(Duration::from_millis(40));
            self.0.step();
        }
    }

    pub fn texts(&self) -> Vec<String> {
        self.0.root().children_recursive().filter_map(|node| text_of(&node)).collect()
    }

    pub fn shows(&self, part: &str) -> bool {
        self.texts().iter().any(|text| text.contains(part))
    }

    pub fn sees(&mut self, part: &str) {
        self.until(part, |window| window.shows(part));
    }

    /// The first enabled input whose name starts so.
    pub fn input(&self, name: &str) -> Option<Node<'_>> {
        self.0.root().children_recursive().find(|node| {
            let node = node.accesskit_node();
            let is_input = egui::accessibility::is_input(node.role());
            is_input && !node.is_disabled() && node.label().is_some_and(|label| label.starts_with(name))
        })
    }

    pub fn press(&mut self, name: &str) {
        self.until(name, |window| window.input(name).is_some());
        self.input(name).unwrap().click_accesskit();
        self.0.run_steps(3);
    }

    pub fn key(&mut self, modifiers: Modifiers, key: Key) {
        self.0.key_press_modifiers(modifiers, key);
        self.0.run_steps(3);
    }

    pub fn drop_on(&mut self, path: &Path) {
        self.0.input_mut().dropped_files.push(std::sync::Arc::new(Dropped(path.into())));
        self.0.step();
    }

    /// Replaces the text of the box with this name, and leaves the box.
    pub fn fill(&mut self, name: &str, text: &str) {
        let find = |window: &'_ Self| {
            let is_box = |role| matches!(role, Role::TextInput | Role::MultilineTextInput);
            let mut boxes = window.0.query_all_by_label(name).filter(|node| is_box(node.accesskit_node().role()));
            boxes.next().map(|node| node.focus()).is_some()
        };
        self.until(name, find);
        self.0.run_steps(2);
        self.key(Modifiers::COMMAND, Key::A);
        self.0.event(egui::Event::Text(text.into()));
        self.key(Modifiers::NONE, Key::Tab);
    }
}

#[derive(Debug)]
struct Dropped(PathBuf);

impl egui::DroppedFile for Dropped {
    fn path(&self) -> &Path {
        &self.0
    }

    fn bytes(&self) -> Result<Vec<u8>, String> {
        fs::read(&self.0).map_err(|error| error.to_string())
    }
}

fn text_of(node: &Node<'_>) -> Option<String> {
    node.accesskit_node().label().or(node.value())
}
