//! PostgreSQL. Everything goes to the primary, or with local reads what only reads goes to the client's own node.

use super::args::Args;
use super::connection::{Aborted, Connection};
use super::database;
use super::sql::{Dialect, Sql, level};
use anyhow::{Context, Result};
use checker::events::{Outcome, Request};
use std::collections::HashMap;
use std::net::SocketAddr;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls};

pub struct Postgres {
    primary: SocketAddr,
    for_reads: SocketAddr,
    level: String,
    /// Each is opened when it is first needed, so that a standby serves while the primary is out of reach.
    sessions: HashMap<SocketAddr, Client>,
    current: SocketAddr,
}

async fn open(address: SocketAddr) -> Result<Client> {
    let (client, connection) =
        Config::new().hostaddr(address.ip()).port(address.port()).user("postgres").connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

impl Postgres {
    fn session(&self) -> Result<&Client> {
        self.sessions.get(&self.current).context("there is no connection")
    }
}

impl Connection for Postgres {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        let question = match leader {
            true => "SELECT NOT pg_is_in_recovery()",
            false => {
                "SELECT NOT pg_is_in_recovery() OR EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')"
            }
        };
        Ok(open(args.address).await?.query_one(question, &[]).await?.try_get(0)?)
    }

    async fn connect(args: &Args) -> Result<Postgres> {
        let primary = args.primary.unwrap_or(args.address);
        let for_reads = if args.local_reads { args.address } else { primary };
        Ok(Postgres { primary, for_reads, level: level(&args.isolation), sessions: HashMap::new(), current: primary })
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        database::perform(self, request).await?.with_context(|| format!("this client has no operation {:?}", request.f))
    }

    async fn roll_back(&mut self) -> Result<()> {
        Ok(self.session()?.batch_execute("ROLLBACK").await?)
    }

    fn server(&self) -> Option<SocketAddr> {
        Some(self.current)
    }
}

impl Sql for Postgres {
    const DIALECT: Dialect = Dialect {
        read: "SELECT val FROM cells WHERE name = $1",
        write: "INSERT INTO cells VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET val = $2",
        append: "INSERT INTO cells VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET val = cells.val || $2",
        increment: "INSERT INTO cells VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET val = cells.val::bigint + $2::bigint",
        add: "INSERT INTO members VALUES ($1, $2::bigint)",
        elements: "SELECT element::text FROM members WHERE name = $1",
        dequeue: "DELETE FROM members WHERE name = $1 AND element = \
                  (SELECT element FROM members WHERE name = $1 ORDER BY element LIMIT 1 FOR UPDATE SKIP LOCKED) \
                  RETURNING element::text",
        drain: "DELETE FROM members WHERE name = $1 RETURNING element::text",
        read_row: "SELECT name || ' ' || val FROM indexed WHERE name = $1",
        select_rows: "SELECT name || ' ' || val FROM through_index($1::bigint, $2::bigint)",
        insert_row: "INSERT INTO indexed VALUES ($1, $2::bigint)",
        write_row: "INSERT INTO indexed VALUES ($1, $2::bigint) ON CONFLICT (name) DO UPDATE SET val = $2::bigint",
        delete_row: "DELETE FROM indexed WHERE name = $1 RETURNING name || ' ' || val",
    };

    async fn start_transaction(&mut self, only_reads: bool) -> Result<()> {
        self.current = if only_reads { self.for_reads } else { self.primary };
        if !self.sessions.contains_key(&self.current) {
            self.sessions.insert(self.current, open(self.current).await?);
        }
        // A standby refuses to be serializable.
        let is_capped = self.current != self.primary && self.level == "SERIALIZABLE";
        let level = if is_capped { "REPEATABLE READ" } else { &self.level };
        Ok(self.session()?.batch_execute(&format!("BEGIN ISOLATION LEVEL {level}")).await?)
    }

    async fn query(&mut self, statement: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let typed: Vec<_> = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let rows = self.session()?.query_typed(statement, &typed).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    /// It is never sent after an error, when it would succeed although it rolls back.
    async fn commit(&mut self) -> Result<()> {
        let aborts = [SqlState::T_R_SERIALIZATION_FAILURE, SqlState::T_R_DEADLOCK_DETECTED];
        match self.session()?.batch_execute("COMMIT").await {
            Err(error) if error.code().is_some_and(|code| aborts.contains(code)) => Err(error).context(Aborted),
            outcome => Ok(outcome?),
        }
    }
}
