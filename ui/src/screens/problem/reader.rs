//! Reading one of a vote's rollouts, with a list to choose another from.

use super::corrections::Corrections;
use crate::follow::tally::Tally;
use crate::text::Document;
use crate::theme::{BODY, palette};
use crate::{widgets, words};
use eframe::egui::{Align, Label, Layout, Panel, RichText, ScrollArea, Ui};
use std::sync::Arc;
use uopsd_core::vote::Vote;

pub struct Reader {
    vote: Arc<Vote>,
    /// Whether the vote's reference and targets were used.
    is_training: bool,
    /// None for a reference that is not a rollout.
    rollout: Option<usize>,
    document: Document,
    corrections: Option<Corrections>,
}

impl Reader {
    pub fn new(vote: &Arc<Vote>, rollout: Option<usize>, is_training: bool) -> Self {
        let shown = rollout.and_then(|index| vote.rollouts.get(index));
        let rollout = shown.and(rollout);
        let correction = vote.corrections.iter().find(|correction| Some(correction.rollout) == rollout);
        // The shades are placed by the tokens' own texts.
        let text = match (correction, shown) {
            (Some(correction), _) => correction.pieces.concat(),
            (None, Some(shown)) => shown.text.clone(),
            (None, None) => vote.reference_text.clone().unwrap_or_default(),
        };
        Self {
            vote: vote.clone(),
            is_training,
            rollout,
            document: Document::new(text),
            corrections: correction.map(Corrections::new),
        }
    }

    /// The reference and the first target, or else a winning rollout and the one most unlike it.
    pub fn pair(vote: &Arc<Vote>, is_training: bool) -> [Self; 2] {
        let tally = Tally::of(vote);
        let groups = tally.groups.iter().map(|group| &group.members).chain([&tally.answerless]);
        let mut candidates = groups.clone().filter_map(|members| members.first()).chain(groups.flatten()).copied();
        let left = if vote.reference_text.is_some() { None } else { vote.reference.or(candidates.clone().next()) };
        let right = vote.targets.first().copied().or(candidates.find(|&other| Some(other) != left)).or(left);
        [left, right].map(|rollout| Self::new(vote, rollout, is_training))
    }

    pub fn reads(&self, vote: &Arc<Vote>) -> bool {
        Arc::ptr_eq(&self.vote, vote)
    }

    pub fn rollout(&self) -> Option<usize> {
        self.rollout
    }

    pub fn open(&mut self, rollout: usize) {
        *self = Self::new(&self.vote, Some(rollout), self.is_training);
    }

    /// Its part in the step, and what that means.
    fn role(&self, rollout: Option<usize>) -> Option<(&'static str, &'static str)> {
        match rollout {
            None if self.vote.rollouts.is_empty() => Some(("Solution", "what the student was trained on")),
            None => Some(("Reference", "what the teacher was shown")),
            Some(_) if !self.is_training => None,
            Some(index) if self.vote.targets.contains(&index) && self.vote.reference == Some(index) => {
                Some(("Reference and target", "a control: the teacher was shown the target itself"))
            }
            Some(index) if self.vote.targets.contains(&index) => Some(("Target", "what the student was trained on")),
            Some(index) => self.role(None).filter(|_| self.vote.reference == Some(index)),
        }
    }

    pub fn describe(&self, index: usize) -> String {
        let Some(rollout) = self.vote.rollouts.get(index) else { return String::new() };
        let answer = rollout
            .answer
            .as_ref()
            .map_or("has no answer".into(), |answer| format!("answers {}", &answer[..answer.floor_char_boundary(30)]));
        let role = self.role(Some(index)).map_or(String::new(), |role| format!(", the {}", role.0.to_lowercase()));
        format!("Rollout {} {answer}{role}", index + 1)
    }

