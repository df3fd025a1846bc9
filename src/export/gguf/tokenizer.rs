//! A byte-level BPE tokenizer and its chat template, as GGUF keys.

use super::container::Keys;
use crate::chat::{Chat, template::token_text};
use crate::export::origin::Origin;
use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

/// Stands for the `Digits` pre-tokenizer that sets each digit apart.
const EACH_DIGIT: &str = r"\p{N}";
const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const QWEN2_WORDS: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// The parts of a `tokenizer.json`, in its version 2.0, that the loaded tokenizer does not give back.
#[derive(Deserialize)]
struct Definition {
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    piece_normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    model: Model,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    byte_level: bool,
    ignore_merges: bool,
    merges: Vec<(String, String)>,
}

/// Returns the name of its [`splitter`].
pub fn describe(keys: &mut Keys, origin: &Origin, chat: &Chat) -> Result<&'static str> {
    let text = uopsd_core::text::read(&origin.source.require("tokenizer.json")?)?;
    let definition: Definition = serde_json::from_str(&tokenizers::canonicalize_str(&text)?)?;
    let splitter = splitter(&definition)?;
    keys.add("tokenizer.ggml.model", "gpt2");
    keys.add("tokenizer.ggml.pre", splitter);
    let merges: Vec<String> = definition.model.merges.iter().map(|(left, right)| format!("{left} {right}")).collect();
    keys.add("tokenizer.ggml.merges", merges.iter().map(String::as_str).collect::<Vec<_>>());

    // There must be a token for each row of the embedding.
    let mut tokens: Vec<_> = (0..origin.config.vocabulary).map(|id| (format!("[PAD{id}]"), UNUSED)).collect();
    for (token, id) in chat.tokenizer.get_vocab(true) {
        tokens[id as usize] = (token, NORMAL);
    }
    for (id, token) in chat.tokenizer.get_added_vocabulary().get_added_tokens_decoder() {
        let is_plain = !(token.lstrip || token.rstrip || token.single_word);
        ensure!(is_plain, "its token {} depends on the spaces around it", token.content);
        tokens[id as usize] = (token.content, if token.special { CONTROL } else { USER_DEFINED });
    }
    keys.add("tokenizer.ggml.tokens", tokens.iter().map(|(token, _)| token.as_str()).collect::<Vec<_>>());
    keys.add("tokenizer.ggml.token_type", tokens.iter().map(|&(_, kind)| kind).collect::<Vec<_>>());

    let config = origin.source.json("tokenizer_config.json")?.unwrap_or_default();
    let id_of = |name: &str| chat.tokenizer.token_to_id(token_text(&config[name])?);
    // The template's `eos_token` is the first of these, and llama.cpp stops at all three.
    let mut ends = chat.stop_tokens.clone();
    ends.sort_by_key(|&id| Some(id) != id_of("eos_token"));
    for (name, &id) in ["eos", "eot", "eom"].iter().zip(&ends) {
        keys.add(&format!("tokenizer.ggml.{name}_token_id"), id);
    }
    // Left out, it would be GPT-2's.
    keys.add("tokenizer.ggml.bos_token_id", id_of("bos_token").or(id_of("pad_token")).unwrap_or(ends[0]));
    if let Some(id) = id_of("pad_token") {
        keys.add("tokenizer.ggml.padding_token_id", id);
    }
    // The template writes whatever starts a prompt.
    keys.add("tokenizer.ggml.add_bos_token", false);
    keys.add("tokenizer.chat_template", chat.template.source.as_str());
    Ok(splitter)
}

/// llama.cpp reads no patterns from a file, only the name of one of its own ways to split text into words.
fn splitter(Definition { normalizer, piece_normalizer, pre_tokenizer, model }: &Definition) -> Result<&'static str> {
    ensure!(model.byte_level, "it is not byte-level BPE");
    // llama.cpp skips NFC, which leaves nearly all text as it is.
    let changes_text = steps(normalizer, "normalizers").iter().any(|step| step["type"] != "NFC");
    ensure!(!changes_text && piece_normalizer.is_null(), "llama.cpp lacks its normaliser");
    let patterns = steps(pre_tokenizer, "pretokenizers").iter().map(|step| match step["type"].as_str() {
        Some("Digits") if step["individual_digits"] == true => EACH_DIGIT,
        Some("Split") if step["behavior"].as_str().is_none_or(|how| how == "Isolated") && step["invert"] != true => {
            step["pattern"]["Regex"]["pattern"].as_str().unwrap_or_default()
        }
        _ => "",
    });
    let joins_digits = |(left, right): &(String, String)| {
        left.ends_with(|c: char| c.is_ascii_digit()) && right.starts_with(|c: char| c.is_ascii_digit())
    };
    Ok(match (&patterns.collect::<Vec<_>>()[..], model.ignore_merges) {
        ([QWEN2_WORDS], false) => "qwen2",
        ([LLAMA3_WORDS], true) => "llama-bpe",
        ([EACH_DIGIT, GPT2_WORDS], false) => "smollm",
        ([GPT2_WORDS], false) => "gpt-2",
        // This one sets only numbers apart. Where no merge joins digits, that gives the same tokens.
        ([EACH_DIGIT], false) if !model.merges.iter().any(joins_digits) => "superbpe",
        _ => bail!("llama.cpp has no name for the way it splits text into words"),
    })
}

/// A component's steps, whether it is absent, one step or a sequence.
fn steps<'a>(component: &'a Value, list: &str) -> &'a [Value] {
    match component[list].as_array() {
        Some(steps) => steps,
        None if component.is_null() => &[],
        None => std::slice::from_ref(component),
    }
}
