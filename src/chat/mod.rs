//! The model's own tokenizer, chat template and end tokens.

pub(crate) mod bounded;
mod stop;
pub(crate) mod template;

use crate::formats::files::read_up_to;
use crate::formats::source::Source;
use crate::model::config::ModelConfig;
use crate::ops::draw::Vocabulary;
use anyhow::{Context, Result, anyhow, ensure};
use bounded::Limits;
use bytesize::ByteSize;
use rayon::prelude::*;
use serde_json::Value;
use std::{borrow::Cow, ops::Range, path::Path};
use template::Template;
use tokenizers::{DecodeOptions, EncodeOptions, Tokenizer};
use uopsd_core::prompt::Conversation;

/// Qwen3's has 11 MiB, and Llama 3's 17.
const LARGEST_TOKENIZER: ByteSize = ByteSize::mib(64);
const TOKENIZER_LIMITS: Limits = Limits { memory: ByteSize::mib(640), seconds: 20 };
/// They share the limits of one rendering on time and memory.
const RENDERED_TOGETHER: usize = 64;
/// Stands for the message, to show what the template puts around it.
const MARKER: &str = "\u{e000}message\u{e000}";

pub struct Chat {
    pub(crate) tokenizer: Tokenizer,
    pub(crate) template: Template,
    special_tokens: Vec<(u32, String)>,
    pub stop_tokens: Vec<u32>,
    pub vocabulary: Vocabulary,
}

pub struct Prompt {
    pub tokens: Vec<u32>,
    /// The template has opened a think block, so the completion starts inside it.
    pub starts_thinking: bool,
}

impl Chat {
    pub fn load(source: &Source, config: &ModelConfig) -> Result<Self> {
        let path = source.require("tokenizer.json")?;
        let tokenizer_config = source.json("tokenizer_config.json")?.unwrap_or_default();
        let template = Template::new(source.template(&tokenizer_config)?, &tokenizer_config)
            .with_context(|| format!("the chat template of {} is not valid", source.name()))?;
        let frame = template.render(&[("user", MARKER)], false)?;
        ensure!(frame.contains('\u{e000}'), "the chat template of {} leaves out the user's message", source.name());

        let rows = config.vocabulary;
        let (tokenizer, drawable) = read_tokenizer(&path, frame, rows)?;
        let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
        let special_tokens = added.filter(|(_, token)| token.special).map(|(id, token)| (id, token.content)).collect();

        let vocabulary = Vocabulary { head_rows: rows, drawable };
        let chat = Self { tokenizer, template, special_tokens, stop_tokens: Vec::new(), vocabulary };
        Ok(Self { stop_tokens: chat.find_stop_tokens(source, &tokenizer_config)?, ..chat })
    }

    /// One user message, ready for the answer.
    pub fn prompt(&self, message: &str, thinking: bool) -> Result<Prompt> {
        self.prompt_of(&Conversation { system: None, user: message.into() }, thinking)
    }

    /// Special tokens inside the messages stay text, so they cannot forge a turn.
    pub fn prompt_of(&self, conversation: &Conversation, thinking: bool) -> Result<Prompt> {
        Ok(self.prompts(std::slice::from_ref(conversation), thinking)?.remove(0))
    }

    /// The [`Self::prompt_of`] each conversation.
    pub fn prompts(&self, conversations: &[Conversation], thinking: bool) -> Result<Vec<Prompt>> {
        let conversations = self.fitted_to_template(conversations);
        let batches = conversations.par_chunks(RENDERED_TOGETHER).map(|batch| {
            let turns = Vec::from_iter(batch.iter().map(Conversation::turns));
            let texts = self.template.render_each(&turns, thinking)?;
            texts.iter().zip(&turns).map(|(text, turns)| self.tokenised(text, turns, thinking)).collect()
        });
        Ok(batches.collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect())
    }

