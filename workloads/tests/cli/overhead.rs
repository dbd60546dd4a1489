//! The most that the harness can drive, record and check, against the idle servers of `toys/idle.rs`.

#![cfg(target_os = "linux")]

use crate::*;
use shardquake::{Answer, Cluster, Node, Request, Results, Seat, Session, Site, System, Target, Test, async_trait};
use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};

const SECONDS: u64 = 2;
const CLIENTS: [usize; 2] = [1, 16];
/// The server's program, by which its processes are told from the harness's.
const IDLE: &str = "idle";
/// Linux gives a process's times in these units.
const TICKS_PER_SECOND: f64 = 100.0;

const TARGET: &str = r#"
nodes = ["a"]
workloads = ["unique-ids"]
commands = [["{{ here }}/idle", "http", "{{ address }}:8000"]]
ready = ["{{ shardquake }}", "connect", "{{ address }}:8000"]
"#;
const LINE_CLIENT: &str = r#"client.command = ["{{ here }}/idle", "lines"]"#;
const HTTP_CLIENT: &str = r#"
client.http.url = "http://{{ address }}:8000"
client.http.generate = { request = "GET /{{ key | urlencode }}", ok = "status == 200", value = "json.id" }
"#;

/// Keeps the other benchmarks of this file waiting.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn folder_with_server() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/toys/idle.rs");
    let mut rustc = Command::new("rustc");
    exits(0, rustc.args(["--edition", "2024", "-O", source, "-o"]).arg(root.path().join(IDLE)).output().unwrap());
    root
}

/// Notes for a process and all its descendants whether each is a server, and the processor time that it has used.
fn sample(process: u32, ticks: &mut HashMap<u32, (bool, u64)>) -> Option<()> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let used = fields.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    ticks.insert(process, (name == IDLE, used));
    for thread in fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten() {
        for child in fs::read_to_string(thread.path().join("children")).unwrap_or_default().split_whitespace() {
            sample(child.parse().unwrap(), ticks);
        }
    }
    Some(())
}

/// Makes a run in `root`, and prints its row of the table.
fn row(root: &Path, label: &str, clients: usize, run: impl FnOnce() -> Results) {
    let mut ticks = HashMap::new();
    sample(std::process::id(), &mut ticks);
    let earlier = ticks.clone();
    let (results, whole) = std::thread::scope(|threads| {
        let ((_running, ended), ticks) = (mpsc::channel::<()>(), &mut ticks);
        threads.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                sample(std::process::id(), ticks);
            }
        });
        let began = Instant::now();
        (run(), began.elapsed().as_secs_f64())
    });
    results.assert_valid();
    assert_eq!(results.ops.info, 0, "{results}");
    let ops = results.ops.total() as f64;
    let [harness, server] = [false, true].map(|servers| {
        let used = |ticks: &HashMap<u32, (bool, u64)>| -> u64 {
            ticks.values().filter(|(is_server, _)| *is_server == servers).map(|(_, used)| used).sum()
        };
        (used(&ticks) - used(&earlier)) as f64 / TICKS_PER_SECOND * 1e6 / ops
    });
    println!(
        "{label}, {clients} at once: {:.0} operations a second in the load, and {:.0} over the whole run of {whole:.1} s; \
         each took {harness:.1} µs of processor time in the harness, and {server:.1} µs in the server",
        ops / results.ran_seconds,
        ops / whole,
    );
    fs::remove_dir_all(root.join("run")).unwrap();
}

fn results_of(root: &Path, line: &str, seconds: u64) -> Results {
    serde_json::from_value(json(0, root, &format!("{line} --time-limit {seconds} --out run"))).unwrap()
}

fn rows_of_target_file(root: &Path, label: &str, client: &str) {
    fs::write(root.join("idle.toml"), [TARGET, client].concat()).unwrap();
    for clients in CLIENTS {
        let line = format!("--target idle.toml --nemesis none --rate 0 --concurrency {clients}");
        row(root, label, clients, || results_of(root, &line, SECONDS));
    }
}

