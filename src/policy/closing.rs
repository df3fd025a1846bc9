//! Forcing an answer: a rollout that has none is continued with a closing cue, and votes with what follows.

use crate::chat::Chat;
use crate::rollout::{Completion, Extension};
use anyhow::Result;
use uopsd_core::answer::{AnswerStyle, without_thinking};
use uopsd_core::{grading::Grader, vote::Rollout};

/// It asks for a box whatever the answer style, as a box shows where the answer ends.
const CUE: &str = "\n\nThe final answer is $\\boxed{";
const END_OF_THINKING: &str = "\n</think>";
const MOST_ANSWER_TOKENS: usize = 20;

/// One rollout's way to a forced answer.
pub struct Closing {
    rollout: Rollout,
    cue: String,
    /// The rollout's own tokens that the cue follows.
    kept: usize,
    grader: Grader,
    /// The only answers that there are. With none, the answer is drawn greedily.
    options: Vec<String>,
    /// The tokens of the cue; with options, of the cue and each option.
    candidates: Vec<Vec<u32>>,
    /// The log-probability of each candidate that has been scored.
    scores: Vec<f32>,
}

pub enum Next {
    Extend(Box<Closing>, Extension),
    Done(Rollout),
}

impl Closing {
    /// `room` is the longest completion that its sequence may have.
    pub fn begin(
        rollout: Rollout,
        chat: &Chat,
        starts_thinking: bool,
        grader: Grader,
        options: Vec<String>,
        room: usize,
    ) -> Result<Next> {
        let is_thinking =
            !without_thinking(&format!("{}{CUE}", rollout.text), starts_thinking).ends_with(CUE.trim_start());
        let cue = format!("{}{CUE}", if is_thinking { END_OF_THINKING } else { "" });
        let (texts, greedy) = match &options[..] {
            [] => (vec![cue.clone()], MOST_ANSWER_TOKENS),
            _ => (options.iter().map(|option| format!("{cue}{option}}}")).collect(), 0),
        };
        let candidates = texts.iter().map(|text| chat.tokens(text)).collect::<Result<Vec<_>>>()?;
        let needed = greedy + candidates.iter().map(Vec::len).max().unwrap_or(0);
        // At the end of the model's context, the cue takes the place of the last tokens.
        let Some(most_kept) = room.checked_sub(needed) else { return Ok(Next::Done(rollout)) };
        let kept = (rollout.tokens.len() - usize::from(rollout.finished)).min(most_kept);
        let extension = Extension { kept, given: candidates[0].clone(), greedy: greedy.min(1) };
        let closing = Self { rollout, cue, kept, grader, options, candidates, scores: Vec::new() };
        Ok(Next::Extend(closing.into(), extension))
    }

    /// Goes on from what the last extension gave.
    pub fn advance(self: Box<Self>, completion: &Completion, chat: &Chat) -> Result<Next> {
        if self.options.is_empty() { self.draw_on(completion, chat) } else { Ok(self.score_next(completion)) }
    }

    /// A token at a time, so that it stops where the box closes.
    fn draw_on(self: Box<Self>, completion: &Completion, chat: &Chat) -> Result<Next> {
        let drawn = &completion.tokens[self.kept + self.candidates[0].len()..];
        let closing = format!("{}{}", self.cue, chat.text(drawn)?);
        Ok(match AnswerStyle::Boxed.extract(&closing, false) {
            Some(answer) => self.done(closing, answer),
            None if completion.finished || drawn.len() == MOST_ANSWER_TOKENS => Next::Done(self.rollout),
            None => Next::Extend(self, Extension { kept: completion.tokens.len(), given: Vec::new(), greedy: 1 }),
        })
    }

    /// An option at a time. What it has in common with the last stays cached and scored.
    fn score_next(mut self: Box<Self>, completion: &Completion) -> Next {
        self.scores.push(completion.logprobs[self.kept..].iter().sum());
        let Some(next) = self.candidates.get(self.scores.len()) else {
            let likeliest =
                (0..self.scores.len()).min_by(|&left, &right| self.scores[right].total_cmp(&self.scores[left]));
            let answer = self.options[likeliest.expect("there are options")].clone();
            let closing = format!("{}{answer}}}$", self.cue);
            return self.done(closing, answer);
        };
        let pairs = next[..next.len() - 1].iter().zip(&completion.tokens[self.kept..]);
        let common = pairs.take_while(|(wanted, present)| wanted == present).count();
        let extension = Extension { kept: self.kept + common, given: next[common..].to_vec(), greedy: 0 };
        Next::Extend(self, extension)
    }

    fn done(self, closing: String, answer: String) -> Next {
        Next::Done(match self.grader.canonical(answer) {
            None => self.rollout,
            answer => Rollout { forced: true, closing, answer, ..self.rollout },
        })
    }
}
