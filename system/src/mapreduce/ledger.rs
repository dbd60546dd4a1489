//! The coordinator's reads and writes on the store.

use crate::{Client, Error};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PATIENCE: Duration = Duration::from_secs(120);

/// One line of a [`Journal`].
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "they are the history's own words")]
pub enum JournalEntry {
    /// The coordinator waits for one byte in reply before it sends the operation.
    Invoke {
        f: String,
        key: String,
        value: Value,
    },
    /// With the result of a read.
    Ok(Value),
    Fail(String),
    Info(String),
    /// An attempt began or ended.
    Note(String, Value),
}

/// Under test, tells the harness of each operation before it is sent, so that a coordinator which
/// is killed leaves nothing unrecorded.
#[derive(Default)]
pub struct Journal(Option<TcpStream>);

impl Journal {
    /// Connects to the harness.
    pub async fn connect(address: SocketAddr) -> Result<Journal> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Journal(Some(stream)))
    }

    pub(super) async fn tell(&mut self, entry: JournalEntry) -> Result<()> {
        if let Some(stream) = &mut self.0 {
            stream.write_all((serde_json::to_string(&entry)? + "\n").as_bytes()).await?;
            if let JournalEntry::Invoke { .. } = entry {
                stream.read_u8().await?;
            }
        }
        Ok(())
    }
}

pub(super) struct Ledger {
    pub client: Client,
    pub journal: Journal,
}

impl Ledger {
    /// Keeps trying through a long outage.
    pub async fn read(&mut self, key: &str) -> Result<Option<String>> {
        let began = Instant::now();
        loop {
            self.journal.tell(JournalEntry::Invoke { f: "read".into(), key: key.into(), value: Value::Null }).await?;
            match self.client.get(key).await {
                Ok(value) => {
                    let text = value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                    self.journal.tell(JournalEntry::Ok(json!(text))).await?;
                    return Ok(text);
                }
                Err(error) if began.elapsed() > PATIENCE => {
                    bail!("the store has not answered for {PATIENCE:?}: {error}")
                }
                Err(error) => self.journal.tell(JournalEntry::Fail(error.to_string())).await?,
            }
        }
    }

    /// Returns what the key holds afterwards, which is `new` unless something got in the way.
    pub async fn swap(&mut self, key: &str, old: Option<String>, new: String) -> Result<Option<String>> {
        let value = json!([old, new]);
        self.journal.tell(JournalEntry::Invoke { f: "cas".into(), key: key.into(), value: value.clone() }).await?;
        let entry = match self.client.cas(key, old.map(Into::into), new.clone()).await {
            Ok(true) => return self.journal.tell(JournalEntry::Ok(value)).await.map(|()| Some(new)),
            Ok(false) => JournalEntry::Fail("the value was another".into()),
            Err(Error::Unknown(reason)) => JournalEntry::Info(reason),
            Err(error) => JournalEntry::Fail(error.to_string()),
        };
        self.journal.tell(entry).await?;
        self.read(key).await
    }
}
