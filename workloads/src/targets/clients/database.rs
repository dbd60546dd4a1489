//! Requests as calls on a system that has transactions and collections.

use super::connection::Aborted;
use crate::targets::text::as_text;
use anyhow::{Context, Result, bail, ensure};
use checker::events::{Outcome, Request};
use serde_json::{Value, json};

/// Stands before each element of a list, which tells it from a register.
const SEPARATOR: char = ',';
/// The keys of the `predicate` workload begin with this. Their rows are kept apart, with an index on the values.
const ROW: &str = "row/";

/// A step on the rows that have an index.
pub(super) enum RowStep<'a> {
    Read(&'a str),
    /// It finds the rows whose values lie between these two, which are included.
    Select(i64, i64),
    Insert(&'a str, i64),
    Write(&'a str, i64),
    /// It finds the row that it deletes.
    Delete(&'a str),
}

/// Nothing takes effect before its commit.
pub(super) trait Transaction {
    async fn read(&mut self, key: &str) -> Result<Option<String>>;
    async fn write(&mut self, key: &str, text: &str) -> Result<()>;
    async fn append(&mut self, key: &str, suffix: &str) -> Result<()>;
    async fn commit(self) -> Result<()>;

    /// Gives the key and the value of each row that the step finds.
    async fn on_rows(&mut self, _step: RowStep<'_>) -> Result<Vec<(String, String)>> {
        bail!("this client cannot read by a predicate")
    }
}

pub(super) trait Database {
    async fn begin(&mut self, only_reads: bool) -> Result<impl Transaction>;
    async fn add(&mut self, set: &str, element: &str) -> Result<()>;
    async fn elements(&mut self, set: &str) -> Result<Vec<String>>;
    async fn dequeue(&mut self, queue: &str) -> Result<Option<String>>;
    async fn drain(&mut self, queue: &str) -> Result<Vec<String>>;
    /// Gives the sum.
    async fn increment(&mut self, key: &str, amount: i64) -> Result<i64>;

    async fn enqueue(&mut self, queue: &str, element: &str) -> Result<()> {
        self.add(queue, element).await
    }

    async fn generate(&mut self, key: &str) -> Result<i64> {
        self.increment(key, 1).await
    }
}

/// Garbage is kept, so that the checker sees it too.
fn number(text: &str) -> Value {
    text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
}

fn numbers(texts: Vec<String>) -> Value {
    texts.iter().map(|text| number(text)).collect()
}

/// `None` if the request is not of these kinds.
pub(super) async fn perform(database: &mut impl Database, request: &Request) -> Result<Option<Outcome>> {
    let key = request.key.as_deref().unwrap_or_default();
    let kind = key.split('/').next().unwrap_or_default();
    let value = &request.value;
    let done = |()| value.clone();
    Ok(Some(Outcome::Ok(match (&*request.f, kind) {
        ("txn", _) | ("read", "counter") | (_, "bank") => transact(database, request).await?,
        ("add", "counter") => {
            database.increment(key, value.as_i64().context("the amount is no integer")?).await?;
            value.clone()
        }
        ("generate", _) => database.generate(key).await?.into(),
        ("add", _) => database.add(key, &as_text(value)).await.map(done)?,
        ("read", "set") => numbers(database.elements(key).await?),
        ("enqueue", _) => database.enqueue(key, &as_text(value)).await.map(done)?,
        ("dequeue", _) => json!(database.dequeue(key).await?.as_deref().map(number)),
        ("drain", _) => numbers(database.drain(key).await?),
        _ => return Ok(None),
    })))
}

async fn transact(database: &mut impl Database, request: &Request) -> Result<Value> {
    let steps = request.value.as_array().map_or(&[][..], Vec::as_slice);
    let is_read = |step: &Value| step[0] == "r" || step[0] == "rp";
    let only_reads = request.f == "read" || (request.f == "txn" && steps.iter().all(is_read));
    let mut txn = database.begin(only_reads).await.context(Aborted)?;
    let key = request.key.as_deref().unwrap_or_default();
    let result = match &*request.f {
        "txn" => take_steps(&mut txn, steps).await,
        "read" if key.starts_with("counter") => txn.read(key).await.map(|sum| json!(sum.as_deref().map(number))),
        "read" => read_accounts(&mut txn, key).await,
        "open" => open_accounts(&mut txn, key, &request.value).await.map(|()| Value::Null),
        "transfer" => transfer(&mut txn, key, &request.value).await.map(|()| Value::Null),
        f => Err(anyhow::anyhow!("this client has no operation {f:?}")),
    };
    let result = result.context(Aborted)?;
    txn.commit().await?;
    Ok(result)
}

async fn take_steps(txn: &mut impl Transaction, steps: &[Value]) -> Result<Value> {
    let decode = |text: String| match text.strip_prefix(SEPARATOR) {
        Some(list) => list.split(SEPARATOR).map(number).collect(),
        None => number(&text),
    };
    let mut taken = steps.to_vec();
    for step in &mut taken {
        let [f, key, value] =
            step.as_array_mut().and_then(|parts| parts.as_mut_array()).context("a step has three parts")?;
        if f == "rp" {
            *value = select(txn, key).await?;
            continue;
        }
        let key = as_text(key);
        match f.as_str() {
            Some(f) if key.starts_with(ROW) => take_row_step(txn, f, &key, value).await?,
            Some("r") => *value = json!(txn.read(&key).await?.map(decode)),
            Some("w") => txn.write(&key, &as_text(value)).await?,
            Some("append") => txn.append(&key, &format!("{SEPARATOR}{}", as_text(value))).await?,
            _ => bail!("this client has no step {f}"),
        }
    }
    Ok(taken.into())
}

async fn select(txn: &mut impl Transaction, predicate: &Value) -> Result<Value> {
    let bounds = predicate[1].as_i64().zip(predicate[2].as_i64()).filter(|_| predicate[0] == "between");
    let (least, most) = bounds.with_context(|| format!("this client has no predicate {predicate}"))?;
    let rows = txn.on_rows(RowStep::Select(least, most)).await?;
    Ok(rows.iter().map(|(key, text)| json!([key, number(text)])).collect())
}

async fn take_row_step(txn: &mut impl Transaction, f: &str, key: &str, value: &mut Value) -> Result<()> {
    match (f, value.as_i64()) {
        ("r", _) => *value = json!(txn.on_rows(RowStep::Read(key)).await?.pop().map(|(_, text)| number(&text))),
        ("insert", Some(value)) => drop(txn.on_rows(RowStep::Insert(key, value)).await?),
        ("w", Some(value)) => drop(txn.on_rows(RowStep::Write(key, value)).await?),
        // A delete that finds nothing has written nothing, so to record it as a write would blame the database.
        ("delete", _) => ensure!(!txn.on_rows(RowStep::Delete(key)).await?.is_empty(), "the row to delete is missing"),
        _ => bail!("this client has no step {f:?} with the value {value}"),
    }
    Ok(())
}

/// The bank's own key lists its accounts, and each has a key below that.
async fn open_accounts(txn: &mut impl Transaction, bank: &str, balances: &Value) -> Result<()> {
    let balances = balances.as_object().context("the balances are no object")?;
    if txn.read(bank).await?.is_some() {
        return Ok(());
    }
    for (account, balance) in balances {
        txn.append(bank, &format!("{SEPARATOR}{account}")).await?;
        txn.write(&format!("{bank}/{account}"), &as_text(balance)).await?;
    }
    Ok(())
}

async fn balance(txn: &mut impl Transaction, key: &str) -> Result<Option<i64>> {
    Ok(txn.read(key).await?.and_then(|text| text.parse().ok()))
}

async fn read_accounts(txn: &mut impl Transaction, bank: &str) -> Result<Value> {
    let mut balances = serde_json::Map::new();
    for account in txn.read(bank).await?.unwrap_or_default().split(SEPARATOR).skip(1) {
        balances.insert(account.into(), balance(txn, &format!("{bank}/{account}")).await?.into());
    }
    Ok(balances.into())
}

async fn transfer(txn: &mut impl Transaction, bank: &str, order: &Value) -> Result<()> {
    let amount = order["amount"].as_i64().context("the amount is no integer")?;
    let [from, to] = ["from", "to"].map(|side| format!("{bank}/{}", as_text(&order[side])));
    let left = balance(txn, &from).await?.context("the account is missing")? - amount;
    ensure!(left >= 0, "the account has too little");
    let reached = balance(txn, &to).await?.context("the account is missing")? + amount;
    txn.write(&from, &left.to_string()).await?;
    txn.write(&to, &reached.to_string()).await
}
