//! A new fault, written against `Machine` alone, on every kind of target. `hosts.rs` runs the same test over SSH.

#![cfg(target_os = "linux")]

use shardquake::nemesis::{Machine, Program};
use shardquake::{Ability, Act, Fault, Result, Test, async_trait};
use std::time::Duration;

/// The hosts to use, comma-separated. The lab sets it.
const HOSTS: &str = "SHARDQUAKE_LAB_HOSTS";

/// Gives a node the lowest priority. Only root could raise that again, so a restart heals it.
struct Starve;

async fn niceness(machine: &Machine, id: u32) -> Result<String> {
    let stat = String::from_utf8(machine.read(format!("/proc/{id}/stat")).await?)?;
    Ok(stat.rsplit(") ").next().unwrap().split(' ').nth(16).unwrap().into())
}

#[async_trait(?Send)]
impl Fault for Starve {
    fn name(&self) -> &str {
        "starve"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Processes]
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let nodes = [act.victim().await];
        let machine = act.machine(&nodes[0])?;
        let starved = act.scene.processes.id(machine.name()).unwrap();
        let script = format!("renice --priority 19 --pid {starved} && echo $SSH_CONNECTION > starved");
        machine.run(Program::new(["sh", "-c", &script]), Duration::from_secs(20)).await?;
        assert_eq!(niceness(&machine, starved).await?, "19");
        let connection = String::from_utf8(machine.read("starved").await?)?;
        assert!(std::env::var(HOSTS).is_err() || connection.contains(&format!(" {} ", machine.address())));
        act.announce(format!("starved {}", nodes[0]), &nodes);
        act.wait(300).await;
        drop(act.kill(&nodes));
        assert_ne!(act.scene.processes.id(machine.name()), Some(starved));
        Ok(())
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_new_fault_reaches_every_kind_of_target() -> Result<()> {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    let hosts = std::env::var(HOSTS).unwrap_or_default();
    for test in [
        Test::new("shardkv").shape(1, 3),
        Test::new(&*format!("{examples}/own-system/target.toml")),
        Test::new("maelstrom")
            .workload("lin-kv")
            .set("bin", format!("{examples}/maelstrom/lin_kv.py"))
            .set("node-count", 3),
    ] {
        let root = tempfile::tempdir()?;
        let test = test.hosts(hosts.split_terminator(',')).fault(Starve).rate(100).concurrency(3).seed(1);
        let results = test.time_limit(Duration::from_secs(3)).out(root.path().join("run")).run()?;
        results.assert_valid();
        assert!(results.faults["starve"] > 0, "{results}");
    }
    Ok(())
}
