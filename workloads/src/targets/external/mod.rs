//! Any program that a TOML file describes, on the namespace network.

mod session;
mod spec;

use super::clients::{self, InProcess};
use super::{Abilities, Cluster, Purpose, Session, Site, Target};
use anyhow::{Context, Result, bail, ensure};
use futures_util::future::{LocalBoxFuture, join_all};
use nemesis::{Host, Namespaces, Node, System};
use reports::Settings;
use serde_json::json;
use spec::{Line, Peer, RECONFIGURE, Spec};
use std::cell::RefCell;
use std::fs;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const CLIENT_HOSTS: usize = 4;

pub struct External(Rc<Spec>);

impl External {
    pub fn load(target: &str) -> Result<External> {
        Spec::load(target).map(Rc::new).map(External)
    }
}

struct Running {
    spec: Rc<Spec>,
    site: Site,
    /// `None` on loopback.
    network: Option<Namespaces>,
    /// In a benchmark, a client of each node, if the target's client can run inside the harness.
    in_process: Vec<InProcess>,
    peers: Vec<Peer>,
    node_hosts: Vec<Host>,
    client_hosts: Vec<Host>,
    /// No fault touches it. The readers, and the commands that ask about nodes, run here.
    outside: Host,
    leader: RefCell<Option<String>>,
}

fn command(words: &[String], host: &Host) -> Command {
    let mut command = Command::new(&words[0]);
    host.place(command.args(&words[1..]).stdin(Stdio::null()));
    command
}

fn client_host(number: usize) -> String {
    format!("clients.{}", number + 1)
}

impl Target for External {
    fn abilities(&self) -> Abilities {
        Abilities {
            faults: ["partition", "packet", "kill", "pause"]
                .map(String::from)
                .into_iter()
                .chain(self.0.faults.keys().cloned())
                .collect(),
            workloads: self.0.workloads.clone(),
            reconfiguration: self.0.reconfigure.iter().map(|_| RECONFIGURE).collect(),
            stretch: self.0.stretch.unwrap_or(1.0),
            names_leader: self.0.leader.is_some(),
        }
    }

    fn prepare(&self) -> Result<()> {
        nemesis::enter_sandbox()
    }

    fn bench_note(&self) -> Option<String> {
        let peers = self.0.peers(std::path::Path::new("."), false);
        let words = |line| self.0.words(line, &peers[0], &peers, None).ok();
        let version = self.0.version.as_ref().and_then(words).and_then(|words| {
            let output = command(&words, &Host::default()).output().ok()?;
            Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
        });
        let piped = clients::Args::of_etcd_client(&words(&self.0.client.command)?).is_none();
        let costs = [
            piped.then(|| "each client is a process behind a pipe, which costs speed".into()),
            (!self.0.loopback).then(|| "its packets pass through the harness's switch, which costs speed".into()),
        ];
        Some(version.into_iter().chain(costs.into_iter().flatten()).collect::<Vec<String>>().join("; "))
            .filter(|note| !note.is_empty())
    }

    fn start<'a>(&'a self, site: &'a Site, _: &'a Settings) -> LocalBoxFuture<'a, Result<Box<dyn Cluster>>> {
        Box::pin(async move {
            let on_loopback = site.purpose == Purpose::Speed && self.0.loopback;
            let (spec, peers) = (self.0.clone(), self.0.peers(&site.data, on_loopback));
            let mut network = (!on_loopback).then(|| Namespaces::start(site.links.clone())).transpose()?;
            let mut host = |name: &str| network.as_mut().map_or(Ok(Host::default()), |network| network.add_host(name));
            let node_hosts = peers.iter().map(|node| host(&node.name)).collect::<Result<_>>()?;
            let client_hosts = (0..CLIENT_HOSTS).map(|number| host(&client_host(number))).collect::<Result<_>>()?;
            let outside = host("clients.outside")?;
            let mut in_process = Vec::new();
            for node in peers.iter().filter(|_| site.purpose != Purpose::Test) {
                if let Some(args) =
                    clients::Args::of_etcd_client(&spec.words(&spec.client.command, node, &peers, None)?)
                {
                    outside.enter()?;
                    in_process.push(InProcess::new(&args, &node.name)?);
                }
            }
            let running = Running {
                spec,
                site: site.clone(),
                network,
                in_process,
                peers,
                node_hosts,
                client_hosts,
                outside,
                leader: RefCell::default(),
            };
            (0..running.peers.len()).try_for_each(|node| running.launch(node))?;
            crate::exit::Blame::blame_input(running.until_started().await)?;
            Ok(Box::new(running) as Box<dyn Cluster>)
        })
    }
}

