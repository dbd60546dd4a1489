//! A client that is a process: one JSON request a line in, and one JSON answer a line out.
//!
//! Anything but a well-formed answer to the very request is an unknown outcome, and the process is
//! replaced, so that a late answer cannot be taken for the next one's. A client that reconnects by
//! itself is told the timeout, so that it can answer `info` in time and stay.

use super::command::{Coprocess, on_host};
use super::spec::Peer;
use crate::support::terminal::quoted_start;
use crate::targets::text::as_text;
use crate::{Answer, Session};
use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use checker::events::{ClientError, Outcome, Request};
use nemesis::{Host, Links};
use serde::Serialize;
use serde_json::Value;
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

const ANSWER_BYTES: u64 = 1 << 20;
/// A client that cannot work must not add thousands of restarts, or of unknown outcomes, a second.
const PAUSE_AFTER_INFO: Duration = Duration::from_millis(200);
/// How long after its timeout a client that reconnects may say that it has given up.
const GRACE: Duration = Duration::from_secs(1);
const START_UP: Duration = Duration::from_secs(30);
/// Extra time for a process's first answer, since some read their input before they are ready.
const COLD_START: RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_secs(16);

pub struct ClientCommand {
    /// Or why the command cannot be given now.
    pub words: Result<Vec<String>, String>,
    pub host: Host,
    pub node: String,
    pub peers: Rc<[Peer]>,
    pub log: PathBuf,
    pub timeout: Duration,
    /// Whether the process can go on after it has answered `info`.
    pub reconnects: bool,
    /// The network and the host's name there, if all the clients on that host are given the same node.
    pub tap: Option<(Links, String)>,
}

/// A request as the process reads it.
#[derive(Serialize)]
struct Line<'a> {
    f: &'a str,
    id: u64,
    key: Option<&'a str>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<f64>,
    value: &'a Value,
}

struct Process {
    coprocess: Coprocess,
    /// Whether the `{` that opens the next request has been sent.
    is_primed: bool,
    has_answered: bool,
}

pub struct ClientProcess {
    pub command: ClientCommand,
    process: Option<Process>,
    /// The protocol has no greeting. So a new process is sent the first byte of its first request,
    /// and has started when it has read that. A client that takes each read for a whole line dies of
    /// this, and is then spared it.
    primes: bool,
    /// It doubles until some process has answered: otherwise clients that are slow because they start
    /// together are restarted together, for ever.
    cold_start: Duration,
    has_answered: bool,
    id: u64,
}

impl ClientProcess {
    pub fn new(command: ClientCommand) -> ClientProcess {
        ClientProcess {
            command,
            process: None,
            primes: true,
            cold_start: *COLD_START.start(),
            has_answered: false,
            id: 0,
        }
    }

    fn spawn(&self) -> Result<Process> {
        let log = File::options().create(true).append(true).open(&self.command.log)?;
        let coprocess = Coprocess::start(
            on_host(self.command.words.as_ref().map_err(|reason| anyhow!("{reason}"))?, &self.command.host),
            log,
        )?;
        Ok(Process { coprocess, is_primed: false, has_answered: false })
    }

    async fn spawn_and_wait(&self) -> Option<Process> {
        let mut process = self.spawn().ok()?;
        process.coprocess.send("{").await.ok()?;
        process.is_primed = true;
        let began = Instant::now();
        while !process.coprocess.has_read_all() && began.elapsed() < START_UP {
            if process.coprocess.exit(Duration::from_millis(2).max(began.elapsed() / 20)).await.is_some() {
                return None;
            }
        }
        Some(process)
    }

    /// Gives the process back only if it can be trusted with another request.
    async fn exchange(&mut self, mut process: Process, request: &Request) -> Answer {
        let timeout = self.command.reconnects.then_some(self.command.timeout.as_secs_f64());
        let line = Line { f: &request.f, id: self.id, key: request.key.as_deref(), timeout, value: &request.value };
        let line = serde_json::to_string(&line).expect("a request is JSON") + "\n";
        let was_primed = std::mem::take(&mut process.is_primed);
        let unsent = &line[usize::from(was_primed)..];
        let printed = if process.coprocess.send(unsent).await.is_ok() {
            process.coprocess.receive(ANSWER_BYTES).await
        } else {
            None
        };
        let Some(printed) = printed else {
            if was_primed && !self.has_answered {
                self.primes = false;
                return Answer::info("the client ended when it was sent its first request in two parts");
            }
            let log = self.command.log.file_name().unwrap_or_default().display();
            return Answer::client_error(ClientError::Died, format!("the client died; see {log}"));
        };
        let answer = self.interpret(&printed, request).unwrap_or_else(|mistake| {
            Answer::client_error(
                ClientError::Malformed,
                format!("the client printed {}: {mistake}", quoted_start(&printed)),
            )
        });
        process.has_answered = true;
        self.has_answered = true;
        let can_go_on = self.command.reconnects && answer.source.client_error.is_none();
        self.process = (can_go_on || !matches!(answer.outcome, Outcome::Info(_))).then_some(process);
        answer
    }

