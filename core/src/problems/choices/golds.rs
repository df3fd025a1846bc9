//! Which choice a gold means. `2` may be a text, or count from 0 or from 1, so the whole file decides.

use super::source::Offered;
use super::{by_letter, lettered, lettered_in, letters};
use crate::problems::rows::Draft;
use crate::problems::wording::position_among;
use anyhow::{Result, anyhow};

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// The file's own name for the choice.
    Name,
    Letter,
    Text,
    From(usize),
    /// Rows that were written in different ways.
    Mixed,
}

/// Puts the choices in the problems, and turns their golds into letters.
pub fn settle(drafts: &mut [Draft]) -> Result<()> {
    let are_in_text = drafts.iter().all(|draft| draft.offered.texts.is_empty()) && take_from_text(drafts);
    let mut questions = Vec::from_iter(drafts.iter_mut().filter(|draft| draft.offered.texts.len() > 1));
    for draft in &mut questions {
        // Sets whose answers are withheld write -1.
        let offered = &draft.offered.texts;
        draft.problem.gold.take_if(|gold| gold == "-1" && position_among(gold, offered).is_none());
    }
    let golds = match read_golds(&questions, are_in_text) {
        // Lettered lines can also be the parts of an open question.
        Err(_) if are_in_text => return Ok(()),
        golds => golds?,
    };
    let multi_select = golds.iter().any(|positions| positions.len() > 1);
    for (draft, positions) in questions.into_iter().zip(golds) {
        let (problem, choices) = (&mut draft.problem, std::mem::take(&mut draft.offered.texts));
        let in_text = if are_in_text { choices.clone() } else { lettered_in(&problem.problem) };
        let are_letters = choices.iter().enumerate().all(|(position, text)| *text == letters(&[position]));
        problem.choices = if are_letters && in_text.len() == choices.len() { in_text.clone() } else { choices };
        if in_text != problem.choices && !draft.prompt_shows_choices {
            problem.problem = format!("{}\n{}", problem.problem.trim_end(), lettered(&problem.choices));
        }
        (problem.gold, problem.multi_select) = ((!positions.is_empty()).then(|| letters(&positions)), multi_select);
        draft.listed_golds.clear();
    }
    Ok(())
}

/// Takes the choices that the problems list themselves, if most of them do.
fn take_from_text(drafts: &mut [Draft]) -> bool {
    let mut open = drafts.iter().filter(|draft| lettered_in(&draft.problem.problem).is_empty());
    let is_most = open.nth(drafts.len().saturating_sub(1) / 2).is_none();
    if is_most {
        drafts.iter_mut().for_each(|draft| draft.offered.texts = lettered_in(&draft.problem.problem));
    }
    is_most
}

/// The positions that each question's gold names.
fn read_golds(questions: &[&mut Draft], are_in_text: bool) -> Result<Vec<Vec<usize>>> {
    let under =
        |reading: Reading| -> Option<Vec<Vec<usize>>> { questions.iter().map(|draft| reading.of_row(draft)).collect() };
    if let Some(golds) = under(Reading::Name) {
        let is_contested = questions.iter().any(|draft| draft.offered.names.first().is_some_and(|name| name != "A"));
        // `option1` to `option4` with the gold 2, where the choices are numbers, is settled below.
        if !is_contested || under(Reading::Text).is_none_or(|texts| texts == golds) {
            return Ok(golds);
        }
    }
    let says_index = questions.iter().any(|draft| draft.gold_is_index);
    let all = [Reading::Letter, Reading::Text, Reading::From(0), Reading::From(1)];
    let mut fitting = Vec::from_iter(all.into_iter().filter_map(|reading| Some((reading, under(reading)?))));
    let fits = |reading| fitting.iter().any(|(other, _)| *other == reading);
    let counts_from_0 = fits(Reading::From(0)) && questions.iter().all(|draft| draft.offered.is_list);
    let (is_text, is_index) = (are_in_text && fits(Reading::Text), says_index && fitting.len() > 1);
    fitting.retain(|(reading, _)| match reading {
        Reading::Text => !is_index,
        Reading::From(first) => !is_text && (*first == 0 || !counts_from_0),
        _ => true,
    });
    let Some(((reading, golds), others)) = fitting.split_first() else {
        return under(Reading::Mixed).ok_or_else(|| misfit(questions, &all));
    };
    for (other, other_golds) in others {
        if let Some(at) = (0..golds.len()).find(|&at| golds[at] != other_golds[at]) {
            let gold = questions[at].golds().collect::<Vec<_>>().join(", ");
            return Err(questions[at].locate(anyhow!(
                "the answer `{gold:.60}` is {} {}, but {} {}, and no other row decides; write the answers as letters",
                letters(&golds[at]),
                reading.words(),
                letters(&other_golds[at]),
                other.words()
            )));
        }
    }
    Ok(golds.clone())
}

/// Blames the first row that departs from the reading which fits the most.
fn misfit(questions: &[&mut Draft], readings: &[Reading]) -> anyhow::Error {
    let misfits = |reading: Reading| questions.iter().filter(move |draft| reading.of_row(draft).is_none());
    let best = readings.iter().copied().min_by_key(|&reading| misfits(reading).count()).expect("there are readings");
    let draft = misfits(best).next().expect("no reading fits every row");
    let (gold, count) = (draft.golds().collect::<Vec<_>>().join(", "), draft.offered.texts.len());
    let how = if misfits(best).count() < questions.len() {
        format!(" {}, as in other rows", best.words())
    } else {
        "".into()
    };
    draft.locate(anyhow!("the answer `{gold:.60}` is none of the {count} choices{how}"))
}

impl Reading {
    /// Empty for a row that has no gold.
    fn of_row(self, draft: &Draft) -> Option<Vec<usize>> {
        if !draft.offered.marked.is_empty() {
            return Some(draft.offered.marked.clone());
        }
        let named: Vec<Vec<usize>> = draft.golds().map(|gold| self.of(gold, &draft.offered)).collect::<Option<_>>()?;
        let mut positions = named.concat();
        let count = positions.len();
        positions.sort_unstable();
        positions.dedup();
        // `[0, 0, 1, 0]` is no list of positions.
        (positions.len() == count || !matches!(self, Self::From(_))).then_some(positions)
    }

    fn of(self, gold: &str, offered: &Offered) -> Option<Vec<usize>> {
        let Offered { texts, names, .. } = offered;
        let within = |position: usize| (position < texts.len()).then(|| vec![position]);
        match self {
            Self::Name => within(names.iter().position(|name| name.eq_ignore_ascii_case(gold))?),
            Self::Letter => by_letter(gold, texts.len()),
            Self::Text => within(position_among(gold, texts)?),
            Self::From(first) => within(gold.parse::<usize>().ok()?.checked_sub(first)?),
            Self::Mixed => super::named_by(gold, texts).or_else(|| Self::Name.of(gold, offered)),
        }
    }

    fn words(self) -> String {
        match self {
            Self::Text => "if read as a choice's text".into(),
            Self::From(first) => format!("if counted from {first}"),
            _ => "if read as a letter".into(),
        }
    }
}
