//! Nodes that run in images, which are made like the official ones from this machine's programs.

use super::build::{Image, Tar};
use super::isolated;
use super::registry::Registry;
use crate::*;
use serde_json::json;
use shardquake::nemesis::{self, Equipment, Filesystem, Host, Machine, Processes, Program, Reference};
use std::fs;

const LIGHT: &str = "--rate 50 --concurrency 4 --json";

/// As in Docker's official images, it gives the data to the server's user and becomes that user.
const ENTRY_POINT: &str = r#"#!/bin/sh
set -e
[ "${1#-}" = "$1" ] || set -- redis-server "$@"
if [ "$(id -u)" = 0 ]; then
    chown -R redis .
    exec gosu redis "$0" "$@"
fi
exec "$@"
"#;

const REDIS: &str = r#"
nodes = ["cache"]
image = "./redis"
commands = [["--protected-mode", "no", "--save", "", "--appendonly", "yes", "--appendfsync", "{{ sync }}", "--dir", "/var/data"]]
client.command = ["{{ shardquake }}", "client", "redis-alone", "{{ address }}:6379"]
workloads = ["append"]
variables.sync = "always"
"#;

fn redis() -> Image {
    let base = Tar::busybox().program("redis-server", "usr/bin/redis-server").program("gosu", "usr/bin/gosu");
    let users = Tar::new().file("etc/passwd", "root:x:0:0::/root:/bin/sh\nredis:x:999:999::/home/redis:/bin/sh\n");
    let own = Tar::new().folder("data", 999).symlink("var/data", "/data").file("usr/local/bin/enter", ENTRY_POINT);
    let defaults = json!({
        "Entrypoint": ["enter"], "Cmd": ["redis-server"], "Env": ["FLAVOUR=plain", "SIZE=small"],
        "WorkingDir": "/data", "Volumes": {"/data": {}}, "ExposedPorts": {"6379/tcp": {}},
    });
    Image::new(defaults, [base, users, own])
}

#[track_caller]
fn run(code: i32, folder: &Path, line: &str) -> Value {
    serde_json::from_str(&exits(code, isolated(folder, &format!("{line} {LIGHT}")).output().unwrap()).0).unwrap()
}

fn write_plan(folder: &Path, steps: Value) {
    fs::write(folder.join("plan.json"), json!({ "steps": steps }).to_string()).unwrap();
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs busybox, gosu, redis-server and user namespaces"]
fn a_node_in_an_image_can_be_simulated() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path();
    redis().write_layout(&folder.join("redis"));
    fs::write(folder.join("t.toml"), REDIS).unwrap();
    write_plan(folder, json!([{"at": 1, "lasts": 0.3, "fault": "power", "variant": "all"}]));
    let results = run(0, folder, "--target t.toml --plan plan.json --time-limit 2.5 --simulate --seed 1");
    assert_eq!(results["faults"]["power"], 1);
    exits(0, isolated(folder, "replay runs/latest").output().unwrap());
}

#[test]
#[ignore = "needs busybox, gosu, redis-server and user namespaces"]
fn a_power_cut_takes_what_was_not_synced_in_a_volume() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path();
    redis().write_layout(&folder.join("redis"));
    fs::write(folder.join("t.toml"), REDIS).unwrap();
    let step = |fault| json!([{"at": 2, "lasts": 0.3, "fault": fault, "variant": "all"}]);
    let line = "--target t.toml --plan plan.json --time-limit 3.5";

    write_plan(folder, step("power"));
    assert_eq!(run(0, folder, line)["faults"]["power"], 1);
    let results = run(1, folder, &format!("{line} --set sync=no --out lost"));
    assert!(has(&results, "lost-write") || has(&results, "stale-read"), "{results}");
    assert_noted(&results, &format!("the image ./redis, whose id is {}", redis().config));
    let kept = shardquake::nemesis::files_in(&folder.join("lost/data/cache"));
    assert!(
        !kept.is_empty() && kept.iter().all(|file| file.starts_with(folder.join("lost/data/cache/data"))),
        "{kept:?}"
    );

    write_plan(folder, step("kill"));
    assert_eq!(run(0, folder, &format!("{line} --set sync=no"))["faults"]["kill"], 1);
    let cached = shardquake::nemesis::files_in(&folder.join("cache"));
    assert!(cached.iter().all(|file| !file.to_string_lossy().contains("appendonly")), "{cached:?}");
}

