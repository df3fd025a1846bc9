//! The tokens that end a turn. Tools that fine-tune a model often name a new one in only some of its files.

use super::{Chat, MARKER, template::token_text};
use crate::formats::{files::read_json, source::Source};
use anyhow::{Context, Result, ensure};
use serde_json::Value;

impl Chat {
    /// Those of every file and of the template, the model's own first.
    pub(super) fn find_stop_tokens(&self, source: &Source, tokenizer_config: &Value) -> Result<Vec<u32>> {
        let configs =
            [source.json("generation_config.json")?.unwrap_or_default(), read_json(&source.require("config.json")?)?];
        let mut declared =
            configs.iter().map(|config| token_ids(&config["eos_token_id"])).filter(|ids| !ids.is_empty());
        let mut tokens = declared.next().unwrap_or_default();
        let drawable = self.vocabulary.drawable;
        if let Some(&first) = tokens.first() {
            tokens.retain(|&token| (token as usize) < drawable);
            ensure!(!tokens.is_empty(), "the end token {first} is not among the tokenizer's {drawable} ids");
        }

        // A config that the generation config overrides may hold a class's default, which is then ordinary text.
        let overridden = declared.flatten().filter(|token| self.special_tokens.iter().any(|(id, _)| id == token));
        let older_map = source.at_hand("special_tokens_map.json").and_then(|path| read_json(&path).ok());
        let named = [tokenizer_config].into_iter().chain(&older_map);
        let named = named.filter_map(|config| self.tokenizer.token_to_id(token_text(&config["eos_token"])?));
        for token in named.chain(self.token_after_answer()).chain(overridden) {
            if !tokens.contains(&token) {
                tokens.push(token);
            }
        }
        Some(tokens)
            .filter(|tokens| !tokens.is_empty())
            .with_context(|| format!("{} names no end token", source.name()))
    }

    /// The special token that the template writes straight after an answer.
    fn token_after_answer(&self) -> Option<u32> {
        let text = self.template.render(&[("user", "?"), ("assistant", MARKER), ("user", "?")], false).ok()?;
        let after = text.split_once(MARKER)?.1.trim_start();
        let closing = self.special_tokens.iter().filter(|(_, special)| after.starts_with(special.as_str()));
        closing.max_by_key(|(_, special)| special.len()).map(|&(id, _)| id)
    }
}

fn token_ids(entry: &Value) -> Vec<u32> {
    let ids = entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
    ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()).collect()
}
