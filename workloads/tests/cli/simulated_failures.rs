//! What a simulation gives once it fails: a search, a shrink, and nodes that are frozen for a debugger.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use super::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_search_stops_at_a_failure_that_replays_and_shrinks() {
    let root = copy_of("examples/maelstrom");
    let folder = root.path();
    edit(&folder.join("unique_ids.py"), "life = time.time_ns()", "life = 0");
    let line = "maelstrom test -w unique-ids --bin unique_ids.py --node-count 1 --rate 20 --time-limit 8 \
        --nemesis kill --nemesis-interval 1 --simulate --seed 1 --test-count 1000 --out search";
    let (printed, _) = exits(1, shardquake(folder, line).output().unwrap());
    let cores = std::thread::available_parallelism().unwrap().get();
    let runs = fs::read_dir(folder.join("search")).unwrap().flatten().filter(|entry| entry.path().is_dir());
    assert!(runs.count() <= 3 * cores, "{printed}");

    let replay = printed.lines().find_map(|line| line.strip_prefix("replay:")).unwrap();
    assert!(exits(1, as_printed(folder, replay)).1.contains("The replay was exact"));

    let shrunk = json(0, folder, &format!("shrink {} --out small", replay.rsplit(' ').next().unwrap()));
    assert!(shrunk["steps"] == 1 && shrunk["fresh_runs"] == 1, "{shrunk}");
    assert!(exits(1, as_printed(folder, shrunk["command"].as_str().unwrap())).1.contains("The replay was exact"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_replay_freezes_its_nodes_at_an_operation_and_lets_go_of_them() {
    let root = copy_of("examples/maelstrom");
    let folder = root.path();
    edit(&folder.join("echo.py"), "    reply = ", "    open(\"seen\", \"a\").write(line)\n    reply = ");
    json(
        0,
        folder,
        "maelstrom test -w echo --bin echo.py --node-count 1 --time-limit 4 --simulate --seed 1 --out first",
    );
    refused(folder, "replay first --stop-at 1h", "the run ended at");
    refused(folder, "replay first --stop-at-op 99999", "has no #99999");

    let fourth = events(&folder.join("first")).into_iter().filter(|event| event["type"] == "invoke").nth(3).unwrap();
    let mut replay = shardquake(folder, &format!("replay first --stop-at-op {} --out frozen", fourth["index"]));
    let mut replay = replay.stderr(Stdio::piped()).spawn().unwrap();
    let (mut told, mut printed) = (BufReader::new(replay.stderr.take().unwrap()), String::new());
    while !printed.contains("Ctrl-C") {
        assert!(told.read_line(&mut printed).unwrap() > 0, "{printed}");
    }
    assert!(printed.contains("was exact up to here"), "{printed}");
    let id = printed.lines().find_map(|line| line.trim().strip_prefix("gdb -p ")).unwrap().to_owned();
    let status = || fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    eventually("the node is stopped, and free to be traced", || {
        status().contains("T (stopped)") && status().contains("TracerPid:\t0\n")
    });
    let seen = fs::read_to_string(format!("/proc/{id}/cwd/seen")).unwrap();
    assert_eq!(seen.lines().count(), 1 + 3, "it has had `init` and three operations");

    kill(Pid::from_raw(replay.id() as i32), Signal::SIGINT).unwrap();
    told.read_to_string(&mut printed).unwrap();
    assert_eq!(replay.wait().unwrap().code(), Some(130), "{printed}");
    eventually("the node has ended", || status().is_empty());
}
