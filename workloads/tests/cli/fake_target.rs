//! What the harness makes of clients and target files, on the fake system in `tests/fake`.

#![cfg(target_os = "linux")]

use crate::*;
use serde_json::json;
use std::fs;
use std::process::Stdio;

const SHORT: &str = "--target target.toml --rate 100 --concurrency 2 --time-limit 2 --out run";

fn run(code: i32, mode: &str) -> (Value, Vec<Value>) {
    let root = copy_of("tests/fake");
    (json(code, root.path(), &format!("{SHORT} --nemesis none --set mode={mode}")), events(&root.path().join("run")))
}

/// The fake target with more tables, and a plan.
fn extended(tables: &str, steps: Value) -> tempfile::TempDir {
    let root = copy_of("tests/fake");
    edit(&root.path().join("target.toml"), "[client]", &format!("{tables}\n[client]"));
    fs::write(root.path().join("plan.json"), json!({"steps": steps}).to_string()).unwrap();
    root
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_replica_that_no_client_uses_is_still_read_at_the_end() {
    let (results, _) = run(1, "diverged");
    assert!(has(&results, "stale-read"), "{results}");
    assert_noted(&run(0, "leader-only").0, "c did not answer");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_clients_mistake_is_unknown_and_quoted() {
    for (mode, words) in [("quoted", "must be an integer or null (line"), ("cas-false", "must have the type fail")] {
        let (results, _) = run(2, mode);
        assert_noted(&results, words);
        assert_noted(&results, "the client printed");
        assert_eq!(results["doubts"][0]["kind"], "client");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_run_whose_clients_die_is_unknown() {
    let (results, _) = run(2, "dies-now-and-then");
    assert!(results["ops"]["ok"].as_u64() > Some(20) && results["doubts"][0]["kind"] == "client", "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn variables_are_rendered_as_they_were_typed() {
    let template = "{{ on }} {{ off }} {{ 'x=' ~ on }} {{ [on, off] | join(',') }} {{ rate }} {{ share }} {{ day }}";
    let root = extended(&format!("[files]\nsettings = \"{template}\""), json!([]));
    let target = root.path().join("target.toml");
    edit(&target, "[variables]", "[variables]\non = true\noff = true\nrate = 1.50\nshare = 0.5\nday = 2020-01-02");
    edit(&target, r#"["true"]"#, "['cp', '{{ folder }}/settings', '{{ here }}']");
    json(0, root.path(), &format!("{SHORT} --nemesis none --set off=false --set share=2"));
    let rendered = fs::read_to_string(root.path().join("settings")).unwrap();
    assert_eq!(rendered, "true false x=true true,false 1.50 2 2020-01-02");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn power_cuts_that_overlap_wait_their_turn() {
    let step = |at| json!({"at": at, "lasts": 0.4, "fault": "power", "variant": "all"});
    let root = extended("", json!([step(0.1), step(0.2), step(0.3)]));
    let flags = SHORT.replace("--time-limit 2", "--plan plan.json --time-limit 6");
    assert_eq!(json(0, root.path(), &flags)["faults"]["power"], 3);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn the_load_goes_on_until_a_fault_that_was_put_off_has_had_an_effect() {
    let step = |at, fault| json!({"at": at, "lasts": 0.1, "fault": fault, "node": "a"});
    let fault = "[faults.late]\nstart = ['test', '-e', '{{ here }}/ready']\n[faults.prepare]\nstart = ['touch', '{{ here }}/ready']";
    let cuts = [0.2, 0.3, 0.4].map(|at| json!({"at": at, "lasts": 0.1, "fault": "power", "variant": "all"}));
    let steps = [&[step(0.1, "late")], &cuts[..], &[step(1.0, "prepare"), step(1.6, "late")]].concat();
    let results = json(0, extended(fault, json!(steps)).path(), &format!("{SHORT} --plan plan.json"));
    assert_eq!((&results["faults"]["late"], &results["skipped"]["late"]), (&json!(1), &json!(1)));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn clients_start_before_the_clock_does() {
    let (results, _) = run(0, "slow");
    assert!(results["ops"]["info"] == 0 && results["ops"]["ok"].as_u64() > Some(30), "{results}");
    assert_noted(&results, "the clients took");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_client_may_name_the_node_that_answered() {
    let (_, events) = run(0, "redirected");
    assert!(events.iter().filter(|event| event["type"] == "ok").all(|event| event["node"] == "b"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_register_needs_no_cas_and_a_file_can_be_based_on_another() {
    let root = copy_of("tests/fake");
    fs::create_dir(root.path().join("elsewhere")).unwrap();
    let derived = "base = '../target.toml'\noperations = ['read', 'write']\nvariables.mode = 'no-cas'";
    fs::write(root.path().join("elsewhere/target.toml"), derived).unwrap();
    let results = json(0, &root.path().join("elsewhere"), &format!("{SHORT} --nemesis none"));
    assert_eq!(results["ops"]["info"], 0);
    json(0, root.path(), "report elsewhere/run");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_step_hits_the_node_that_it_names_and_a_fault_needs_no_healing() {
    let step = |at, fault, node| json!({"at": at, "lasts": 0.2, "fault": fault, "node": node});
    let root = extended(
        "[faults.poke]\nstart = ['touch', '{{ here }}/poked-{{ name }}']",
        json!([step(0.2, "poke", "c"), step(0.5, "kill", "b")]),
    );
    assert_eq!(json(0, root.path(), &format!("{SHORT} --plan plan.json"))["faults"], json!({"kill": 1, "poke": 1}));
    assert!(root.path().join("poked-c").exists());
    assert!(events(&root.path().join("run")).iter().any(|event| event["value"]["summary"] == "killed b"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_step_whose_node_is_down_is_put_off_and_never_gets_its_pid() {
    let fault = "[faults.signal]\nstart = ['kill', '-0', '{{ pid }}']\nheal = ['kill', '-0', '{{ pid }}']";
    let step = |at, lasts, fault| json!({"at": at, "lasts": lasts, "fault": fault, "node": "a"});
    let steps = [step(0.1, 0.9, "signal"), step(0.7, 1.0, "kill"), step(1.1, 0.1, "signal"), step(1.3, 0.1, "pause")];
    let flags = SHORT.replace("--time-limit 2", "--plan plan.json --time-limit 4");
    let results = json(0, extended(fault, json!(steps)).path(), &flags);
    assert_eq!(results["faults"], json!({"kill": 1, "pause": 1, "signal": 2}));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_partition_that_no_packet_meets_is_no_fault() {
    let root = extended("", json!([{"at": 0.2, "lasts": 0.5, "fault": "partition", "variant": "halves"}]));
    let results = json(2, root.path(), &format!("{SHORT} --plan plan.json"));
    assert_noted(&results, "sent each other no packet");
    assert_eq!(results["faults"], json!({}));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn nodes_restart_after_the_binary_has_been_replaced_and_see_no_proxy() {
    let root = extended("", json!([{"at": 1.5, "lasts": 0.1, "fault": "kill", "variant": "all"}]));
    let two = r#"[["sleep", "600"], ["sh", "-c", "test -z $HTTP_PROXY$https_proxy && exec sleep 600"]]"#;
    edit(&root.path().join("target.toml"), r#"[["sleep", "600"]]"#, two);
    let binary = root.path().join("shardquake");
    // Copied by another process, so that no child of this one inherits it open for writing.
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_shardquake")).arg(&binary).status().unwrap().success());
    let mut command = Command::new(&binary);
    command.current_dir(root.path()).args(format!("{SHORT} --plan plan.json").split(' ')).stdout(Stdio::piped());
    let child = command.envs(["HTTP_PROXY", "https_proxy"].map(|name| (name, "http://127.0.0.1:9"))).spawn().unwrap();
    eventually("the run has begun", || root.path().join("run/nodes/a.log").exists());
    fs::remove_file(binary).unwrap();
    assert!(exits(0, child.wait_with_output().unwrap()).0.contains("1 kill"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_node_gets_as_long_to_recover_as_to_start() {
    let root = extended("", json!([{"at": 0.5, "lasts": 0.1, "fault": "kill", "node": "a"}]));
    let slow_again = "rm -f up; test -e ran && sleep 34; touch ran up; exec sleep 600";
    let target = root.path().join("target.toml");
    edit(&target, r#"[["sleep", "600"]]"#, &format!("[['sh', '-c', '{slow_again}']]\nstart_timeout = '90s'"));
    edit(&target, r#"["true"]"#, "['test', '-e', 'up']");
    json(0, root.path(), &format!("{SHORT} --plan plan.json"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn the_limit_on_open_files_is_raised_or_else_the_run_is_refused() {
    let root = copy_of("tests/fake");
    let limited = |limit: &str| {
        let line = format!(
            "ulimit {limit} 64; exec \"$0\" {} --nemesis none",
            SHORT.replace("--concurrency 2", "--concurrency 24")
        );
        Command::new("sh")
            .args(["-c", &line, env!("CARGO_BIN_EXE_shardquake")])
            .current_dir(root.path())
            .output()
            .unwrap()
    };
    assert!(exits(254, limited("-n")).1.contains("the hard limit is 64"));
    assert!(exits(0, limited("-Sn")).0.contains(" 0 unknown"));
}

#[test]
fn mistakes_in_variables_bases_and_plans_are_refused() {
    let root = extended("", json!([{"at": 1, "lasts": 1, "fault": "kill", "node": "z"}]));
    edit(&root.path().join("target.toml"), "\"python3\"", "\"sh\"");
    edit(&root.path().join("target.toml"), "[variables]", "[variables]\nfast = false");
    for (file, text) in [("loop.toml", "base = 'loop.toml'"), ("orphan.toml", "base = 'gone.toml'")] {
        fs::write(root.path().join(file), text).unwrap();
    }
    for (flags, reason) in [
        ("--target target.toml --set mood=x", "no variable \"mood\""),
        ("--target target.toml --set fast=maybe", "must be of the type boolean"),
        ("--target target.toml --set fast", "NAME=VALUE"),
        ("--set fast=true", "shardkv has none"),
        ("--target target.toml --plan plan.json", "step 1: the node \"z\" is not one of a, b, c"),
        ("--target loop.toml", "in a circle"),
        ("--target orphan.toml", "\"gone.toml\" is neither"),
    ] {
        refused(root.path(), flags, reason);
    }
}
