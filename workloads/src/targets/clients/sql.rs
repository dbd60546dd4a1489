//! Transactions and collections in SQL, on the tables that the presets create: `cells (name, val)` for
//! lists, registers and counters, `members (name, element)` for sets and queues, and `indexed (name, val)` for
//! predicates.

use super::connection::Aborted;
use super::database::{Database, RowStep, Transaction};
use anyhow::{Context, Result};

/// Each statement takes a name, and perhaps then a value, as text.
pub(super) struct Dialect {
    pub read: &'static str,
    pub write: &'static str,
    pub append: &'static str,
    pub increment: &'static str,
    pub add: &'static str,
    pub elements: &'static str,
    pub dequeue: &'static str,
    pub drain: &'static str,
    /// These give each row that they find as its name, a space and its value. `select_rows` takes two bounds.
    pub read_row: &'static str,
    pub select_rows: &'static str,
    pub insert_row: &'static str,
    pub write_row: &'static str,
    pub delete_row: &'static str,
}

pub(super) trait Sql {
    const DIALECT: Dialect;

    async fn start_transaction(&mut self, only_reads: bool) -> Result<()>;
    /// The first column of each row.
    async fn query(&mut self, statement: &str, parameters: &[&str]) -> Result<Vec<String>>;
    /// The error is [`Aborted`] only if the server says that it has rolled back.
    async fn commit(&mut self) -> Result<()>;

    /// Runs statements as one transaction, and gives the rows of the last.
    async fn run(&mut self, statements: &[(&str, &[&str])]) -> Result<Vec<String>> {
        self.start_transaction(false).await.context(Aborted)?;
        let mut rows = Vec::new();
        for (statement, parameters) in statements {
            rows = self.query(statement, parameters).await.context(Aborted)?;
        }
        self.commit().await?;
        Ok(rows)
    }
}

/// Such as `READ COMMITTED`, from the flag's `read-committed`.
pub(super) fn level(isolation: &str) -> String {
    isolation.replace('-', " ").to_uppercase()
}

struct Open<'a, S>(&'a mut S);

impl<S: Sql> Transaction for Open<'_, S> {
    async fn read(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.0.query(S::DIALECT.read, &[key]).await?.pop())
    }

    async fn write(&mut self, key: &str, text: &str) -> Result<()> {
        self.0.query(S::DIALECT.write, &[key, text]).await.map(drop)
    }

    async fn append(&mut self, key: &str, suffix: &str) -> Result<()> {
        self.0.query(S::DIALECT.append, &[key, suffix]).await.map(drop)
    }

    async fn commit(self) -> Result<()> {
        self.0.commit().await
    }

    async fn on_rows(&mut self, step: RowStep<'_>) -> Result<Vec<(String, String)>> {
        let Dialect { read_row, select_rows, insert_row, write_row, delete_row, .. } = S::DIALECT;
        let rows = match step {
            RowStep::Read(key) => self.0.query(read_row, &[key]).await?,
            RowStep::Select(least, most) => self.0.query(select_rows, &[&least.to_string(), &most.to_string()]).await?,
            RowStep::Insert(key, value) => self.0.query(insert_row, &[key, &value.to_string()]).await?,
            RowStep::Write(key, value) => self.0.query(write_row, &[key, &value.to_string()]).await?,
            RowStep::Delete(key) => self.0.query(delete_row, &[key]).await?,
        };
        let split = |row: &String| row.rsplit_once(' ').map(|(key, value)| (key.into(), value.into()));
        rows.iter().map(|row| split(row).context("a row has no value")).collect()
    }
}

impl<S: Sql> Database for S {
    async fn begin(&mut self, only_reads: bool) -> Result<impl Transaction> {
        self.start_transaction(only_reads).await?;
        Ok(Open(self))
    }

    async fn add(&mut self, set: &str, element: &str) -> Result<()> {
        self.run(&[(S::DIALECT.add, &[set, element])]).await.map(drop)
    }

    async fn elements(&mut self, set: &str) -> Result<Vec<String>> {
        self.run(&[(S::DIALECT.elements, &[set])]).await
    }

    async fn dequeue(&mut self, queue: &str) -> Result<Option<String>> {
        Ok(self.run(&[(S::DIALECT.dequeue, &[queue])]).await?.pop())
    }

    async fn drain(&mut self, queue: &str) -> Result<Vec<String>> {
        self.run(&[(S::DIALECT.drain, &[queue])]).await
    }

    async fn increment(&mut self, key: &str, amount: i64) -> Result<i64> {
        let mut rows =
            self.run(&[(S::DIALECT.increment, &[key, &amount.to_string()]), (S::DIALECT.read, &[key])]).await?;
        Ok(rows.pop().context("the counter is missing")?.parse()?)
    }
}
