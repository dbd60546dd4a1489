//! The coordinator's reads and writes on the store.

use crate::instruments::{Journal, JournalEntry};
use crate::{Client, Error};
use anyhow::{Result, bail};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const LONGEST_OUTAGE: Duration = Duration::from_secs(120);

pub(super) struct TaskStore {
    pub client: Client,
    pub journal: Journal,
}

impl TaskStore {
    pub async fn note(&mut self, f: &str, value: Value) -> Result<()> {
        self.journal.record(JournalEntry::Note(f.into(), value)).await
    }

    /// Keeps trying through a long outage.
    pub async fn read(&mut self, key: &str) -> Result<Option<String>> {
        let began = Instant::now();
        loop {
            self.journal.record(JournalEntry::Invoke { f: "read".into(), key: key.into(), value: Value::Null }).await?;
            match self.client.get(key).await {
                Ok(value) => {
                    let text = value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                    self.journal.record(JournalEntry::Ok(json!(text))).await?;
                    return Ok(text);
                }
                Err(error) if began.elapsed() > LONGEST_OUTAGE => {
                    bail!("the store has not answered for {LONGEST_OUTAGE:?}: {error}")
                }
                Err(error) => self.journal.record(JournalEntry::Fail(error.to_string())).await?,
            }
        }
    }

    /// Returns what the key holds afterwards, which is `new` unless something got in the way.
    pub async fn swap(&mut self, key: &str, old: Option<String>, new: String) -> Result<Option<String>> {
        let value = json!([old, new]);
        self.journal.record(JournalEntry::Invoke { f: "cas".into(), key: key.into(), value: value.clone() }).await?;
        let entry = match self.client.cas(key, old.map(Into::into), new.clone()).await {
            Ok(true) => return self.journal.record(JournalEntry::Ok(value)).await.map(|()| Some(new)),
            Ok(false) => JournalEntry::Fail("the value was another".into()),
            Err(Error::Unknown(reason)) => JournalEntry::Info(reason),
            Err(error) => JournalEntry::Fail(error.to_string()),
        };
        self.journal.record(entry).await?;
        self.read(key).await
    }
}
