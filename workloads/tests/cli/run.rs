use crate::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::fs;
use std::process::{Child, Stdio};

/// Light enough for several runs to share two cores.
const LIGHT: &str = "--rate 400 --concurrency 16";

fn plan(folder: &Path, fault: &str, variant: &str, lasts: f64, times: &[f64]) {
    let steps: Vec<Value> = times
        .iter()
        .map(|at| json!({"at": at, "lasts": lasts, "fault": fault, "variant": variant, "pick": *at as u32}))
        .collect();
    fs::write(folder.join("plan.json"), json!({"steps": steps}).to_string()).unwrap();
}

#[test]
fn a_short_run_is_valid_and_leaves_a_whole_run_folder() {
    let root = tempfile::tempdir().unwrap();
    let results = json(0, root.path(), &format!("{LIGHT} --time-limit 12 --seed 1"));
    assert!(
        results["faults"]["partition"].as_u64() > Some(0) && results["coverage"]["shard_moves"].as_u64() > Some(0),
        "{results}"
    );
    let run = root.path().join("runs/latest");
    for file in
        ["run.json", "plan.json", "results.json", "report.html", "latency.hlog", "nodes/c1.log", "nodes/g3n3.log"]
    {
        assert!(run.join(file).metadata().unwrap().len() > 0, "{file}");
    }
    assert!(!run.join("data").exists());
    let events: Vec<Value> =
        fs::read_to_string(run.join("history.jsonl")).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert!(
        events.is_sorted_by_key(|event| event["time"].as_u64().unwrap())
            && (0..).zip(&events).all(|(index, event)| event["index"] == index)
    );
    let final_reads = events.iter().skip_while(|event| event["f"] != "healed").filter(|event| event["type"] == "ok");
    let asked: std::collections::BTreeSet<_> =
        final_reads.filter(|read| read["key"] == "k0").map(|read| read["node"].as_str()).collect();
    assert_eq!(asked.len(), 3, "each of the group's replicas is read: {asked:?}");
    assert_eq!(json(0, root.path(), "check runs/latest")["ops"], results["ops"]);
    refused(root.path(), "--out runs/latest", "already holds a run");
}

#[test]
fn the_register_and_config_workloads_are_valid() {
    let root = tempfile::tempdir().unwrap();
    let batch = json(
        0,
        root.path(),
        &format!(
            "matrix {LIGHT} --workload register,config --nemesis pause --time-limit 8 --groups 2 --seed 2 --out m"
        ),
    );
    assert_eq!(batch["runs"].as_array().unwrap().len(), 2);
    assert!(fs::read_to_string(root.path().join("m/junit.xml")).unwrap().contains(r#"name="config-pause #1""#));
    assert!(fs::read_to_string(root.path().join("m/index.html")).unwrap().contains("config-pause-2/report.html"));
}

fn is_caught(bug: &str, shows_it: impl Fn(&Value) -> bool, root: &Path) {
    let results = json(
        1,
        root,
        &format!(
            "{LIGHT} --plant {bug} --plan plan.json --time-limit 40 --stop-on-anomaly --out run \
             --knob client_timeout_ms=5000 --knob duplicate_entries=4096 --knob late_retry_percent=0 \
             --knob delete_percent=0 --knob cas_percent=0"
        ),
    );
    assert!(results["anomalies"].as_array().unwrap().iter().any(shows_it), "{results}");
    let of_operations = results["anomalies"].as_array().unwrap().iter().filter(|anomaly| anomaly["ops"] != json!([]));
    assert_eq!(
        json(1, root, "check run/history.jsonl --model kv")["anomalies"].as_array().unwrap().len(),
        of_operations.count()
    );
    assert_noted(&results, "the run stopped at its first anomaly");
    assert!(root.join("run/data/nodes/g1n1/data").exists());
}

#[test]
fn a_planted_stale_read_is_caught() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "partition", "leader", 4.0, &[1.0, 8.0, 16.0, 24.0, 32.0]);
    // If a put replaces the append that the read missed before any other read sees it, the history is just that of a
    // lost append. The final reads lack nothing, though.
    let is_unseen_append = |found: &Value| found["kind"] == "lost-write" && found["is_loss"].is_null();
    is_caught("stale-read", |found| found["kind"] == "stale-read" || is_unseen_append(found), root.path());
}

