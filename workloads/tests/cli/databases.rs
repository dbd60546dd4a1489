//! The presets under the workloads for transactions and collections.

#![cfg(target_os = "linux")]

use crate::*;
use std::fs;

const WORKLOADS: [&str; 8] =
    ["list-append", "rw-register", "set", "set-full", "counter", "total-queue", "unique-ids", "bank"];

/// A run, and what its history shows at other levels.
struct Known {
    flags: &'static str,
    /// A kind of anomaly, or `None` for valid.
    answer: Option<&'static str>,
    also: Option<(&'static str, Option<&'static str>)>,
}

const KNOWN: [Known; 7] = [
    Known { flags: "postgres --nemesis kill", answer: None, also: None },
    Known {
        flags: "postgres --isolation repeatable-read --nemesis none",
        answer: None,
        also: Some(("serializable", Some("G2-item"))),
    },
    Known {
        flags: "postgres --isolation read-committed --nemesis none",
        answer: None,
        also: Some(("snapshot-isolation", Some("G-single-item"))),
    },
    Known {
        flags: "mariadb --isolation repeatable-read --consistency snapshot-isolation --nemesis none",
        answer: Some("G-single-item"),
        also: Some(("read-committed", None)),
    },
    Known { flags: "postgres-standby-reads --nemesis partition", answer: Some("G-single-item-realtime"), also: None },
    Known { flags: "etcd --workload list-append --nemesis all", answer: None, also: None },
    Known { flags: "redis-sentinel --workload set --nemesis partition", answer: Some("lost-element"), also: None },
];

#[track_caller]
fn assert_answer(folder: &Path, line: &str, answer: Option<&str>) {
    let results = json(answer.is_some().into(), folder, line);
    assert!(answer.is_none_or(|kind| has(&results, kind)), "{line}: {results}");
}

fn comes_out(known: &Known, flags: &str) {
    let root = tempfile::tempdir().unwrap();
    assert_answer(root.path(), &format!("--target {} {flags} --out run", known.flags), known.answer);
    // The folder knows the level that the run was held to.
    assert_answer(root.path(), "check run", known.answer);
    if let Some((level, answer)) = known.also {
        assert_answer(root.path(), &format!("check run --consistency {level}"), answer);
    }
}

fn runs_every_workload(target: &str, flags: &str) {
    for workload in WORKLOADS {
        json(0, tempfile::tempdir().unwrap().path(), &format!("--target {target} --workload {workload} {flags}"));
    }
}

#[test]
#[ignore = "needs postgresql, mariadb-server and user namespaces"]
fn nightly_each_database_keeps_the_level_that_it_is_known_to() {
    comes_out(&KNOWN[0], "--seed 1 --time-limit 12 --nemesis-interval 4 --concurrency 12 --rate 300");
    comes_out(&KNOWN[1], "--seed 1 --time-limit 4");
    comes_out(&KNOWN[3], "--seed 1 --time-limit 4");
}

/// A folder with a copy of the preset. Lost writes are waited for as long as a recovery may take, so that is halved.
fn with_postgres() -> tempfile::TempDir {
    let root = copy_of("presets");
    edit(&root.path().join("postgres.toml"), "stretch = 2", "stretch = 1");
    root
}

/// Runs that copy with one fault, which strikes as the load ends.
fn postgres_ending_with(code: i32, root: &Path, step: &str, flags: &str) -> Value {
    fs::write(root.join("plan.json"), format!(r#"{{"steps": [{{"at": 2, "lasts": 0.5, {step}}}]}}"#)).unwrap();
    let load = "--time-limit 2.2 --concurrency 8 --rate 400 --seed 1";
    json(code, root, &format!("--target postgres.toml --plan plan.json {load} {flags}"))
}

#[track_caller]
fn assert_leads_with_loss(results: &Value) {
    assert_eq!(results["anomalies"][0]["kind"], "lost-write", "{results}");
    assert!(results["figures"]["lost"].as_u64() > Some(0), "{results}");
}

#[test]
#[ignore = "needs postgresql and user namespaces"]
fn commits_that_a_power_cut_loses_lead_the_report() {
    let root = with_postgres();
    // With the usual 200 ms, a cut now and then comes just after a flush and has nothing to lose.
    edit(&root.path().join("postgres.toml"), "max_connections =", "wal_writer_delay = 10s\nmax_connections =");
    let cut = r#""fault": "power", "variant": "all""#;
    assert_leads_with_loss(&postgres_ending_with(1, root.path(), cut, "--set synchronous_commit=off --out lossy"));
    assert_leads_with_loss(&json(1, root.path(), "check lossy --consistency read-uncommitted"));
    for workload in ["list-append", "rw-register"] {
        let safe =
            postgres_ending_with(0, root.path(), cut, &format!("--set synchronous_commit=on --workload {workload}"));
        assert_eq!(safe["figures"]["lost"], 0, "{safe}");
    }
}

#[test]
#[ignore = "needs postgresql and user namespaces"]
fn a_database_that_is_wiped_has_lost_its_writes() {
    let wipe = r#"[faults.wipe]
start = ["psql", "--host={{ peers[0].address }}", "--username=postgres", "--command=DELETE FROM cells"]
heal = ["true"]

[files]"#;
    let run = |flags| {
        let root = with_postgres();
        edit(&root.path().join("postgres.toml"), "[files]", wipe);
        assert_leads_with_loss(&postgres_ending_with(1, root.path(), r#""fault": "wipe""#, flags));
    };
    std::thread::scope(|threads| {
        threads.spawn(|| run("--workload list-append"));
        run("--workload rw-register");
    });
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn etcd_runs_every_workload() {
    runs_every_workload("etcd", "--nemesis none --time-limit 2 --concurrency 4 --rate 200 --seed 1");
}

#[test]
#[ignore = "needs every preset's server, and takes minutes"]
fn nightly_the_known_answers_come_out() {
    KNOWN.iter().for_each(|known| comes_out(known, ""));
}

#[test]
#[ignore = "needs every preset's server, and takes minutes"]
fn nightly_every_preset_runs_every_workload() {
    ["postgres", "etcd"].iter().for_each(|target| runs_every_workload(target, "--nemesis all"));
    // Under power it shows commits that are then lost: see docs/findings.md.
    runs_every_workload("mariadb", "--nemesis partition,kill,pause,clock");
    for flags in ["postgres --nemesis all", "mariadb --nemesis partition,kill,pause,clock"] {
        json(0, tempfile::tempdir().unwrap().path(), &format!("--workload predicate --target {flags}"));
    }
    runs_every_workload("redis-sentinel", "--nemesis none --time-limit 5");
}
