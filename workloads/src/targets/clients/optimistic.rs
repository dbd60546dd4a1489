//! Transactions for a store that can write several keys on condition that some others have not changed.

use super::connection::Aborted;
use super::database::Transaction;
use anyhow::{Context, Result, anyhow};
use std::collections::BTreeMap;

pub(super) trait Conditional {
    /// Reads a key, and makes the commit depend on it.
    async fn watch(&mut self, key: &str) -> Result<Option<String>>;
    /// Returns false, and does nothing, if a key that is watched has changed.
    async fn write_if_unchanged(self, writes: BTreeMap<String, String>) -> Result<bool>;
}

pub(super) struct Optimistic<C> {
    store: C,
    reads: BTreeMap<String, Option<String>>,
    writes: BTreeMap<String, String>,
}

impl<C> Optimistic<C> {
    pub fn new(store: C) -> Optimistic<C> {
        Optimistic { store, reads: BTreeMap::new(), writes: BTreeMap::new() }
    }
}

impl<C: Conditional> Transaction for Optimistic<C> {
    async fn read(&mut self, key: &str) -> Result<Option<String>> {
        if let Some(written) = self.writes.get(key) {
            return Ok(Some(written.clone()));
        }
        if !self.reads.contains_key(key) {
            self.reads.insert(key.into(), self.store.watch(key).await?);
        }
        Ok(self.reads[key].clone())
    }

    async fn write(&mut self, key: &str, text: &str) -> Result<()> {
        self.writes.insert(key.into(), text.into());
        Ok(())
    }

    async fn append(&mut self, key: &str, suffix: &str) -> Result<()> {
        let before = self.read(key).await?.unwrap_or_default();
        self.write(key, &(before + suffix)).await
    }

    async fn commit(self) -> Result<()> {
        let is_done = self.store.write_if_unchanged(self.writes).await?;
        if is_done { Ok(()) } else { Err(anyhow!("a key that it had read has changed")).context(Aborted) }
    }
}