#[test]
fn a_duplicate_table_left_behind_is_caught() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "migration", "retry", 2.5, &[1.0, 8.0, 16.0, 24.0, 32.0]);
    is_caught("dedup-left-behind", |found| found["kind"] == "duplicate-append", root.path());
}

#[test]
fn a_run_in_which_the_fault_never_came_is_unknown() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "kill", "all", 1.0, &[500.0]);
    let results = json(2, root.path(), &format!("{LIGHT} --plan plan.json --time-limit 1 --groups 1 --replicas 1"));
    assert!(results["notes"].to_string().contains("the kill fault never happened"), "{results}");
}

#[test]
fn the_snapshot_and_member_faults_leave_their_marks_on_the_nodes() {
    let root = tempfile::tempdir().unwrap();
    let line = format!("{LIGHT} --plan plan.json --groups 1 --time-limit 7");
    plan(root.path(), "snapshot", "transfer", 2.5, &[1.0, 4.0]);
    assert!(json(0, root.path(), &line)["coverage"]["snapshots_installed"].as_u64() > Some(0));

    plan(root.path(), "member", "replace", 0.0, &[1.0]);
    json(0, root.path(), &line);
    let log = |node| fs::read_to_string(root.path().join(format!("runs/latest/nodes/{node}.log"))).unwrap_or_default();
    assert!((log("c4") + &log("g1n4")).contains("role=follower"), "a new node became a voter");
}

