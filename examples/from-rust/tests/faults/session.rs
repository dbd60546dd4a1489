//! A client of the dispenser.

use shardquake::nemesis::Host;
use shardquake::{Answer, Request, Result, Session, async_trait};
use std::net::SocketAddrV4;
use tokio::io::AsyncReadExt;

#[derive(Clone)]
pub struct Desk {
    pub from: Host,
    pub to: SocketAddrV4,
}

impl Desk {
    pub async fn take(&self) -> Result<u64> {
        let mut stream = self.from.connect(self.to).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await?;
        Ok(answer.trim().parse()?)
    }
}

#[async_trait(?Send)]
impl Session for Desk {
    async fn call(&mut self, _: &Request) -> Answer {
        self.take().await.map_or_else(Answer::info, Answer::ok)
    }
}
