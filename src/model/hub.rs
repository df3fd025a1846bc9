//! Fetching a model's files into the standard Hugging Face cache.
//!
//! hf-hub gives the client, the addresses and the cache. The transfer is a plain resumable GET, because hf-hub's own
//! needs an ETag on partial responses, which caching proxies drop.

use anyhow::{Context, Result, bail};
use hf_hub::api::tokio::{Api, ApiBuilder};
use hf_hub::{Cache, Repo, RepoType};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{StatusCode, header::RANGE};
use std::fs::{self, OpenOptions};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::{env, time::Duration};
use tokio::time::timeout;

/// A server that is silent for this long has stalled.
const PATIENCE: Duration = Duration::from_secs(300);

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
        let cached = self.cached(name);
        if cached.is_some() || is_offline() {
            return Ok(cached);
        }
        let error = match tokio::runtime::Runtime::new()?.block_on(self.download(name)) {
            Ok(path) => return Ok(Some(path)),
            Err(error) => error,
        };
        match error.downcast_ref().and_then(reqwest::Error::status) {
            Some(StatusCode::NOT_FOUND) => Ok(None),
            Some(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => bail!(
                "{} is not a folder, and Hugging Face refused it ({status}): check the name, and set HF_TOKEN if the model is gated or private",
                self.id
            ),
            _ => Err(error.context(format!("cannot download {name} of {}", self.id))),
        }
    }

    async fn download(&self, name: &str) -> Result<PathBuf> {
        let token = env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()).or_else(|| Cache::from_env().token());
        let api = ApiBuilder::from_env().with_token(token).build()?;
        let (cache, commit) = (self.cache.model(self.id.clone()), self.commit(&api).await?);
        let path = cache.pointer_path(&commit).join(name);
        let url = api.repo(Repo::with_revision(self.id.clone(), RepoType::Model, commit.clone())).url(name);
        transfer(&api, &url, name, &path).await?;
        cache.create_ref(&commit)?;
        Ok(path)
    }

    /// That of the files already in the cache, so that a model never mixes two versions.
    async fn commit(&self, api: &Api) -> Result<String> {
        if let Some(snapshot) = self.cached("config.json").as_deref().and_then(Path::parent).and_then(Path::file_name) {
            return Ok(snapshot.to_string_lossy().into());
        }
        let response =
            timeout(PATIENCE, api.model(self.id.clone()).info_request().send()).await??.error_for_status()?;
        let info: serde_json::Value = response.json().await?;
        let commit =
            info["sha"].as_str().filter(|sha| !sha.is_empty() && sha.bytes().all(|byte| byte.is_ascii_hexdigit()));
        Ok(commit.context("the server named no commit")?.into())
    }
}

async fn transfer(api: &Api, url: &str, name: &str, path: &Path) -> Result<()> {
    let partial_path = path.with_added_extension("partial");
    // One byte is fetched again, so that the range is never empty.
    let start = fs::metadata(&partial_path).map_or(0, |partial| partial.len().saturating_sub(1));
    let request = api.client().get(url);
    let request = if start > 0 { request.header(RANGE, format!("bytes={start}-")) } else { request };
    let mut response = timeout(PATIENCE, request.send()).await??.error_for_status()?;
    let start = if response.status() == StatusCode::PARTIAL_CONTENT { start } else { 0 };

    fs::create_dir_all(path.parent().expect("a file has a folder"))?;
    let mut partial = OpenOptions::new().create(true).truncate(false).write(true).open(&partial_path)?;
    partial.try_lock().context("another program is downloading it")?;
    partial.set_len(start)?;
    partial.seek(SeekFrom::End(0))?;
    let style = ProgressStyle::with_template("{msg} {bar:24} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")?;
    let bar = ProgressBar::new(start + response.content_length().unwrap_or(0))
        .with_style(style)
        .with_message(name.to_owned())
        .with_position(start);
    while let Some(chunk) = timeout(PATIENCE, response.chunk()).await?? {
        partial.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    partial.sync_all()?;
    Ok(fs::rename(partial_path, path)?)
}

pub fn is_offline() -> bool {
    env::var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}