#[tokio::test]
#[ignore = "needs busybox and user namespaces"]
async fn the_drive_follows_paths_as_the_container_does() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("node"), root.path().join("mine"));
    fs::write(&outside, "untouched").unwrap();
    let files = Tar::new().file("data/old", "old").file("data/moved", "").file("data/cut", "whole").folder("tmp", 0);
    let links =
        files.symlink("var/data", "/data").symlink("cut", "/data/cut").symlink("out", outside.to_str().unwrap());
    Image::new(json!({}), [Tar::busybox(), links]).write_layout(&root.path().join("layout"));
    let reference = Reference::parse("./layout", root.path()).unwrap();
    let image = nemesis::Image::fetch(&reference, &root.path().join("cache"), &|_| {}).unwrap();
    let machine = Machine::local("node", &folder, &Host::default());
    let equipment = Equipment { has_drive: true, filesystem: Some(Filesystem::Posix), ..Equipment::default() };
    machine.provision(equipment).unwrap();
    image.install(&machine, image.container(Some("7")).unwrap(), [].into()).await.unwrap();
    machine.write("/out", b"written").await.unwrap();
    assert_eq!(fs::read_to_string(&outside).unwrap(), "untouched");

    let script = "set -e; echo new >> /var/data/old; : > /cut; mv /var/data/moved /var/data/renamed; echo > /dev/null
        cd /var; echo > data/created; mkdir ../../tmp/made; touch /done; sleep 999";
    let (processes, container) = (Processes::new(&root.path().join("logs")).unwrap(), machine.container());
    let program = move || {
        let mut program = Program::new(["sh", "-c", script]);
        program.container = container.clone();
        Ok(program)
    };
    processes.start(&machine, program).unwrap();
    eventually("the script has run", || folder.join("done").exists());
    processes.retire_all();
    machine.lose_unsynced(1).await.unwrap();
    let text = |path: &str| fs::read_to_string(folder.join(path)).unwrap();
    assert_eq!([text("data/old"), text("data/cut"), text("data/moved")], ["old", "whole", ""]);
    assert!(["data/renamed", "data/created", "tmp/made", "done"].iter().all(|path| !folder.join(path).exists()));
    assert_eq!(machine.drive_report().await.unwrap().doubts, Vec::<String>::new());

    machine.write("/var/data/old", b"changed").await.unwrap();
    let data = Vec::from_iter(machine.recent_files().await.unwrap().into_iter().map(|file| file.path));
    assert!(data.contains(&folder.join("data/old")) && !data.contains(&folder.join("bin/busybox")), "{data:?}");
    machine.wipe().await.unwrap();
    assert_eq!(text("data/old"), "old");
}

