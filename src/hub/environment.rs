//! The environment variables of Hugging Face, with the meanings that huggingface_hub gives them.

use std::{env, fs, path::PathBuf, time::Duration};

/// The first of `names` that is set to something.
fn value(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.trim().is_empty()))
}

fn path(names: &[&str]) -> Option<PathBuf> {
    let home = || dirs::home_dir()?.into_os_string().into_string().ok();
    let variable = |name: &str| env::var(name).ok();
    value(names).map(|path| shellexpand::full_with_context_no_errors(&path, home, variable).into_owned().into())
}

fn is_on(names: &[&str]) -> bool {
    value(names).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

fn home() -> PathBuf {
    let caches = || path(&["XDG_CACHE_HOME"]).unwrap_or_else(|| dirs::home_dir().unwrap_or_default().join(".cache"));
    path(&["HF_HOME"]).unwrap_or_else(|| caches().join("huggingface"))
}

pub fn cache() -> PathBuf {
    path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).unwrap_or_else(|| home().join("hub"))
}

pub fn endpoint() -> String {
    value(&["HF_ENDPOINT"]).as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/').into()
}

pub fn token() -> Option<String> {
    let saved = || fs::read_to_string(path(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home().join("token"))).ok();
    let token = value(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(saved)?.trim().to_owned();
    (!token.is_empty() && !is_on(&["HF_HUB_DISABLE_IMPLICIT_TOKEN"])).then_some(token)
}

pub fn is_offline() -> bool {
    is_on(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
}

/// A server that is silent for this long has dropped the connection.
pub fn patience() -> Duration {
    Duration::from_secs(value(&["HF_HUB_DOWNLOAD_TIMEOUT"]).and_then(|seconds| seconds.parse().ok()).unwrap_or(10))
}
