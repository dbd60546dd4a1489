//! The library, from a test binary, which has threads and a `main` of its own.

use shardquake::{Anomaly, Checker, History, Load, Report, Request, Result, Setup, Test, Verdict, Workload, checker};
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
        // Partitions that overlap would leave etcd's few clients too little time to be served.
        let test = light(Test::new(target), &root).fault_interval(Duration::from_secs(10));
        test.time_limit(Duration::from_secs(12)).seed(1).run().unwrap().assert_valid();
        std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    };
    std::thread::scope(|threads| {
        threads.spawn(|| run("etcd"));
        threads.spawn(|| run("examples/own-system/target.toml"));
    });
}

/// Its model panics, and does so on the checker's own threads.
struct Panicky;

impl checker::Model for Panicky {
    type State = ();
    type Input = Option<String>;
    type Output = ();

    fn initial(&self) {}

    fn step(&self, (): &(), key: &Option<String>, _: Option<&()>) -> impl IntoIterator<Item = ()> {
        assert!(key.is_none(), "a mistake in the model");
        Some(())
    }

    fn partition(&self, key: &Option<String>) -> Option<String> {
        key.clone()
    }
}

impl Checker for Panicky {
    fn check(&self, history: &History, options: &checker::Options) -> Result<Report, checker::Error> {
        checker::check_model(
            &history.decode(|call| Ok(Some(format!("{call:?}"))), |_, _| Ok(()))?,
            self,
            &options.limits,
        )
    }
}

impl Workload for Panicky {
    fn name(&self) -> &str {
        "panicky"
    }

    fn load(&self, _: &Setup) -> Result<Load> {
        Ok(Load::from_fn(|client| Request::new("get", ()).on(format!("k{}", client.number))))
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(Panicky)
    }
}

/// With this variable set, this binary is a user's own command.
const AS_COMMAND: &str = "LIBRARY_TEST_AS_COMMAND";

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn become_command() {
        if std::env::var_os(AS_COMMAND).is_some() {
            let code = shardquake::Suite::builtin().workload(Panicky).main();
            std::process::exit((0..=255).find(|&number| code == number.into()).unwrap().into());
        }
    }
}

#[test]
fn a_command_whose_checker_panics_keeps_its_run() -> Result<()> {
    let root = tempfile::tempdir()?;
    let flags =
        "--workload panicky --nemesis none --no-reconfig --groups 1 --replicas 1 --rate 100 --time-limit 2 --out run";
    let mut command = std::process::Command::new(std::env::current_exe()?);
    let output = command.args(flags.split(' ')).env(AS_COMMAND, "1").current_dir(&root).output()?;
    let printed = String::from_utf8(output.stdout)?;
    assert!(output.status.code() == Some(2) && printed.contains("a mistake in the model"), "{printed}");
    assert!(root.path().join("run/report.html").exists());
    Ok(())
}
