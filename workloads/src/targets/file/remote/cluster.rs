//! The nodes on their hosts, as the runner and the nemesis see them.

use super::link::Link;
use super::protocol::{Answer, Healing, Order, Task};
use super::setup::{self, Setup};
use crate::api::{HostName, Hosts};
use crate::targets::file::machine::node_command;
use crate::targets::file::running::{FAULT_TIMEOUT, NodeHosts, Running};
use crate::targets::file::spec::{Line, OwnFault, Peer, Spec};
use crate::targets::file::templates::{Paths, Templates};
use crate::{Cluster, Seat, Session, Site};
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use nemesis::{Ability, Body, Disks, Down, Filesystem, Loss, Node, System};
use reports::DoubtKind;
use reports::events::Notice;
use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// The built-in faults that do not reach real hosts.
pub const LACKS: [&str; 4] = ["packet", "disk", "corrupt", "clock"];
const SHUTDOWN: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(10);

/// A node's process, as the run's table of processes holds it.
struct FarProcess {
    link: Rc<Link>,
    words: Vec<String>,
    id: Option<u32>,
}

impl Body for FarProcess {
    /// A node whose host is lost is down, which is no crash of its own.
    fn start(&mut self, _: &Path) -> Result<()> {
        match self.link.ask_and_wait(Task::Start(self.words.clone())) {
            Ok(Answer::Started(id)) => self.id = Some(id),
            Err(error) if !self.link.is_lost() => return Err(error),
            _ => {}
        }
        Ok(())
    }

    fn id(&self) -> Option<u32> {
        self.id.map(|first| self.link.heard().daemon.unwrap_or(first))
    }

    fn pause(&self) {
        self.link.tell(Order::Pause);
    }

    fn resume(&self) {
        self.link.tell(Order::Resume);
    }

    fn cut_power(&self) {
        self.link.tell(Order::Silence);
    }

    /// If that fails, the agent says so later.
    fn end(&mut self) -> Result<()> {
        self.id = None;
        self.link.tell(Order::Kill);
        Ok(())
    }

    fn exit(&mut self, _: &Path) -> Option<Down> {
        let exit = self.link.heard().downs.pop()?;
        // A host that shuts down ends the node just before the agent.
        (!self.link.is_lost_within(SHUTDOWN)).then_some(exit)
    }
}

struct FarHost {
    link: Rc<Link>,
    paths: Paths,
    /// The nodes that it has been told to drop.
    cut: RefCell<Vec<Ipv4Addr>>,
    is_mourned: Cell<bool>,
}

struct FarHosts {
    spec: Arc<Spec>,
    peers: Vec<Peer>,
    /// One for each of those.
    hosts: Rc<[FarHost]>,
}

#[async_trait(?Send)]
impl NodeHosts for FarHosts {
    async fn run(&self, line: &Line, node: &Peer, pid: Option<u32>, patience: Duration) -> Result<()> {
        let host = &self.hosts[node.number - 1];
        let words = Templates::new(&self.spec, &self.peers).of_node(node, pid).with_paths(&host.paths).words(line)?;
        host.link.ask(Task::Run(words, patience)).await.map(drop)
    }
}

pub struct OnHosts {
    running: Running,
    /// One for each of its peers.
    hosts: Rc<[FarHost]>,
}

impl OnHosts {
    pub async fn start(spec: Arc<Spec>, filesystem: Filesystem, hosts: &Hosts, site: &Site) -> Result<OnHosts> {
        let names = hosts.each()?;
        let mut peers = spec.peers(&site.data, false);
        let open = |(host, node): (&HostName, &Peer)| {
            Link::open(hosts, host.destination, &site.logs.join(format!("{}.log", node.name))).map(Rc::new)
        };
        let links: Vec<Rc<Link>> = names.iter().zip(&peers).map(open).collect::<Result<_>>()?;
        let hellos = try_join_all(links.iter().map(|link| link.hello())).await?;
        let mut far_hosts = Vec::new();
        for (place, link) in links.into_iter().enumerate() {
            let paths = setup::place(&mut peers[place], &names[place], &hellos[place])?;
            let address = peers[place].address;
            ensure!(
                peers[..place].iter().all(|peer| peer.address != address),
                "{} has the address {address}, as another of the hosts does",
                link.host
            );
            far_hosts.push(FarHost { link, paths, cut: RefCell::default(), is_mourned: Cell::new(false) });
        }
        let hosts: Rc<[FarHost]> = far_hosts.into();
        let node_hosts = Rc::new(FarHosts { spec: spec.clone(), peers: peers.clone(), hosts: hosts.clone() });
        let cluster = OnHosts { running: Running::without_nodes(spec, filesystem, peers, node_hosts, site)?, hosts };
        cluster.prepare().await?;
        cluster.refuse_if_occupied().await?;
        cluster.start_nodes()?;
        tokio::select! {
            started = cluster.running.until_started() => started?,
            host = cluster.first_lost() => bail!("the host {host} was lost as the nodes started"),
        }
        if site.needs(Ability::Processes) {
            try_join_all(cluster.hosts.iter().map(|host| host.link.ask(Task::FindServer))).await?;
        }
        // What set-up has written would be on the disk by the time that a real cluster is put to work.
        cluster.hosts.iter().for_each(|host| host.link.tell(Order::MakeDurable));
        Ok(cluster)
    }

