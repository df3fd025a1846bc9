//! A chat template: Jinja as transformers sets it up, compiled and rendered with bounded work.

use super::bounded::{self, Limits};
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use jiff::{ZonedDateTime, civil::DateTime};
use minijinja::{Environment, ErrorKind, context, syntax::SyntaxConfig};
use regex::Regex;
use serde_json::Value;

/// Of a template, and of what it adds to a conversation. Qwen3's has 4 KiB.
const LARGEST: ByteSize = ByteSize::kib(64);
/// For one prompt, on top of one for each byte of the messages. An instruction takes one, and so do 64 bytes of text.
const FUEL: u64 = 20_000;
const LIMITS: Limits = Limits { memory: ByteSize::mib(64), seconds: 3 };
/// How often a template may hold each message in memory, on top of `LIMITS`.
const COPIES: usize = 16;

pub struct Template {
    pub source: String,
    environment: Environment<'static>,
}

impl Template {
    pub fn new(source: String, tokenizer_config: &Value) -> Result<Self> {
        ensure!(source.len() as u64 <= LARGEST.0, "it is longer than the limit of {LARGEST}");
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let refuse = |message: String| Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message));
        environment.add_function("raise_exception", refuse);
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            if let Some(token) = token_text(&tokenizer_config[name]) {
                environment.add_global(name, token.to_owned());
            }
        }
        // transformers' `generation` block only marks the assistant's text, so any plain block can stand for it.
        let plain = Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")?.replace_all(&source, "${1}with$2");
        let plain = plain.into_owned();
        let environment = bounded::run(LIMITS, move || {
            environment.add_template_owned("chat", plain)?;
            Ok(environment)
        })?;
        let mut template = Self { source, environment };
        template.set_clock(ZonedDateTime::now().datetime());
        Ok(template)
    }

    /// What `strftime_now` gives. As in transformers, it is a local time without its zone.
    pub fn set_clock(&mut self, clock: DateTime) {
        let strftime_now = move |format: &str| jiff::fmt::strtime::format(format, clock).unwrap_or_default();
        self.environment.add_function("strftime_now", strftime_now);
    }

    /// Each turn is a role and its text. The result ends where the assistant's answer starts.
    pub fn render(&self, turns: &[(&str, &str)], thinking: bool) -> Result<String> {
        Ok(self.render_each(&[turns], thinking)?.remove(0))
    }

    /// Starting bounded work costs more than one rendering, so several conversations share it.
    pub fn render_each<'a>(
        &self,
        conversations: &[impl AsRef<[(&'a str, &'a str)]>],
        thinking: bool,
    ) -> Result<Vec<String>> {
        let input_of = |turns: &[(&str, &str)]| {
            let messages: Vec<_> = turns.iter().map(|&(role, content)| context! { role, content }).collect();
            let length: usize = turns.iter().map(|(_, content)| content.len()).sum();
            (context! { messages, add_generation_prompt => true, enable_thinking => thinking }, length)
        };
        let inputs = Vec::from_iter(conversations.iter().map(|turns| input_of(turns.as_ref())));
        let room: usize = inputs.iter().map(|(_, length)| COPIES * length).sum();
        let mut environment = self.environment.clone();
        let render = move |(variables, length)| {
            environment.set_fuel(Some(FUEL + length as u64));
            let text = environment.get_template("chat")?.render(variables)?;
            ensure!(text.len() <= COPIES * length + LARGEST.0 as usize, "it adds more than {LARGEST} to a message");
            Ok(text)
        };
        let limits = Limits { memory: LIMITS.memory + room as u64, ..LIMITS };
        bounded::run(limits, || inputs.into_iter().map(render).collect()).context("the model's chat template failed")
    }
}

/// A token as `tokenizer_config.json` names it.
pub fn token_text(entry: &Value) -> Option<&str> {
    entry.as_str().or(entry["content"].as_str())
}