impl Running {
    fn words(&self, line: &Line, node: &Peer) -> Result<Vec<String>> {
        self.spec.words(line, node, &self.peers, self.site.processes.id(&node.name))
    }

    fn launch(&self, index: usize) -> Result<()> {
        let (node, host) = (self.peers[index].clone(), self.node_hosts[index].clone());
        fs::create_dir_all(&node.folder)?;
        for (path, template) in &self.spec.files {
            let path = node.folder.join(path);
            fs::create_dir_all(path.parent().context("a file needs a name")?)?;
            fs::write(path, self.spec.render(template, &node, &self.peers, None)?)?;
        }
        let mut lines = self.spec.commands.iter().map(|line| self.words(line, &node)).collect::<Result<Vec<_>>>()?;
        let words = match lines.len() {
            1 => lines.remove(0),
            _ => vec![
                std::env::current_exe()?.to_string_lossy().into(),
                "together".into(),
                serde_json::to_string(&lines)?,
            ],
        };
        let program = move || {
            let mut command = command(&words, &host);
            command.current_dir(&node.folder);
            Ok(command)
        };
        self.site.processes.start_stamped(&self.peers[index].name, Box::new(program))
    }

    async fn run(&self, line: &Line, node: &Peer, host: &Host, seconds: u64) -> Result<()> {
        let words = self.words(line, node)?;
        let output =
            tokio::process::Command::from(command(&words, host)).current_dir(&node.folder).kill_on_drop(true).output();
        let output = timeout(Duration::from_secs(seconds), output)
            .await
            .ok()
            .with_context(|| format!("{} did not end within {seconds} s", words[0]))??;
        ensure!(
            output.status.success(),
            "{} ended with {}: {}",
            words[0],
            output.status,
            String::from_utf8_lossy(&output.stderr).trim().lines().last().unwrap_or("")
        );
        Ok(())
    }

    /// The first node that is not ready, and why.
    async fn straggler(&self) -> Option<(&Peer, anyhow::Error)> {
        let answers = join_all(self.peers.iter().map(|node| self.run(&self.spec.ready, node, &self.outside, 3))).await;
        self.peers.iter().zip(answers).find_map(|(node, answer)| Some((node, answer.err()?)))
    }

    async fn until_started(&self) -> Result<()> {
        let patience = self.spec.start_timeout.unwrap_or(Duration::from_secs(60));
        let (deadline, log) = (Instant::now() + patience, |node: &str| self.site.processes.log_tail(node, 15));
        while let Some((node, reason)) = self.straggler().await {
            if let Some(crash) = self.site.processes.crashes().pop() {
                bail!("{} did not come up. Its log ends:\n{}", crash.node, log(&crash.node));
            }
            ensure!(
                Instant::now() < deadline,
                "{} was not ready within {patience:?} ({reason:#}). Its log ends:\n{}",
                node.name,
                log(&node.name)
            );
            sleep(Duration::from_millis(200)).await;
        }
        self.leader.replace(self.claimants().await.into_iter().next());
        Ok(())
    }