    fn templates(&self, place: usize, pid: Option<u32>) -> Templates<'_> {
        let Running { spec, peers, .. } = &self.running;
        Templates::new(spec, peers).of_node(&peers[place], pid).with_paths(&self.hosts[place].paths)
    }

    /// Says what every host lacks, and not only the first.
    async fn prepare(&self) -> Result<()> {
        let Running { spec, peers, site, filesystem, .. } = &self.running;
        let setup = |place: usize| Setup {
            spec,
            node: &peers[place],
            peers,
            link: &self.hosts[place].link,
            paths: &self.hosts[place].paths,
            templates: self.templates(place, Some(1)),
            faults: &site.settings.nemesis,
            firewall: site.needs(Ability::Network),
            power: site.needs(Ability::Disks).then(|| filesystem.to_string().to_lowercase()),
        };
        let outcomes = join_all((0..self.hosts.len()).map(setup).map(Setup::run)).await;
        let problems: Vec<String> =
            outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        ensure!(problems.is_empty(), "no node was started:\n{}", problems.join("\n"));
        Ok(())
    }

    /// The clients would write into somebody else's system.
    async fn refuse_if_occupied(&self) -> Result<()> {
        let Running { spec, peers, .. } = &self.running;
        let is_occupied = async |node: &Peer| {
            let words = Templates::new(spec, peers).of_node(node, None).words(&spec.ready).unwrap_or_default();
            let asks_node = words.iter().any(|word| word.contains(&node.address.to_string()));
            asks_node && self.running.ask_if_ready(node).await.is_ok()
        };
        if let Some(place) = join_all(peers.iter().map(is_occupied)).await.into_iter().position(|is| is) {
            let host = &self.hosts[place].link.host;
            bail!(
                "no node was started: something on {host} answers `ready` at {} already; stop it first",
                peers[place].address
            );
        }
        Ok(())
    }

    fn start_nodes(&self) -> Result<()> {
        let Running { spec, peers, site, .. } = &self.running;
        for (place, node) in peers.iter().enumerate() {
            let link = self.hosts[place].link.clone();
            let explanation = format!("{} ran on {}, at {}", node.name, link.host, node.address);
            site.note(Notice::Remark { explanation });
            let words = node_command(spec, self.templates(place, None))?;
            site.processes.start_elsewhere(&node.name, Box::new(FarProcess { link, words, id: None }))?;
        }
        Ok(())
    }

    async fn first_lost(&self) -> &str {
        loop {
            if let Some(host) = self.hosts.iter().find(|host| host.link.is_lost()) {
                return &host.link.host;
            }
            sleep(10 * TICK).await;
        }
    }

    fn place(&self, node: &str) -> Result<usize> {
        self.running.position(node).context("there is no such node")
    }

    /// Has each host's rules follow the run's links, and takes in what its agent has said.
    fn keep_in_step(&self) {
        let Running { peers, site, .. } = &self.running;
        for (node, host) in peers.iter().zip(&*self.hosts) {
            let is_cut = |from: &&Peer| site.links.effect(&from.name, &node.name).loss >= 1.0;
            let sources: Vec<Ipv4Addr> = peers.iter().filter(is_cut).map(|from| from.address).collect();
            if host.cut.replace(sources.clone()) != sources {
                host.link.tell(Order::Cut(sources));
            }
            if host.link.is_lost() && !host.is_mourned.replace(true) {
                site.doubt(
                    DoubtKind::Harness,
                    format!("the host {} was lost, and {} with it", host.link.host, node.name),
                );
            }
            let mut heard = host.link.heard();
            let dropped = std::mem::take(&mut heard.dropped);
            peers
                .iter()
                .filter(|from| dropped.contains(&from.address))
                .for_each(|from| site.links.count_packet(&from.name, &node.name));
            heard
                .troubles
                .drain(..)
                .for_each(|words| site.doubt(DoubtKind::Harness, format!("on {}, {words}", host.link.host)));
            heard
                .doubts
                .drain(..)
                .for_each(|words| site.doubt(DoubtKind::FaultUntested, format!("{} {words}", node.name)));
            heard
                .remarks
                .drain(..)
                .for_each(|words| site.note(Notice::Remark { explanation: format!("{} {words}", node.name) }));
        }
    }

    fn pid(&self, place: usize) -> Option<u32> {
        self.running.site.processes.id(&self.running.peers[place].name)
    }

    async fn start_fault(&self, name: &str, fault: &OwnFault, place: usize) -> Result<()> {
        let link = &self.hosts[place].link;
        let words = self
            .templates(place, self.pid(place))
            .words(&fault.start)
            .ok()
            .context("the node is down, and the command needs its pid")?;
        let healing = fault.heal.as_ref().and_then(|line| {
            let words = self.templates(place, self.pid(place)).words(line).ok()?;
            Some(Healing { words, names_pid: self.templates(place, None).names_pid(line) })
        });
        link.tell(Order::Owe { fault: name.into(), healing });
        link.ask(Task::Run(words, FAULT_TIMEOUT)).await.map(drop)
    }

    async fn heal_fault(&self, name: &str, fault: &OwnFault, place: usize) -> Result<()> {
        let link = &self.hosts[place].link;
        let line = fault.heal.as_ref().context("it has no healing")?;
        let words = || self.templates(place, self.pid(place)).words(line);
        let deadline = Instant::now() + FAULT_TIMEOUT;
        while words().is_err() && Instant::now() < deadline && !link.is_lost() {
            sleep(5 * TICK).await;
        }
        link.ask(Task::Run(words()?, FAULT_TIMEOUT)).await?;
        link.tell(Order::Owe { fault: name.into(), healing: None });
        Ok(())
    }
}

