//! What student and teacher are sent, and the form in which they are asked to answer.

use crate::placeholders::{self, PROBLEM, SOLUTION};
use crate::problems::{Problem, requested_style};
use crate::{answer::AnswerStyle, settings::Settings};
use std::fmt;

/// How the default prompts end. Wherever it stands, it is reworded for the question and the style.
pub(crate) const DEFAULT_REQUEST: &str = "Please reason step by step, and put your final answer within \\boxed{}.";

/// The messages that a model replies to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    pub system: Option<String>,
    pub user: String,
}

impl Conversation {
    /// Each message's role and text.
    pub fn turns(&self) -> Vec<(&'static str, &str)> {
        let system = self.system.as_deref().map(|system| ("system", system));
        system.into_iter().chain([("user", self.user.as_str())]).collect()
    }
}

impl fmt::Display for Conversation {
    /// Each message below its role.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let turns = Vec::from_iter(self.turns().into_iter().map(|(role, text)| format!("[{role}]\n{text}")));
        formatter.write_str(&turns.join("\n\n"))
    }
}

pub fn student(settings: &Settings, problem: &Problem) -> Conversation {
    conversation(settings, problem, &settings.student_prompt, &problem.problem, "")
}

/// `reference` is the solution that the teacher is shown.
pub fn teacher(settings: &Settings, problem: &Problem, reference: &str) -> Conversation {
    let teachers = Vec::from_iter(placeholders::columns(&settings.teacher_prompt));
    if placeholders::columns(&settings.student_prompt).all(|name| teachers.contains(&name)) {
        return conversation(settings, problem, &settings.teacher_prompt, &problem.problem, reference);
    }
    // The teacher must know every column that the student does.
    let statement = filled(&without_requests(&settings.student_prompt, |_| true), problem, &problem.problem, "");
    conversation(settings, problem, &settings.teacher_prompt, &statement, reference)
}

/// Where the completions of `problem` give their answer.
pub fn answer_style(settings: &Settings, problem: &Problem) -> AnswerStyle {
    let requested = || style_asked_beside(settings, problem).or_else(|| requested_style(&settings.student_prompt));
    match settings.answer_style {
        AnswerStyle::Boxed => requested().unwrap_or(AnswerStyle::Boxed),
        chosen => chosen,
    }
}

/// `answer` alone, as a completion of `problem` should give it.
pub fn bare_answer(settings: &Settings, problem: &Problem, answer: &str) -> String {
    match answer_style(settings, problem) {
        AnswerStyle::Boxed => format!("\\boxed{{{answer}}}"),
        AnswerStyle::AnswerLine => format!("Answer: {answer}"),
        AnswerStyle::LastNumber => format!("#### {answer}"),
    }
}

/// The style that the problem or a system message asks for.
fn style_asked_beside(settings: &Settings, problem: &Problem) -> Option<AnswerStyle> {
    problem.requested_style().or_else(|| requested_style(settings.system_prompt.as_deref()?))
}

fn conversation(
    settings: &Settings,
    problem: &Problem,
    template: &str,
    statement: &str,
    solution: &str,
) -> Conversation {
    let given = settings.system_prompt.iter().map(|system| filled(system, problem, &problem.problem, ""));
    let systems = Vec::from_iter(given.chain(problem.system.clone()).filter(|system| !system.trim().is_empty()));
    Conversation {
        system: (!systems.is_empty()).then(|| systems.join("\n\n")),
        user: filled(&with_right_request(template, settings, problem), problem, statement, solution),
    }
}

/// `template`, asking once for the style that will be read. One that asks for none stays as it was written.
fn with_right_request(template: &str, settings: &Settings, problem: &Problem) -> String {
    let (style, labels) = (answer_style(settings, problem), problem.labels(settings));
    // A problem that asks for a box has not said what may stand in it.
    if style_asked_beside(settings, problem) == Some(style) && labels.is_empty() {
        return without_requests(template, |_| true);
    }
    let request = request(style, problem, &labels);
    if template.contains(DEFAULT_REQUEST) {
        return template.replace(DEFAULT_REQUEST, &request);
    }
    match without_requests(template, |asked| asked != style) {
        rest if rest == template => rest,
        rest => format!("{rest}\n\n{request}"),
    }
}

/// `template` without the lines that only ask for an unwanted style.
fn without_requests(template: &str, is_unwanted: impl Fn(AnswerStyle) -> bool) -> String {
    let is_dropped =
        |line: &str| placeholders::names(line).next().is_none() && requested_style(line).is_some_and(&is_unwanted);
    if !template.lines().any(is_dropped) {
        return template.into();
    }
    Vec::from_iter(template.lines().filter(|line| !is_dropped(line))).join("\n").trim().into()
}

fn request(style: AnswerStyle, problem: &Problem, labels: &[String]) -> String {
    let what = match labels {
        _ if problem.multi_select => "the letters of all the correct choices".into(),
        _ if !problem.choices.is_empty() => "the letter of the correct choice".into(),
        [] => "your final answer".into(),
        [others @ .., last] => format!("your final answer ({} or {last})", others.join(", ")),
    };
    match style {
        AnswerStyle::Boxed => DEFAULT_REQUEST.replace("your final answer", &what),
        AnswerStyle::AnswerLine => {
            format!("Please reason step by step, and give {what} on a last line that starts with \"Answer:\".")
        }
        AnswerStyle::LastNumber => format!("Please reason step by step, and give {what} at the end, after \"####\"."),
    }
}

fn filled(template: &str, problem: &Problem, statement: &str, solution: &str) -> String {
    placeholders::fill(template, |name| match name {
        PROBLEM => statement,
        SOLUTION => solution,
        column => problem.fields.get(column).map_or("", String::as_str),
    })
}
