//! Roles, set-up, restarts and upgrades, mostly on the store and proxies of `tests/toys/roles.toml`.

#![cfg(target_os = "linux")]

use crate::up::Up;
use crate::*;
use serde_json::json;
use std::collections::BTreeSet;
use std::fs;

const LIGHT: &str = "--target own.toml --rate 50 --concurrency 4 --out run";

/// The toys, with a file `own.toml` that has these keys.
fn toys(base: &str, keys: &str, steps: Value) -> tempfile::TempDir {
    let (folder, name) = base.rsplit_once('/').unwrap();
    let root = copy_of(folder);
    fs::write(root.path().join("own.toml"), format!("base = '{name}'\n{keys}")).unwrap();
    fs::write(root.path().join("plan.json"), json!({"steps": steps}).to_string()).unwrap();
    root
}

fn proxied(keys: &str, steps: Value) -> tempfile::TempDir {
    toys("tests/toys/roles.toml", keys, steps)
}

/// The values of the history's notes of one kind.
fn noted(root: &tempfile::TempDir, f: &str) -> Vec<Value> {
    events(&root.path().join("run"))
        .into_iter()
        .filter(|event| event["f"] == f)
        .map(|event| event["value"].clone())
        .collect()
}

fn read(root: &tempfile::TempDir, file: &str) -> String {
    fs::read_to_string(root.path().join(file)).unwrap()
}

