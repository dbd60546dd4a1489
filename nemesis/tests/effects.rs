//! Each fault's effect, seen from outside: on real packets, real processes and real files.

use anyhow::Result;
use async_trait::async_trait;
use nemesis::*;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

/// Five `sleep` processes, of which n0 leads, with a socket each.
struct Fixture {
    folder: tempfile::TempDir,
    processes: Processes,
    links: Links,
    _relay: Relay,
    hosts: Vec<(UdpSocket, SocketAddr)>,
    /// By node.
    groups: [u32; 5],
    roles: Vec<nemesis::Role>,
    /// The group that has the only shard.
    owner: Cell<u32>,
    /// The nodes that have lost what they had not synced.
    cut: RefCell<BTreeSet<String>>,
}

#[async_trait(?Send)]
impl System for Fixture {
    fn nodes(&self) -> Vec<Node> {
        (0..5).map(|n| Node { name: format!("n{n}"), group: self.groups[n], voter: true }).collect()
    }

    async fn leader(&self, _: u32) -> Option<String> {
        Some("n0".into())
    }

    fn shards(&self) -> Result<&dyn Shards> {
        Ok(self)
    }

    fn lose_unsynced(&self, node: &str, _: u64) -> Result<Loss> {
        assert_eq!(self.processes.id(node), None);
        self.cut.borrow_mut().insert(node.into());
        Ok(Loss::default())
    }
}

#[async_trait(?Send)]
impl Shards for Fixture {
    fn owning(&self) -> Vec<u32> {
        vec![self.owner.get()]
    }

    async fn map(&self) -> Result<ShardMap> {
        Ok(ShardMap { groups: vec![1, 2], joined: vec![1, 2], owners: vec![Some(self.owner.get())], settled: true })
    }

    async fn change(&self, change: Reconfiguration) -> Result<()> {
        let Reconfiguration::Move(moves) = change else { unreachable!() };
        self.owner.set(moves[0].1);
        Ok(())
    }
}

impl Fixture {
    fn new() -> Fixture {
        let (folder, links) = (tempfile::tempdir().unwrap(), Links::default());
        let (processes, relay) =
            (Processes::new(folder.path()).unwrap(), Relay::start(links.clone(), Ipv4Addr::LOCALHOST).unwrap());
        let hosts = ["n0", "n1", "n2", "n3", "n4", "clients"].map(|name| relay.add_host(name).unwrap()).into();
        let fixture = Fixture {
            folder,
            processes,
            links,
            _relay: relay,
            hosts,
            groups: [1; 5],
            roles: Vec::new(),
            owner: Cell::new(1),
            cut: RefCell::default(),
        };
        for node in fixture.nodes() {
            let machine = Machine::local(&node.name, fixture.folder.path(), &Host::default());
            fixture.processes.start(&machine, || Ok(Program::new(["sleep", "600"]))).unwrap();
        }
        fixture
    }

    /// n0 is the controller, n1 and n2 are group 1, and n3 and n4 are group 2.
    fn sharded() -> Fixture {
        Fixture { groups: [0, 1, 1, 2, 2], ..Fixture::new() }
    }

    /// Looks while one step is in force, and then heals it.
    fn during<T>(&self, fault: &str, variant: &str, look: impl Fn() -> T) -> T {
        let (stop, seen, events) = (Stop::default(), RefCell::new(None), RefCell::new(Vec::new()));
        let tell = |_, _: &ScheduledStep, progress| {
            events.borrow_mut().push(progress);
            if !stop.is_set() {
                seen.replace(Some(look()));
                stop.now();
            }
        };
        let step = serde_json::json!({"at": 0, "lasts": 600, "fault": fault, "variant": variant, "pick": 1});
        let schedule: Schedule = serde_json::from_value(serde_json::json!({"steps": [step]})).unwrap();
        let faults = [&nemesis::builtin_faults()[..], &nemesis::reconfiguration_faults()].concat();
        let clients = ["clients".to_owned()];
        let mut scene = Scene::new(self, &self.processes, &self.links, &clients, &stop);
        scene.roles = &self.roles;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(schedule.perform(&faults, &scene, &tell));
        assert!(matches!(events.borrow()[..], [Progress::Started { .. }, Progress::Stopped { .. }]), "{events:?}");
        seen.take().unwrap()
    }

