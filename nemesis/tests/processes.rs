//! A node's processes, however they leave the one that was started, and the machine that they run on.

#![cfg(target_os = "linux")]

use nemesis::{Crash, Host, Links, Machine, Namespaces, Processes, Program};
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::process::Command;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

/// As `/proc` gives it, or `None` once the process has ended.
fn state(id: &str) -> Option<char> {
    let status = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    status.rsplit(") ").next()?.chars().next().filter(|&state| state != 'Z')
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn shell(script: &str) -> impl Fn() -> io::Result<Program> + use<> {
    let script = script.to_owned();
    move || Ok(Program::new(["sh", "-c", &script]))
}

/// One node, called `a`.
struct Node {
    processes: Processes,
    _logs: tempfile::TempDir,
}

impl Node {
    fn start(program: impl Fn() -> io::Result<Program> + 'static, host: &Host) -> Node {
        let logs = tempfile::tempdir().unwrap();
        let processes = Processes::new(logs.path()).unwrap();
        processes.start(&Machine::local("a", "/", host), program).unwrap();
        Node { processes, _logs: logs }
    }

    fn running(script: &str) -> Node {
        Node::start(shell(script), &Host::default())
    }

    /// Waits for that line of its log, counted from 1, and gives it without its time.
    fn printed(&self, line: usize) -> String {
        let find = || Some(self.processes.log_tail("a", 99).lines().nth(line - 1)?.split_once(' ')?.1.to_owned());
        eventually(|| find().is_some());
        find().unwrap()
    }

    fn crash(&self) -> Crash {
        let mut crashes = Vec::new();
        eventually(|| {
            crashes = self.processes.crashes();
            !crashes.is_empty()
        });
        crashes.remove(0)
    }
}

#[test]
fn a_process_is_paused_and_killed_with_its_node_however_it_has_left() {
    let daemon = "setsid sh -c 'echo $$; exec sleep 60'";
    for script in [format!("{daemon} & wait"), format!("({daemon} &); exec sleep 60"), format!("{daemon} &")] {
        let node = Node::running(&script);
        let daemon = node.printed(1);
        let paused = node.processes.pause(&["a".into()]);
        eventually(|| state(&daemon) == Some('T'));
        drop(paused);
        eventually(|| state(&daemon) == Some('S'));
        let killed = node.processes.kill(&["a".into()]);
        assert_eq!(state(&daemon), None);
        drop(killed);
        let daemon = node.printed(2);
        assert!(node.processes.crashes().is_empty(), "{script}");
        drop(node);
        assert_eq!(state(&daemon), None);
    }
}

#[test]
fn a_daemon_stands_for_its_node_and_its_end_is_a_crash() {
    let node = Node::running("setsid sh -c 'echo $$; exec sleep 60' &");
    let daemon: u32 = node.printed(1).parse().unwrap();
    eventually(|| node.processes.id("a") == Some(daemon));
    assert!(Command::new("sh").args(["-c", &format!("kill -9 {daemon}")]).status().unwrap().success());
    assert!(node.crash().cause.contains("SIGKILL"));
}

#[test]
fn a_node_has_the_machines_huge_pages_although_the_harness_has_turned_its_own_off() {
    let script = "grep THP_enabled /proc/self/status; exec sleep 60";
    nix::sys::prctl::set_thp_disable(false).unwrap();
    let usual = Node::running(script).printed(1);
    nix::sys::prctl::set_thp_disable(true).unwrap();
    for may_fork in [true, false] {
        let program = move || {
            let mut program = shell(script)()?;
            program.may_fork = may_fork;
            Ok(program)
        };
        assert_eq!(Node::start(program, &Host::default()).printed(1), usual);
    }
}

/// A command that listens for a second and then does this.
fn server_that(ends: &str) -> String {
    format!("python3 -c 'import socket, time; s = socket.create_server((\"127.0.0.1\", 0)); time.sleep(1); {ends}'")
}

#[test]
#[ignore = "needs python3"]
fn the_end_of_a_server_is_a_crash_even_if_another_process_goes_on() {
    let scripts = [
        (format!("(setsid {} &); exec sleep 60", server_that("exit(3)")), "exit status: 3"),
        (format!("(sleep 60 &); exec {}", server_that("exit(0)")), "exit status: 0"),
    ];
    for (node, status) in scripts.map(|(script, status)| (Node::running(&script), status)) {
        assert!(node.crash().cause.contains(status));
    }
}

#[test]
#[ignore = "needs python3"]
fn the_end_of_a_job_or_of_a_server_for_setting_up_is_no_crash() {
    let lasting = server_that("time.sleep(4); print(1, flush=True); time.sleep(60)");
    let scripts = [
        format!("(sh -c 'sleep 0.5; exit 1' &); exec {lasting}"),
        format!("({} &); sleep 2; {lasting} &", server_that("exit(0)")),
    ];
    for node in scripts.map(|script| Node::running(&script)) {
        node.printed(1);
        assert!(node.processes.crashes().is_empty());
    }
}

#[test]
fn a_restart_that_the_harness_fails_is_no_crash_and_is_tried_again() {
    let (starts, program) = (Cell::new(0), shell("exec sleep 60"));
    let failing_once = move || {
        starts.update(|count| count + 1);
        if starts.get() == 2 { Err(ErrorKind::OutOfMemory.into()) } else { program() }
    };
    let node = Node::start(failing_once, &Host::default());
    drop(node.processes.kill(&["a".into()]));
    assert!(node.processes.failures()[0].contains("could not be restarted: out of memory"));
    eventually(|| {
        assert!(node.processes.crashes().is_empty());
        node.processes.is_running("a")
    });
}

/// It hangs up on its first client, and does not ask to reuse its port, so only a new kernel lets it listen again.
const FORGETFUL_SERVER: &str = r#"exec python3 -uc '
import os, socket, time
marks = [f"{folder}/shardquake-mark" for folder in ("/tmp", "/dev/shm", "/var/tmp")]
server = socket.socket()
server.bind(("", 80))
server.listen()
print(*map(os.path.exists, marks), open("/sys/class/net/eth0/address").read().strip(), socket.gethostname())
[open(mark, "w") for mark in marks]
server.accept()[0].close()
time.sleep(60)'"#;

#[tokio::test]
#[ignore = "needs python3 and user namespaces"]
async fn a_machine_without_power_is_silent_and_comes_back_having_forgotten_its_connections() {
    let mut network = Namespaces::start(Links::default()).unwrap();
    let (host, client) = (network.add_host("a").unwrap(), network.add_host("client").unwrap());
    let node = Node::start(shell(FORGETFUL_SERVER), &host);
    assert_eq!(node.printed(1), "False False False 02:00:0a:4d:00:01 a");
    let connect = || client.connect((host.address(), 80));
    assert_eq!(connect().await.unwrap().read(&mut [0]).await.unwrap(), 0);
    let mut connection = connect().await.unwrap();

    let off = node.processes.cut_power(&["a".into()]);
    let moment = Duration::from_millis(300);
    assert!(timeout(moment, connect()).await.is_err());
    assert!(timeout(moment, connection.read(&mut [0])).await.is_err());
    drop(off);
    assert_eq!(node.printed(2), "False False True 02:00:0a:4d:00:01 a");
    connection.write_all(b"x").await.unwrap();
    assert_eq!(connection.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    connect().await.unwrap();

    // After a mere kill, the kernel is still there to refuse.
    let _killed = node.processes.kill(&["a".into()]);
    assert_eq!(connect().await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    node.processes.retire_all();
}
