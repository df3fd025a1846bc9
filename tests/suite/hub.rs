//! Downloads, from a stand-in for the hub on the loopback interface.

use crate::fixtures::{DEMO_MODEL, DEMO_PROBLEMS, fails_naming, succeeds, uopsd};
use crate::{Suite, register};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]): a_model_is_downloaded_once_and_a_broken_download_continues, problems_come_by_name_or_address);
}

/// Serves the demo model, and its problems as two data sets, to the token `secret`, and breaks off its first transfer of the weights.
fn serve(mut stream: TcpStream, requests: &Mutex<Vec<String>>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request = lines.collect::<Vec<_>>().join("\n");
    let path = request.split(' ').nth(1).unwrap();
    let start: Option<usize> =
        request.split_once("range: bytes=").map(|(_, range)| range.split('-').next().unwrap().parse().unwrap());
    let file = path
        .strip_prefix("/team/tiny/resolve/abc123/")
        .and_then(|name| std::fs::read(Path::new(DEMO_MODEL).join(name)).ok());
    let datasets = [
        "/datasets/HuggingFaceH4/MATH-500/resolve/abc123/test.jsonl",
        "/datasets/team/sums/resolve/abc123/data/a.jsonl",
    ];
    let file = file.or(datasets.contains(&path).then(|| std::fs::read(DEMO_PROBLEMS).unwrap()));
    let (status, body) = match file {
        _ if !request.contains("Bearer secret") => (401, Vec::new()),
        _ if path.starts_with("/api/models/team/tiny") || path.starts_with("/api/datasets/") => {
            (200, br#"{"sha": "abc123"}"#.to_vec())
        }
        Some(bytes) => start.map_or((200, bytes.clone()), |start| (206, bytes[start..].to_vec())),
        None => (404, Vec::new()),
    };
    let sent = if path.ends_with(".safetensors") && start.is_none() { body.len() / 2 } else { body.len() };
    requests.lock().unwrap().push(format!("{status} {path}"));
    write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len()).unwrap();
    stream.write_all(&body[..sent]).unwrap();
}

struct Hub {
    endpoint: String,
    home: tempfile::TempDir,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    fn start() -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (endpoint, log) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
        std::thread::spawn(move || listener.incoming().for_each(|stream| serve(stream.unwrap(), &log)));
        Self { endpoint, home: tempfile::tempdir().unwrap(), requests }
    }

    fn uopsd(&self, line: &str, token: &str) -> Command {
        let mut command = uopsd(self.home.path(), line);
        command.env("HF_HOME", self.home.path()).env("HF_ENDPOINT", &self.endpoint).env("HF_TOKEN", token);
        command.env("NO_PROXY", "127.0.0.1").env_remove("HF_HUB_CACHE").env_remove("HF_HUB_OFFLINE");
        command
    }
}

fn problems_come_by_name_or_address() {
    let hub = Hub::start();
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

fn a_model_is_downloaded_once_and_a_broken_download_continues() {
    let hub = Hub::start();
    let Hub { home, requests, .. } = &hub;
    let sample = |token| hub.uopsd("sample --model team/tiny --device cpu --prompt hi --max-new-tokens 4", token);

    fails_naming(sample("secret").env("HF_HUB_OFFLINE", "1"), "HF_HUB_OFFLINE");
    assert!(requests.lock().unwrap().is_empty());
    fails_naming(&mut sample(""), "HF_TOKEN");
    fails_naming(&mut sample("secret"), "cannot download model.safetensors");
    let (text, _) = succeeds(&mut sample("secret"));
    assert_eq!(requests.lock().unwrap().last().unwrap(), "206 /team/tiny/resolve/abc123/model.safetensors");
    let cached = home.path().join("hub/models--team--tiny/snapshots/abc123/model.safetensors");
    assert!(std::fs::read(cached).unwrap() == std::fs::read(Path::new(DEMO_MODEL).join("model.safetensors")).unwrap());

    requests.lock().unwrap().clear();
    assert_eq!(succeeds(&mut sample("secret")).0, text);
    assert_eq!(succeeds(sample("").env("HF_HUB_OFFLINE", "1")).0, text);
    assert!(requests.lock().unwrap().is_empty());
}
