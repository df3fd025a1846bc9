//! The model's own tokenizer, chat template and end tokens.

use super::config::ModelConfig;
use super::source::{Source, read_json};
use crate::ops::draw::Vocabulary;
use anyhow::{Context, Result, anyhow, ensure};
use minijinja::{Environment, ErrorKind, context, syntax::SyntaxConfig};
use serde_json::Value;
use tokenizers::{DecodeOptions, EncodeOptions, Tokenizer};

/// Template instructions for one prompt; Qwen3's takes about 150.
const TEMPLATE_FUEL: u64 = 200_000;

pub struct Chat {
    tokenizer: Tokenizer,
    templates: Environment<'static>,
    special_tokens: Vec<String>,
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
        let tokenizer =
            tokenizers::from_file(&path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
        let tokenizer_config = source.json("tokenizer_config.json")?.unwrap_or_default();
        let templates = environment(source.template(&tokenizer_config)?, &tokenizer_config)
            .with_context(|| format!("the chat template of {} is not valid", source.name()))?;

        let drawable = tokenizer.get_vocab(true).map(|(_, id)| id as usize + 1).max().unwrap_or(0);
        ensure!(
            (1..=config.vocabulary).contains(&drawable),
            "the tokenizer has {drawable} ids, but the model has {}",
            config.vocabulary
        );
        let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
        let special_tokens = added.filter(|(_, token)| token.special).map(|(_, token)| token.content).collect();

        let declared =
            [source.json("generation_config.json")?.unwrap_or_default(), read_json(&source.require("config.json")?)?];
        let from_configs = declared.iter().map(|config| token_ids(&config["eos_token_id"])).find(|ids| !ids.is_empty());
        let from_tokenizer = || Some(vec![tokenizer.token_to_id(token_text(&tokenizer_config["eos_token"])?)?]);
        let stop_tokens =
            from_configs.or_else(from_tokenizer).with_context(|| format!("{} names no end token", source.name()))?;
        let vocabulary = Vocabulary { head_rows: config.vocabulary, drawable };
        Ok(Self { tokenizer, templates, special_tokens, stop_tokens, vocabulary })
    }

    /// One user message, ready for the answer. Special tokens inside the message stay text, so it cannot forge a turn.
    pub fn prompt(&self, message: &str, thinking: bool) -> Result<Prompt> {
        let text = self.render(message, thinking)?;
        let mut tokens = Vec::new();
        if self.special_tokens.iter().any(|special| message.contains(special)) {
            let (start, end) = self.span_around_message(&text, thinking)?;
            for (part, as_text) in [(&text[..start], false), (&text[start..end], true), (&text[end..], false)] {
                tokens.extend(self.encode(part, as_text)?);
            }
        } else {
            tokens = self.encode(&text, false)?;
        }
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

    /// `text` as the model would have written it, with the token that ends its turn.
    pub fn completion(&self, text: &str) -> Result<Vec<u32>> {
        // Of several end tokens, the template closes a turn with one.
        let closing = self.prompt("", false)?.tokens.into_iter().rfind(|token| self.stop_tokens.contains(token));
        Ok([self.encode(text, true)?, vec![closing.unwrap_or(self.stop_tokens[0])]].concat())
    }

    /// The stretch of `text` between the template's last special token before the message and its first after.
    fn span_around_message(&self, text: &str, thinking: bool) -> Result<(usize, usize)> {
        const MARKER: &str = "\u{e000}message\u{e000}";
        let frame = self.render(MARKER, thinking)?;
        let around = frame
            .split_once(MARKER)
            .filter(|(before, after)| text.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)));
        let (before, after) =
            around.context("the message holds a special token, and this chat template cannot keep that as text")?;
        let start = self.special_tokens.iter().filter_map(|special| Some(before.rfind(special)? + special.len())).max();
        let end = self.special_tokens.iter().filter_map(|special| after.find(special)).min();
        Ok((start.unwrap_or(0), text.len() - after.len() + end.unwrap_or(after.len())))
    }

    fn render(&self, message: &str, thinking: bool) -> Result<String> {
        let messages = vec![context! { role => "user", content => message }];
        let variables = context! { messages, add_generation_prompt => true, enable_thinking => thinking };
        self.templates.get_template("chat")?.render(variables).context("the model's chat template failed")
    }

    fn encode(&self, text: &str, specials_are_text: bool) -> Result<Vec<u32>> {
        let options = EncodeOptions::no_specials()
            .with_encode_special_tokens(specials_are_text)
            .without_padding()
            .without_truncation();
        let encodings =
            self.tokenizer.encode(text, &options).wait().map_err(|error| anyhow!("cannot tokenise: {error}"))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }
}

/// Jinja as transformers sets it up.
fn environment(template: String, tokenizer_config: &Value) -> Result<Environment<'static>> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(TEMPLATE_FUEL));
    let refuse = |message: String| Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message));
    environment.add_function("raise_exception", refuse);
    let today = jiff::ZonedDateTime::now();
    environment.add_function("strftime_now", move |format: &str| {
        jiff::fmt::strtime::format(format, &today).unwrap_or_default()
    });
    for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
        if let Some(token) = token_text(&tokenizer_config[name]) {
            environment.add_global(name, token.to_owned());
        }
    }
    environment.add_template_owned("chat", template)?;
    Ok(environment)
}

fn token_text(entry: &Value) -> Option<&str> {
    entry.as_str().or(entry["content"].as_str())
}

fn token_ids(entry: &Value) -> Vec<u32> {
    let ids = entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
    ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()).collect()
}
