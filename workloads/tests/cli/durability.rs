//! Failed syncs, and the ways in which data that is not durable could get past a power cut.

#![cfg(target_os = "linux")]

use crate::*;
use shardquake::nemesis::DiskError;
use shardquake::{Ability, Act, Fault, Result, Test, async_trait};
use std::fs;

const TOY: &str = "--target durable.toml --concurrency 6";

fn write_plan(folder: &Path, steps: Value) {
    fs::write(folder.join("plan.json"), serde_json::json!({ "steps": steps }).to_string()).unwrap();
}

/// Gives the flags for a run of this disk fault, again and again until it shows. The clients may have been cut off
/// just when one strike made the server acknowledge what it had lost.
fn until_caught(folder: &Path, variant: &str) -> &'static str {
    let step = |turn| serde_json::json!({"at": 1 + 4 * turn, "lasts": 2, "fault": "disk", "variant": variant});
    write_plan(folder, (0..20).map(step).collect());
    "--plan plan.json --stop-on-anomaly"
}

#[track_caller]
fn loses_writes(folder: &Path, line: &str) {
    let results = json(1, folder, line);
    assert!(has(&results, "lost-write") || has(&results, "stale-read"), "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_failed_sync_that_is_retried_loses_writes() {
    let root = copy_of("tests/toys");
    let line = |on_error| format!("{TOY} --nemesis disk --time-limit 4 --seed 1 --set on_error={on_error}");
    loses_writes(root.path(), &line("retry"));
    loses_writes(root.path(), &format!("{TOY} {} --set on_error=retry-later", until_caught(root.path(), "sync-error")));
    ["exit", "rewrite"].into_iter().for_each(|on_error| drop(json(0, root.path(), &line(on_error))));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn nightly_replicas_do_not_hide_a_retried_sync() {
    let root = copy_of("tests/toys");
    edit(&root.path().join("target.toml"), r#"nodes = ["a"]"#, r#"nodes = ["a", "b", "c"]"#);
    let line = |on_error| format!("{TOY} --nemesis disk --time-limit 5 --seed 2 --set on_error={on_error}");
    loses_writes(root.path(), &line("retry"));
    json(0, root.path(), &line("roll-back"));

    // A system that promises nothing when all its nodes lose power is left to repair one from the others.
    edit(&root.path().join("durable.toml"), "[variables]", "lacks = ['power']\n[variables]");
    json(0, root.path(), &line("retry"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_log_that_goes_on_behind_a_failed_sync_loses_writes() {
    let root = copy_of("tests/toys");
    write_plan(root.path(), serde_json::json!([{"at": 1, "lasts": 2, "fault": "disk", "variant": "sync-glitch"}]));
    json(0, root.path(), &format!("{TOY} --plan plan.json --time-limit 4 --set on_error=roll-back"));
    loses_writes(root.path(), &format!("{TOY} {} --set on_error=carry-on", until_caught(root.path(), "sync-glitch")));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn an_own_fault_makes_nothing_durable() {
    let root = copy_of("tests/toys");
    // The power goes while the fault's command is still running.
    edit(&root.path().join("durable.toml"), "date >> notes", "date >> notes; sleep 1");
    let own = serde_json::json!({"at": 1, "lasts": 1, "fault": "scribble", "variant": "node"});
    write_plan(root.path(), serde_json::json!([own, {"at": 1.2, "lasts": 0.3, "fault": "power", "variant": "all"}]));
    let line = format!("{TOY} --plan plan.json --time-limit 3");
    loses_writes(root.path(), &format!("{line} --set on_error=never-sync"));
    json(0, root.path(), &line);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn data_outside_the_folder_makes_the_run_unknown() {
    let root = copy_of("tests/toys");
    let line = format!("{TOY} --nemesis power --time-limit 3 --seed 1 --set on_error=never-sync --set data=..");
    let results = json(2, root.path(), &line);
    assert_eq!(results["doubts"][0]["kind"], "fault-untested", "{results}");
    assert_noted(&results, "outside its folder");
}

/// Uses the one ability that it asks for, under a name that the harness has never heard of.
struct Needing([Ability; 1]);

#[async_trait(?Send)]
impl Fault for Needing {
    fn name(&self) -> &str {
        "mine"
    }

    fn needs(&self) -> &[Ability] {
        &self.0
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let nodes = [act.victim().await];
        let machine = act.machine(&nodes[0])?;
        match self.0[0] {
            Ability::Clocks => machine.check_clock_reach().await?,
            Ability::Power => {
                let _down = act.kill(&nodes);
                machine.lose_unsynced(1).await?;
            }
            _ => {
                machine.set_disk_error(Some(DiskError::Stalled)).await?;
                act.wait(100).await;
                machine.set_disk_error(None).await?;
            }
        }
        act.announce("did my thing", &nodes);
        Ok(())
    }
}

fn provides(test: Test, ability: Ability) {
    let root = tempfile::tempdir().unwrap();
    let test = test.fault(Needing([ability])).rate(200).concurrency(6).time_limit(Duration::from_secs(2));
    let results = test.seed(1).out(root.path().join("run")).run().unwrap();
    results.assert_valid();
    assert!(results.faults["mine"] > 0);
}

#[test]
fn a_fault_written_in_rust_gets_the_stores_drives_and_clocks() {
    provides(Test::new("shardkv").shape(1, 3), Ability::Clocks);
    provides(Test::new("shardkv").shape(1, 3), Ability::DiskErrors);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_fault_written_in_rust_gets_the_drive_or_clock_that_it_needs() {
    let target = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/toys/target.toml");
    for ability in [Ability::Power, Ability::DiskErrors, Ability::Clocks] {
        provides(Test::new(target), ability);
    }
}
