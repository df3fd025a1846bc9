//! The messages that student and teacher are sent, and the form that their answers take.

use crate::{answer::AnswerStyle, problems::requested_style, settings::Settings};

/// `template` with `{problem}` and `{solution}` replaced. A problem that says how to answer replaces the template's
/// own line about that.
pub fn message(template: &str, problem: &str, solution: &str) -> String {
    if requested_style(problem).is_none() {
        return fill(template, problem, solution);
    }
    let is_kept =
        |line: &&str| line.contains("{problem}") || line.contains("{solution}") || requested_style(line).is_none();
    fill(template.lines().filter(is_kept).collect::<Vec<_>>().join("\n").trim(), problem, solution)
}

/// Where the completions of `problem` give their answer.
pub fn answer_style(settings: &Settings, problem: &str) -> AnswerStyle {
    let requested = || requested_style(problem).or_else(|| requested_style(&settings.student_prompt));
    match settings.answer_style {
        AnswerStyle::Boxed => requested().unwrap_or(AnswerStyle::Boxed),
        chosen => chosen,
    }
}

/// One pass, so that neither text is searched for placeholders.
fn fill(template: &str, problem: &str, solution: &str) -> String {
    let parts: Vec<String> = template.split("{problem}").map(|part| part.replace("{solution}", solution)).collect();
    parts.join(problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_inside_the_texts_stay() {
        assert_eq!(message("{problem}|{solution}|{}", "a{solution}", "b{problem}"), "a{solution}|b{problem}|{}");
    }

    #[test]
    fn a_problem_that_says_how_to_answer_is_followed() {
        let settings = Settings::default();
        let instructed = "What is 1 + 1? The last line of your response should be of the form Answer: $Answer.";
        assert_eq!(message(&settings.student_prompt, instructed, ""), format!("Problem: {instructed}"));
        let teacher = message(&settings.teacher_prompt, instructed, "It is 2.");
        assert!(teacher.contains("It is 2.") && !teacher.contains("boxed"));
        assert_eq!(answer_style(&settings, instructed), AnswerStyle::AnswerLine);

        assert!(message(&settings.student_prompt, "What is 1 + 1?", "").ends_with("\\boxed{}."));
        assert_eq!(answer_style(&settings, "What is 1 + 1?"), AnswerStyle::Boxed);
        let chosen = Settings { answer_style: AnswerStyle::LastNumber, ..settings };
        assert_eq!(answer_style(&chosen, instructed), AnswerStyle::LastNumber);
    }
}