#[test]
#[ignore = "needs busybox, gosu, redis-server and user namespaces"]
fn commands_see_the_image_and_their_own_node() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path();
    redis().write_layout(&folder.join("redis"));
    fs::create_dir(folder.join("conf")).unwrap();
    fs::write(folder.join("conf/a.conf"), "copied\n").unwrap();
    let look = r#"echo "$(id -u) $(pwd) $HOME $FLAVOUR $SIZE ${SHARDQUAKE_CACHE:-clean} $(hostname)" $(cat /etc/app/* /var/data/note)"#;
    fs::write(folder.join("look.sh"), look).unwrap();
    let target = r#"
        image = "./redis"
        env.SIZE = "large"
        copy."/etc/app" = "conf"
        files."/var/data/note" = "for-{{ name }}"

        [role.db]
        nodes = 1
        aliases = ["{{ role }}.example"]
        commands = [["--protected-mode", "no", "--save", ""]]
        client.command = ["{{ shardquake }}", "client", "redis-alone", "{{ address }}:6379"]
        setup = [["sh", "{{ here }}/look.sh"]]

        [role.side]
        nodes = 1
        after = ["db"]
        user = "root"
        working_dir = "/new"
        entrypoint = ["sh", "-c"]
        commands = [["chown 5:5 /data && touch {{ folder }}/one && exec gosu redis sleep 999"], ["touch two; sleep 999"]]
        ready = ["ls", "/one", "/new/two"]
        setup = [["sh", "{{ here }}/look.sh"], ["sh", "-c", "echo PING | busybox nc db.example 6379"]]
    "#;
    fs::write(folder.join("t.toml"), target).unwrap();
    run(0, folder, "--target t.toml --workload append --nemesis none --time-limit 1 --out run");
    let log = |role| fs::read_to_string(folder.join(format!("run/nodes/setup.commands.{role}.log"))).unwrap();
    assert!(log("db").contains("\n999 /data /home/redis plain large clean db1 copied for-db1\n"), "{}", log("db"));
    assert!(log("side").contains("\n0 /new /root plain large clean side1 copied for-side1\n"), "{}", log("side"));
    assert!(log("side").contains("+PONG"), "{}", log("side"));

    fs::write(folder.join("t.toml"), target.replace("\"conf\"", "\"run\"")).unwrap();
    let (_, errors) = exits(254, isolated(folder, "--target t.toml --workload append --out run/b").output().unwrap());
    assert!(errors.contains("line 4 of t.toml, in copy./etc/app: ") && errors.contains("holds this run"), "{errors}");
}

#[test]
#[ignore = "needs etcd and user namespaces"]
fn a_compose_file_of_etcd_takes_every_fault() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path();
    let image = Image::new(json!({"Cmd": ["/usr/local/bin/etcd"]}), [Tar::new().program("etcd", "usr/local/bin/etcd")]);
    let registry = Registry::start(image);
    let mut compose = format!("x-etcd: &etcd\n  image: {}\n  expose: [2379]\nservices:\n", registry.image());
    for name in ["etcd1", "etcd2", "etcd3"] {
        compose += &format!(
            "  {name}:
    <<: *etcd
    volumes: ['{name}:/etcd-data']
    command: >
      etcd --name {name} --data-dir /etcd-data
      --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://{name}:2379
      --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://{name}:2380
      --initial-cluster etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
"
        );
    }
    fs::write(folder.join("compose.yml"), compose).unwrap();
    exits(0, isolated(folder, "init test --from compose.yml").output().unwrap());
    let client = r#"["{{ shardquake }}", "client", "etcd", "{{ address }}:2379""#;
    let target = format!(
        "base = 'test/target.toml'\n[role.etcd]\nclient.command = {client}]\nready = {client}, '--is', 'ready']"
    );
    fs::write(folder.join("t.toml"), target).unwrap();
    write_plan(
        folder,
        json!([
            {"at": 0.5, "lasts": 2, "fault": "clock", "variant": "jump"},
            {"at": 0.5, "lasts": 2, "fault": "disk", "variant": "stall"},
            {"at": 3, "lasts": 0.3, "fault": "power", "variant": "all"},
        ]),
    );
    let results = run(0, folder, "--target t.toml --workload register --plan plan.json --time-limit 8");
    assert_eq!(results["faults"], json!({"clock": 1, "disk": 1, "power": 1}), "{results}");
}

#[test]
#[ignore = "needs busybox, gosu, redis-server and user namespaces"]
fn a_shell_on_a_cluster_that_is_up_runs_in_the_image() {
    let root = tempfile::tempdir().unwrap();
    redis().write_layout(&root.path().join("redis"));
    fs::write(root.path().join("t.toml"), REDIS).unwrap();
    let up = up::Up::start(root.path(), "--target t.toml");
    assert_eq!(up.shell(0, "cache", "echo $FLAVOUR $PWD; ls /usr/local/bin"), "plain /data\nenter\n");
    up.ask(0, "down");
}