/// Prints the limit for a client: the round trips of a thread for each connection, which does nothing else.
fn bare_round_trips(label: &str, request: &str, connections: Vec<(impl Write + Send, impl Read + Send)>) {
    let (clients, began) = (connections.len(), Instant::now());
    let trips: usize = std::thread::scope(|threads| {
        let start = |(mut requests, mut answers)| {
            threads.spawn(move || {
                let mut answer = [0; 4096];
                let trips = (0..).take_while(|_| began.elapsed() < Duration::from_secs(1)).inspect(|_| {
                    Write::write_all(&mut requests, request.as_bytes()).unwrap();
                    assert!(Read::read(&mut answers, &mut answer).unwrap() > 0);
                });
                trips.count()
            })
        };
        let running: Vec<_> = connections.into_iter().map(start).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{label}, {clients} at once: {:.0} round trips a second", trips as f64 / began.elapsed().as_secs_f64());
}

/// A system in the harness's own memory, which is its own cluster and session.
#[derive(Clone, Default)]
struct Memory(Rc<RefCell<(u64, HashMap<String, Value>)>>);

struct InMemory;

#[async_trait(?Send)]
impl Target for InMemory {
    fn name(&self) -> &str {
        "memory"
    }

    async fn start(&self, _: &Site) -> shardquake::Result<Box<dyn Cluster>> {
        Ok(Box::new(Memory::default()))
    }
}

impl System for Memory {
    fn nodes(&self) -> Vec<Node> {
        vec![Node::voter("a")]
    }
}

impl Cluster for Memory {
    fn open(&self, _: &Seat) -> Box<dyn Session> {
        Box::new(self.clone())
    }
}

#[async_trait(?Send)]
impl Session for Memory {
    async fn call(&mut self, Request { f, key, value, .. }: &Request) -> Answer {
        let (ids, registers) = &mut *self.0.borrow_mut();
        if f == "generate" {
            *ids += 1;
            return Answer::ok(*ids);
        }
        let register = registers.entry(key.clone().unwrap()).or_default();
        match &**f {
            "read" => {}
            "cas" if *register != value[0] => return Answer::fail("it has another value"),
            "cas" => *register = value[1].clone(),
            _ => *register = value.clone(),
        }
        Answer::ok(register.clone())
    }
}

#[test]
#[ignore = "a benchmark"]
fn benchmark_overhead_of_a_rust_client() {
    let (_turn, root) = (alone(), tempfile::tempdir().unwrap());
    for workload in ["unique-ids", "register"] {
        for clients in CLIENTS {
            let test = Test::new(InMemory).workload(workload).faults(["none"]).rate(0).concurrency(clients);
            let test = test.time_limit(Duration::from_secs(SECONDS)).out(root.path().join("run"));
            row(root.path(), &format!("Rust client, {workload}"), clients, || test.run().unwrap());
        }
    }
}

#[test]
#[ignore = "a benchmark, which needs rustc and user namespaces"]
fn benchmark_overhead_of_a_line_client() {
    let (_turn, root) = (alone(), folder_with_server());
    rows_of_target_file(root.path(), "line client", LINE_CLIENT);
    for clients in CLIENTS {
        let mut command = Command::new(root.path().join(IDLE));
        command.arg("lines").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut servers: Vec<_> = (0..clients).map(|_| command.spawn().unwrap()).collect();
        let pipes = servers.iter_mut().map(|server| (server.stdin.take().unwrap(), server.stdout.take().unwrap()));
        bare_round_trips("bare pipes", "{\"id\":1}\n", pipes.collect());
        servers.iter_mut().for_each(|server| assert!(server.wait().unwrap().success()));
    }
}

#[test]
#[ignore = "a benchmark, which needs rustc and user namespaces"]
fn benchmark_overhead_of_the_http_client() {
    let (_turn, root) = (alone(), folder_with_server());
    rows_of_target_file(root.path(), "HTTP client", HTTP_CLIENT);
    let mut command = Command::new(root.path().join(IDLE));
    let mut server = command.args(["http", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    for clients in CLIENTS {
        let streams = (0..clients).map(|_| TcpStream::connect(&address).unwrap());
        let halves = streams.map(|stream| (stream.try_clone().unwrap(), stream));
        bare_round_trips("bare loopback", "GET / HTTP/1.1\r\n\r\n", halves.collect());
    }
    server.kill().unwrap();
    server.wait().unwrap();
}

const MAELSTROM: &str = "maelstrom test -w unique-ids --bin ./idle";

#[test]
#[ignore = "a benchmark, which needs rustc"]
fn benchmark_overhead_of_a_maelstrom_node() {
    let (_turn, root) = (alone(), folder_with_server());
    for clients in CLIENTS {
        // Here a rate of 0 means no load.
        let line = format!("{MAELSTROM} plain --node-count 1 --rate 1e8 --concurrency {clients}");
        row(root.path(), "Maelstrom node", clients, || results_of(root.path(), &line, SECONDS));
    }
}

#[test]
#[ignore = "a benchmark, which needs rustc"]
fn benchmark_overhead_between_maelstrom_nodes() {
    let (_turn, root) = (alone(), folder_with_server());
    let flood = results_of(root.path(), &format!("{MAELSTROM} flood --node-count 2"), SECONDS);
    let seconds = events(&root.path().join("run")).last().unwrap()["time"].as_f64().unwrap() / 1e9;
    println!("2 Maelstrom nodes: {:.0} messages a second", flood.net.unwrap().servers.recv_count as f64 / seconds);
    fs::remove_dir_all(root.path().join("run")).unwrap();

    // A p99 needs more requests than a short run makes at this rate.
    results_of(root.path(), &format!("{MAELSTROM} stopwatch --node-count 25 --latency 100 --rate 100"), 10);
    let logs = fs::read_dir(root.path().join("run/nodes")).unwrap();
    let logged: String = logs.map(|log| fs::read_to_string(log.unwrap().path()).unwrap()).collect();
    let microseconds = logged.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    let mut late: Vec<f64> = microseconds.map(|took| took / 1000.0 - 100.0).collect();
    late.sort_by(f64::total_cmp);
    let [median, p99] = [50, 99].map(|percent| late[late.len() * percent / 100]);
    println!("25 Maelstrom nodes at --latency 100: a message is {median:.1} ms late at the median, {p99:.1} ms at p99");
}
