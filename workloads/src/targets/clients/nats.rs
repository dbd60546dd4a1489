//! NATS JetStream, over its text protocol. One replicated stream holds every log, each under a subject of its own, so
//! a message's offset is its sequence number in the stream. The stream's leader answers the reads.

use super::args::Args;
use super::connection::Connection;
use super::consumer::{Consumer, Logs};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use checker::events::{Outcome, Request};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const STREAM: &str = "logs";
/// JetStream's `err_code`s.
const NO_MESSAGE: u64 = 10037;
const NO_STREAM: u64 = 10059;
/// This is the server's own limit on a message, by default.
const MOST_BYTES: u64 = 1 << 20;

pub struct Nats {
    server: Server,
    consumer: Consumer,
}

struct Server {
    socket: BufReader<TcpStream>,
    name: String,
    /// The subjects of replies start with this.
    inbox: String,
    requests: u64,
}

/// Nobody listened on a request's subject, so the server gave the request to nobody.
#[derive(Debug, thiserror::Error)]
#[error("no responders")]
struct NoResponders;

impl Server {
    async fn open(args: &Args) -> Result<Server> {
        let socket = TcpStream::connect(args.address).await?;
        socket.set_nodelay(true)?;
        let mut server =
            Server { socket: BufReader::new(socket), name: String::new(), inbox: String::new(), requests: 0 };
        let greeting = server.line().await?;
        let info: Value = greeting.strip_prefix("INFO ").context("the server did not greet with INFO")?.parse()?;
        server.name = info["server_name"].as_str().unwrap_or_default().into();
        // A server takes a new id at each start, and numbers its connections.
        server.inbox = format!("_INBOX.{}.{}", info["server_id"].as_str().unwrap_or_default(), info["client_id"]);
        let options = json!({"verbose": false, "headers": true, "no_responders": true, "protocol": 1});
        server.write(&format!("CONNECT {options}\r\nSUB {}.* 1\r\n", server.inbox)).await?;
        Ok(server)
    }

    async fn write(&mut self, text: &str) -> Result<()> {
        Ok(self.socket.write_all(text.as_bytes()).await?)
    }

    async fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        (&mut self.socket).take(MOST_BYTES).read_line(&mut line).await?;
        Ok(line.strip_suffix("\r\n").context("the server closed the connection")?.into())
    }

    /// Publishes, and returns the first reply. Several servers may reply, so those to earlier requests are passed over.
    async fn request(&mut self, subject: &str, body: &str) -> Result<Value> {
        self.requests += 1;
        let reply_to = format!("{}.{}", self.inbox, self.requests);
        self.write(&format!("PUB {subject} {reply_to} {}\r\n{body}\r\n", body.len())).await?;
        loop {
            let line = self.line().await?;
            let (to, header_bytes, bytes) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["MSG", to, .., bytes] => (to, 0, bytes.parse::<usize>()?),
                ["HMSG", to, .., header_bytes, bytes] => (to, header_bytes.parse()?, bytes.parse()?),
                ["PING"] => {
                    self.write("PONG\r\n").await?;
                    continue;
                }
                ["INFO" | "PONG" | "+OK", ..] => continue,
                _ => bail!("the server said {line:?}"),
            };
            ensure!(header_bytes <= bytes && bytes as u64 <= MOST_BYTES, "the server said {line:?}");
            let mut message = vec![0; bytes + "\r\n".len()];
            self.socket.read_exact(&mut message).await?;
            if to == reply_to {
                ensure!(!message[..header_bytes].starts_with(b"NATS/1.0 503"), NoResponders);
                return Ok(serde_json::from_slice(&message[header_bytes..bytes])?);
            }
        }
    }

    /// Calls JetStream's API. Returns `None` if what was asked for does not exist.
    async fn call(&mut self, name: &str, body: &str) -> Result<Option<Value>> {
        let reply = self.request(&format!("$JS.API.{name}"), body).await?;
        if matches!(reply["error"]["err_code"].as_u64(), Some(NO_MESSAGE | NO_STREAM)) {
            Ok(None)
        } else {
            successful(reply).map(Some)
        }
    }
}

fn successful(reply: Value) -> Result<Value> {
    ensure!(reply["error"].is_null(), "JetStream answered {}", reply["error"]);
    Ok(reply)
}

/// It succeeds too if the same stream exists already.
pub async fn create_stream(args: &Args) -> Result<()> {
    let config = json!({"name": STREAM, "subjects": ["log.*"], "storage": "file", "num_replicas": args.nodes.min(5)});
    let created = Server::open(args).await?.call(&format!("STREAM.CREATE.{STREAM}"), &config.to_string()).await?;
    created.map(drop).context("the stream was not created")
}

impl Connection for Nats {
    /// Before the stream is made, a server is ready once JetStream can say that there is none.
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        let mut server = Server::open(args).await?;
        let Some(stream) = server.call(&format!("STREAM.INFO.{STREAM}"), "").await? else { return Ok(!leader) };
        let led_by = &stream["cluster"]["leader"];
        Ok(stream["cluster"].is_null() || if leader { *led_by == server.name } else { led_by.is_string() })
    }

    async fn connect(args: &Args) -> Result<Nats> {
        Ok(Nats { server: Server::open(args).await?, consumer: Consumer::default() })
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        match self.consumer.perform(&mut self.server, request).await {
            Err(error) if error.is::<NoResponders>() => Ok(Outcome::Fail(error.to_string())),
            outcome => outcome,
        }
    }
}

impl Logs for Server {
    async fn send(&mut self, messages: &[(u64, u64)]) -> Result<Vec<i64>> {
        let [(key, value)] = messages else { bail!("this client has no transactions") };
        let acknowledgement = successful(self.request(&format!("log.{key}"), &value.to_string()).await?)?;
        Ok(vec![acknowledgement["seq"].as_i64().context("the acknowledgement has no seq")?])
    }

    async fn read(&mut self, key: u64, mut from: i64, most: usize) -> Result<Vec<(i64, String)>> {
        let mut messages = Vec::new();
        while messages.len() < most {
            let next = json!({"seq": from.max(1), "next_by_subj": format!("log.{key}")}).to_string();
            let Some(reply) = self.call(&format!("STREAM.MSG.GET.{STREAM}"), &next).await? else { break };
            let offset = reply["message"]["seq"].as_i64().context("the message has no seq")?;
            let data = BASE64_STANDARD.decode(reply["message"]["data"].as_str().unwrap_or_default())?;
            messages.push((offset, String::from_utf8_lossy(&data).into()));
            from = offset.saturating_add(1);
        }
        Ok(messages)
    }
}
