//! Problems that are stored as chat messages.

use super::format::json;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

/// What the system says, what the user asks, and what the assistant replies.
#[derive(Default)]
pub struct Exchange {
    pub system: Option<String>,
    pub request: String,
    pub reply: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(alias = "from")]
    role: String,
    #[serde(alias = "value")]
    content: Option<Content>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

impl Exchange {
    /// A problem as it stands, or messages that a table keeps as text.
    pub fn from_text(text: &str) -> Result<Self> {
        if text.starts_with("[{") {
            if let Ok(messages) = serde_json::from_str(text) {
                return Self::from_messages(messages);
            }
            let is_python = ["[{'role':", "[{'content':"].iter().any(|start| text.starts_with(start));
            ensure!(!is_python, "the messages are written as Python prints them; save the file as JSONL or Parquet");
        }
        Ok(Self { request: text.into(), ..Self::default() })
    }

    /// Messages, or lines of text such as a question's options.
    pub fn from_list(list: &str) -> Result<Self> {
        if let Ok(messages) = serde_json::from_str(list) {
            return Self::from_messages(messages);
        }
        let lines = json::texts(list).context("must be text, or chat messages that have a `role` and a `content`")?;
        Ok(Self { request: lines.join("\n"), ..Self::default() })
    }

    fn from_messages(messages: Vec<Message>) -> Result<Self> {
        let (mut systems, mut requests, mut reply) = (Vec::new(), Vec::new(), None);
        for Message { role, content } in messages {
            let text = content.map(Content::into_text).transpose()?.filter(|text| !text.trim().is_empty());
            match role.to_lowercase().as_str() {
                "system" | "developer" => systems.extend(text),
                "user" | "human" => {
                    ensure!(reply.is_none(), "the chat has several rounds, so it is not clear what the problem is");
                    requests.extend(text);
                }
                "assistant" | "gpt" | "model" => reply = text.or(reply),
                _ => bail!("a message is from `{role:.60}`, not from the system, the user or the assistant"),
            }
        }
        Ok(Self { system: (!systems.is_empty()).then(|| systems.join("\n\n")), request: requests.join("\n"), reply })
    }
}

impl Content {
    fn into_text(self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Parts(parts) => {
                let texts: Option<Vec<String>> = parts.into_iter().map(|part| part.text).collect();
                Ok(texts.context("a message has a part that is not text, such as an image")?.join("\n"))
            }
        }
    }
}
