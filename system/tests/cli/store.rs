use crate::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

#[test]
fn a_local_cluster_serves_every_command_and_keeps_its_data() {
    let shell = Shell::new();
    shell.expect("get k", 2, "there is no cluster");
    let mut local = shell.local("--groups 2 --replicas 1 --observers 1");
    fs::write(shell.path("large"), vec![b'x'; 1 << 20]).unwrap();
    assert!(shell.command("put large").stdin(fs::File::open(shell.path("large")).unwrap()).status().unwrap().success());
    let long_key = format!("get {}", "k".repeat(1025));
    let session = [
        ("get k", 1, "no value"),
        ("cas k --missing né", 0, ""),
        ("append k -1", 0, ""),
        ("cas k wrong new", 1, "not as expected"),
        ("get k", 0, "né-1"),
        ("cas k né-1 new", 0, ""),
        ("put gone x", 0, ""),
        ("delete gone", 0, ""),
        ("delete gone", 1, "had no value"),
        ("watch k --count 0", 0, "watching after revision"),
        ("append large x", 2, "limit of 1048576 bytes"),
        (&long_key, 2, "the limit is 1024"),
        ("move 0 2", 0, "configuration 2"),
        ("move 10 2", 2, "no shard 10"),
        ("join 2", 2, "already joined"),
        ("join 7 --timeout 1", 2, "group 7 is unknown"),
        ("leave 1", 0, "group 2: shards 0 1 2 3 4 5 6 7 8 9"),
        ("query 1", 0, "group 1: shards 0 1 2 3 4"),
        ("status", 0, "observer"),
        ("node cluster/nodes/c1", 2, "in use by another process"),
        ("node cluster/nodes/c1 --instrumented", 2, "unexpected argument"),
        ("init", 2, "not empty"),
    ];
    session.into_iter().for_each(|(line, code, text)| shell.expect(line, code, text));
    shell.until("status", "safe to stop: 1");
    for key in ["ca.key", "client.key", "nodes/c1/node.key"] {
        assert_eq!(shell.path("cluster").join(key).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    shell.expect("init --cluster other --port 0", 0, "shardkv node other/nodes/c1");
    for file in ["cluster.toml", "ca.pem"] {
        fs::copy(shell.path("cluster").join(file), shell.path("other").join(file)).unwrap();
    }
    shell.expect("put k stranger --cluster other --timeout 1s", 3, "not done");
    assert_eq!(local.stop(), Some(0));
    let log = fs::read_to_string(shell.path("cluster/nodes/c1/node.log")).unwrap();
    assert!(log.contains("turned away") && log.ends_with("stopped\n"), "{log}");
    let _local = shell.local("--groups 2");
    shell.expect("get k", 0, "new");
}

#[test]
fn a_wiped_node_refuses_to_start_and_is_replaced() {
    let shell = Shell::new();
    shell.expect("init --groups 1 --port 0", 0, "shardkv join 1");
    let mut nodes = Vec::from(["c1", "c2", "g1n1", "g1n2", "g1n3"].map(|name| shell.node(name)));
    shell.expect("join 1 --timeout 90", 0, "configuration 1");
    shell.expect("put k v", 0, "");
    nodes.pop();
    fs::remove_dir_all(shell.path("cluster/nodes/g1n3/data")).unwrap();
    shell.expect("node cluster/nodes/g1n3", 2, "shardkv member replace");
    let mut replace = Running(shell.command("member replace g1n3").stdout(Stdio::null()).spawn().unwrap());
    shell.until("status", "g1n4");
    let _new = shell.node("g1n4");
    assert!(replace.0.wait().unwrap().success());
    shell.expect("member lead g1n4", 0, "");
    nodes.pop();
    shell.expect("get k", 0, "v");
}

#[test]
fn a_watch_prints_each_change_and_says_when_they_are_gone() {
    let shell = Shell::new();
    let _local = shell.local("--groups 1 --replicas 1");
    shell.expect("watch k --count 0", 0, "watching after revision 0");
    ["put k né", "append k \n\\", "delete k"].into_iter().for_each(|line| shell.expect(line, 0, ""));
    assert_eq!(shell.run("watch k --after 0 --count 3"), (0, "1 put né\n2 put né\\n\\\\\n3 delete\n".into()));

    fs::write(shell.path("large"), vec![b'x'; 600 << 10]).unwrap();
    assert!(shell.command("put k").stdin(fs::File::open(shell.path("large")).unwrap()).status().unwrap().success());
    shell.expect("watch k --after 2", 5, "the events up to revision 3 have been compacted");
    shell.expect("watch k --after 3 --count 1", 0, "4 put xxx");
}

fn flip_a_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[20] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_damaged_log_or_snapshot_or_an_unknown_format_stops_the_node() {
    let shell = Shell::new();
    let mut local = shell.local("--groups 2 --replicas 1");
    shell.expect("leave 1", 0, "");
    eventually(|| shell.path("cluster/nodes/g1n1/data/snapshot").exists());
    local.stop();
    flip_a_byte(&shell.path("cluster/nodes/g1n1/data/snapshot"));
    shell.expect("node cluster/nodes/g1n1", 2, "snapshot is damaged");
    flip_a_byte(&shell.path("cluster/nodes/c1/data/log-00000001"));
    shell.expect("node cluster/nodes/c1", 2, "log-00000001 is damaged at byte 0");
    fs::write(shell.path("cluster/nodes/g2n1/data/format"), "99").unwrap();
    shell.expect("node cluster/nodes/g2n1", 2, "has format \"99\"");
}

#[test]
fn a_synced_tail_that_turned_to_zeros_stops_the_node() {
    let shell = Shell::new();
    let mut local = shell.local("--groups 1 --replicas 1");
    shell.expect("put k acknowledged", 0, "");
    local.stop();
    let path = shell.path("cluster/nodes/g1n1/data/log-00000001");
    let mut log = fs::read(&path).unwrap();
    log.iter_mut().rev().take(30).for_each(|byte| *byte = 0);
    fs::write(path, log).unwrap();
    shell.expect("node cluster/nodes/g1n1", 2, "acknowledged writes are missing");
}

#[test]
fn a_full_disk_stops_the_node_and_loses_nothing_acknowledged() {
    let shell = Shell::new();
    shell.expect("init --groups 1 --replicas 1 --port 0", 0, "");
    let _controller = shell.node("c1");
    let mut cramped = Command::new("sh");
    cramped
        .args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$0\" node cluster/nodes/g1n1", SHARDKV])
        .current_dir(shell.path(""));
    let mut cramped = Running(cramped.stderr(Stdio::piped()).spawn().unwrap());
    shell.until("join 1", "configuration 1");
    shell.expect("put first x", 0, "");
    let value = "x".repeat(5000);
    let acknowledged = (0..100).take_while(|key| shell.run(&format!("put {key} {value} --timeout 5s")).0 == 0).count();
    assert!((1..100).contains(&acknowledged));
    let log = std::io::read_to_string(cramped.0.stderr.take().unwrap()).unwrap();
    assert!(cramped.0.wait().unwrap().code() == Some(2) && log.contains("log-00000001: File too large"), "{log}");
    let _roomy = shell.node("g1n1");
    (0..acknowledged).for_each(|key| shell.expect(&format!("get {key}"), 0, &value));
}