    /// Sends numbered packets, and gives the numbers that arrive before the link falls silent.
    fn send(&self, from: usize, to: usize, count: u8) -> Vec<u8> {
        for number in 0..count {
            self.hosts[from].0.send_to(&[number], self.hosts[to].1).unwrap();
        }
        self.hosts[to].0.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
        let mut byte = [0];
        std::iter::from_fn(|| self.hosts[to].0.recv(&mut byte).ok().map(|_| byte[0])).collect()
    }

    /// The links that lose a packet. A host's own link is never cut, and the relay keeps order, so
    /// a packet to itself marks the end.
    fn dead_links(&self) -> BTreeSet<(usize, usize)> {
        let mut dead = BTreeSet::new();
        for (to, (socket, address)) in self.hosts.iter().enumerate() {
            socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
            for from in (0..6).filter(|&from| from != to).chain([to]) {
                self.hosts[from].0.send_to(&[from as u8], address).unwrap();
                dead.insert((from, to));
            }
            let mut byte = [u8::MAX];
            while usize::from(byte[0]) != to {
                assert_eq!(socket.recv_from(&mut byte).unwrap().1, self.hosts[usize::from(byte[0])].1);
                dead.remove(&(byte[0].into(), to));
            }
        }
        dead
    }
}

#[test]
fn partitions_drop_packets_on_their_links_only() {
    let fixture = Fixture::new();
    fixture.send(0, 0, 1);
    let among_nodes = |variant| {
        fixture.during("partition", variant, || {
            fixture.dead_links().into_iter().filter(|link| link.0.max(link.1) < 5).collect::<Vec<_>>()
        })
    };
    assert_eq!(among_nodes("leader"), [(0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (2, 0), (3, 0), (4, 0)]);
    for (variant, links) in [("node", 8), ("halves", 12), ("bridge", 8), ("ring", 10), ("one-way", 4)] {
        assert_eq!(among_nodes(variant).len(), links, "{variant}");
    }
    assert_eq!(fixture.during("partition", "replies", || fixture.dead_links()), (0..5).map(|node| (node, 5)).collect());
    assert_eq!(fixture.dead_links(), BTreeSet::new());
}

#[test]
fn groups_are_cut_from_each_other_and_from_the_controller() {
    let fixture = Fixture::sharded();
    fixture.send(0, 0, 1);
    let dead = |fault, variant| fixture.during(fault, variant, || fixture.dead_links());
    assert_eq!(dead("partition", "controller"), [(0, 1), (0, 2), (1, 0), (2, 0)].into());
    let between_groups = BTreeSet::from([(1, 3), (1, 4), (2, 3), (2, 4), (3, 1), (3, 2), (4, 1), (4, 2)]);
    assert_eq!(dead("partition", "groups"), between_groups);
    assert_eq!((dead("migration", "stall"), fixture.owner.get()), (between_groups.clone(), 2));
    assert_eq!((dead("migration", "cut-midway"), fixture.owner.get()), (between_groups, 1));
    assert_eq!((dead("migration", "retry"), fixture.owner.get()), ((0..5).map(|node| (node, 5)).collect(), 2));
}

#[test]
fn either_side_of_a_move_is_killed() {
    let fixture = Fixture::sharded();
    let down = || (0..5).filter(|n| fixture.processes.id(&format!("n{n}")).is_none()).collect::<Vec<_>>();
    assert_eq!((fixture.during("migration", "kill-source", down), fixture.owner.get()), (vec![1, 2], 2));
    assert_eq!((fixture.during("migration", "kill-destination", down), fixture.owner.get()), (vec![1, 2], 1));
    assert_eq!(down(), [0; 0]);
}

#[test]
fn packets_are_lost_duplicated_reordered_and_delayed() {
    let fixture = Fixture::new();
    assert_eq!(fixture.send(0, 1, 150), (0..150).collect::<Vec<_>>());
    let arrivals = |variant| fixture.during("packet", variant, || fixture.send(0, 1, 150));
    assert!((50..150).contains(&arrivals("loss").len()));
    assert!(arrivals("duplicate").len() > 150);
    let reordered = arrivals("reorder");
    assert!(reordered.len() == 150 && !reordered.is_sorted());
    let waited = fixture.during("packet", "delay", || {
        let sent = Instant::now();
        fixture.hosts[0].0.send_to(&[0], fixture.hosts[1].1).unwrap();
        fixture.hosts[1].0.recv(&mut [0]).unwrap();
        sent.elapsed()
    });
    assert!(waited >= Duration::from_millis(5));
}

#[cfg(target_os = "linux")]
fn becomes(pid: u32, state: &str) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default().split(' ').nth(2).unwrap_or("gone")
        != state
    {
        assert!(Instant::now() < deadline, "process {pid} is not {state}");
        std::thread::yield_now();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn processes_are_stopped_and_killed_and_come_back() {
    let fixture = Fixture::new();
    let pid = fixture.processes.id("n0").unwrap();
    fixture.during("pause", "leader", || becomes(pid, "T"));
    becomes(pid, "S");
    fixture.during("kill", "leader", || becomes(pid, "gone"));
    becomes(fixture.processes.id("n0").unwrap(), "S");
    let down = || fixture.nodes().iter().filter(|node| fixture.processes.id(&node.name).is_none()).count();
    assert_eq!(
        ["node", "minority", "majority", "all"].map(|variant| fixture.during("kill", variant, down)),
        [1, 2, 3, 5]
    );
    assert!(fixture.processes.crashes().is_empty());

    let pid = fixture.processes.id("n3").unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), nix::sys::signal::SIGTERM).unwrap();
    let deadline = Instant::now() + Duration::from_secs(20);
    let crash = loop {
        if let Some(crash) = fixture.processes.crashes().pop() {
            break crash;
        }
        assert!(Instant::now() < deadline, "the crash was not noticed");
        std::thread::yield_now();
    };
    assert_eq!(crash.node, "n3");
}

