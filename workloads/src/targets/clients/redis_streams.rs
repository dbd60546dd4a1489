//! A Redis stream for each log. A transaction's sends are one `MULTI`.

use super::args::Args;
use super::connection::Connection;
use super::consumer::{Consumer, Logs};
use super::redis::{Redis, open};
use anyhow::{Context, Result};
use checker::events::{Outcome, Request};
use redis::{cmd, pipe};

/// An entry's id is a time in milliseconds and a count within that, and its offset is the two as one number. The
/// workload retires a key long before it has this many entries.
const IDS_PER_MILLISECOND: i64 = 1000;

pub struct RedisStreams {
    server: redis::Connection,
    consumer: Consumer,
}

impl Connection for RedisStreams {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        Redis::is(leader, args).await
    }

    async fn connect(args: &Args) -> Result<RedisStreams> {
        Ok(RedisStreams { server: open(args.address, args.timeout)?, consumer: Consumer::default() })
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        self.consumer.perform(&mut self.server, request).await
    }
}

fn offset(id: &str) -> Result<i64> {
    let parse = || {
        let (time, count) = id.split_once('-')?;
        let count = count.parse().ok().filter(|count| (0..IDS_PER_MILLISECOND).contains(count))?;
        time.parse::<i64>().ok()?.checked_mul(IDS_PER_MILLISECOND)?.checked_add(count)
    };
    parse().with_context(|| format!("the id {id:?} cannot be made an offset"))
}

impl Logs for redis::Connection {
    async fn send(&mut self, messages: &[(u64, u64)]) -> Result<Vec<i64>> {
        let mut block = pipe();
        if messages.len() > 1 {
            block.atomic();
        }
        for (key, value) in messages {
            block.cmd("XADD").arg(format!("log/{key}")).arg("*").arg("value").arg(value);
        }
        block.query::<Vec<String>>(self)?.iter().map(|id| offset(id)).collect()
    }

    async fn read(&mut self, key: u64, from: i64, most: usize) -> Result<Vec<(i64, String)>> {
        let start = format!("{}-{}", from / IDS_PER_MILLISECOND, from % IDS_PER_MILLISECOND);
        let entries: Vec<(String, Vec<String>)> =
            cmd("XRANGE").arg(format!("log/{key}")).arg(start).arg("+").arg("COUNT").arg(most).query(self)?;
        entries.into_iter().map(|(id, mut fields)| Ok((offset(&id)?, fields.pop().unwrap_or_default()))).collect()
    }
}
