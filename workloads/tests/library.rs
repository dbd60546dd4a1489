//! The library, from a test binary, which has threads and a `main` of its own.

use shardquake::{Anomaly, Checker, History, Load, Report, Request, Result, Setup, Test, Verdict, Workload};
use std::time::Duration;

fn light(test: Test, root: &tempfile::TempDir) -> Test {
    test.rate(200).concurrency(6).time_limit(Duration::from_secs(6)).out(root.path().join("run"))
}

#[tokio::test]
async fn the_store_runs_from_a_test_even_inside_a_runtime() -> Result<()> {
    let root = tempfile::tempdir()?;
    let results =
        light(Test::new("shardkv"), &root).workload("register").faults(["pause"]).shape(1, 3).seed(1).run()?;
    results.assert_valid();
    assert!(results.faults["pause"] > 0 && results.report.exists());
    Ok(())
}

/// Reads a key that nobody writes, and complains that it is empty.
struct Grumble;

impl Workload for Grumble {
    fn name(&self) -> &str {
        "grumble"
    }

    fn load(&self, _: &Setup) -> Result<Load> {
        Ok(Load::from_fn(|_| Request::new("get", ()).on("k")))
    }

    fn checker(&self) -> Box<dyn Checker> {
        checker::Builtin::Kv.and(|history: &History| {
            let mut report = Report::of(history);
            report.add(
                Anomaly::new("empty", "There is nothing here.".into()).involving(history, &history.operations()[..1]),
            );
            report
        })
    }
}

#[test]
fn a_failed_assertion_gives_the_anomaly_the_seed_and_the_report() -> Result<()> {
    let root = tempfile::tempdir()?;
    let test = light(Test::new("shardkv"), &root).workload(Grumble).faults(["none"]).shape(1, 1).seed(7);
    let results = test.time_limit(Duration::from_secs(1)).run()?;
    assert_eq!(results.verdict, Verdict::Invalid);
    let panic = std::panic::catch_unwind(|| results.assert_valid()).unwrap_err().downcast::<String>().unwrap();
    for part in ["empty on key k: There is nothing here.", "seed:      7", "run/report.html"] {
        assert!(panic.contains(part), "{panic}");
    }
    Ok(())
}

#[test]
fn a_test_that_cannot_run_is_an_error() {
    for (test, reason) in [
        (Test::new("shardkv").faults(["partiton"]), "there is no fault"),
        (Test::new("shardkv").concurrency(0), "from 1 to 1000"),
        (Test::new("shardkv").rate(f64::NAN), "the rate"),
        (Test::new("nowhere.toml"), "nowhere.toml"),
    ] {
        assert!(test.run().unwrap_err().to_string().contains(reason), "{reason}");
    }
}

#[test]
#[ignore = "needs python3, etcd-server and user namespaces"]
fn namespaces_work_side_by_side_and_leave_the_callers_network_alone() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let run = |target: &str| {
        let root = tempfile::tempdir().unwrap();
        light(Test::new(target), &root).time_limit(Duration::from_secs(12)).seed(1).run().unwrap().assert_valid();
        std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    };
    std::thread::scope(|threads| {
        threads.spawn(|| run("etcd"));
        threads.spawn(|| run("examples/own-system/target.toml"));
    });
}
