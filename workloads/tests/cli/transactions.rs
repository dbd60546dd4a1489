//! `check` on transactions and collections.

use crate::*;
use std::fs;

const WRITE_SKEW: &str = r#"
{:process 0 :type :invoke :value [[:r "<b>" nil] [:append :y 1]]}
{:process 1 :type :invoke :value [[:r :y nil] [:append "<b>" 1]]}
{:process 0 :type :ok :value [[:r "<b>" nil] [:append :y 1]]}
{:process 1 :type :ok :value [[:r :y nil] [:append "<b>" 1]]}"#;

#[test]
fn a_cycle_is_printed_drawn_and_written_as_a_witness() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("h.edn"), WRITE_SKEW).unwrap();
    let valid = json(0, root.path(), "check h.edn --model list-append --consistency snapshot-isolation");
    assert_eq!(
        (&valid["consistency"], &valid["ruled_out"][0]),
        (&"snapshot-isolation".into(), &"repeatable-read".into())
    );
    let listed = json(0, root.path(), "check h.edn --model list-append --consistency PL-SI,causal --report v.html");
    assert_eq!(listed["consistency"], "snapshot-isolation,causal");
    assert_eq!(listed["satisfied"].as_array().unwrap().last().unwrap(), "strong-snapshot-isolation");
    assert!(fs::read_to_string(root.path().join("v.html")).unwrap().contains("strong-snapshot-isolation, and so"));

    let invalid = json(1, root.path(), "check h.edn --model list-append --witness w.jsonl --report r.html");
    let anomaly = &invalid["anomalies"][0];
    assert_eq!(
        [&anomaly["kind"], &anomaly["cycle"][0]["type"], &anomaly["edges"][1]["type"]],
        ["G2-item", "rw", "read-write"]
    );
    assert!(has(&json(1, root.path(), "check w.jsonl --model list-append"), "G2-item"));
    let page = fs::read_to_string(root.path().join("r.html")).unwrap();
    assert!(page.contains("A cycle of 2 transactions") && page.contains("1. rw on key &lt;b&gt;"));
}

#[test]
fn a_banks_total_is_charted() {
    let root = tempfile::tempdir().unwrap();
    let read = |balances: &str| format!("0 :invoke :read nil\n0 :ok :read {balances}\n");
    let transfer = "0 :invoke :transfer {:from 1, :to 0, :amount 6}\n0 :ok :transfer {:from 1, :to 0, :amount 6}\n";
    fs::write(root.path().join("h.txt"), read("{0 5, 1 5}") + transfer + &read("{0 11, 1 -1}")).unwrap();
    json(0, root.path(), "check h.txt --model bank --allow-negative-balances");
    assert_eq!(json(1, root.path(), "check h.txt --model bank --initial 9 --report r.html")["figures"]["wrong"], 2);
    assert!(fs::read_to_string(root.path().join("r.html")).unwrap().contains("The total of the accounts"));
}

#[test]
fn a_level_that_would_be_ignored_is_refused() {
    let root = tempfile::tempdir().unwrap();
    refused(root.path(), "check h.edn --model kv --consistency serializable", "not for the kv model");
    refused(root.path(), "check h.edn --model list-append --consistency strong", "the levels are read-uncommitted");
    refused(root.path(), "--consistency serializable", "not for the kv model");
    refused(root.path(), "--isolation serializable", "shardkv has no levels of isolation");
}

#[test]
fn a_lost_write_leads_the_report_and_its_witness_shows_it() {
    let root = copy_of("tests/cases");
    let flags = "--model list-append --consistency read-committed";
    let invalid = json(1, root.path(), &format!("check appends-lost-on-one-node.jsonl {flags} --witness w.jsonl"));
    assert_eq!((&invalid["anomalies"][0]["kind"], &invalid["figures"]["lost"]), (&"lost-write".into(), &2.into()));
    assert!(has(&json(1, root.path(), &format!("check w.jsonl {flags}")), "lost-write"));
}
