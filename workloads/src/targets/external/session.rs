//! A client that is a process: one JSON request a line in, and one JSON answer a line out.
//!
//! Anything but a well-formed answer to the very request is an unknown outcome, and the process is
//! replaced, so that a late answer cannot be taken for the next one's.

use crate::recorder::{Outcome, Request, Source, as_text};
use crate::target::Session;
use anyhow::{Context, Result, bail, ensure};
use futures_util::future::LocalBoxFuture;
use nemesis::Host;
use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};
use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};

const ANSWER_BYTES: u64 = 1 << 20;
const SHORTEST_START_UP: Duration = Duration::from_secs(2);
const LONGEST_START_UP: Duration = Duration::from_secs(16);

struct Live {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some(pid) = self.child.id() {
            let _ = killpg(nix::unistd::Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
    }
}

pub struct ClientProcess {
    words: Vec<String>,
    host: Host,
    node: String,
    log: PathBuf,
    timeout: Duration,
    /// Extra time for a new process's first answer. It doubles until some process has answered:
    /// otherwise clients that are slow because they start together are restarted together, for ever.
    start_up: Duration,
    has_answered: bool,
    live: Option<Live>,
    id: u64,
}

impl ClientProcess {
    pub fn new(words: Vec<String>, host: Host, node: String, log: PathBuf, timeout: Duration) -> ClientProcess {
        ClientProcess {
            words,
            host,
            node,
            log,
            timeout,
            start_up: SHORTEST_START_UP,
            has_answered: false,
            live: None,
            id: 0,
        }
    }

    fn spawn(&self) -> Result<Live> {
        let log = File::options().create(true).append(true).open(&self.log)?;
        let mut command = tokio::process::Command::from(super::command(&self.words, &self.host));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .process_group(0)
            .spawn()
            .context("cannot start the client")?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).context("the client has no pipes")?;
        Ok(Live { child, requests, answers: BufReader::new(answers) })
    }

    async fn exchange(&mut self, request: &Request) -> Result<Outcome> {
        // Taken, so that the process ends if this call is given up.
        let mut live = self.live.take().map_or_else(|| self.spawn(), Ok)?;
        self.id += 1;
        let line =
            json!({"id": self.id, "f": request.f, "key": request.key, "value": request.value}).to_string() + "\n";
        live.requests.write_all(line.as_bytes()).await.context("the client died")?;
        let mut answer = Vec::new();
        (&mut live.answers).take(ANSWER_BYTES).read_until(b'\n', &mut answer).await?;
        ensure!(!answer.is_empty(), "the client died; see {}", self.log.file_name().unwrap_or_default().display());
        let shown = || String::from_utf8_lossy(&answer[..answer.len().min(200)]).trim().to_owned();
        (self.live, self.has_answered) = (Some(live), true);
        interpret(&answer, self.id, request).with_context(|| format!("the client printed {:?}", shown()))
    }
}

fn interpret(line: &[u8], id: u64, request: &Request) -> Result<Outcome> {
    let answer: Value = serde_json::from_slice(line).ok().context("it is not one line of JSON of at most 1 MiB")?;
    ensure!(answer["id"] == id, "it should have the id {id}");
    let error = || as_text(&answer["error"]);
    Ok(match (answer["type"].as_str(), &*request.f, answer.get("value")) {
        (Some("ok"), "get", Some(value @ (Value::String(_) | Value::Null))) => Outcome::Ok(value.clone()),
        (Some("ok"), "read", Some(value)) if value.is_i64() || value.is_null() => Outcome::Ok(value.clone()),
        // A number in quotes is the client's slip, but other text is garbage that the system returned.
        (Some("ok"), "read", Some(Value::String(text))) if text.trim().parse::<i64>().is_err() => {
            Outcome::Ok(json!(text))
        }
        (Some("ok"), "get", _) => bail!("the value of a get must be a string or null"),
        (Some("ok"), "read", _) => bail!("the value of a read must be an integer or null"),
        (Some("ok"), ..) => Outcome::Ok(request.value.clone()),
        (Some("fail"), ..) => Outcome::Fail(error()),
        (Some("info"), ..) => Outcome::Info(error()),
        _ => bail!("its type must be ok, fail or info"),
    })
}

impl Session for ClientProcess {
    fn call<'a>(&'a mut self, request: &'a Request) -> LocalBoxFuture<'a, (Outcome, Source)> {
        Box::pin(async move {
            let patience = self.timeout + if self.live.is_none() { self.start_up } else { Duration::ZERO };
            let outcome = match tokio::time::timeout(patience, self.exchange(request)).await {
                Ok(outcome) => outcome.unwrap_or_else(|error| Outcome::Info(format!("{error:#}"))),
                Err(_) => {
                    if !self.has_answered {
                        self.start_up = (self.start_up * 2).min(LONGEST_START_UP);
                    }
                    Outcome::Info(format!("no answer within {patience:?}"))
                }
            };
            if let Outcome::Info(_) = outcome {
                self.live = None;
                // A client that cannot start must not be restarted thousands of times a second.
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            (outcome, Source { node: Some(self.node.clone()), ..Source::default() })
        })
    }
}
