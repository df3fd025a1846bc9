//! A request, and one of its rollouts: its tokens, their log-probabilities, and how many of them are cached.

use crate::ops::draw::{Drawn, Pick};
use crate::ops::paged_attention::BlockTable;
use std::ops::Range;
use uopsd_core::random;

#[derive(Clone)]
pub struct Request {
    pub prompt: Vec<u32>,
    pub rollouts: usize,
    pub max_new_tokens: usize,
    pub source: TokenSource,
}

#[derive(Clone)]
pub enum TokenSource {
    /// With the rollout and the position, this key gives each draw its number. So neither batching nor drafts
    /// change what is drawn, and a draft is right exactly when it equals the draw.
    Sampled([u8; 32]),
    /// Each rollout draws the tokens of a recorded one, whatever the model says. For benchmarks.
    Replayed(Vec<Vec<u32>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub usize);

/// The lower is the older, and has priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SequenceId {
    pub request: RequestId,
    pub rollout: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    /// With the end token, if there was one.
    pub tokens: Vec<u32>,
    pub logprobs: Vec<f32>,
    /// False if it was cut off.
    pub finished: bool,
    /// The forward passes that drew or scored its tokens.
    pub decode_steps: usize,
}

/// How a sequence goes on after it has finished.
#[derive(Clone, Debug)]
pub struct Extension {
    /// How many of its completion's tokens stay.
    pub kept: usize,
    /// These follow, and get their log-probabilities.
    pub given: Vec<u32>,
    /// Then up to this many are drawn greedily.
    pub greedy: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Finish {
    EndToken,
    Length,
}

pub(super) struct Sequence {
    /// The prompt, then the completion.
    pub tokens: Vec<u32>,
    prompt_tokens: usize,
    /// For the completion. Given tokens have none until a pass has scored them.
    logprobs: Vec<f32>,
    /// The longest that the completion may be.
    limit: usize,
    /// How many of `tokens` have their keys and values in the pages of `table`.
    pub cached: usize,
    pub table: BlockTable,
    pub finish: Option<Finish>,
    pub is_extended: bool,
    pub is_in_flight: bool,
    pub decode_steps: usize,
}

impl Sequence {
    pub fn new(request: &Request, rollout: usize) -> Self {
        let limit = match &request.source {
            TokenSource::Sampled(_) => request.max_new_tokens,
            TokenSource::Replayed(recorded) => request.max_new_tokens.min(recorded[rollout].len()),
        };
        Self {
            tokens: request.prompt.clone(),
            prompt_tokens: request.prompt.len(),
            logprobs: Vec::new(),
            limit,
            cached: 0,
            table: BlockTable { pages: Vec::new(), shared_tokens: request.prompt.len() - 1 },
            finish: None,
            is_extended: false,
            is_in_flight: false,
            decode_steps: 0,
        }
    }

    /// The known tokens whose logits are still wanted. Those before them only need to be cached.
    pub fn undecoded(&self) -> Range<usize> {
        self.prompt_tokens + self.logprobs.len() - 1..self.tokens.len().min(self.most_cached())
    }

    /// The last token predicts nothing, so it is never cached.
    pub fn most_cached(&self) -> usize {
        self.prompt_tokens + self.limit - 1
    }

    pub fn generated(&self) -> usize {
        self.logprobs.len()
    }

    /// From 0 to 1, taking it to run to its limit.
    pub fn share_done(&self) -> f64 {
        if self.finish.is_some() || self.is_extended { 1.0 } else { self.generated() as f64 / self.limit as f64 }
    }

    /// How the token after the one at `index` is chosen.
    pub fn pick_after(&self, index: usize, source: &TokenSource, rollout: usize) -> Pick {
        let position = index + 1 - self.prompt_tokens;
        match (self.tokens.get(index + 1), source) {
            (Some(&given), _) => Pick::Given(given),
            _ if self.is_extended => Pick::Greedy,
            (None, TokenSource::Sampled(key)) => Pick::Sampled(random::uniform(*key, rollout, position)),
            (None, TokenSource::Replayed(recorded)) => Pick::Given(recorded[rollout][position]),
        }
    }

    /// Takes the result of its first undecoded token.
    pub fn accept(&mut self, Drawn { token, logprob }: Drawn, stop_tokens: &[u32]) {
        self.logprobs.push(logprob);
        self.cached += 1;
        if self.tokens.len() < self.prompt_tokens + self.logprobs.len() {
            self.tokens.push(token as u32);
            self.finish = stop_tokens.contains(&(token as u32)).then_some(Finish::EndToken);
        }
        self.finish = self.finish.or((self.generated() == self.limit).then_some(Finish::Length));
    }

    pub fn extend(&mut self, Extension { kept, given, greedy }: Extension) {
        self.tokens.truncate(self.prompt_tokens + kept);
        self.logprobs.truncate(kept);
        self.cached = self.cached.min(self.tokens.len() - 1);
        (self.limit, self.finish, self.is_extended) = (kept + given.len() + greedy, None, true);
        self.tokens.extend(given);
    }

    pub fn completion(&self) -> Completion {
        Completion {
            tokens: self.tokens[self.prompt_tokens..].to_vec(),
            logprobs: self.logprobs.clone(),
            finished: self.finish == Some(Finish::EndToken),
            decode_steps: self.decode_steps,
        }
    }
}
