//! A node runs only on its own data and its own certificate.

use crate::*;
use std::fs;

fn swap(shell: &Shell, one: &str, other: &str) {
    for (from, to) in [(one, "aside"), (other, one), ("aside", other)] {
        fs::rename(shell.path(from), shell.path(to)).unwrap();
    }
}

fn data(node: &str) -> String {
    format!("cluster/nodes/{node}/data")
}

/// Leaves the folder as the first release wrote it.
fn unmark(shell: &Shell, node: &str) {
    for file in fs::read_dir(shell.path(&data(node))).unwrap().flatten().map(|entry| entry.path()) {
        if file.ends_with("owner.toml") || file.extension().is_some_and(|extension| extension == "synced") {
            fs::remove_file(file).unwrap();
        }
    }
}

#[test]
fn another_nodes_data_is_refused() {
    let shell = Shell::new();
    shell.expect("init --groups 2 --port 0", 0, "");
    shell.expect("init --groups 2 --port 0 --cluster other", 0, "");
    for (foreign, message) in [
        (data("g2n1"), "belongs to g2n1, and this node is g1n1"),
        (data("g1n2"), "belongs to g1n2, and this node is g1n1"),
        (data("c1"), "belongs to c1, and this node is g1n1"),
        ("other/nodes/g1n1/data".into(), "belongs to g1n1 of another cluster"),
    ] {
        swap(&shell, &data("g1n1"), &foreign);
        shell.expect("node cluster/nodes/g1n1", 2, message);
        swap(&shell, &data("g1n1"), &foreign);
    }
    swap(&shell, "cluster/nodes/g1n1", "cluster/nodes/g2n1");
    shell.expect("local", 2, "belongs to g2n1, not to g1n1");
}

#[test]
fn unmarked_data_opens_in_its_own_group_only() {
    let shell = Shell::new();
    let mut local = shell.local("--groups 3 --replicas 1");
    shell.expect("put k v", 0, "");
    shell.expect("leave 3", 0, "");
    eventually(|| shell.path("cluster/nodes/g3n1/data/snapshot").exists());
    local.stop();
    ["c1", "g1n1", "g2n1", "g3n1"].into_iter().for_each(|node| unmark(&shell, node));
    for (node, foreign, owner) in [
        ("g1n1", "g2n1", "group 2"),
        ("g1n1", "g3n1", "group 3"),
        ("g1n1", "c1", "the controller"),
        ("c1", "g1n1", "group 1"),
    ] {
        swap(&shell, &data(node), &data(foreign));
        shell.expect(&format!("node cluster/nodes/{node}"), 2, &format!("belongs to {owner}"));
        swap(&shell, &data(node), &data(foreign));
    }
    let _local = shell.local("--groups 3");
    shell.expect("get k", 0, "v");
}

#[test]
fn a_certificate_of_another_node_or_cluster_is_named() {
    let shell = Shell::new();
    let mut local = shell.local("--groups 2 --replicas 1");
    shell.expect("init --groups 2 --replicas 1 --port 0 --cluster other", 0, "");
    let copy = |file: &str| fs::copy(shell.path("cluster").join(file), shell.path("other").join(file)).unwrap();
    copy("cluster.toml");
    shell.until("get k --cluster other --timeout 1s", "belongs to another node or another cluster");
    copy("ca.pem");
    shell.until("get k --cluster other --timeout 1s", "turned our certificate away");
    local.stop();

    for (source, message) in [("cluster/nodes/g2n1", "another node than g1n1"), ("other/nodes/g1n1", "another cluster")]
    {
        for file in ["node.pem", "node.key"] {
            fs::copy(shell.path(source).join(file), shell.path("cluster/nodes/g1n1").join(file)).unwrap();
        }
        shell.expect("node cluster/nodes/g1n1", 2, message);
    }
}
