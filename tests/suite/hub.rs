//! Downloads, from a stand-in for the hub on the loopback interface.

use crate::fixtures::{DEMO_MODEL, DEMO_PROBLEMS, fails_naming, succeeds, uopsd};
use crate::{Suite, register};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{thread::sleep, time::Duration};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]):
        a_model_is_downloaded_once,
        passing_faults_are_retried,
        what_is_not_the_file_never_enters_the_cache,
        a_second_process_waits_for_the_first,
        the_environment_is_read_as_huggingface_hub_reads_it,
        problems_come_by_name_or_address,
    );
}

const WEIGHTS: &str = "hub/models--team--tiny/snapshots/abc123/model.safetensors";

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Status(u16),
    Drop,
    Stall,
    /// Half of the body, with no length to tell by.
    Short,
    WrongBytes,
    SignInPage,
    /// Whole, after a second.
    Slow,
}

#[derive(Default)]
struct State {
    requests: Vec<String>,
    /// For the next transfers of the weights.
    faults: VecDeque<Fault>,
}

/// The demo model, and its problems as two data sets.
fn file_at(path: &str) -> Option<Vec<u8>> {
    let path = path.replace("/resolve/abc123/", "/resolve/main/");
    let sets =
        ["/datasets/HuggingFaceH4/MATH-500/resolve/main/test.jsonl", "/datasets/team/sums/resolve/main/data/a.jsonl"];
    let of_model = path.strip_prefix("/team/tiny/resolve/main/").map(|name| Path::new(DEMO_MODEL).join(name));
    std::fs::read(of_model.or(sets.contains(&&*path).then(|| DEMO_PROBLEMS.into()))?).ok()
}

/// Only to the token `secret`.
fn serve(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request = lines.collect::<Vec<_>>().join("\n");
    let (is_get, path) = (request.starts_with("GET"), request.split(' ').nth(1).unwrap());
    let (file, is_large) = (file_at(path), path.ends_with(".safetensors"));
    let fault = (is_get && is_large).then(|| state.lock().unwrap().faults.pop_front()).flatten();
    let start =
        request.split_once("range: bytes=").map_or(0, |(_, range)| range.split('-').next().unwrap().parse().unwrap());
    let status = match fault {
        _ if !request.contains("Bearer secret") => 401,
        Some(Fault::Status(status)) => status,
        _ if file.is_none() => 404,
        _ => {
            if start > 0 {
                206
            } else {
                200
            }
        }
    };
    state.lock().unwrap().requests.extend(is_get.then(|| format!("{status} {path}")));

    let file = file.unwrap_or_default();
    let etag = match is_large {
        true => hex::encode(Sha256::digest(&file)),
        false => hex::encode(Sha1::digest([format!("blob {}\0", file.len()).as_bytes(), &file].concat())),
    };
    let mut body = if fault == Some(Fault::SignInPage) { b"<html>Sign in".to_vec() } else { file[start..].to_vec() };
    let length =
        if fault == Some(Fault::Short) { String::new() } else { format!("content-length: {}\r\n", body.len()) };
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{length}x-repo-commit: abc123\r\netag: \"{etag}\"\r\nconnection: close\r\n\r\n"
    )?;
    match fault {
        _ if !is_get || status >= 400 => body.clear(),
        Some(Fault::Drop | Fault::Stall | Fault::Short) => body.truncate(body.len() / 2),
        Some(Fault::WrongBytes) => *body.last_mut().unwrap() ^= 1,
        Some(Fault::Slow) => sleep(Duration::from_secs(1)),
        _ => {}
    }
    stream.write_all(&body)?;
    if fault == Some(Fault::Stall) {
        // Until the client hangs up.
        std::io::copy(&mut stream, &mut std::io::sink())?;
    }
    Ok(())
}

struct Hub {
    endpoint: String,
    home: tempfile::TempDir,
    state: Arc<Mutex<State>>,
}

impl Hub {
    fn with(faults: &[Fault]) -> Self {
        let state = Arc::new(Mutex::new(State { faults: faults.to_vec().into(), ..State::default() }));
        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").unwrap(), state.clone());
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for (stream, state) in listener.incoming().zip(std::iter::repeat(shared)) {
                std::thread::spawn(move || serve(stream?, &state));
            }
        });
        Self { endpoint, home: tempfile::tempdir().unwrap(), state }
    }

    fn sample(&self, token: &str) -> Command {
        self.uopsd("sample --model team/tiny --device cpu --prompt hi --max-new-tokens 4", token)
    }

    /// Their statuses.
    fn transfers_of_weights(&self) -> Vec<String> {
        let requests = &self.state.lock().unwrap().requests;
        requests.iter().filter(|request| request.ends_with(".safetensors")).map(|request| request[..3].into()).collect()
    }

    fn has_weights(&self) -> bool {
        let cached = std::fs::read(self.home.path().join(WEIGHTS)).ok();
        assert!(cached.is_none() || cached == file_at("/team/tiny/resolve/main/model.safetensors"));
        cached.is_some()
    }

    fn uopsd(&self, line: &str, token: &str) -> Command {
        let mut command = uopsd(self.home.path(), line);
        command.env("HF_HOME", self.home.path()).env("HF_ENDPOINT", &self.endpoint).env("HF_TOKEN", token);
        command.env("NO_PROXY", "127.0.0.1").env_remove("HF_HUB_CACHE").env_remove("HF_HUB_OFFLINE");
        command
    }
}

