//! What a run asks of a target file's nodes: sessions, their leaders, and whether they have recovered.

use super::ask::or_down;
use super::client::{ClientCommand, ClientProcess};
use super::command::program_on;
use super::running::{CLIENT_HOSTS, NodeCommand, Running, client_host, final_host, runs_in_process};
use super::spec::{Client, Peer};
use crate::api::Endpoint;
use crate::targets::address::Address;
use crate::{Cluster, Seat, Session};
use anyhow::Result;
use async_trait::async_trait;
use checker::events::{DoubtKind, Notice, Observation};
use nemesis::{Host, Namespaces, Program};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tokio::time::sleep;

const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

impl Running {
    fn nodes_in_service(&self) -> Vec<&Peer> {
        self.peers.iter().filter(|node| !self.left_out.borrow().contains(&node.name)).collect()
    }

    /// A node whose files were damaged may refuse to serve. One that has not stopped itself gets until the deadline.
    fn may_leave_out(&self, node: &Peer, is_late: bool) -> bool {
        self.site.processes.exits_since_damage(&node.name).is_some_and(|exits| is_late || exits > 0)
    }

    /// The node that a session for `wanted` talks to, and its client.
    fn server(&self, wanted: &str) -> (&Peer, &Client) {
        let find = |name: &str| self.spec.with_client(&self.peers).find(|(node, _)| node.name == name);
        let (node, client) =
            find(wanted).or(self.spec.with_client(&self.peers).next()).expect("the file was checked for a client");
        // Speed is measured at the leader, where the store's own client goes too.
        let leaders = self.leaders.borrow();
        let leader = leaders.get(&node.group).filter(|_| !self.site.has_faults());
        leader.and_then(|leader| find(leader)).unwrap_or((node, client))
    }

    fn host_of(&self, seat: &Seat) -> &Host {
        if seat.is_reader {
            return &self.outside;
        }
        let host = seat.number / self.spec.with_client(&self.peers).count() % CLIENT_HOSTS;
        self.hosts_in_use.borrow_mut().insert(host);
        &self.client_hosts[host]
    }
}

#[async_trait(?Send)]
impl Cluster for Running {
    fn open(&self, seat: &Seat) -> Box<dyn Session> {
        let (node, client) = self.server(&seat.node);
        #[cfg(feature = "etcd")]
        if let Some(session) = self.in_process.get(&node.name) {
            return Box::new(session.clone());
        }
        let own_host = self.final_hosts.get(node.number - 1).filter(|_| seat.is_final);
        Box::new(ClientProcess::new(ClientCommand {
            words: or_down(self.templates(node).client_command(client), node).map_err(|error| error.to_string()),
            host: self.with_files_of(node, own_host.unwrap_or_else(|| self.host_of(seat))),
            tap: own_host.map(|_| (self.site.links.clone(), final_host(node))),
            node: node.name.clone(),
            peers: self.peers.clone(),
            log: self.client_log(node),
            timeout: client.timeout.unwrap_or(CLIENT_TIMEOUT),
            reconnects: client.reconnects || client.http.is_some(),
        }))
    }

    fn program_on(&self, node: &str, words: &[String]) -> Program {
        let Some(place) = self.peers.iter().position(|peer| peer.name == node) else { return Program::new(words) };
        let mut program = program_on(&self.machines[place], words);
        let NodeCommand { env, .. } = &*self.next_commands[place].borrow();
        program.env.extend(env.iter().map(|(name, value)| (name.into(), Some(value.into()))));
        program
    }

    fn endpoint(&self) -> Option<Endpoint> {
        let front = self.spec.front(&self.peers);
        let (node, client) = self.server(self.leaders.borrow().get(&front.group).unwrap_or(&front.name));
        let words = self.templates(node).client_command(client).ok()?;
        let address = Address::Etcd { args: words[1..].into(), node: node.name.clone() };
        if runs_in_process(&words) { address.endpoint() } else { Some(Endpoint::Needless) }
    }

    async fn setup(&self) -> Option<reports::Setup> {
        Some(self.describe().await)
    }

    fn client_hosts(&self) -> Vec<String> {
        // With real hosts the clients are on this machine, which no fault touches.
        self.hosts_in_use
            .borrow()
            .iter()
            .filter(|_| self.machines[0].remote().is_none())
            .copied()
            .map(client_host)
            .collect()
    }

    fn group_name(&self, group: u32) -> Option<String> {
        self.roles().find(|&(own, _)| own == group && self.spec.roles.len() > 1).map(|(_, role)| role.name.clone())
    }

    fn client_nodes(&self) -> Vec<String> {
        self.spec.with_client(&self.peers).map(|(node, _)| node.name.clone()).collect()
    }

    fn read_nodes(&self) -> Vec<String> {
        self.client_nodes().into_iter().filter(|node| !self.left_out.borrow().contains(node)).collect()
    }

    fn last_look(&self) {
        for name in self.left_out.borrow().iter() {
            let explanation = format!("{name} did not serve after its files were damaged, and was left out");
            self.site.note(Notice::Remark { explanation });
        }
    }

    async fn watch(&self) {
        let mut claimed = Vec::new();
        let mut noted = BTreeMap::new();
        loop {
            let claimants = self.claimants().await;
            for (&group, claims) in &claimants {
                // A leader that has been cut off may go on claiming, so the newest claim wins.
                let newest = claims
                    .iter()
                    .find(|node| !claimed.contains(*node))
                    .or(claims.first().filter(|_| claims.len() == 1));
                if let Some(node) = newest.filter(|node| Some(*node) != noted.get(&group)) {
                    let was = noted.insert(group, node.clone());
                    self.site.note(Observation::Leader { group, node: node.clone(), term: None, was });
                    self.leaders.borrow_mut().insert(group, node.clone());
                }
            }
            claimed = claimants.into_values().flatten().collect();
            if let Some(packets @ 1..) = self.network.as_ref().map(Namespaces::overflows) {
                self.site.note(Observation::Overflow { packets: packets.into() });
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn settle(&self, deadline: Instant) -> Result<(), String> {
        loop {
            let straggler = self.straggler(&self.nodes_in_service()).await;
            let problem = match (straggler, self.claimants().await.into_values().find(|claims| claims.len() > 1)) {
                (Some((node, _)), _) if self.may_leave_out(node, Instant::now() > deadline) => {
                    self.left_out.borrow_mut().insert(node.name.clone());
                    let serving = self.nodes_in_service().into_iter().filter(|other| other.group == node.group).count();
                    if serving * 2 <= self.nodes_of(node.group).count() {
                        self.site
                            .doubt(DoubtKind::Healing, "too many nodes refuse to serve since their files were damaged");
                    }
                    continue;
                }
                (Some((node, reason)), _) => format!("{} was not ready ({reason:#})", node.name),
                // Until a deposed leader has stood down, what it loses does not show.
                (None, Some(claims)) => format!("{} each claimed to lead", claims.join(" and ")),
                _ => return Ok(()),
            };
            if Instant::now() > deadline {
                return Err(problem);
            }
            sleep(Duration::from_millis(300)).await;
        }
    }
}
