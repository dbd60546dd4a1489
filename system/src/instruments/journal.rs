//! The MapReduce coordinator's operations on the store, sent to the harness for its history.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// One line of a [`Journal`].
#[derive(Serialize, Deserialize)]
pub enum JournalEntry {
    /// The coordinator waits for one byte in reply before it sends the operation.
    Invoke { f: String, key: String, value: Value },
    /// It was done, with the result of a read.
    Ok(Value),
    /// It was certainly not done.
    Fail(String),
    /// Its outcome is unknown.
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

    pub(crate) async fn record(&mut self, entry: JournalEntry) -> Result<()> {
        if let Some(stream) = &mut self.0 {
            stream.write_all((serde_json::to_string(&entry)? + "\n").as_bytes()).await?;
            if let JournalEntry::Invoke { .. } = entry {
                stream.read_u8().await?;
            }
        }
        Ok(())
    }
}
