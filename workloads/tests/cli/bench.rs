use crate::*;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use std::fs;

const SHORT: &str = "bench --time-limit 1 --warmup 0 --keys 100";

#[test]
fn a_sweep_writes_its_table_json_histograms_and_page() {
    let root = tempfile::tempdir().unwrap();
    let line = format!("{SHORT} --mix b --concurrency 1,4 --out run");
    let (table, warnings) = exits(0, shardquake(root.path(), &line).output().unwrap());
    assert!(table.contains("Ops/s") && table.matches("\nshardkv").count() == 2, "{table}");
    assert_eq!(warnings.contains("--release"), cfg!(debug_assertions), "{warnings}");

    let read = |name| fs::read_to_string(root.path().join("run").join(name)).unwrap();
    let results: Value = read("results.json").parse().unwrap();
    let clients: Vec<_> = results["results"].as_array().unwrap().iter().map(|one| &one["concurrency"]).collect();
    assert_eq!(clients, [1, 4]);
    let log = read("latency.hlog");
    let tags: std::collections::BTreeSet<_> = IntervalLogIterator::new(log.as_bytes())
        .filter_map(|entry| if let LogEntry::Interval(one) = entry.unwrap() { one.tag() } else { None })
        .map(|tag| tag.as_str())
        .collect();
    assert_eq!(Vec::from_iter(tags), ["shardkv/1", "shardkv/4"]);
    let page = read("report.html");
    fs::remove_file(root.path().join("run/report.html")).unwrap();
    shardquake(root.path(), "report run").output().unwrap();
    assert!(page.contains("<svg") && read("report.html") == page);
    refused(root.path(), &line, "run");
}

#[test]
fn faults_give_the_time_without_service() {
    let root = tempfile::tempdir().unwrap();
    let results = json(0, root.path(), &format!("{SHORT} --nemesis all --rate 200 --move-size 100KB"));
    for kind in ["leader_killed", "partition_healed", "shard_moved"] {
        assert!(results["without_service_ms"][kind][0].as_f64().unwrap() > 0.0, "{results}");
    }
    assert!(results["ops_per_second"].as_f64().unwrap() > 0.0 && results["latency_ms"]["p999"].is_number());
}

#[test]
fn clients_run_in_several_processes_and_a_baseline_shows_a_regression() {
    let root = tempfile::tempdir().unwrap();
    let line = format!("{SHORT} --mix a --concurrency 5 --client-processes 3");
    let mut results = json(0, root.path(), &format!("{line} --out first"));
    assert!(results["client_processes"] == 3 && results["errors"] == 0 && results["cut_off"]["ops"] == 5, "{results}");

    for (factor, code) in [(1e-3, 0), (1e6, 1)] {
        let figure = &mut results["results"][0]["ops_per_second"];
        *figure = (figure.as_f64().unwrap() * factor).into();
        fs::write(root.path().join("first/results.json"), results.to_string()).unwrap();
        assert_eq!(json(code, root.path(), &format!("{line} --baseline first"))["baseline"]["regression"], code == 1);
    }
    refused(root.path(), &format!("{SHORT} --mix put --baseline first"), "its load was 50% reads");
    refused(root.path(), &format!("{SHORT} --baseline first"), "it has none of these targets");
}

#[test]
fn numbers_of_groups_take_turns_on_paced_disks() {
    let root = tempfile::tempdir().unwrap();
    let flags =
        "--mix put --groups 2,1 --rounds 1 --concurrency 4 --value-size 1KB --knob disk_kilobytes_per_second=50";
    let results = json(0, root.path(), &format!("bench --time-limit 3 --warmup 0 {flags}"));
    let ratio = &results["ratios"][0];
    assert!(ratio["target"] == "shardkv in 2 groups" && ratio["against"] == "shardkv in 1 group", "{results}");
    // No machine is faster than its disks' pace.
    for (measured, disks) in results["results"].as_array().unwrap().iter().zip([2.0, 1.0]) {
        assert!(measured["ops_per_second"].as_f64().unwrap() <= 50.0 * disks, "{results}");
    }
}

#[test]
fn flags_that_cannot_be_met_are_refused_before_anything_starts() {
    let root = tempfile::tempdir().unwrap();
    for (flags, reason) in [
        ("--mix d", "invalid value"),
        ("--concurrency 4,4", "twice"),
        ("--value-size 2MB", "--value-size"),
        ("--nemesis move --groups 1", "at least 2 groups"),
        ("--groups 2,2", "twice"),
        ("--hot-shard", "goes with --nemesis move"),
        ("--knob speed=1", "there is no knob"),
        ("--target nothing", "nothing"),
    ] {
        refused(root.path(), &format!("bench {flags}"), reason);
    }
    assert!(!root.path().join("runs").exists());
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn etcd_and_the_store_take_turns() {
    let root = tempfile::tempdir().unwrap();
    let results = json(0, root.path(), &format!("{SHORT} --target shardkv,etcd --rounds 1 --client-processes 2"));
    for (measured, target) in results["results"].as_array().unwrap().iter().zip(["shardkv", "etcd"]) {
        assert!(measured["target"] == target && measured["ops"].as_u64().unwrap() > 0, "{results}");
    }
    assert!(results["notes"].to_string().contains("etcd Version"), "{results}");
    assert!(results["ratios"][0]["against"] == "etcd" && results["ratios"][0]["median"].as_f64() > Some(0.0));
}

#[test]
fn an_interrupted_benchmark_says_what_it_left_out() {
    let root = tempfile::tempdir().unwrap();
    let mut command = shardquake(root.path(), "bench --mix put --concurrency 1,2 --time-limit 600 --json --out run");
    let child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    eventually("the nodes are starting", || root.path().join("run/nodes").exists());
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), nix::sys::signal::SIGINT).unwrap();
    let results: Value = exits(130, child.wait_with_output().unwrap()).0.parse().unwrap();
    assert_noted(&results, "shardkv with 2 clients was not measured");
}