impl Drop for OnHosts {
    /// So that the hosts clean up at the same time.
    fn drop(&mut self) {
        self.hosts.iter().for_each(|host| host.link.hang_up());
    }
}

impl System for OnHosts {
    fn nodes(&self) -> Vec<Node> {
        self.running.nodes()
    }

    fn leader(&self, group: u32) -> LocalBoxFuture<'_, Option<String>> {
        self.running.leader(group)
    }

    fn own_fault<'a>(&'a self, name: &'a str, node: &'a str, heal: bool) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let place = self.place(node)?;
            match (self.running.spec.faults.get(name), heal) {
                (Some(fault), false) => self.start_fault(name, fault, place).await,
                (Some(fault), true) => self.heal_fault(name, fault, place).await.inspect_err(|error| {
                    self.running.site.doubt(
                        DoubtKind::Healing,
                        format!("the {name} fault on {node} could not be healed: {error:#}"),
                    );
                }),
                (None, false) => self.running.reconfigure(&self.running.peers[place]).await,
                (None, true) => Ok(()),
            }
        })
    }

    fn disks(&self) -> Option<&dyn Disks> {
        Some(self)
    }

    /// Nobody should wait for a lost host.
    fn is_ready<'a>(&'a self, node: &'a str) -> LocalBoxFuture<'a, bool> {
        Box::pin(async move {
            self.hosts.iter().any(|host| host.link.is_lost())
                || self.running.ask_if_ready(&self.running.peers[self.place(node).unwrap_or(0)]).await.is_ok()
        })
    }
}

impl Disks for OnHosts {
    fn cut_power(&self, node: &str, seed: u64) -> Result<Loss> {
        let answer = self.hosts[self.place(node)?].link.ask_and_wait(Task::CutPower { seed }).inspect_err(|error| {
            self.running.site.doubt(DoubtKind::Harness, format!("the power to {node} could not be cut: {error:#}"));
        });
        let Answer::Lost { bytes, names } = answer? else { bail!("the agent did not say what was lost") };
        Ok(Loss { bytes, names })
    }

    fn stop_syncing(&self, node: &str) -> bool {
        self.place(node).map(|place| self.hosts[place].link.tell(Order::StopSyncing)).is_ok()
    }

    fn recovers_slowly(&self) -> bool {
        true
    }

    fn model(&self) -> Option<String> {
        self.running.model()
    }

    fn compact(&self, node: String) -> LocalBoxFuture<'_, Result<()>> {
        self.running.compact(node)
    }
}

#[async_trait(?Send)]
impl Cluster for OnHosts {
    fn open(&self, seat: &Seat) -> Box<dyn Session> {
        self.running.open(seat)
    }

    async fn watch(&self) {
        let follow = async {
            loop {
                self.keep_in_step();
                sleep(TICK).await;
            }
        };
        tokio::join!(self.running.watch(), follow);
    }

    async fn settle(&self, deadline: Instant) -> Result<(), String> {
        let settled = tokio::select! {
            settled = self.running.settle(deadline) => settled,
            host = self.first_lost() => Err(format!("the host {host} was still lost")),
        };
        self.keep_in_step();
        settled
    }

    fn last_look(&self) {
        self.keep_in_step();
    }
}
