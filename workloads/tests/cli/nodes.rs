//! What a node is: all its processes, on a machine of its own.

#![cfg(target_os = "linux")]

use crate::*;
use serde_json::json;
use std::fs;

const SERVE: &str = "python3 {{ here }}/server.py {{ address }} {{ storage }} monotonic {{ address }}";

/// The toy of `server.py`, whose node runs `script`, with more keys and with a plan of one fault.
fn toy(script: &str, keys: &str, fault: &str) -> tempfile::TempDir {
    let root = copy_of("tests/toys");
    let commands = json!([["sh", "-c", script]]);
    fs::write(root.path().join("node.toml"), format!("base = 'target.toml'\ncommands = {commands}\n{keys}")).unwrap();
    let variant = if fault == "power" { "all" } else { "node" };
    let plan = json!({"steps": [{"at": 1, "lasts": 0.3, "fault": fault, "variant": variant, "pick": 1}]});
    fs::write(root.path().join("plan.json"), plan.to_string()).unwrap();
    root
}

#[track_caller]
fn run(code: i32, root: &tempfile::TempDir, flags: &str) -> Value {
    let line = "--target node.toml --plan plan.json --rate 100 --concurrency 3 --time-limit 2.5 --seed 1 --out run";
    json(code, root.path(), &format!("{line} {flags}"))
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_daemon_that_forgets_is_caught_and_one_that_remembers_is_not() {
    for (fault, rest) in [("kill", "; exec sleep 600"), ("power", "")] {
        let forgets = run(1, &toy(&format!("cd $(mktemp -d); setsid -f {SERVE}{rest}"), "", fault), "");
        assert!(!has(&forgets, "crash") && !has(&forgets, "no-progress"), "{forgets}");
        let remembers = run(0, &toy(&format!("setsid -f {SERVE}{rest}"), "", fault), "");
        assert_eq!(remembers["faults"][fault], 1);
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn ids_from_a_machines_identity_are_unique_and_its_peers_are_found_in_every_way() {
    let root = copy_of("tests/toys");
    let line = "--target ids.toml --nemesis none --rate 100 --concurrency 3 --time-limit 1";
    json(0, root.path(), line);
    let results = json(1, root.path(), &format!("{line} --set source=kernel"));
    assert!(!has(&results, "crash"), "{results}");
}

#[test]
#[ignore = "needs root or sudo, python3 and user namespaces"]
fn a_machine_is_the_same_for_an_ordinary_user_in_a_container() {
    let root = copy_of("tests/toys");
    // As Docker does, this locks the kernel's settings and leaves out a machine id.
    let script = "cp $0 shardquake && chmod a+rx . && mount --bind -o ro /proc/sys /proc/sys && mount -t tmpfs none /mnt \
        && cp -a /etc/. /mnt && rm -f /mnt/machine-id && mount --bind /mnt /etc && mount -t tmpfs none /mnt \
        && exec setpriv --reuid 65534 --regid 65534 --clear-groups ./shardquake --target ids.toml --nemesis none \
        --rate 100 --concurrency 3 --time-limit 1 --out /mnt/run";
    let sudo = if nix::unistd::geteuid().is_root() { &[][..] } else { &["sudo", "-n"] };
    let words = [sudo, &["unshare", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_shardquake")]].concat();
    exits(0, Command::new(words[0]).args(&words[1..]).current_dir(root.path()).output().unwrap());
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_node_that_cannot_be_restarted_is_unknown_and_one_that_will_not_restart_has_crashed() {
    let with_script = |first_line: &str| {
        let root = toy("", "", "kill");
        let script = root.path().join("serve");
        // A file that this process had open for writing could be busy, through another test's fork.
        fs::write(root.path().join("text"), format!("#!/bin/sh\n{first_line}\nexec \"$@\"\n")).unwrap();
        assert!(Command::new("install").arg(root.path().join("text")).arg(&script).status().unwrap().success());
        let commands = json!([[script, "sh", "-c", format!("exec {SERVE}")]]);
        let keys = format!("base = 'target.toml'\ncommands = {commands}");
        fs::write(root.path().join("node.toml"), keys).unwrap();
        root
    };
    let results = run(2, &with_script("rm $0"), "");
    assert_noted(&results, "a could not be restarted: cannot run");
    assert!(has(&run(1, &with_script("[ -e data ] && mkdir crashed-once && exit 1"), ""), "crash"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_faults_background_program_holds_nothing_up_and_lives_until_it_is_healed() {
    let fault = "[faults.hog]\nstart = ['sh', '-c', 'sleep 600 & echo $! >/tmp/hog']\nheal = ['sh', '-c', 'kill $(cat /tmp/hog)']";
    assert_eq!(run(0, &toy(&format!("exec {SERVE}"), fault, "hog"), "")["faults"], json!({"hog": 1}));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_clients_standard_error_is_rotated() {
    let script = "head -c 30000000 /dev/zero >&2; exec python3 {{ here }}/client.py {{ address }}";
    let root = toy(&format!("exec {SERVE}"), &format!("client.command = {}", json!(["sh", "-c", script])), "pause");
    run(0, &root, "");
    let size = |name: &str| fs::metadata(root.path().join("run/nodes").join(name)).unwrap().len();
    assert!(size("clients.a.log") + size("clients.a.log.1") <= 48 << 20);
}