#[test]
fn repeat_gives_a_failure_rate_and_bugs_scores_only_what_it_tried() {
    let root = tempfile::tempdir().unwrap();
    let small = format!("{LIGHT} --groups 1 --replicas 1");
    let batch = json(0, root.path(), &format!("{small} --nemesis none --no-reconfig --time-limit 3 --repeat 2"));
    assert_eq!((batch["runs"].as_array().unwrap().len(), &batch["failure_rate"]), (2, &json!(0.0)));

    let line = format!("bugs timeout-overwrites-done partial-output --seeds 1 --seed 1 --budget 1s --out b {small}");
    let scores = &json(2, root.path(), &line)["bugs"];
    assert_eq!([&scores[0]["runs"], &scores[0]["caught"], &scores[1]["runs"]], [1, 1, 0]);
    assert!(fs::read_to_string(root.path().join("b/junit.xml")).unwrap().contains(r#"failures="0""#));
}

#[test]
fn a_budget_may_cost_a_matrix_its_repeats_but_what_it_never_tried_is_unknown() {
    let root = tempfile::tempdir().unwrap();
    let small = format!("{LIGHT} --groups 1 --replicas 1 --nemesis none --no-reconfig --time-limit 3 --budget 1s");
    for (code, asked) in [(0, "--workload append --seeds 2"), (2, "--workload append,register --seeds 1")] {
        let batch = json(code, root.path(), &format!("matrix {asked} {small} --out {code}"));
        assert_eq!((&batch["runs"][0]["results"]["verdict"], &batch["skipped"]), (&json!("valid"), &json!(1)));
    }
}

/// A long run, once its clients are at work.
fn under_way(root: &Path, out: &str) -> Child {
    let line = format!("{LIGHT} --nemesis none --time-limit 600 --groups 1 --replicas 1 --json --out {out}");
    let child = shardquake(root, &line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("a put succeeds", || {
        fs::read_to_string(root.join(out).join("history.jsonl"))
            .is_ok_and(|text| text.contains(r#""ok","f":"put""#) && text.len() > 50_000)
    });
    child
}

/// The run's node processes, each with its command line.
#[cfg(target_os = "linux")]
fn nodes(root: &Path) -> Vec<(Pid, String)> {
    let process = |entry: fs::DirEntry| {
        Some((
            Pid::from_raw(entry.file_name().to_str()?.parse().ok()?),
            fs::read_to_string(entry.path().join("cmdline")).ok()?,
        ))
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(process)
        .filter(|(_, line)| line.contains(root.to_str().unwrap()))
        .collect()
}

fn interrupt(child: Child) -> Output {
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn two_runs_at_once_stop_on_a_signal_and_are_checked_but_have_not_passed() {
    let root = tempfile::tempdir().unwrap();
    let runs = [("one", Signal::SIGINT, 130), ("two", Signal::SIGTERM, 143)];
    for (child, (out, signal, code)) in runs.map(|run| (under_way(root.path(), run.0), run)) {
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let results: Value = exits(code, child.wait_with_output().unwrap()).0.parse().unwrap();
        assert_noted(&results, "s of 600 s");
        assert!(results["verdict"] == "unknown" && root.path().join(out).join("report.html").exists());
        assert_noted(&json(2, root.path(), &format!("check {out}")), "interrupted");
    }
}

#[test]
fn out_replaces_no_file_of_the_users() {
    for name in ["test.json", "latency.hlog", "messages.jsonl", "report.html", "check.json"] {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join(name), "mine").unwrap();
        refused(root.path(), "--out .", name);
        assert_eq!(fs::read_to_string(root.path().join(name)).unwrap(), "mine");
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn kill_9_leaves_no_node_and_a_history_that_can_be_checked_and_reported() {
    let root = tempfile::tempdir().unwrap();
    let mut child = under_way(root.path(), "run");
    assert_eq!(nodes(root.path()).len(), 2);
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("no node is left", || nodes(root.path()).is_empty());
    json(0, root.path(), "check run/history.jsonl --model kv");
    let checked = json(2, root.path(), "check run");
    assert!(checked["ops"]["ok"].as_u64() > Some(100) && checked["notes"].to_string().contains("was killed"));
    assert!(json(2, root.path(), "report run")["notes"].to_string().contains("cut short"));
    assert!(root.path().join("run/report.html").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_node_that_exits_or_hangs_makes_the_run_invalid() {
    let root = tempfile::tempdir().unwrap();
    let child = under_way(root.path(), "run");
    let node = |name| nodes(root.path()).into_iter().find(|(_, line)| line.contains(name)).unwrap().0;
    kill(node("nodes/c1"), Signal::SIGKILL).unwrap();
    kill(node("nodes/g1n1"), Signal::SIGSTOP).unwrap();
    let results = exits(1, interrupt(child)).0;
    for finding in
        ["c1 ended unasked", "Group 1 served nothing for 10 s", "shards [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] did not serve"]
    {
        assert!(results.contains(finding), "{finding}: {results}");
    }
    assert!(has(&json(1, root.path(), "check run"), "crash"));
    assert!(fs::read_to_string(root.path().join("run/report.html")).unwrap().contains("More of what was logged, by"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_frozen_group_is_noticed_during_the_run_although_moves_are_pending() {
    let root = tempfile::tempdir().unwrap();
    let line =
        "--groups 2 --replicas 1 --rate 100 --concurrency 6 --nemesis none --time-limit 600 --seed 1 --json --out run";
    let child = shardquake(root.path(), line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let has_event = |f: &str| events(&root.path().join("run")).iter().any(|event| event["f"] == f);
    eventually("shards are moving", || has_event("start-reconfig"));
    let frozen = nodes(root.path()).into_iter().find(|(_, line)| line.contains("nodes/g1n1")).unwrap().0;
    kill(frozen, Signal::SIGSTOP).unwrap();
    eventually("the standstill is noticed", || has_event("no-progress"));
    kill(frozen, Signal::SIGCONT).unwrap();
    assert!(exits(1, interrupt(child)).0.contains("Group 1 "));
}

#[test]
fn faults_that_hit_nobody_or_stop_short_are_not_counted() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "partition", "replies", 1.0, &[0.5]);
    let results =
        json(2, root.path(), "--plan plan.json --rate 100 --concurrency 1 --groups 1 --replicas 1 --time-limit 2");
    assert_noted(&results, "the partition fault never happened");

    let step = |at, lasts, fault, variant| json!({"at": at, "lasts": lasts, "fault": fault, "variant": variant});
    let steps = [step(0.5, 2.0, "pause", "all"), step(0.7, 0.5, "snapshot", "restart")];
    fs::write(root.path().join("plan.json"), json!({"steps": steps}).to_string()).unwrap();
    let results = json(2, root.path(), &format!("{LIGHT} --plan plan.json --groups 1 --replicas 1 --time-limit 6"));
    assert_noted(&results, "the snapshot fault began, but never had its effect");
    assert_eq!(results["faults"], json!({"pause": 1}));
}

#[test]
fn a_run_that_serves_nothing_during_its_faults_is_unknown() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "pause", "all", 60.0, &[1.0]);
    let results = json(2, root.path(), &format!("{LIGHT} --plan plan.json --groups 1 --replicas 1 --time-limit 5"));
    assert_noted(&results, "too little was served");
}

#[test]
fn a_plan_without_steps_is_unknown() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "kill", "all", 0.1, &[]);
    let results = json(2, root.path(), &format!("{LIGHT} --plan plan.json --time-limit 1 --groups 1 --replicas 1"));
    assert_noted(&results, "the plan has no steps");
}

#[test]
fn a_plan_under_latest_can_be_repeated() {
    let root = tempfile::tempdir().unwrap();
    let small = format!("{LIGHT} --groups 1 --replicas 1 --time-limit 3");
    plan(root.path(), "kill", "all", 0.1, &[0.2]);
    json(0, root.path(), &format!("{small} --plan plan.json"));
    let batch = json(0, root.path(), &format!("{small} --plan runs/latest/plan.json --repeat 2"));
    assert_eq!(batch["runs"][1]["results"]["faults"]["kill"], 1);
    assert!(!batch["runs"][1]["repeat"].as_str().unwrap().contains("latest"), "{batch}");
}

#[test]
fn a_plan_is_given_time_for_its_last_healing() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "kill", "all", 7.5, &[40.0]);
    let line = format!("{LIGHT} --groups 1 --replicas 1 --plan plan.json --out run");
    let child = shardquake(root.path(), &line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the run has begun", || root.path().join("run/plan.json").exists());
    interrupt(child);
    assert!(reports::RunFolder::open(&root.path().join("run")).unwrap().info.settings.time_limit_seconds > 47.5);
}

#[test]
fn bad_arguments_are_refused_before_anything_starts() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("file"), "").unwrap();
    plan(root.path(), "kill", "everyone", 1.0, &[1.0]);
    let mistakes = [
        ("--nemesis partiton", "there is no fault \"partiton\""),
        ("--nemesis none,kill", "cannot go with"),
        ("--groups 0", "--groups"),
        ("--plant partial-output", "needs --workload mapreduce"),
        ("--time-limit soon", "such as 30, 30s or 5m"),
        ("--out file/run", "cannot create file/run"),
        ("--plan plan.json", "step 1: the variant \"everyone\""),
        ("--target nothing", "there is no target"),
        ("matrix --workload append,sideways", "there is no workload"),
        ("report .", "run.json"),
    ];
    mistakes.into_iter().for_each(|(line, reason)| refused(root.path(), line, reason));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
}

#[test]
fn mapreduce_is_valid_through_kills_and_its_planted_bugs_are_caught() {
    let root = tempfile::tempdir().unwrap();
    plan(root.path(), "kill", "all", 0.2, &[1.0, 4.0]);
    let small = "--workload mapreduce --groups 1 --replicas 1";
    json(0, root.path(), &format!("{small} --plan plan.json --time-limit 6"));
    for (bug, kind) in [("timeout-overwrites-done", "task-left-done"), ("partial-output", "wrong-output")] {
        let results = json(1, root.path(), &format!("{small} --nemesis none --plant {bug} --stop-on-anomaly"));
        assert_eq!(results["anomalies"][0]["kind"], kind);
        json(1, root.path(), "check runs/latest");
    }
}
