//! Commands to one MongoDB server, as `OP_MSG` messages. A driver would add retries and server selection,
//! which a test must not have.

use super::bson;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fmt::{self, Display};
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const OP_MSG: u32 = 2013;
/// The length, two request numbers, the operation, the flags and the kind of the only section.
const HEADER_BYTES: usize = 21;
/// The server's `maxMessageSizeBytes`.
const MOST_BYTES: usize = 48_000_000;

pub(super) struct Server {
    pub address: SocketAddr,
    stream: TcpStream,
}

/// An error that the server itself has sent.
#[derive(Debug)]
pub(super) struct Refusal(Value);

impl Refusal {
    pub fn code(&self) -> Option<i64> {
        self.0["code"].as_i64()
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.0["errorLabels"].as_array().is_some_and(|labels| labels.iter().any(|own| own == label))
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {}", self.0["code"], self.0["errmsg"].as_str().unwrap_or_default())
    }
}

impl std::error::Error for Refusal {}

impl Server {
    pub async fn connect(address: SocketAddr) -> Result<Server> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Server { address, stream })
    }

    /// Runs `{name: subject, ...fields}`. An error in any part of the reply is a [`Refusal`].
    pub async fn run(&mut self, database: &str, name: &str, subject: impl Into<Value>, fields: Value) -> Result<Value> {
        let (subject, database) = (subject.into(), Value::from(database));
        let fields = fields.as_object().context("a command's fields are an object")?;
        let fields = fields.iter().map(|(name, value)| (name.as_str(), value));
        let mut message = vec![0; HEADER_BYTES];
        bson::write([(name, &subject), ("$db", &database)].into_iter().chain(fields), &mut message);
        let length = message.len() as u32;
        message[..4].copy_from_slice(&length.to_le_bytes());
        message[12..16].copy_from_slice(&OP_MSG.to_le_bytes());
        self.stream.write_all(&message).await?;

        let length = self.stream.read_u32_le().await? as usize;
        ensure!((HEADER_BYTES..=MOST_BYTES).contains(&length), "the server sent a message of {length} bytes");
        message.resize(length, 0);
        self.stream.read_exact(&mut message[4..]).await?;
        let reply = bson::read(&mut &message[HEADER_BYTES..])?;
        // A write that no majority has confirmed may yet count, whatever else the reply says.
        let failed = (reply["ok"].as_f64() != Some(1.0)).then_some(&reply);
        match reply.get("writeConcernError").or(failed).or(reply["writeErrors"].get(0)) {
            Some(error) => Err(Refusal(error.clone()).into()),
            None => Ok(reply),
        }
    }
}