    fn interpret(&self, line: &[u8], request: &Request) -> Result<Answer> {
        let mut fields: Value =
            serde_json::from_slice(line).ok().context("it is not one line of JSON of at most 1 MiB")?;
        ensure!(fields["id"] == self.id, "it should have the id {}", self.id);
        let mut answer = match fields["type"].as_str() {
            Some("ok") => {
                let is_read = matches!(&*request.f, "get" | "read" | "dequeue" | "drain");
                ensure!(
                    fields.get("value").is_some() || !is_read,
                    "a {} that is ok must have a value, if only null",
                    request.f
                );
                Answer::ok(fields["value"].take())
            }
            Some("fail") => Answer::fail(as_text(&fields["error"])),
            Some("info") => Answer::info(as_text(&fields["error"])),
            Some("error") => Answer::client_error(ClientError::Malformed, as_text(&fields["error"])),
            _ => bail!("its type must be ok, fail or info"),
        };
        let is_named = |peer: &&Peer| fields["node"] == peer.name || fields["node"] == peer.address.to_string();
        answer.source.node =
            fields.get("node").and_then(|_| self.command.peers.iter().find(is_named)).map(|peer| peer.name.clone());
        answer.printed = Some(String::from_utf8_lossy(&line[..line.len().min(200)]).into());
        Ok(answer)
    }

    async fn attempt(&mut self, request: &Request) -> Answer {
        self.id += 1;
        let process = match self.process.take().map_or_else(|| self.spawn(), Ok) {
            Ok(process) => process,
            Err(error) => {
                return Answer::client_error(ClientError::NotStarted, format!("cannot start the client: {error:#}"));
            }
        };
        let grace = if self.command.reconnects { GRACE } else { Duration::ZERO };
        let timeout =
            self.command.timeout + grace + if process.has_answered { Duration::ZERO } else { self.cold_start };
        let answer = tokio::time::timeout(timeout, self.exchange(process, request)).await;
        if !self.has_answered {
            self.cold_start = (2 * self.cold_start).min(*COLD_START.end());
        }
        answer.unwrap_or_else(|_| Answer::info(format!("no answer within {timeout:?}")))
    }

    /// Asks whether the node is `ready`, or the `leader`. The error says why it is not.
    pub async fn confirm(&mut self, question: &str) -> Result<()> {
        self.get_ready().await;
        match self.attempt(&Request::new(question, ())).await.outcome {
            Outcome::Ok(Value::Bool(false)) => bail!("its client said no"),
            Outcome::Ok(_) => Ok(()),
            Outcome::Fail(reason) | Outcome::Info(reason) => bail!(reason),
        }
    }
}

#[async_trait(?Send)]
impl Session for ClientProcess {
    async fn call(&mut self, request: &Request) -> Answer {
        let began = self.command.tap.as_ref().map_or(0, |(links, _)| links.data_packets());
        let mut answer = self.attempt(request).await;
        // A driver may send a request to another node than it was given. The answer is the last data that it gets.
        let ClientCommand { tap, peers, node, .. } = &self.command;
        let last_sender = || {
            let (links, host) = tap.as_ref().filter(|_| matches!(answer.outcome, Outcome::Ok(_)))?;
            links.last_sender(peers.iter().map(|peer| &*peer.name), host, began)
        };
        answer.source.node.get_or_insert_with(|| last_sender().unwrap_or(node).into());
        if matches!(answer.outcome, Outcome::Info(_)) {
            tokio::time::sleep(PAUSE_AFTER_INFO).await;
        }
        answer
    }

    fn timeout(&self) -> Duration {
        // A call has a deadline of its own.
        2 * (self.command.timeout + GRACE + *COLD_START.end() + PAUSE_AFTER_INFO)
    }

    fn set_paused(&mut self, is_paused: bool) {
        self.process.iter().for_each(|process| process.coprocess.set_paused(is_paused));
    }

    async fn get_ready(&mut self) {
        if self.process.is_none() && self.primes {
            self.process = self.spawn_and_wait().await;
        }
    }
}