    /// What the template makes of each conversation, before it is tokenised.
    pub fn rendered(&self, conversations: &[Conversation], thinking: bool) -> Result<Vec<String>> {
        let conversations = self.fitted_to_template(conversations);
        let batches = conversations
            .par_chunks(RENDERED_TOGETHER)
            .map(|batch| self.template.render_each(&Vec::from_iter(batch.iter().map(Conversation::turns)), thinking));
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Some templates refuse a system message, or drop it. It then opens the user's.
    fn fitted_to_template<'a>(&self, conversations: &'a [Conversation]) -> Cow<'a, [Conversation]> {
        let keeps_system = || {
            self.template.render(&[("system", MARKER), ("user", "?")], false).is_ok_and(|text| text.contains(MARKER))
        };
        if conversations.iter().all(|conversation| conversation.system.is_none()) || keeps_system() {
            return conversations.into();
        }
        let joined = |conversation: &Conversation| {
            let texts = Vec::from_iter(conversation.turns().into_iter().map(|(_, text)| text));
            Conversation { system: None, user: texts.join("\n\n") }
        };
        conversations.iter().map(joined).collect()
    }

    /// `text` is what the template made of `turns`.
    fn tokenised(&self, text: &str, turns: &[(&str, &str)], thinking: bool) -> Result<Prompt> {
        let (mut tokens, mut done) = (Vec::new(), 0);
        for (turn, (_, message)) in turns.iter().enumerate() {
            let quoted = self.special_tokens.iter().filter(|(_, special)| message.contains(special));
            let quoted: Vec<u32> = quoted.map(|&(id, _)| id).collect();
            if quoted.is_empty() {
                continue;
            }
            // Where no special token parts two messages, their spans overlap.
            let span = self.span_around_message(text, turns, turn, thinking)?;
            let (start, end) = (span.start.max(done), span.end.max(done));
            let middle = self.encode(&text[start..end], true)?;
            ensure!(
                !middle.iter().any(|token| quoted.contains(token)),
                "the message holds a special token, and this tokenizer cannot keep that as text"
            );
            tokens.extend([self.encode(&text[done..start], false)?, middle].concat());
            done = end;
        }
        tokens.extend(self.encode(&text[done..], false)?);
        ensure!(!tokens.is_empty(), "the chat template gives an empty prompt");
        Ok(Prompt { tokens, starts_thinking: text.trim_end().ends_with("<think>") })
    }

    /// Without special tokens. `<think>` is not one.
    pub fn text(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens, &DecodeOptions::default()).map_err(|error| anyhow!("cannot decode: {error}"))
    }

    /// Each token's part of the text. A character of several tokens belongs to its last.
    pub fn pieces(&self, tokens: &[u32]) -> Result<Vec<String>> {
        let mut stream = self.tokenizer.decode_stream(Vec::new(), DecodeOptions::default());
        let piece = |&token: &u32| stream.step(&[token]).map_err(|error| anyhow!("cannot decode: {error}"));
        tokens.iter().map(piece).map(|piece| Ok(piece?.unwrap_or_default())).collect()
    }

    /// One token as text, a special one too.
    pub fn token_name(&self, token: u32) -> String {
        let text = self.text(&[token]).ok().filter(|text| !text.is_empty());
        text.or_else(|| self.tokenizer.id_to_token(token)).unwrap_or_default()
    }

    /// Special tokens in it stay text.
    pub fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        self.encode(text, true)
    }

    /// `text` as the model would have written it, with the token that ends its turn.
    pub fn completion(&self, text: &str) -> Result<Vec<u32>> {
        // Of several end tokens, the template closes a turn with one.
        let closing = self.prompt("", false)?.tokens.into_iter().rfind(|token| self.stop_tokens.contains(token));
        Ok([self.tokens(text)?, vec![closing.unwrap_or(self.stop_tokens[0])]].concat())
    }

    /// The stretch of `text` between the template's last special token before a turn's message and its first after.
    fn span_around_message(
        &self,
        text: &str,
        turns: &[(&str, &str)],
        turn: usize,
        thinking: bool,
    ) -> Result<Range<usize>> {
        let mut marked = turns.to_vec();
        marked[turn].1 = MARKER;
        let frame = self.template.render(&marked, thinking)?;
        let around = frame
            .split_once(MARKER)
            .filter(|(before, after)| text.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)));
        let (before, after) =
            around.context("the message holds a special token, and this chat template cannot keep that as text")?;
        let specials = || self.special_tokens.iter().map(|(_, special)| special);
        let start = specials().filter_map(|special| Some(before.rfind(special)? + special.len())).max();
        let end = specials().filter_map(|special| after.find(special)).min();
        Ok(start.unwrap_or(0)..text.len() - after.len() + end.unwrap_or(after.len()))
    }

    fn encode(&self, text: &str, specials_are_text: bool) -> Result<Vec<u32>> {
        encode(&self.tokenizer, text, specials_are_text)
    }
}

/// From text to tokens by a `tokenizer.json` alone. `rows` is the size of the model's vocabulary.
pub fn plain_tokenizer(path: &Path, rows: usize) -> Result<impl Fn(&str) -> Result<Vec<u32>>> {
    let (tokenizer, _) = read_tokenizer(path, String::new(), rows)?;
    Ok(move |text: &str| encode(&tokenizer, text, true))
}

fn encode(tokenizer: &Tokenizer, text: &str, specials_are_text: bool) -> Result<Vec<u32>> {
    let options = EncodeOptions::no_specials()
        .with_encode_special_tokens(specials_are_text)
        .without_padding()
        .without_truncation();
    let encodings = tokenizer.encode(text, &options).wait().map_err(|error| anyhow!("cannot tokenise: {error}"))?;
    Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
}

/// The tokenizer, and how many ids it has.
fn read_tokenizer(path: &Path, frame: String, rows: usize) -> Result<(Tokenizer, usize)> {
    let text = read_up_to(LARGEST_TOKENIZER, path)?;
    let tokenizer = bounded::run(TOKENIZER_LIMITS, move || parse_tokenizer(&text, &frame, rows))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let ids = tokenizer.get_vocab(true).map(|(_, id)| id as usize + 1).max().unwrap_or(0);
    check_fit(ids as u64, rows)?;
    Ok((tokenizer, ids))
}

/// `frame` is what the template puts around a message, and `rows` the size of the model's vocabulary.
fn parse_tokenizer(text: &str, frame: &str, rows: usize) -> Result<Tokenizer> {
    let mut json: Value = serde_json::from_str(text).context("it is not valid JSON")?;
    // The tokenizer sizes its tables by the largest id.
    let ids = json["model"]["vocab"].as_object().into_iter().flat_map(|vocabulary| vocabulary.values());
    if let Some(largest) = ids.filter_map(Value::as_u64).max() {
        check_fit(largest.saturating_add(1), rows)?;
    }
    // Some models do not call their turn markers special, such as DeepSeek's `<｜User｜>`.
    for token in json.get_mut("added_tokens").and_then(Value::as_array_mut).into_iter().flatten() {
        let marks_a_turn =
            |content: &str| content.starts_with(['<', '[']) && !content.ends_with("think>") && frame.contains(content);
        if token["content"].as_str().is_some_and(marks_a_turn) {
            token["special"] = true.into();
        }
    }
    tokenizers::canonicalize_value(&mut json)?;
    let text = json.to_string();
    drop(json);
    tokenizers::from_json(&text).map_err(|error| anyhow!("{error}"))
}

fn check_fit(ids: u64, rows: usize) -> Result<()> {
    ensure!((1..=rows as u64).contains(&ids), "the tokenizer has {ids} ids, but the model has {rows}");
    Ok(())
}
