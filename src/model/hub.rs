//! Fetching a model's files into the standard Hugging Face cache.

use anyhow::{Context, Result, bail};
use hf_hub::Cache;
use hf_hub::api::tokio::{ApiBuilder, ApiError};
use std::{env, path::PathBuf};

pub struct HubModel {
    pub id: String,
    cache: Cache,
}

impl HubModel {
    pub fn new(id: &str) -> Self {
        let cache = env::var_os("HF_HUB_CACHE").map_or_else(Cache::from_env, |path| Cache::new(path.into()));
        Self { id: id.into(), cache }
    }

    pub fn cached(&self, name: &str) -> Option<PathBuf> {
        self.cache.model(self.id.clone()).get(name)
    }

    /// The cached file, or else its download. None if the model has no such file, or if offline.
    pub fn fetch(&self, name: &str) -> Result<Option<PathBuf>> {
        if let Some(path) = self.cached(name) {
            return Ok(Some(path));
        }
        if is_offline() {
            return Ok(None);
        }
        let token = env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()).or_else(|| Cache::from_env().token());
        let mut builder = ApiBuilder::from_env().with_cache_dir(self.cache.path().clone()).with_token(token);
        builder =
            builder.with_progress(name.ends_with(".safetensors")).with_max_files(4).with_chunk_size(Some(16 << 20));
        let download = async { builder.build()?.model(self.id.clone()).download(name).await };
        let error = match tokio::runtime::Runtime::new()?.block_on(download) {
            Ok(path) => return Ok(Some(path)),
            Err(error) => error,
        };
        let status = if let ApiError::RequestError(error) = &error { error.status() } else { None };
        match status.map(|status| status.as_u16()) {
            Some(404) => Ok(None),
            Some(code @ (401 | 403)) => bail!(
                "Hugging Face refused {} (HTTP {code}): check the name, and set HF_TOKEN if the model is gated or private",
                self.id
            ),
            _ => Err(error).with_context(|| {
                format!(
                    "cannot download {name} of {}; with its files in the cache, HF_HUB_OFFLINE=1 needs no network",
                    self.id
                )
            }),
        }
    }
}

pub fn is_offline() -> bool {
    env::var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}
