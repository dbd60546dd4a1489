//! Steps that wait for a site, judged by the files that they leave.

#![cfg(target_os = "linux")]

use nemesis::{
    Equipment, Filesystem, Host, Links, Machine, Node, Processes, Program, Progress, Scene, Schedule, Stop, System,
    builtin_faults,
};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;

/// Each round replaces `state` with the round's number.
const REPLACES: &str =
    "n=0; while :; do n=$((n+1)); echo $n >draft; rm -f state; mv draft state; echo done $n >&2; done";

struct OneNode;

impl System for OneNode {
    fn nodes(&self) -> Vec<Node> {
        vec![Node::voter("a")]
    }
}

/// What a step announced, and the node's files at that moment.
type Strike = (String, BTreeMap<String, String>);

/// The script begins once the first step has set its trap, and at once after a restart.
fn strikes(script: &str, steps: Value) -> Vec<Strike> {
    let root = tempfile::tempdir().unwrap();
    let (folder, go) = (root.path().join("a"), root.path().join("go"));
    let machine = Machine::local("a", &folder, &Host::default());
    let filesystem = Some(Filesystem::Ext4);
    machine.provision(Equipment { has_drive: true, has_sites: true, filesystem, ..Equipment::default() }).unwrap();
    let processes = Processes::new(&root.path().join("logs")).unwrap();
    let script = format!("until [ -e ../go ]; do sleep 0.01; done; {script}");
    processes.start(&machine, move || Ok(Program::new(["sh", "-c", &script]))).unwrap();

    let schedule: Schedule = serde_json::from_value(json!({ "steps": steps })).unwrap();
    schedule.check(&builtin_faults()).unwrap();
    let found = RefCell::new(Vec::new());
    let file =
        |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, fs::read_to_string(entry.path()).ok()?));
    let (links, stop) = (Links::default(), Stop::default());
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let scene = Scene::new(&OneNode, &processes, &links, &[], &stop);
        let tell = |_, _: &_, progress| {
            if let Progress::Started { summary, .. } = progress {
                found.borrow_mut().push((summary, fs::read_dir(&folder).unwrap().flatten().filter_map(file).collect()));
            }
        };
        let faults = builtin_faults();
        let begin = async {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            tokio::task::yield_now().await;
            fs::write(&go, "").unwrap();
        };
        tokio::join!(biased; schedule.perform(&faults, &scene, &tell), begin);
    });
    found.take()
}

fn strike(script: &str, fault: &str, mut when: Value) -> Strike {
    when.as_object_mut().unwrap().entry("within").or_insert(json!(300));
    strikes(script, json!([{"at": 0, "lasts": 0.05, "fault": fault, "when": when}])).remove(0)
}

fn files(contents: &[(&str, &str)]) -> BTreeMap<String, String> {
    contents.iter().map(|&(name, text)| (name.into(), text.into())).collect()
}

#[test]
fn a_node_is_held_on_either_side_of_the_kth_call() {
    for fault in ["kill", "pause"] {
        let (words, left) = strike(REPLACES, fault, json!({"site": "rename draft", "visit": 3}));
        assert!(words.ends_with("before `rename draft`"), "{words}");
        assert_eq!(left, files(&[("draft", "3\n")]));
        let (words, left) = strike(REPLACES, fault, json!({"site": "rename d*", "visit": 3, "moment": "after"}));
        assert!(words.ends_with("after `rename draft`"), "{words}");
        assert_eq!(left, files(&[("state", "3\n")]));
    }
}

#[test]
fn a_line_of_the_log_is_a_site() {
    let (words, left) = strike(REPLACES, "kill", json!({"site": "log done N", "visit": 2}));
    assert_eq!((&*words, left), ("a was killed before `log done N`", files(&[("state", "2\n")])));
}

#[test]
fn each_outcome_of_a_power_cut_differs() {
    let script = "echo one >first; echo two >second; echo three >third; sleep 600";
    for (keeps, left) in [
        ("nothing", files(&[])),
        ("names", files(&[("first", ""), ("second", "")])),
        ("last-write", files(&[("first", ""), ("second", "two\n")])),
        ("everything", files(&[("first", "one\n"), ("second", "two\n")])),
    ] {
        let (words, found) =
            strike(script, "power", json!({"site": "create third after write second", "keeps": keeps}));
        assert!(words.starts_with("a lost power after `write second`, before `create third`, losing"), "{words}");
        assert_eq!(found, left, "{keeps}");
    }
}

#[test]
fn a_tear_waits_for_a_write_that_crosses_a_sector() {
    let script = "while :; do printf %0100d 0 >>log; sync log; done";
    assert_eq!(strike(script, "power", json!({"site": "sync log", "keeps": "torn"})).1["log"].len(), 512);
}

#[test]
fn a_step_that_overlaps_a_crash_strikes_its_recovery() {
    let script = format!("[ -e draft ] && mv draft recovered; {REPLACES}");
    let step = |at, site| json!({"at": at, "lasts": 0.5, "fault": "kill", "when": {"site": site, "within": 300}});
    let found = strikes(&script, json!([step(0.0, "rename draft"), step(0.01, "create draft")]));
    assert_eq!(found[1].1, files(&[("recovered", "1\n")]));
}

#[test]
fn a_call_can_be_failed() {
    let script = "echo 1 >draft; mv draft state || { mv draft refused; while :; do echo refused >&2; sleep 0.01; done; }; sleep 600";
    let fail = json!({"at": 0, "lasts": 5, "fault": "disk", "variant": "call", "when": {"site": "rename draft", "within": 300}});
    let when = json!({"site": "log refused", "within": 300});
    let found = strikes(script, json!([fail, {"at": 0.01, "lasts": 0.05, "fault": "pause", "when": when}]));
    assert_eq!(found[0].0, "failed `rename draft` on a with EIO");
    assert_eq!(found[1].1, files(&[("refused", "1\n")]));
}

#[test]
fn a_step_whose_site_never_comes_strikes_all_the_same() {
    assert_eq!(strike(REPLACES, "kill", json!({"site": "unlink nothing", "within": 0.1})).0, "killed a");
    let volley = strikes("sleep 600", json!([{"at": 0, "lasts": 0.1, "fault": "kill", "when": {}}]));
    assert_eq!(volley, [("killed a".into(), files(&[]))]);
}

#[test]
fn a_when_that_makes_no_sense_is_refused() {
    for (fault, variant, when, reason) in [
        ("kill", "node", json!({"site": "fsync log"}), "must be one of write, sync"),
        ("kill", "node", json!({"site": "sync log", "visit": 0}), "counted from 1"),
        ("kill", "node", json!({"site": "sync log", "keeps": "names"}), "only for the power fault"),
        ("kill", "node", json!({"site": "sync log", "within": -1}), "`within` must be"),
        ("kill", "node", json!({"visit": 2}), "needs a `site`"),
        ("pause", "node", json!({}), "needs a `site`"),
        ("disk", "call", json!({"site": "sync log", "moment": "after"}), "holds a node before a site"),
    ] {
        let step = json!({"at": 0, "lasts": 1, "fault": fault, "variant": variant, "when": when});
        let schedule: Schedule = serde_json::from_value(json!({ "steps": [step] })).unwrap();
        let error = format!("{:#}", schedule.check(&builtin_faults()).unwrap_err());
        assert!(error.contains(reason), "{error}");
    }
}
