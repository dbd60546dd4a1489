//! MariaDB, with InnoDB tables.

use super::args::Args;
use super::connection::{Aborted, Connection};
use super::database;
use super::sql::{Dialect, Sql, level};
use anyhow::{Context, Result};
use checker::events::{Outcome, Request};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, OptsBuilder};

const DEADLOCK: u16 = 1213;
const CHANGED_SINCE_READ: u16 = 1020;

pub struct MariaDb(Conn);

impl Connection for MariaDb {
    async fn is(_leader: bool, args: &Args) -> Result<bool> {
        let mut database = MariaDb::connect(args).await?;
        database.query(Self::DIALECT.elements, &["ready"]).await?;
        Ok(database.0.disconnect().await.map(|()| true)?)
    }

    async fn connect(args: &Args) -> Result<MariaDb> {
        let options = OptsBuilder::default()
            .ip_or_hostname(args.address.ip().to_string())
            .tcp_port(args.address.port())
            .prefer_socket(false)
            .user(Some("shardquake"))
            .db_name(Some("shardquake"))
            .init(vec![format!("SET SESSION TRANSACTION ISOLATION LEVEL {}", level(&args.isolation))]);
        Ok(MariaDb(Conn::new(options).await?))
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        database::perform(self, request).await?.with_context(|| format!("this client has no operation {:?}", request.f))
    }

    /// A lock's timeout undoes only the statement, and the next transaction's start would commit the rest.
    async fn roll_back(&mut self) -> Result<()> {
        Ok(self.0.query_drop("ROLLBACK").await?)
    }
}

impl Sql for MariaDb {
    const DIALECT: Dialect = Dialect {
        read: "SELECT val FROM cells WHERE name = ?",
        write: "INSERT INTO cells VALUES (?, ?) ON DUPLICATE KEY UPDATE val = VALUES(val)",
        append: "INSERT INTO cells VALUES (?, ?) ON DUPLICATE KEY UPDATE val = CONCAT(val, VALUES(val))",
        increment: "INSERT INTO cells VALUES (?, ?) \
                    ON DUPLICATE KEY UPDATE val = CAST(val AS SIGNED) + CAST(VALUES(val) AS SIGNED)",
        add: "INSERT INTO members VALUES (?, ?)",
        elements: "SELECT CAST(element AS CHAR) FROM members WHERE name = ?",
        dequeue: "DELETE FROM members WHERE name = ? ORDER BY element LIMIT 1 RETURNING CAST(element AS CHAR)",
        drain: "DELETE FROM members WHERE name = ? RETURNING CAST(element AS CHAR)",
        read_row: "SELECT CONCAT(name, ' ', val) FROM indexed WHERE name = ?",
        select_rows: "SELECT CONCAT(name, ' ', val) FROM indexed FORCE INDEX (by_val) \
                      WHERE val BETWEEN CAST(? AS SIGNED) AND CAST(? AS SIGNED)",
        insert_row: "INSERT INTO indexed VALUES (?, ?)",
        write_row: "INSERT INTO indexed VALUES (?, ?) ON DUPLICATE KEY UPDATE val = VALUES(val)",
        delete_row: "DELETE FROM indexed WHERE name = ? RETURNING CONCAT(name, ' ', val)",
    };

    async fn start_transaction(&mut self, _only_reads: bool) -> Result<()> {
        Ok(self.0.query_drop("START TRANSACTION").await?)
    }

    async fn query(&mut self, statement: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let rows: Vec<Vec<u8>> = self.0.exec(statement, parameters.to_vec()).await?;
        Ok(rows.iter().map(|text| String::from_utf8_lossy(text).into()).collect())
    }

    async fn commit(&mut self) -> Result<()> {
        match self.0.query_drop("COMMIT").await {
            Err(Error::Server(error)) if [DEADLOCK, CHANGED_SINCE_READ].contains(&error.code) => {
                Err(error).context(Aborted)
            }
            outcome => Ok(outcome?),
        }
    }
}
