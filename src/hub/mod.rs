//! Fetching the files of a model or a data set into the standard Hugging Face cache.
//!
//! hf-hub gives the cache's layout. Its transfer checks no hash, and needs an ETag on partial responses, which caching
//! proxies drop.

mod environment;
mod transfer;

pub use environment::is_offline;

use anyhow::{Result, bail};
use hf_hub::{Cache, Repo, RepoType};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::StatusCode;
use std::{fs, path::PathBuf, pin::pin, time::Duration};
use transfer::RemoteFile;

/// How often a download reports, and so how soon it can be stopped.
const TICK: Duration = Duration::from_millis(100);

/// Is told the share of a file that has arrived. An error from it ends the download.
pub type Report<'a> = &'a mut dyn FnMut(f64) -> Result<()>;

pub struct HubRepo {
    pub id: String,
    kind: RepoType,
    cache: Cache,
}

impl HubRepo {
    pub fn model(id: &str) -> Self {
        Self { id: id.into(), kind: RepoType::Model, cache: Cache::new(environment::cache()) }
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
        let style = ProgressStyle::with_template("{msg} {bar:24} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")?;
        let bar = ProgressBar::new(0).with_style(style).with_message(uopsd_core::naming::printable(name));
        let runtime = tokio::runtime::Runtime::new()?;
        let ending = runtime.block_on(async {
            let mut download = pin!(self.download(name, &bar));
            loop {
                if let Ok(ending) = tokio::time::timeout(TICK, &mut download).await {
                    return anyhow::Ok(ending);
                }
                report(bar.position() as f64 / bar.length().unwrap_or(0).max(1) as f64)?;
            }
        });
        // A stop does not wait for a hash.
        runtime.shutdown_background();
        let error = match ending? {
            Ok(path) => return Ok(Some(path)),
            Err(error) => error,
        };
        match error.downcast_ref().and_then(reqwest::Error::status) {
            Some(StatusCode::NOT_FOUND) => Ok(None),
            Some(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => bail!(
                "{} is not on this computer, and its download was refused ({status}). Check the name, and set HF_TOKEN if it is \
                 gated or private. If it is public, a proxy or a firewall is in the way: set HTTPS_PROXY, name a mirror in \
                 HF_ENDPOINT, or give the path of a local copy",
                self.id
            ),
            _ => Err(error.context(format!("cannot download {name} of {}", self.id))),
        }
    }

    fn repo(&self) -> Repo {
        Repo::new(self.id.clone(), self.kind)
    }

    async fn download(&self, name: &str, bar: &ProgressBar) -> Result<PathBuf> {
        let (repo, endpoint) = (self.repo(), environment::endpoint());
        let url = |revision: &str| format!("{endpoint}/{}/resolve/{revision}/{name}", repo.url());
        // That of the files already in the cache, so that two versions are never mixed.
        let known = fs::read_to_string(self.cache.path().join(repo.folder_name()).join("refs/main"));
        let file = RemoteFile::describe(&url(known.as_deref().unwrap_or("main").trim())).await?;
        let cache = self.cache.repo(repo.clone());
        let path = cache.pointer_path(&file.commit).join(name);
        file.download(&url(&file.commit), &path, bar).await?;
        cache.create_ref(&file.commit)?;
        Ok(path)
    }
}
