//! Fetching the files of a model or a data set into the standard Hugging Face cache.
//!
//! hf-hub gives the client, the addresses and the cache. The transfer is a plain resumable GET, because hf-hub's own
//! needs an ETag on partial responses, which caching proxies drop.

use anyhow::{Context, Result, bail, ensure};
use hf_hub::api::tokio::{Api, ApiBuilder};
use hf_hub::{Cache, Repo, RepoType};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{StatusCode, header::RANGE};
use std::env;
use std::fs::{self, OpenOptions};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::time::timeout;

/// A server that is silent for this long has stalled.
const PATIENCE: Duration = Duration::from_secs(300);

/// Is told the share of a file that has arrived. An error from it ends the download.
pub type Report<'a> = &'a mut dyn FnMut(f64) -> Result<()>;

pub struct HubRepo {
    pub id: String,
    kind: RepoType,
    cache: Cache,
}

impl HubRepo {
    pub fn model(id: &str) -> Self {
        let cache = env::var_os("HF_HUB_CACHE").map_or_else(Cache::from_env, |path| Cache::new(path.into()));
        Self { id: id.into(), kind: RepoType::Model, cache }
    }

    pub fn dataset(id: &str) -> Self {
        Self { kind: RepoType::Dataset, ..Self::model(id) }
    }

    pub fn cached(&self, name: &str) -> Option<PathBuf> {
        self.cache.repo(self.repo()).get(name)
    }

    /// The cached file, or else its download. None if there is no such file, or if offline.
    pub fn fetch(&self, name: &str, report: Report) -> Result<Option<PathBuf>> {
        let cached = self.cached(name);
        if cached.is_some() || is_offline() {
            return Ok(cached);
        }
        let error = match tokio::runtime::Runtime::new()?.block_on(self.download(name, report)) {
            Ok(path) => return Ok(Some(path)),
            Err(error) => error,
        };
        match error.downcast_ref().and_then(reqwest::Error::status) {
            Some(StatusCode::NOT_FOUND) => Ok(None),
            Some(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => bail!(
                "{} is not on this computer, and Hugging Face refused it ({status}): check the name, and set HF_TOKEN if it is gated or private",
                self.id
            ),
            _ => Err(error.context(format!("cannot download {name} of {}", self.id))),
        }
    }

    fn repo(&self) -> Repo {
        Repo::new(self.id.clone(), self.kind)
    }

    async fn download(&self, name: &str, report: Report<'_>) -> Result<PathBuf> {
        let token = env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()).or_else(|| Cache::from_env().token());
        let api = ApiBuilder::from_env().with_token(token).build()?;
        let (cache, commit) = (self.cache.repo(self.repo()), self.commit(&api).await?);
        let path = cache.pointer_path(&commit).join(name);
        let url = api.repo(Repo::with_revision(self.id.clone(), self.kind, commit.clone())).url(name);
        transfer(&api, &url, name, &path, report).await?;
        cache.create_ref(&commit)?;
        Ok(path)
    }

    /// That of the files already in the cache, so that two versions are never mixed.
    async fn commit(&self, api: &Api) -> Result<String> {
        let known = fs::read_to_string(self.cache.path().join(self.repo().folder_name()).join("refs/main"));
        let commit = match known {
            Ok(commit) => commit,
            Err(_) => {
                let response = timeout(PATIENCE, api.repo(self.repo()).info_request().send()).await??;
                let info: serde_json::Value = response.error_for_status()?.json().await?;
                info["sha"].as_str().unwrap_or_default().into()
            }
        };
        ensure!(
            !commit.is_empty() && commit.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "the server named no commit"
        );
        Ok(commit)
    }
}

async fn transfer(api: &Api, url: &str, name: &str, path: &Path, report: Report<'_>) -> Result<()> {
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
        .with_message(uopsd_core::naming::printable(name))
        .with_position(start);
    let mut last_heard = Instant::now();
    loop {
        // Waiting in short spells lets `report` end a download that has stalled.
        match timeout(Duration::from_secs(1), response.chunk()).await {
            Ok(chunk) => {
                let Some(chunk) = chunk? else { break };
                partial.write_all(&chunk)?;
                bar.inc(chunk.len() as u64);
                last_heard = Instant::now();
            }
            Err(_) => ensure!(last_heard.elapsed() < PATIENCE, "the server has stopped sending"),
        }
        report((bar.position() as f64 / bar.length().unwrap_or(0) as f64).min(1.0))?;
    }
    partial.sync_all()?;
    Ok(fs::rename(partial_path, path)?)
}

pub fn is_offline() -> bool {
    env::var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}
