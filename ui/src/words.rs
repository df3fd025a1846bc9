//! Numbers and states as the screens word and colour them.

use crate::follow::summary::{State, Summary};
use crate::theme::Palette;
use eframe::egui::Color32;
use uopsd_core::{intervals::Estimate, run::Phase, vote::Outcome};

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// With commas between thousands.
pub fn number(value: usize) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", number(value / 1000), value % 1000) }
}

pub fn count(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

pub fn bytes(value: u64) -> String {
    bytesize::ByteSize(value).to_string()
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// An error message as a sentence. One that starts with a path or a name keeps its case.
pub fn sentence(message: &str) -> String {
    let starts_with_word = message.split(' ').next().is_some_and(|word| word.chars().all(char::is_alphabetic));
    let text = if starts_with_word { capitalised(message) } else { message.into() };
    format!("{}.", text.trim_end_matches('.'))
}

/// A change is called a gain or a loss only if its interval leaves out 0.
pub fn verdict(change: Estimate, colours: &Palette) -> (&'static str, Color32) {
    match change.interval {
        [low, _] if low > 0.0 => ("▲ a clear gain", colours.green),
        [_, high] if high < 0.0 => ("▼ a clear loss", colours.red),
        _ => ("no clear change", colours.weak),
    }
}

/// Outside a training step, nothing was trained.
pub fn outcome(outcome: Outcome, is_training: bool) -> &'static str {
    if outcome == Outcome::Trained && !is_training { "trainable" } else { outcome.label() }
}

pub fn outcome_meaning(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Trained => "A majority agrees and some rollout does not, so there is something to correct",
        Outcome::Unanimous => "Every answer is the same, so there is nothing to correct",
        Outcome::NoMajority => "No answer reaches the threshold, so none is trusted",
        Outcome::NoAnswer => "No rollout gave an answer",
        Outcome::TooLong => "The teacher's prompt and the target do not fit the model's context",
        Outcome::NoReward => "No rollout is right, so there is nothing to reward",
    }
}

pub fn outcome_colour(outcome: Outcome, colours: &Palette) -> Color32 {
    match outcome {
        Outcome::Trained => colours.blue,
        Outcome::Unanimous => colours.green,
        Outcome::NoMajority => colours.weak,
        Outcome::NoAnswer => colours.purple,
        Outcome::TooLong => colours.orange,
        Outcome::NoReward => colours.red,
    }
}

/// For areas, where `outcome_colour` is for text. What was trained on stands out.
pub fn outcome_fill(outcome: Outcome, colours: &Palette) -> Color32 {
    match outcome {
        Outcome::Unanimous => colours.card.lerp_to_gamma(colours.green, 0.28),
        Outcome::NoMajority => colours.grey,
        Outcome::TooLong => colours.amber,
        other => outcome_colour(other, colours),
    }
}

pub fn phase(phase: Phase) -> String {
    // A live trainer's status is final only for the moment before it resumes or exits.
    if phase.is_final() { "Working".into() } else { format!("{phase:?}") }
}

pub fn state(run: &Summary, colours: &Palette) -> (&'static str, Color32) {
    match run.state {
        State::Running => ("running", colours.blue),
        State::Stopping => ("stopping", colours.orange),
        State::Finished => ("finished", colours.green),
        State::Stopped => ("stopped", colours.orange),
        State::Failed(_) => ("failed", colours.red),
        State::Died(_) => ("interrupted", colours.red),
    }
}