#[test]
fn every_mistake_is_named_by_its_file_line_and_key() {
    let root = tempfile::tempdir().unwrap();
    let good = "ready = ['sh']\n\
        [role.db]\n\
        nodes = 2\n\
        commands = [[\n\
          'sh',\n\
          '{{ name }}',\n\
        ]]\n\
        files.'a.conf' = '''\n\
        first\n\
        {{ role }}\n\
        '''\n\
        [role.proxy]\n\
        nodes = ['p']\n\
        commands = [['sh', '{{ roles.db[1].address }}']]\n\
        client.command = ['sh']\n\
        # more\n";
    let mistakes = [
        ("nodes = 2", "nodes = 'two'", "line 3 of t.toml, in role.db.nodes: expected a list of names"),
        ("nodes = 2", "nodes = 0", "line 3 of t.toml, in role.db.nodes: there must be from 1"),
        ("nodes = 2", "nodse = 2", "line 3 of t.toml, in role.db.nodse: unknown key"),
        ("nodes = 2", "", "line 2 of t.toml, in role.db: missing field `nodes`"),
        ("{{ name }}", "{{ nmae }}", "line 6 of t.toml, in role.db.commands: undefined value"),
        ("{{ role }}", "{{ role | }}", "line 10 of t.toml, in role.db.files.a.conf: syntax error"),
        ("['p']", "['db2']", "line 13 of t.toml, in role.proxy.nodes: the node db2 is named twice"),
        ("db[1]", "db[2]", "line 14 of t.toml, in role.proxy.commands: undefined value"),
        ("ready = ['sh']", "ready = ['absent']", "line 1 of t.toml, in ready: it runs absent"),
        ("client.command = ['sh']", "", "line 2 of t.toml, in role.db: there is no `client`"),
        ("# more", "after = ['bd']", "line 16 of t.toml, in role.proxy.after: there is no role \"bd\""),
        ("# more", "after = ['proxy']", "line 16 of t.toml, in role.proxy.after: the role proxy would wait"),
        ("# more", "setup = [['sh'],\n[]]", "line 17 of t.toml, in role.proxy.setup: the command is empty"),
        ("# more", "setup = ['sh']", "line 16 of t.toml, in role.proxy.setup: invalid type"),
        ("# more", "lacks = ['kil']", "line 16 of t.toml, in role.proxy.lacks: it may name only"),
        ("# more", "restart = 'yes'", "line 16 of t.toml, in role.proxy.restart: expected true"),
        ("# more", "workloads = ['set']", "line 16 of t.toml, in role.proxy.workloads: this key belongs at the top"),
        ("# more", "filesystem = 'fat'", "line 16 of t.toml, in role.proxy.filesystem: unknown variant"),
        ("# more", "versions = ['1', '1']", "line 16 of t.toml, in role.proxy.versions: the version \"1\" is listed"),
        (
            "# more",
            "versions = ['1',\n'2']",
            "line 17 of t.toml, in role.proxy.versions: in the version \"2\" the role",
        ),
        ("# more", "versions = [{ name = '1', logs = {} }]", "line 16 of t.toml, in role.proxy.versions.logs: unknown"),
        (
            "# more",
            "versions = ['1', '2']\nfaults.upgrade.start = ['sh']",
            "line 17 of t.toml, in role.proxy.faults.upgrade: a fault of this name",
        ),
        (
            "# more",
            "versions = [{ name = '1', nodes = 2 }]",
            "line 16 of t.toml, in role.proxy.versions.nodes: unknown",
        ),
        (
            "# more",
            "versions = ['1',\n{ name = '2', commands = [['absent']] }]",
            "line 17 of t.toml, in role.proxy.versions.commands: it runs absent",
        ),
    ];
    fs::create_dir(root.path().join("below")).unwrap();
    fs::write(root.path().join("below/derived.toml"), "base = '../t.toml'").unwrap();
    for (old, new, reason) in mistakes {
        let text = good.replacen(old, new, 1);
        fs::write(root.path().join("t.toml"), &text).unwrap();
        refused(root.path(), "--target t.toml", reason);
        fs::write(root.path().join("t.toml"), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        refused(root.path(), "--target below/derived.toml", &reason.replace("t.toml", "../t.toml"));
    }

    fs::write(root.path().join("t.toml"), good.replace("# more", "lacks = ['pause']")).unwrap();
    let plan = json!({"steps": [{"at": 1, "lasts": 1, "fault": "pause", "node": "p"}]});
    fs::write(root.path().join("plan.json"), plan.to_string()).unwrap();
    for (flags, reason) in [
        ("--aim bd", "there is no role \"bd\"; the roles are db, proxy"),
        ("--spare kil:db", "--spare kil:db: the faults are partition"),
        ("--nemesis pause --aim proxy", "cannot take the pause fault, since it is kept off every role"),
        ("--aim pause:db,pause:proxy", "--aim pause:proxy: the pause fault is kept off the role proxy"),
        ("--spare db,proxy", "every fault is kept off every role"),
        ("--plan plan.json", "step 1: the pause fault is kept off the role proxy"),
        ("--nemesis upgrade", "it has only one version"),
        ("--upgrade-from /bin/sh", "is for shardkv"),
    ] {
        refused(root.path(), &format!("--target t.toml {flags}"), reason);
    }
    refused(root.path(), "--aim db", "this target has none");
    refused(root.path(), "--upgrade-from absent", "there is no such program");
    let own = shardquake(root.path(), "--upgrade-from").arg(env!("CARGO_BIN_EXE_shardquake")).output().unwrap();
    assert!(exits(254, own).1.contains("this very program"));
    assert!(!root.path().join("runs").exists());
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn roles_start_in_order_with_their_own_values_and_are_set_up_once() {
    let keys = r#"
        commands = [["sh", "-c", "echo {{ name }} $COLOUR >> {{ here }}/order; touch up; exec sleep 600"]]
        ready = ["test", "-e", "up"]
        env.COLOUR = "{{ colour }}"
        variables.colour = "red"
        setup = [["sh", "-c", "echo all through {{ name }} >> {{ here }}/order"]]
        [role.late]
        nodes = 1
        after = ["main", "shard1"]
        client = false
        [role.shard1]
        nodes = 2
        after = ["main"]
        start_in_order = true
        client = false
        variables.colour = "blue"
        setup = [["sh", "-c", "echo try >> {{ here }}/order; test -e tried || { touch tried; false; }"]]"#;
    let root = toys("tests/fake/target.toml", &format!("nodes = ['a']\n{keys}"), json!([]));
    json(0, root.path(), &format!("{LIGHT} --nemesis none --time-limit 2 --set late.colour=green"));
    assert_eq!(read(&root, "order"), "a red\nshard1-1 blue\nshard1-2 blue\ntry\ntry\nlate1 green\nall through a\n");
    let groups: Vec<Value> = noted(&root, "group").iter().map(|group| group["name"].clone()).collect();
    assert_eq!(groups, ["main", "late", "shard1"]);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_set_up_command_that_never_succeeds_has_its_output_shown() {
    let keys =
        "setup_timeout = '5s'\nsetup = [['true'],\n['sh', '-c', 'echo no $0; echo try $0 >&2; exit 3', 'quorum']]";
    let root = toys("tests/fake/target.toml", keys, json!([]));
    let (_, stderr) = exits(254, shardquake(root.path(), LIGHT).output().unwrap());
    for words in ["line 4 of own.toml, in setup: the command did not succeed within 5s", "no quorum", "try quorum"] {
        assert!(stderr.contains(words), "{stderr}");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn clients_and_faults_keep_to_their_roles() {
    let step = |at, fault, variant| json!({"at": at, "lasts": 0.3, "fault": fault, "variant": variant});
    let mut cut = step(1.0, "partition", "halves");
    (cut["role"], cut["lasts"]) = (json!("store"), json!(1.5));
    let root =
        proxied("role.store.lacks = ['kill']", json!([cut, step(3.0, "kill", "all"), step(4.5, "pause", "all")]));
    json(0, root.path(), &format!("{LIGHT} --plan plan.json --time-limit 10 --aim pause:store"));
    let hit = |fault| noted(&root, &format!("start-{fault}"))[0]["summary"].clone();
    assert_eq!(
        [hit("partition"), hit("kill"), hit("pause")],
        ["cut store from the other roles", "killed left right", "paused store1"]
    );
    let events = events(&root.path().join("run"));
    let servers = events.iter().filter(|event| event["type"] == "ok").map(|event| event["node"].as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(servers), ["left", "right"].into());
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn an_exit_is_a_crash_unless_the_role_says_that_it_is_on_purpose() {
    let run = |code, keys: &str, exit| {
        let root = proxied(&format!("[role.store]\n{keys}"), json!([]));
        let limit = if code == 0 { "--time-limit 6" } else { "--time-limit 60 --stop-on-anomaly" };
        (json(code, root.path(), &format!("{LIGHT} --nemesis none {limit} --set exit={exit}")), root)
    };
    let (results, root) = run(0, "restart = true", "once");
    assert_noted(&results, "restarts after an exit on purpose: 1 of store1");
    assert!(read(&root, "run/report.html").contains("store1 was started again"));
    for (keys, exit) in [("", "once"), ("restart = [0]", "once"), ("restart = true", "abort")] {
        assert!(has(&run(1, keys, exit).0, "crash"), "{keys} {exit}");
    }
    let (results, root) = run(1, "restart = [75]\nmax_restarts = 2", "always");
    assert!(results["anomalies"].to_string().contains("times in a row"), "{results}");
    assert!(noted(&root, "restart").len() >= 2);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn an_upgrade_shows_a_version_that_cannot_read_the_old_data() {
    let step = |at, variant| json!({"at": at, "lasts": 0.1, "fault": "upgrade", "variant": variant});
    let run = |code, keys, flags: &str| {
        let root = proxied(keys, json!([step(2.0, "node"), step(4.0, "back")]));
        (json(code, root.path(), &format!("{LIGHT} --plan plan.json --time-limit 10 {flags}")), root)
    };
    let versions = |root| Vec::from_iter(noted(root, "version").iter().map(|note| note["version"].clone()));

    let (results, root) = run(0, "", "");
    assert_eq!(versions(&root), ["1", "2"]);
    assert_noted(&results, "versions at the end: 2 on store1");
    assert!(read(&root, "run/nodes/store1.log").contains("shut down cleanly"));
    assert!(read(&root, "run/report.html").contains("store1 runs version 2"));
    let (_, root) = run(0, "downgrade = 'always'", "");
    assert_eq!(versions(&root), ["1", "2", "1"]);

    let (results, _) = run(1, "", "--set old_data=ignore --stop-on-anomaly");
    assert!(has(&results, "lost-write") || has(&results, "stale-read"), "{results}");
    assert!(has(&run(1, "", "--set 2.old_data=refuse --stop-on-anomaly").0, "crash"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_run_that_misses_a_version_or_a_role_that_it_aims_at_is_unknown() {
    let step = |at, fault| json!({"at": at, "lasts": 0.1, "fault": fault, "role": "store"});
    let run = |keys, step: Value, flags: &str| {
        json(2, proxied(keys, json!([step])).path(), &format!("{LIGHT} --plan plan.json --time-limit 1 {flags}"))
    };
    assert_noted(&run("", step(600.0, "upgrade"), ""), "upgrade fault never happened");
    let results = run("role.store.versions = ['1', '2', '3']", step(0.2, "upgrade"), "");
    assert_noted(&results, "no node of the role store was upgraded to 3");

    let results = run("", step(0.2, "pause"), "--aim pause:store,pause:proxy,kill:store,proxy");
    let doubts = results["doubts"].to_string();
    assert!(doubts.contains("the pause fault was aimed at the role proxy, and never hit it"), "{doubts}");
    assert!(doubts.contains("no fault hit the role proxy") && !doubts.contains("the role store"), "{doubts}");
    assert_noted(&results, "--aim kill:store did nothing");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_cluster_that_is_up_is_upgraded_and_hit_exactly_as_asked() {
    let keys = "logs.event = ['shut down']\n\
        [role.store]\nlacks = ['kill']\n\
        [role.proxy]\nversions = ['a', 'b']\nenv.V = '{{ version }}'\nleader = ['test', '{{ name }}', '=', 'right']";
    let root = proxied(keys, json!([]));
    let up =
        Up::start(root.path(), "--target own.toml --nemesis upgrade,kill,pause --set 1.exit=abort-on-stop --out run");
    for (line, reason) in [
        ("upgrade back", "there is no version that a node may go back to now"),
        ("upgrade --role proxy", "there is no version that a node may move on to now"),
        ("kill --node store1", "the kill fault is kept off the role store"),
        ("kill --role proxies", "there is no role \"proxies\""),
    ] {
        let printed = up.ask(254, &format!("fault {line}"));
        assert!(printed.contains(reason), "{line}: {printed}");
    }
    for pick in 0..4 {
        assert!(up.ask(0, &format!("fault pause leader --pick {pick}")).contains("paused right, the leader"));
    }
    assert!(up.ask(0, "fault pause --role store").contains("paused store1"));
    up.ask(0, "heal");

    assert!(up.ask(0, "fault upgrade").contains("upgraded store1 to 2"));
    assert_eq!(up.ask(0, "fault upgrade rolling").matches(" to b\n").count(), 4);
    let status = up.ask(0, "status");
    let row = status.lines().find(|line| line.starts_with("left")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace())[..5], ["left", "proxy", "10.77.0.2", "ready", "b"]);

    up.ask(0, "down");
    let crashes = noted(&root, "crash");
    assert!(crashes.len() == 1 && crashes[0].to_string().contains("SIGABRT"), "{crashes:?}");
    assert_eq!(noted(&root, "logged").len(), 2);
}

#[test]
#[ignore = "needs etcd 3.4, etcd-3.5 and user namespaces, and takes minutes"]
fn nightly_etcd_is_upgraded_from_3_4_to_3_5_under_faults() {
    let root = copy_of("examples/upgrade");
    let line = "--target etcd.toml --nemesis upgrade,kill,partition --rate 100 --time-limit 90 --seed 1 --out run";
    assert_noted(&json(0, root.path(), line), "versions at the end: 3.5 on n1 n2 n3");
    let log = read(&root, "run/nodes/n1.log");
    for words in ["etcd Version: 3.4.", r#""etcd-version":"3.5."#, r#""cluster-version":"3.5""#] {
        assert!(log.contains(words), "{words}");
    }
}

#[test]
fn the_store_starts_on_the_older_program_and_ends_on_its_own() {
    let root = tempfile::tempdir().unwrap();
    // It is written by another process, so that no child of this one inherits it open for writing.
    let script = format!("#!/bin/sh\necho the older program\nexec '{}' \"$@\"", env!("CARGO_BIN_EXE_shardquake"));
    let mut write = Command::new("sh");
    write.args(["-c", "printf %s \"$0\" > older; chmod +x older", &script]).current_dir(root.path());
    assert!(write.status().unwrap().success());
    let step = json!({"at": 0.5, "lasts": 0.1, "fault": "upgrade", "node": "g1n2"});
    fs::write(root.path().join("plan.json"), json!({"steps": [step]}).to_string()).unwrap();
    let line = "--upgrade-from older --groups 1 --plan plan.json --rate 50 --concurrency 4 --time-limit 6 --out run";
    assert_noted(&json(0, root.path(), line), "versions at the end: new on g1n2, old on");
    let log = read(&root, "run/nodes/g1n2.log");
    assert_eq!(log.matches("the older program").count(), 1, "{log}");
}
