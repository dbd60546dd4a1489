//! Transfers between accounts, and reads of them all.

use super::shapes::written;
use super::standard::Standard;
use crate::api::{Client, Generator};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use checker::Builtin;
use checker::events::Request;
use serde_json::{Value, json};

/// Jepsen's defaults.
const ACCOUNTS: u64 = 8;
const TOTAL: u64 = 100;
const LARGEST_TRANSFER: u64 = 5;
const KEY: &str = "bank";

pub(super) const BANK: Standard = Standard {
    name: "bank",
    model: Builtin::Bank,
    functions: &["transfer", "read"],
    optional: &[],
    generator: |_| Ok(Box::new(Requests { accounts: Vec::new() })),
};

struct Requests {
    /// Those of the first read that had any.
    accounts: Vec<Value>,
}

fn read() -> Request {
    Request::new("read", ()).on(KEY)
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        let count = self.accounts.len() as u64;
        ensure!(count >= 2, "no read showed two accounts or more, so `open` did not work");
        if client.chance(0.5) || client.is_reader {
            return Ok(read());
        }
        let from = client.draw(0..count);
        let to = (from + client.draw(1..count)) % count;
        let [from, to] = [from, to].map(|account| &self.accounts[account as usize]);
        Ok(Request::new("transfer", json!({"from": from, "to": to, "amount": client.draw(1..LARGEST_TRANSFER + 1)}))
            .on(KEY))
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        Ok(vec![read()])
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        if request.f != "read" {
            return written(request, &result);
        }
        let none = serde_json::Map::new();
        let balances = if result.is_null() { Some(&none) } else { result.as_object() };
        let balances =
            balances.filter(|balances| balances.values().all(|balance| balance.is_i64() || balance.is_null()));
        let balances = balances.ok_or("the value of a read must be an object with each account's integer balance")?;
        if self.accounts.is_empty() {
            let account = |name: &String| name.parse::<u64>().map_or_else(|_| json!(name), Value::from);
            self.accounts = balances.keys().map(account).collect();
        }
        Ok(balances.clone().into())
    }

    /// A system that has accounts of its own keeps them.
    fn preparation(&self, last: Option<&Value>) -> Option<Request> {
        let has_read_none = last.and_then(Value::as_object).is_some_and(|balances| balances.is_empty());
        let balance = |account: u64| (account.to_string(), if account == 0 { TOTAL } else { 0 });
        let open = || Request::new("open", (0..ACCOUNTS).map(balance).collect::<Value>()).on(KEY);
        self.accounts.is_empty().then(|| if has_read_none { open() } else { read() })
    }
}