fn problems_come_by_name_or_address() {
    let hub = Hub::with(&[]);
    for name in ["math500", "hf://datasets/team/sums/data/a.jsonl"] {
        let problems = |token| hub.uopsd(&format!("problems --json {name}"), token);
        fails_naming(problems("secret").env("HF_HUB_OFFLINE", "1"), "HF_HUB_OFFLINE");
        let (lines, _) = succeeds(&mut problems("secret"));
        assert_eq!(lines.lines().count(), 200);
        assert_eq!(succeeds(problems("").env("HF_HUB_OFFLINE", "1")).0, lines);
    }
    fails_naming(&mut hub.uopsd("problems hf://datasets/team/sums/b.csv", "secret"), "has no b.csv");

    let mut train = hub.uopsd("train --problems math500 --device cpu --steps 1 --max-new-tokens 4 --out run", "secret");
    succeeds(train.args(["--model", DEMO_MODEL]));
    assert!(
        std::fs::read_to_string(hub.home.path().join("run/config.toml")).unwrap().contains("problems = \"math500\"")
    );
}

fn a_model_is_downloaded_once() {
    let hub = Hub::with(&[]);
    fails_naming(hub.sample("secret").env("HF_HUB_OFFLINE", "1"), "HF_HUB_OFFLINE");
    assert!(hub.state.lock().unwrap().requests.is_empty());
    for remedy in ["HF_TOKEN", "HF_ENDPOINT"] {
        fails_naming(&mut hub.sample(""), remedy);
    }
    let (text, _) = succeeds(&mut hub.sample("secret"));
    assert!(hub.has_weights());

    hub.state.lock().unwrap().requests.clear();
    assert_eq!(succeeds(&mut hub.sample("secret")).0, text);
    assert_eq!(succeeds(hub.sample("").env("HF_HUB_OFFLINE", "1")).0, text);
    assert!(hub.state.lock().unwrap().requests.is_empty());
}

fn passing_faults_are_retried() {
    for (faults, statuses) in [
        ([Fault::Status(429), Fault::Status(500)], ["429", "500", "200"]),
        ([Fault::Drop, Fault::Short], ["200", "206", "206"]),
        ([Fault::Stall, Fault::Status(503)], ["200", "503", "206"]),
    ] {
        let hub = Hub::with(&faults);
        succeeds(hub.sample("secret").env("HF_HUB_DOWNLOAD_TIMEOUT", "3"));
        assert!(hub.has_weights());
        assert_eq!(hub.transfers_of_weights(), statuses);
    }
}

fn what_is_not_the_file_never_enters_the_cache() {
    let hub = Hub::with(&[Fault::WrongBytes, Fault::SignInPage]);
    for cause in ["does not have the hash", "sign in"] {
        fails_naming(&mut hub.sample("secret"), cause);
        assert!(!hub.has_weights());
    }
    std::fs::write(hub.home.path().join(WEIGHTS).with_added_extension("partial"), "damaged").unwrap();
    succeeds(&mut hub.sample("secret"));
    assert!(hub.has_weights());
}

fn a_second_process_waits_for_the_first() {
    let hub = Hub::with(&[Fault::Slow]);
    std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| succeeds(&mut hub.sample("secret")))).map(|run| run.join().unwrap())
    });
    assert!(hub.has_weights());
    assert_eq!(hub.transfers_of_weights(), ["200"]);
}

fn the_environment_is_read_as_huggingface_hub_reads_it() {
    let hub = Hub::with(&[]);
    std::fs::write(hub.home.path().join("saved"), "secret\n").unwrap();
    let sample = || {
        let mut sample = hub.sample("");
        sample
            .env_remove("HF_HOME")
            .env("XDG_CACHE_HOME", hub.home.path())
            .env("HF_TOKEN_PATH", "$XDG_CACHE_HOME/saved");
        sample.env("HF_ENDPOINT", format!("{}/", hub.endpoint));
        sample
    };
    fails_naming(sample().env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true"), "refused");
    succeeds(&mut sample());
    assert!(hub.home.path().join("huggingface").join(WEIGHTS).exists());
}
