//! The store as the runner sees it.

use super::running::{RunningStore, client_host};
use super::session::StoreSession;
use crate::api::Endpoint;
use crate::targets::address::Address;
use crate::{Cluster, Seat, Session};
use anyhow::Result;
use async_trait::async_trait;
use nemesis::{Equipment, Host, Machine};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// A reader that waited long on a group that is down would miss what the others are doing.
const READER_TIMEOUT: Duration = Duration::from_millis(300);

#[async_trait(?Send)]
impl Cluster for RunningStore {
    fn open(&self, seat: &Seat) -> Box<dyn Session> {
        let shards = self.shape.shards as usize;
        if seat.is_reader {
            let reader = self.readers.fork().with_timeout(READER_TIMEOUT).pinned(seat.number);
            return Box::new(StoreSession::plain(reader, shards));
        }
        let host = seat.number % self.clients.len();
        self.hosts_in_use.borrow_mut().insert(host);
        Box::new(StoreSession::new(self.clients[host].fork(), shards, &self.site, seat))
    }

    fn group_name(&self, group: u32) -> Option<String> {
        match group {
            0 => Some("the controller".into()),
            nemesis::Node::GUESTS => Some("the guests".into()),
            _ => None,
        }
    }

    fn client_hosts(&self) -> Vec<String> {
        self.hosts_in_use.borrow().iter().copied().map(client_host).collect()
    }

    fn read_nodes(&self) -> Vec<String> {
        Vec::new()
    }

    async fn rotate_leaders(&self) -> bool {
        self.hand_over_everywhere().await
    }

    async fn watch(&self) {
        tokio::join!(self.keep_polling(), self.demand_progress());
    }

    fn last_look(&self) {
        let mut audit = self.audit.borrow_mut();
        // A step is judged one look after it is read.
        audit.look(&self.site);
        audit.look(&self.site);
        audit.note_marks(&self.site);
    }

    async fn settle(&self, deadline: Instant) -> Result<(), String> {
        self.until_everything_serves(deadline).await
    }

    fn endpoint(&self) -> Option<Endpoint> {
        Address::Store { folder: self.site.data.clone(), shards: self.shape.shards as usize }.endpoint()
    }

    fn start_guest(&self, name: &str, args: Vec<OsString>) -> Result<SocketAddr> {
        let machine = Machine::local(name, self.site.data.join(name), &Host::default());
        machine.provision(Equipment::default())?;
        let address = self.network.add_machine(&machine)?;
        self.guests.borrow_mut().push(name.into());
        self.spawn(&machine, args).map(|()| address)
    }
}
