//! A node's children that lead groups of their own.

#![cfg(target_os = "linux")]

use nemesis::Processes;
use std::process::Command;
use std::time::{Duration, Instant};

/// As `/proc` gives it, or `None` once the process has ended.
fn state(id: &str) -> Option<char> {
    let status = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    status.rsplit(") ").next()?.chars().next().filter(|&state| state != 'Z')
}

#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_child_that_has_left_the_group_is_paused_and_killed_with_its_node() {
    let logs = tempfile::tempdir().unwrap();
    let processes = Processes::new(logs.path()).unwrap();
    let program = || {
        let mut command = Command::new("sh");
        command.args(["-c", "setsid sh -c 'echo $$; exec sleep 60' & wait"]);
        Ok(command)
    };
    processes.start_stamped("a", Box::new(program)).unwrap();
    let printed = || processes.log_tail("a", 1).split(' ').nth(1).map(String::from);
    eventually(|| printed().is_some());
    let child = printed().unwrap();

    let paused = processes.pause(&["a".into()]);
    eventually(|| state(&child) == Some('T'));
    drop(paused);
    eventually(|| state(&child) == Some('S'));
    let killed = processes.kill(&["a".into()]);
    assert_eq!(state(&child), None);
    processes.retire_all();
    drop(killed);
}
