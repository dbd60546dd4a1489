//! Nodes over SSH. `tests/hosts/lab.py` has the hosts and the steps of each test.

#![cfg(target_os = "linux")]

use super::*;

/// Whatever the test has started ends with its namespaces.
fn in_lab(test: &str) {
    let isolate = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
    let words = [if nix::unistd::geteuid().is_root() { &[][..] } else { &["sudo", "-n"] }, &isolate].concat();
    let lab = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hosts/lab.py");
    let mut command = Command::new(words[0]);
    exits(
        0,
        command
            .args(&words[1..])
            .args(["python3", lab, env!("CARGO_BIN_EXE_shardquake"), test])
            .arg(std::env::current_exe().unwrap())
            .output()
            .unwrap(),
    );
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server, nftables and etcd-server"]
fn etcd_is_valid() {
    in_lab("etcd_is_valid");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server, nftables and etcd-server"]
fn stale_reads_are_caught() {
    in_lab("stale_reads_are_caught");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server, nftables and etcd-server"]
fn hosts_clean_up_when_the_controller_is_killed() {
    in_lab("hosts_clean_up_when_the_controller_is_killed");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server, nftables and etcd-server"]
fn a_files_own_programs_go_with_it() {
    in_lab("a_files_own_programs_go_with_it");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server, nftables and etcd-server"]
fn what_is_missing_is_explained_before_anything_starts() {
    in_lab("what_is_missing_is_explained_before_anything_starts");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server, nftables and etcd-server"]
fn nightly_a_lost_host_cleans_up_and_makes_the_run_unknown() {
    in_lab("a_lost_host_cleans_up_and_makes_the_run_unknown");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn what_set_up_wrote_outlives_a_power_cut() {
    in_lab("what_set_up_wrote_outlives_a_power_cut");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn a_killed_agent_and_a_killed_controller_leave_nothing() {
    in_lab("a_killed_agent_and_a_killed_controller_leave_nothing");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn a_server_that_is_there_already_is_left_alone() {
    in_lab("a_server_that_is_there_already_is_left_alone");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn nightly_a_daemon_is_reached_on_its_host() {
    in_lab("a_daemon_is_reached_on_its_host");
}

#[test]
#[ignore = "needs root or sudo, python3 and openssh-server"]
fn a_server_that_another_program_starts_is_refused() {
    in_lab("a_server_that_another_program_starts_is_refused");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server, nftables and etcd-server"]
fn nightly_etcd_takes_the_faults_of_disks_clocks_and_members() {
    in_lab("etcd_takes_the_faults_of_disks_clocks_and_members");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn nightly_packets_are_lost_duplicated_and_delayed() {
    in_lab("packets_are_lost_duplicated_and_delayed");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn the_store_takes_its_faults() {
    in_lab("the_store_takes_its_faults");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn nightly_a_new_fault_reaches_every_kind_of_target() {
    in_lab("a_new_fault_reaches_every_kind_of_target");
}

#[test]
fn what_cannot_run_on_hosts_is_refused_without_a_connection() {
    let root = tempfile::tempdir().unwrap();
    let with_pid = "nodes = ['a']\ncommands = [['true']]\nready = ['true']\nclient.command = ['echo', '{{ pid }}']";
    std::fs::write(root.path().join("pid.toml"), with_pid).unwrap();
    for (line, reason) in [
        ("--target pid.toml --nodes a", "client.command: it cannot use pid with real hosts"),
        ("--nodes a,b,c --nemesis failpoint", "no failpoints that the run can reach"),
        ("--target etcd --nodes a,b", "it has 3 nodes, and 2 hosts are named"),
        ("--target etcd --nodes a,b --node a", "a is named twice"),
        ("--target etcd --nodes a,b --node=-oProxyCommand", "is not the name of a host"),
        ("--target etcd --nodes=", "is not the name of a host"),
        ("--target etcd --nodes a,b,c --nemesis snapshot", "it cannot be told to take a snapshot"),
        ("--target etcd --username root", "go with --node"),
        ("--target etcd --nodes-file missing", "cannot read the nodes"),
        ("matrix --target etcd --nodes a,b,c --jobs 2", "--jobs must be 1"),
    ] {
        refused(root.path(), line, reason);
    }
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn up_reaches_a_host_and_its_last_log_line_is_read() {
    in_lab("up_reaches_a_host_and_its_last_log_line_is_read");
}

#[test]
#[ignore = "needs root or sudo, python3, openssh-server and nftables"]
fn nightly_a_node_on_a_host_is_struck_at_its_sites() {
    in_lab("a_node_on_a_host_is_struck_at_its_sites");
}