    pub fn show(&mut self, ui: &mut Ui, is_raw: bool) {
        if self.rollout.is_none() && self.vote.reference_text.is_none() {
            return widgets::nothing_here(ui, "No rollout", "Nothing was sampled for this problem.");
        }
        ui.horizontal(|ui| self.header(ui));
        ui.add_space(-4.0);
        ui.horizontal(|ui| self.facts(ui));
        ui.add_space(-8.0);
        ui.separator();
        if let Some(corrections) = &self.corrections {
            Panel::bottom("corrections").resizable(false).frame(eframe::egui::Frame::NONE).show(ui, |ui| {
                if let Some(byte) = corrections.list(ui) {
                    self.document.scroll_to(byte);
                }
            });
        }
        let area = ScrollArea::vertical()
            .id_salt((&self.vote.id, self.rollout, self.document.text().len()))
            .auto_shrink(false);
        area.content_margin(eframe::egui::Margin { left: 2, right: 12, top: 0, bottom: 4 }).show(ui, |ui| {
            widgets::scroll_by_keys(ui);
            if self.document.text().trim().is_empty() {
                ui.weak("This rollout is empty.");
            }
            let size =
                if self.vote.rollouts.iter().all(|rollout| rollout.text.len() < 400) { BODY + 3.0 } else { BODY };
            let hovered =
                self.document.show(ui, size, is_raw, self.corrections.as_ref().map(|corrections| &corrections.shades));
            if let Some((corrections, token)) = self.corrections.as_ref().zip(hovered) {
                corrections.show_at_pointer(ui, token);
            }
        });
    }

    fn header(&mut self, ui: &mut Ui) {
        let number = self.rollout.map(|index| format!("Rollout {}", index + 1));
        let role = self.role(self.rollout);
        let standing = match self.rollout.and_then(|index| self.vote.rollouts[index].group) {
            None => "Without an answer",
            group if group == self.vote.majority_group() => "With the top answer",
            Some(_) => "With another answer",
        };
        widgets::title(ui, role.map_or(standing, |role| role.0));
        let name = role.map_or(number.clone().unwrap_or_default(), |role| role.0.into());
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            widgets::copy_button(ui, &name, self.document.text());
            let mut chosen = self.rollout;
            let list =
                widgets::list("rollout", 104.0).selected_text(number.unwrap_or("Rollouts".into())).show_ui(ui, |ui| {
                    if self.vote.reference_text.is_some() {
                        ui.selectable_value(&mut chosen, None, "The reference");
                    }
                    for index in 0..self.vote.rollouts.len() {
                        ui.selectable_value(&mut chosen, Some(index), self.describe(index));
                    }
                });
            list.response.accessible_name(format!("Read another in place of {name}"));
            if chosen != self.rollout {
                *self = Self::new(&self.vote, chosen, self.is_training);
            }
        });
    }

    fn facts(&self, ui: &mut Ui) {
        let (colours, rollout) = (palette(ui), self.rollout.map(|index| &self.vote.rollouts[index]));
        let mut remarks = Vec::from_iter(self.role(self.rollout).map(|role| words::capitalised(role.1)));
        if let Some(rollout) = rollout {
            for (applies, text, colour) in [
                (rollout.correct == Some(true), "✓ right", colours.green),
                (rollout.correct == Some(false) && rollout.answer.is_some(), "✗ wrong", colours.red),
                (rollout.answer.is_none(), "no answer", colours.weak),
                (!rollout.finished, "cut off", colours.orange),
                (rollout.forced, "forced answer", colours.orange),
                (rollout.looping, "loops", colours.purple),
            ] {
                if applies {
                    widgets::chip(ui, text, colour);
                }
            }
            let length = if rollout.tokens.is_empty() {
                words::count(self.document.text().chars().count(), "character")
            } else {
                words::count(rollout.tokens.len(), "token")
            };
            remarks.push(length);
        }
        ui.add(Label::new(RichText::new(remarks.join("  ·  ")).small().weak()).truncate());
    }
}
