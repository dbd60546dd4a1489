//! A cluster of real processes behind the relay.

use nemesis::{Effect, Hold, Host, Links, Machine, Processes, Program, Relay, Rule};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};
use system::{Client, Cluster, GroupId, Member, NodeId, NodeStatus, Shape, ShardId, ShardState, Timing};

pub const SHARDS: u32 = 6;
pub const PATIENT: Duration = Duration::from_secs(120);

pub struct Store {
    pub processes: Processes,
    pub links: Links,
    pub cluster: Cluster,
    pub client: Client,
    relay: Relay,
    root: tempfile::TempDir,
}

pub fn key(shard: u32, number: usize) -> String {
    let keys = (0..).map(|suffix| format!("key{number}-{suffix}"));
    keys.into_iter().find(|key| ShardId::of(key, SHARDS as usize) == ShardId(shard)).unwrap()
}

pub fn id(name: &str) -> NodeId {
    name.parse().unwrap()
}

pub fn ids(groups: &[u32]) -> Vec<GroupId> {
    groups.iter().copied().map(GroupId).collect()
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENT;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Also gives the address at which others reach its node.
fn machine(id: NodeId, folder: &Path, relay: &Relay) -> (Machine, SocketAddr) {
    let machine = Machine::local(&id.to_string(), folder, &Host::default());
    let address = relay.advertise(machine.name(), machine.bind_udp().unwrap()).unwrap();
    (machine, address)
}

impl Store {
    pub async fn start(groups: u32, replicas: u64, observers: u64, joined: &[u32]) -> Store {
        Store::start_timed(Shape { groups, replicas, observers, shards: SHARDS }, joined, Timing::default()).await
    }

    pub async fn start_timed(shape: Shape, joined: &[u32], timing: Timing) -> Store {
        let (root, links) = (tempfile::tempdir().unwrap(), Links::default());
        let (relay, folder) = (Relay::start(links.clone(), Ipv4Addr::LOCALHOST).unwrap(), root.path().join("cluster"));
        let place = |(id, voter): (NodeId, bool)| {
            let (machine, address) = machine(id, root.path(), &relay);
            (Member { id, address, voter }, machine)
        };
        let (members, machines): (Vec<_>, Vec<_>) = shape.nodes().map(place).unzip();
        let cluster = Cluster::create(&folder, SHARDS as usize, 64 << 10, &members, timing).unwrap();
        let client = Client::open_on(&folder, relay.add_host("admin").unwrap().0, None).unwrap().with_timeout(PATIENT);
        let store = Store {
            processes: Processes::new(&root.path().join("logs")).unwrap(),
            links,
            cluster,
            client,
            relay,
            root,
        };
        members.into_iter().zip(machines).for_each(|(member, machine)| store.launch(member, &machine));
        store.client.join_when_ready(&ids(joined)).await.unwrap();
        eventually("every group has registered", async || {
            store.client.fork().progress().await.unwrap().drained.len() == shape.groups as usize - joined.len()
        })
        .await;
        store
    }

    fn launch(&self, member: Member, machine: &Machine) {
        let folder = self.cluster.node_folder(member.id).display().to_string();
        let program = move || Ok(Program::new([env!("CARGO_BIN_EXE_shardquake"), "node", &folder, "--inherit-socket"]));
        self.processes.start(machine, program).unwrap();
    }

    pub async fn add_observer(&mut self, group: u32) -> NodeId {
        let (machine, address) = machine(self.cluster.next_id(GroupId(group)).unwrap(), self.root.path(), &self.relay);
        let member = self.cluster.add_node(GroupId(group), address).unwrap();
        self.launch(member, &machine);
        self.client.add_observer(member.id, address).await.unwrap();
        member.id
    }

    pub fn client_on(&self, host: &str) -> Client {
        Client::open_on(&self.root.path().join("cluster"), self.relay.add_host(host).unwrap().0, None)
            .unwrap()
            .with_timeout(PATIENT)
    }

    /// For what must not succeed.
    pub fn hasty(&self) -> Client {
        self.client.fork().with_timeout(Duration::from_millis(1500))
    }

    pub fn member(&self, name: &str) -> Member {
        *self.cluster.nodes().iter().find(|member| member.id == id(name)).unwrap()
    }

    /// The nodes whose names start so: "g2" is a group, and "" is everyone.
    pub fn named(&self, prefix: &str) -> Vec<String> {
        self.cluster
            .nodes()
            .iter()
            .map(|member| member.id.to_string())
            .filter(|name| name.starts_with(prefix))
            .collect()
    }

    pub fn kill(&self, prefix: &str) -> Hold {
        self.processes.kill(&self.named(prefix))
    }

    pub fn disturb(&self, from: &[String], to: &[String], effect: Effect) -> Rule {
        self.links.impose(
            &from.iter().flat_map(|from| to.iter().map(|to| (from.clone(), to.clone()))).collect::<Vec<_>>(),
            effect,
        )
    }

    pub async fn status(&self, name: &str) -> Option<NodeStatus> {
        self.client.status_of(self.member(name), Duration::from_secs(1)).await
    }

    pub async fn until_shard_is(&self, node: &str, shard: u32, state: ShardState) {
        let holds = |status: NodeStatus| status.shards.iter().any(|held| held.shard.0 == shard && held.state == state);
        eventually(&format!("shard {shard} is {state} at {node}"), async || self.status(node).await.is_some_and(holds))
            .await;
    }

    pub async fn give(&self, moves: &[(u32, u32)]) {
        self.client
            .fork()
            .move_shards(&moves.iter().map(|&(shard, group)| (ShardId(shard), GroupId(group))).collect::<Vec<_>>())
            .await
            .unwrap();
    }

    pub async fn settle(&self) {
        eventually("no shard is moving", async || self.client.fork().progress().await.unwrap().moving.is_empty()).await;
    }

    pub async fn fill(&self, value: &'static str) {
        for shard in 0..SHARDS {
            self.client.fork().put(&key(shard, 0), value).await.unwrap();
        }
    }

    pub async fn expect(&self, shards: impl IntoIterator<Item = u32>, value: &str) {
        for shard in shards {
            assert_eq!(self.client.fork().get(&key(shard, 0)).await.unwrap().unwrap(), value, "shard {shard}");
        }
    }

    pub fn bytes_on_disk(&self, node: &str) -> u64 {
        let files = std::fs::read_dir(self.cluster.node_folder(id(node)).join("data")).unwrap();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let crashes = self.processes.crashes();
        self.processes.retire_all();
        assert!(crashes.is_empty() || std::thread::panicking(), "{crashes:?}");
    }
}
