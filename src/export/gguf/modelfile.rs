//! Ollama's Modelfile. Its template is in Go's language, so it is rebuilt from what the model's own template writes.

use crate::chat::{Chat, template::Template};
use crate::export::origin::Origin;
use anyhow::{Result, ensure};
use serde_json::json;
use std::fmt::Write;

/// Stands for each message.
const MARKER: &str = "\u{e000}";

/// `file` is the name of the GGUF file beside it.
pub fn modelfile(origin: &Origin, chat: &Chat, file: &str) -> Result<String> {
    let mut text = format!("FROM \"./{file}\"\n");
    if let Some(template) = go_template(&chat.template, origin.thinking().unwrap_or(false)) {
        writeln!(text, "TEMPLATE \"\"\"{template}\"\"\"")?;
    }
    for token in chat.stop_tokens.iter().filter_map(|&id| chat.tokenizer.id_to_token(id)) {
        if can_be_quoted(&token) {
            writeln!(text, "PARAMETER stop \"{token}\"")?;
        }
    }
    let generation = origin.source.json("generation_config.json")?.unwrap_or_default();
    for name in ["temperature", "top_p", "top_k"] {
        if let Some(value) = generation[name].as_number() {
            writeln!(text, "PARAMETER {name} {value}")?;
        }
    }
    // Ollama's own default penalises the repeated digits that arithmetic needs.
    writeln!(text, "PARAMETER repeat_penalty {}", generation["repetition_penalty"].as_f64().unwrap_or(1.0))?;
    Ok(text)
}

pub fn has_template(origin: &Origin, chat: &Chat) -> bool {
    go_template(&chat.template, origin.thinking().unwrap_or(false)).is_some()
}

pub fn check_name(file: &str) -> Result<()> {
    ensure!(can_be_quoted(file), "a Modelfile cannot name a file with quotes or line breaks; choose another --out");
    Ok(())
}

/// A Modelfile has no escapes.
fn can_be_quoted(text: &str) -> bool {
    !text.contains(|c: char| c == '"' || c.is_control() || (c.is_whitespace() && c != ' '))
}

/// None if the template does more than put fixed text between the messages. Ollama then picks one of its own.
fn go_template(template: &Template, thinking: bool) -> Option<String> {
    let between = |roles: &[&str]| -> Option<Vec<String>> {
        let turns: Vec<_> = roles.iter().map(|&role| (role, MARKER)).collect();
        Some(template.render(&turns, thinking).ok()?.split(MARKER).map(go_text).collect())
    };
    let [mut opening, closing] = between(&["user"])?.try_into().ok()?;
    let [_, before_answer, after_answer, _] = between(&["user", "assistant", "user"])?.try_into().ok()?;
    if let Some([before, after, _]) = between(&["system", "user"]).as_deref() {
        opening =
            format!("{{{{- if .System }}}}{before}{{{{ .System }}}}{after}\n{{{{- else }}}}{opening}{{{{ end }}}}");
    }
    let lines = [
        &opening,
        "{{- range .Messages }}",
        "{{- if eq .Role \"user\" }}{{ .Content }}",
        &["{{- else if eq .Role \"assistant\" }}", &before_answer, "{{ .Content }}", &after_answer].concat(),
        "{{- end }}",
        &["{{- end }}", &closing].concat(),
    ];
    Some(lines.join("\n"))
}

/// As a Go string, so that nothing in it is read as an action or ends the Modelfile's quotes.
fn go_text(text: &str) -> String {
    let parts: Vec<String> = text.split('"').map(|part| json!(part).to_string()).collect();
    let parts: Vec<&str> = parts.iter().map(|quoted| &quoted[1..quoted.len() - 1]).collect();
    format!("{{{{ \"{}\" }}}}", parts.join(r"\u0022"))
}