    /// The nodes that say that they lead.
    async fn claimants(&self) -> Vec<String> {
        let Some(line) = &self.spec.leader else { return Vec::new() };
        let claim = async |node: &Peer| self.run(line, node, &self.outside, 2).await.ok().map(|()| node.name.clone());
        join_all(self.peers.iter().filter(|node| self.site.processes.is_running(&node.name)).map(claim))
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}

impl System for Running {
    fn nodes(&self) -> Vec<Node> {
        self.peers.iter().map(|node| Node { name: node.name.clone(), group: 1, voter: !node.observer }).collect()
    }

    fn leader(&self, _: u32) -> LocalBoxFuture<'_, Option<String>> {
        Box::pin(async { self.leader.borrow().clone() })
    }

    fn own_fault<'a>(&'a self, name: &'a str, node: &'a str, heal: bool) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let index = self.peers.iter().position(|peer| peer.name == node).context("there is no such node")?;
            let (node, host) = (&self.peers[index], &self.node_hosts[index]);
            match (self.spec.faults.get(name), &self.spec.reconfigure) {
                (Some(fault), _) if heal => self.run(&fault.heal, node, host, 30).await.inspect_err(|error| {
                    self.site
                        .recorder
                        .finding("doubt", format!("the {name} fault on {} could not be healed: {error:#}", node.name));
                }),
                (Some(fault), _) => self.run(&fault.start, node, host, 30).await,
                (None, Some(line)) if !heal => self.run(line, node, &self.outside, 30).await,
                (None, _) => Ok(()),
            }
        })
    }
}

impl Cluster for Running {
    fn client_hosts(&self) -> Vec<String> {
        (0..CLIENT_HOSTS).map(client_host).collect()
    }

    fn open(&self, client: usize, is_reader: bool) -> Box<dyn Session> {
        // Speed is measured at the leader, where the store's own client goes too.
        let leader = self.peers.iter().position(|node| Some(&node.name) == self.leader.borrow().as_ref());
        let index = leader.filter(|_| self.site.purpose == Purpose::Speed).unwrap_or(client % self.peers.len());
        if let Some(session) = self.in_process.get(index) {
            return Box::new(session.clone());
        }
        let node = &self.peers[index];
        let host = if is_reader { &self.outside } else { &self.client_hosts[client / self.peers.len() % CLIENT_HOSTS] };
        let words = self.words(&self.spec.client.command, node).expect("the template was tried when it was loaded");
        let (log, timeout) = (
            self.site.logs.join(format!("clients.{}.log", node.name)),
            self.spec.client.timeout.unwrap_or(Duration::from_secs(2)),
        );
        Box::new(session::ClientProcess::new(words, host.clone(), node.name.clone(), log, timeout))
    }

    fn watch(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            let (mut claimed, mut noted) = (Vec::new(), None);
            loop {
                // A leader that has been cut off may go on claiming, so the newest claim wins.
                let claims = self.claimants().await;
                let newest = claims
                    .iter()
                    .find(|node| !claimed.contains(*node))
                    .or(claims.first().filter(|_| claims.len() == 1));
                if let Some(node) = newest.filter(|node| Some(*node) != noted.as_ref()) {
                    self.site.recorder.note(
                        "monitor",
                        "leader",
                        json!({"group": 1, "node": node, "was": noted.replace(node.clone())}),
                    );
                    self.leader.replace(noted.clone());
                }
                claimed = claims;
                if let Some(packets @ 1..) = self.network.as_ref().map(Namespaces::overflows) {
                    self.site.recorder.note("monitor", "overflow", json!({"packets": packets}));
                }
                sleep(Duration::from_millis(500)).await;
            }
        })
    }

    fn settle(&self, deadline: Instant) -> LocalBoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            loop {
                let problem = match (self.straggler().await, self.claimants().await) {
                    (Some((node, reason)), _) => format!("{} was not ready ({reason:#})", node.name),
                    // Until a deposed leader has stood down, what it loses does not show.
                    (None, claims) if claims.len() > 1 => format!("{} each claimed to lead", claims.join(" and ")),
                    _ => return Ok(()),
                };
                if Instant::now() > deadline {
                    return Err(problem);
                }
                sleep(Duration::from_millis(300)).await;
            }
        })
    }
}
