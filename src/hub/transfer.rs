//! One file's download: resumed, retried, and verified before it takes its name.

use super::environment;
use anyhow::{Context, Result, ensure};
use backon::{ExponentialBuilder, Retryable};
use indicatif::ProgressBar;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, RANGE};
use reqwest::{Client, StatusCode, redirect::Policy};
use sha2::Digest;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::{path::Path, time::Duration};

/// About half a minute in all.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(6);
const NOT_THE_HUB: &str = "the answer is not Hugging Face's; this network may want you to sign in";

/// What the Hub says of a file.
pub struct RemoteFile {
    pub commit: String,
    size: u64,
    /// The SHA-256 of a large file, and Git's hash of any other.
    etag: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the server stopped sending early")]
struct EndedEarly;

impl RemoteFile {
    pub async fn describe(url: &str) -> Result<Self> {
        // A large file is described by the Hub's redirect, and not by the store that it leads to.
        let within_the_hub = Policy::custom(|attempt| match attempt.previous() {
            earlier if earlier.len() < 10 && earlier[0].origin() == attempt.url().origin() => attempt.follow(),
            _ => attempt.stop(),
        });
        let client = client(within_the_hub)?;
        let ask = || async { anyhow::Ok(client.head(url).send().await?.error_for_status()?) };
        // With no network at all, waiting would not help.
        let is_connected = |error: &anyhow::Error| !error.downcast_ref().is_some_and(reqwest::Error::is_connect);
        let response = ask.retry(BACKOFF).when(|error| is_passing(error) && is_connected(error)).await?;
        let header = |names: &[&str]| names.iter().find_map(|&name| response.headers().get(name)?.to_str().ok());
        let described = || {
            let commit = header(&["x-repo-commit"]).filter(|commit| is_hexadecimal(commit))?.into();
            let size = header(&["x-linked-size", "content-length"])?.parse().ok()?;
            Some(Self {
                commit,
                size,
                etag: header(&["x-linked-etag", "etag"])?.trim_start_matches("W/").replace('"', ""),
            })
        };
        described().context(NOT_THE_HUB)
    }

    pub async fn download(&self, url: &str, path: &Path, bar: &ProgressBar) -> Result<()> {
        fs::create_dir_all(path.parent().expect("a file has a folder"))?;
        let (partial_path, client) = (path.with_added_extension("partial"), client(Policy::default())?);
        let partial = OpenOptions::new().create(true).truncate(false).read(true).write(true).open(&partial_path)?;
        bar.set_length(self.size);
        // Another process is downloading it. Where files cannot be locked, the hash still guards the cache.
        while let Err(TryLockError::WouldBlock) = partial.try_lock() {
            bar.set_position(partial.metadata()?.len());
            tokio::time::sleep(super::TICK).await;
        }
        if path.exists() {
            fs::remove_file(partial_path).ok();
            return Ok(());
        }
        loop {
            let had = partial.metadata()?.len();
            match (|| self.fetch_rest(&client, url, &partial, bar)).retry(BACKOFF).when(is_passing).await {
                Err(error) if is_passing(&error) && partial.metadata()?.len() > had => continue,
                fetched => fetched?,
            }
            if self.has_hash_of(partial.try_clone()?).await? {
                partial.sync_all()?;
                return Ok(uopsd_core::run::rename(&partial_path, path)?);
            }
            partial.set_len(0)?;
            // The fault may have been in what an earlier try left.
            ensure!(had > 0, "what arrived does not have the hash that Hugging Face gives for it, and was discarded");
        }
    }

    async fn fetch_rest(&self, client: &Client, url: &str, mut partial: &File, bar: &ProgressBar) -> Result<()> {
        let start = partial.metadata()?.len();
        if start >= self.size {
            return Ok(());
        }
        let request = client.get(url);
        let request = if start > 0 { request.header(RANGE, format!("bytes={start}-")) } else { request };
        let mut response = request.send().await?.error_for_status()?;
        let start = if response.status() == StatusCode::PARTIAL_CONTENT { start } else { 0 };
        ensure!(response.content_length().is_none_or(|length| start + length == self.size), NOT_THE_HUB);
        partial.set_len(start)?;
        partial.seek(SeekFrom::End(0))?;
        bar.set_position(start);
        while let Some(chunk) = response.chunk().await? {
            ensure!(bar.position() + chunk.len() as u64 <= self.size, NOT_THE_HUB);
            partial.write_all(&chunk)?;
            bar.inc(chunk.len() as u64);
        }
        ensure!(bar.position() == self.size, EndedEarly);
        Ok(())
    }

    /// A mirror's ETag may be no hash, and then only the size is known.
    async fn has_hash_of(&self, mut file: File) -> Result<bool> {
        fn hashed<Hasher: Digest + Write>(prefix: String, file: &mut File) -> io::Result<String> {
            let mut hasher = Hasher::new_with_prefix(prefix);
            io::copy(file, &mut hasher)?;
            Ok(hex::encode(hasher.finalize()))
        }
        let (size, etag) = (self.size, self.etag.to_lowercase());
        let compare = move || {
            file.rewind()?;
            Ok(match etag.len() {
                64 if is_hexadecimal(&etag) => hashed::<sha2::Sha256>(String::new(), &mut file)? == etag,
                40 if is_hexadecimal(&etag) => hashed::<sha1::Sha1>(format!("blob {size}\0"), &mut file)? == etag,
                _ => file.metadata()?.len() == size,
            })
        };
        tokio::task::spawn_blocking(compare).await?
    }
}

/// reqwest keeps the token from any other host that it is redirected to.
fn client(redirects: Policy) -> Result<Client> {
    let mut headers = HeaderMap::new();
    if let Some(token) = environment::token() {
        let mut value = HeaderValue::from_str(&format!("Bearer {token}")).context("HF_TOKEN is not a token")?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    let builder = Client::builder().user_agent(concat!("uopsd/", env!("CARGO_PKG_VERSION"))).default_headers(headers);
    let patience = environment::patience();
    Ok(builder.redirect(redirects).connect_timeout(patience).read_timeout(patience).build()?)
}

/// Whether a later try may succeed.
fn is_passing(error: &anyhow::Error) -> bool {
    let Some(error) = error.downcast_ref::<reqwest::Error>() else { return error.is::<EndedEarly>() };
    error
        .status()
        .map_or(!error.is_builder(), |status| status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error())
}

fn is_hexadecimal(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
