//! The settings as the user has typed them, and a field for each, made from its declaration.

use crate::{widgets, words};
use eframe::egui::{Margin, Response, TextEdit, TextStyle, Ui};
use std::collections::BTreeMap;
use std::ffi::OsString;
use uopsd_core::settings::{Declaration, Input, Preset, Settings, name_of};

pub struct Form {
    preset: Preset,
    /// In the order of the declarations.
    texts: Vec<String>,
    /// The preset's, with every text that could be read.
    pub settings: Settings,
    pub mistakes: BTreeMap<&'static str, String>,
}

fn declared(key: &str) -> (usize, &'static Declaration) {
    Settings::declarations()
        .iter()
        .enumerate()
        .find(|(_, declared)| declared.key == key)
        .expect("the form names only real settings")
}

impl Form {
    pub fn new() -> Self {
        let (preset, settings) = (Preset::default(), Preset::default().settings());
        Self { preset, texts: settings.texts(), settings, mistakes: BTreeMap::new() }
    }

    pub fn preset(&self) -> Preset {
        self.preset
    }

    /// Whatever the user has changed stays.
    pub fn set_preset(&mut self, preset: Preset) {
        let defaults = self.preset.settings().texts().into_iter().zip(preset.settings().texts());
        for (text, (_, new)) in self.texts.iter_mut().zip(defaults).filter(|(text, (old, _))| *text == old) {
            *text = new;
        }
        self.preset = preset;
        self.read();
    }

    pub fn text(&self, key: &str) -> &str {
        &self.texts[declared(key).0]
    }

    pub fn set(&mut self, key: &str, text: impl Into<String>) {
        self.texts[declared(key).0] = text.into();
        self.read();
    }

    fn read(&mut self) {
        (self.settings, self.mistakes) = (self.preset.settings(), BTreeMap::new());
        let fields = Settings::declarations().iter().zip(&self.texts).zip(self.settings.texts());
        for ((Declaration { key, .. }, text), default) in fields.filter(|((_, text), default)| *text != default) {
            let text = if key.ends_with("_prompt") { text } else { text.trim() };
            match self.settings.with_value(key, text) {
                // No flag can unset what a preset sets.
                _ if text.is_empty() && !default.is_empty() => {
                    drop(self.mistakes.insert(key, format!("`{key}` needs a value")))
                }
                Ok(changed) => self.settings = changed,
                Err(error) => drop(self.mistakes.insert(key, format!("{error:#}"))),
            }
        }
        for mistake in self.settings.mistakes() {
            self.mistakes.entry(mistake.key).or_insert(mistake.message);
        }
    }

    /// Fields, `across` to a row.
    pub fn fields(&mut self, ui: &mut Ui, keys: &[&str], across: usize) {
        for row in keys.chunks(across) {
            ui.columns(across, |columns| {
                columns.iter_mut().zip(row).for_each(|(ui, key)| drop(ui.vertical(|ui| self.field(ui, key))))
            });
        }
    }

    pub fn field(&mut self, ui: &mut Ui, key: &str) {
        let (index, declaration) = declared(key);
        let (text, before) = (&mut self.texts[index].clone(), self.texts[index].clone());
        labelled(ui, key, self.mistakes.get(key), |ui| match &declaration.input {
            Input::Switch => {
                let mut is_on = text == "true";
                let response = ui.checkbox(&mut is_on, if text == "true" { "On" } else { "Off" });
                *text = is_on.to_string();
                response
            }
            Input::Choice(choices) => {
                let list = widgets::list(key, ui.available_width()).selected_text(text.as_str());
                list.show_ui(ui, |ui| {
                    choices.iter().for_each(|choice| drop(ui.selectable_value(text, choice.clone(), choice)))
                })
                .response
            }
            Input::Text if !key.ends_with("_prompt") => {
                ui.add(widgets::text_box(text).id_salt(key).desired_width(f32::INFINITY))
            }
            Input::Text | Input::List => {
                let font = if declaration.input == Input::List { TextStyle::Body } else { TextStyle::Monospace };
                let edit = TextEdit::multiline(text).id_salt(key).font(font).margin(Margin::symmetric(8, 6));
                ui.add(edit.desired_rows(1).desired_width(f32::INFINITY))
            }
        });
        if *text != before {
            self.set(key, text.as_str());
        }
    }
}

/// `command` with the flags that turn the preset into `settings`.
pub fn command_line(command: &str, preset: Preset, settings: &Settings) -> Vec<OsString> {
    let named = (preset != Preset::default()).then(|| format!("--preset={}", name_of(&preset)));
    [command.to_owned()]
        .into_iter()
        .chain(named)
        .chain(settings.flags_from(&preset.settings()))
        .map(OsString::from)
        .collect()
}

/// An input between its setting's name and its help, or the mistake in it.
pub fn labelled(ui: &mut Ui, key: &str, mistake: Option<&String>, input: impl FnOnce(&mut Ui) -> Response) {
    ui.scope(|ui| {
        ui.spacing_mut().item_spacing.y = 4.0;
        let name = match key {
            "model" => "Another model".into(),
            "problems" => "File or public set".into(),
            "lr" => "Learning rate".into(),
            "eval_problems" => "Evaluation problems".into(),
            key => words::capitalised(&key.replace('_', " ")),
        };
        ui.label(&name);
        input(ui).accessible_name(name);
        match mistake {
            Some(mistake) => widgets::mistake(ui, mistake),
            None => drop(widgets::hint(ui, &declared(key).1.help)),
        }
    });
}

#[cfg(test)]
#[test]
fn a_preset_keeps_what_was_typed_and_mistakes_are_filed_by_field() {
    let mut form = Form::new();
    form.set("steps", " 7 ");
    form.set_preset(Preset::Paper);
    assert_eq!(form.settings, Settings { steps: 7, ..Preset::Paper.settings() });
    assert_eq!(command_line("train", form.preset, &form.settings), ["train", "--preset=paper", "--steps=7"]);
    [("lr", "fast"), ("threshold", "2"), ("eval_temperature", "")]
        .into_iter()
        .for_each(|(key, text)| form.set(key, text));
    assert_eq!(Vec::from_iter(form.mistakes.into_keys()), ["eval_temperature", "lr", "threshold"]);
}
