//! Reading an answer as its problem means it: a choice is its letter, and a label has one spelling.

use crate::answer::{AnswerKey, AnswerStyle, last_box};
use crate::problems::{Problem, choices, labels};
use crate::{prompt::answer_style, settings::Settings};
use regex::Regex;
use std::sync::LazyLock;

/// The strings that may stand as the answer: the choices' letters, or the labels. Empty if the question is open, or if
/// several choices may be right.
pub fn options(settings: &Settings, problem: &Problem) -> Vec<String> {
    match problem.choices.len() {
        0 => problem.labels(settings),
        _ if problem.multi_select => Vec::new(),
        count => (0..count).map(|position| choices::letters(&[position])).collect(),
    }
}

pub struct Grader {
    style: AnswerStyle,
    choices: Vec<String>,
    labels: Vec<String>,
    /// Whatever is no choice and no label is no answer.
    is_closed: bool,
    accepted: Vec<AnswerKey>,
}

impl Grader {
    pub fn new(settings: &Settings, problem: &Problem) -> Self {
        let labels = problem.labels(settings);
        let is_closed = !problem.choices.is_empty() || !labels.is_empty();
        // Lettered lines in a file of open questions may also be a question's parts, so they close nothing.
        let choices =
            if problem.choices.is_empty() { choices::lettered_in(&problem.problem) } else { problem.choices.clone() };
        let mut grader = Self { style: answer_style(settings, problem), choices, labels, is_closed, accepted: vec![] };
        let key_of = |gold: &String| AnswerKey::of(grader.option_named(gold).as_ref().unwrap_or(gold));
        grader.accepted = problem.gold.iter().chain(&problem.aliases).map(key_of).collect();
        grader
    }

    /// The canonical answer of a completion that has had its thinking removed.
    pub fn extract(&self, text: &str, finished: bool) -> Option<String> {
        let marked = || self.style.extract(text, finished);
        let stated = || self.stated_option(text).filter(|_| finished && last_box(text).is_none());
        match self.style {
            _ if !self.is_closed => self.canonical(marked()?),
            // A number in the reasoning must not be taken for a choice's text.
            AnswerStyle::LastNumber => stated().or_else(|| self.canonical(marked()?)),
            _ => marked().and_then(|answer| self.canonical(answer)).or_else(stated),
        }
    }

    /// The letters or the label that `answer` names. An open question's answer stays as it is.
    pub fn canonical(&self, answer: String) -> Option<String> {
        self.option_named(&answer).or((!self.is_closed).then_some(answer))
    }

    /// Whether a canonical answer is one of the accepted spellings, if the problem has any.
    pub fn is_right(&self, answer: Option<&str>) -> Option<bool> {
        (!self.accepted.is_empty()).then(|| answer.is_some_and(|answer| self.accepted.contains(&AnswerKey::of(answer))))
    }

    fn option_named(&self, answer: &str) -> Option<String> {
        match choices::named_by(answer, &self.choices).map(|positions| choices::letters(&positions)) {
            Some(letters) if self.labels.is_empty() => Some(letters),
            letters => [Some(answer), letters.as_deref()]
                .into_iter()
                .find_map(|answer| labels::named_by(answer?, &self.labels).cloned()),
        }
    }

    /// A closed question can be answered without the mark that was asked for: `The answer is B.`, or just `Yes`.
    fn stated_option(&self, text: &str) -> Option<String> {
        static LEAD_IN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)(?:\b(?:answer|correct (?:choice|option))\**(?: is\b:?|:)|####|答案[是为：:]+)[*\s]*")
                .expect("valid")
        });
        if let Some(lead_in) = LEAD_IN.find_iter(text).last() {
            return self.option_named(text[lead_in.end()..].lines().next()?);
        }
        // A reply of several lines may only repeat the choices.
        let mut lines = text.trim().lines();
        let (first, last) = (lines.next()?, lines.last());
        let whole_line = |line| labels::spelled(line, &self.labels).cloned();
        match last {
            Some(last) if self.choices.is_empty() => whole_line(last).or_else(|| self.option_named(first)),
            Some(_) => None,
            None => self.option_named(first),
        }
    }
}