#[test]
fn a_power_cut_takes_what_was_not_synced_from_each_node_once_it_is_down() {
    let fixture = Fixture::new();
    fixture.during("power", "group", || ());
    assert_eq!(fixture.cut.borrow().len(), 5);
}

#[test]
fn a_proxy_still_reaches_a_replica_that_is_cut_off() {
    let role = |group, only| nemesis::Role { group, only, ..Default::default() };
    let roles = vec![role(1, None), role(2, Some(Vec::new()))];
    let fixture = Fixture { groups: [1, 1, 1, 2, 2], roles, ..Fixture::new() };
    let unheard = || {
        let dead = fixture.during("partition", "leader", || fixture.dead_links());
        Vec::from_iter((1..5).filter(|&other| dead.contains(&(other, 0))))
    };
    assert_eq!(unheard(), [1, 2, 3, 4]);
    // To find the dead links, the nodes have now talked to each other.
    assert_eq!(unheard(), [1, 2]);
}

#[test]
fn a_step_that_touches_nothing_says_so() {
    let fixture = Fixture::new();
    fixture.send(0, 0, 1);
    let ending = |traffic: bool| {
        let stop = Stop::default();
        let last = RefCell::new(None);
        let tell = |_, _: &ScheduledStep, progress| {
            if traffic && !stop.is_set() {
                fixture.dead_links();
            }
            last.replace(Some(progress));
            stop.now();
        };
        let step = serde_json::json!({"at": 0, "lasts": 600, "fault": "partition", "variant": "replies"});
        let schedule: Schedule = serde_json::from_value(serde_json::json!({"steps": [step]})).unwrap();
        let clients = ["clients".to_owned()];
        let scene = Scene::new(&fixture, &fixture.processes, &fixture.links, &clients, &stop);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(schedule.perform(&builtin_faults(), &scene, &tell));
        last.take().unwrap()
    };
    assert_eq!(ending(true), Progress::Stopped { error: None });
    assert!(matches!(ending(false), Progress::Stopped { error: Some(_) }));
}
