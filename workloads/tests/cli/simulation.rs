//! `--simulate` and `replay`. Nothing here depends on how fast or how busy the machine is.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use super::*;

const ECHO: &str = "maelstrom test -w echo --node-count 1 --time-limit 2 --simulate";

fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap()
}

/// Makes a run in `first`, and replays it in a folder whose name has another length, with a variable of another shell's.
#[track_caller]
fn assert_replays(code: i32, folder: &Path, line: &str) -> Value {
    let results = json(code, folder, &format!("{line} --out first"));
    assert_eq!(results["simulated"], true);
    let page = read(folder, "first/report.html");
    assert!(page.contains("It ran in virtual time") && page.contains(r#""p50":[]"#) && !page.contains("<h2>Latency"));
    let replay = shardquake(folder, "replay first --out the-second").env("OLDPWD", "/elsewhere").output().unwrap();
    let (_, stderr) = exits(code, replay);
    assert!(stderr.contains("The replay was exact"), "{stderr}");
    assert!(read(folder, "first/history.jsonl") == read(folder, "the-second/history.jsonl"));
    results
}

#[test]
#[ignore = "needs user namespaces"]
fn the_store_replays_with_its_planted_bug() {
    let root = tempfile::tempdir().unwrap();
    let line = "--simulate --seed 1 --groups 1 --no-reconfig --rate 100 --concurrency 8 --nemesis partition,kill \
        --nemesis-interval 0.5 --time-limit 5m --plant stale-read --workload register --stop-on-anomaly";
    let results = assert_replays(1, root.path(), line);
    assert!(results["ops"]["ok"].as_u64().unwrap() > 0, "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn calls_act_as_in_the_kernel_and_the_seed_alone_decides_their_results() {
    let root = copy_of("tests/toys");
    let (folder, line) = (root.path(), format!("{ECHO} --bin system_calls.py"));
    assert_replays(0, folder, &format!("{line} --seed 1"));
    assert_eq!(read(folder, "first/nodes/n0.log"), read(folder, "the-second/nodes/n0.log"));
    json(0, folder, &format!("{line} --seed 2 --out other"));
    assert_ne!(read(folder, "first/nodes/n0.log"), read(folder, "other/nodes/n0.log"));

    let real = json(0, folder, &format!("{} --out real", line.replace("--simulate", "--time-limit 0.5 --rate 50")));
    assert_eq!(real["simulated"], false);
    refused(folder, "replay real", "was run in real time");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_replay_says_where_a_changed_program_first_differs() {
    let root = copy_of("examples/maelstrom");
    json(0, root.path(), &format!("{ECHO} --bin echo.py --seed 1 --out first"));
    edit(
        &root.path().join("echo.py"),
        "reply}), flush",
        "reply}), end=\" \\n\" if body[\"msg_id\"] > 3 else \"\\n\", flush",
    );
    let (_, stderr) = exits(2, shardquake(root.path(), "replay first").output().unwrap());
    assert!(stderr.contains("NOT exact: the running hash agrees up to") && stderr.contains("of n0 called"), "{stderr}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn what_cannot_be_simulated_ends_unknown_with_the_thread_and_the_call() {
    let deeds = [
        ("__import__(\"ctypes\").CDLL(None).msgget(0, 0)", "of n0 called msgget"),
        ("while True: pass", "of n0 ran for 5 s without a system call, after its call of read"),
    ];
    for (deed, words) in deeds {
        let root = copy_of("examples/maelstrom");
        edit(&root.path().join("echo.py"), "reply[\"echo\"] = body[\"echo\"]", deed);
        let results = json(2, root.path(), &format!("{ECHO} --bin echo.py --seed 1"));
        assert_noted(&results, "the run cannot be simulated: thread");
        assert_noted(&results, words);
    }
}

#[test]
#[ignore = "needs redis-server and user namespaces"]
fn redis_loses_the_same_writes_to_a_power_cut_only_if_it_does_not_sync() {
    let line = "--simulate --seed 1 --target redis --rate 50 --concurrency 2 --nemesis power --nemesis-interval 1";
    json(0, tempfile::tempdir().unwrap().path(), &format!("{line} --time-limit 4"));
    let unsafe_line = format!("{line} --set appendfsync=no --time-limit 5m --stop-on-anomaly");
    assert_replays(1, tempfile::tempdir().unwrap().path(), &unsafe_line);
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn etcd_replays_through_partitions_and_kills() {
    let line = "--simulate --seed 1 --target etcd --rate 20 --concurrency 3 --nemesis partition,kill --time-limit 10";
    assert_replays(0, tempfile::tempdir().unwrap().path(), line);
}

#[test]
fn real_hosts_are_refused() {
    refused(tempfile::tempdir().unwrap().path(), "--simulate --nodes a,b,c", "cannot go with real hosts");
}
