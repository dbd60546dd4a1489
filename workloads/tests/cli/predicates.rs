//! Predicate reads: in a history, on the server of `tests/toys/rows.py`, and on the databases.

use crate::*;
use std::fs;

const PHANTOM: &str = r#"
{:process 0 :type :invoke :f :init :value {1 0}}
{:process 0 :type :ok :f :init :value {1 0}}
{:process 0 :type :invoke :f :txn :value [[:rp [:= "<b>"] nil] [:insert 2 "<b>"]]}
{:process 1 :type :invoke :f :txn :value [[:rp :true nil] [:insert 3 "<b>"]]}
{:process 0 :type :ok :f :txn :value [[:rp [:= "<b>"] {}] [:insert 2 "<b>"]]}
{:process 1 :type :ok :f :txn :value [[:rp :true {1 0}] [:insert 3 "<b>"]]}"#;

#[test]
fn a_phantom_is_printed_drawn_and_written_as_a_witness() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("h.edn"), PHANTOM).unwrap();
    json(0, root.path(), "check h.edn --model predicate --consistency repeatable-read");
    let invalid = json(1, root.path(), "check h.edn --model predicate --witness w.jsonl --report r.html");
    let anomaly = &invalid["anomalies"][0];
    assert_eq!([&anomaly["kind"], &anomaly["cycle"][0]["type"], &anomaly["cycle"][0]["key"]], ["G2", "rwp", "3"]);
    assert!(has(&json(1, root.path(), "check w.jsonl --model predicate"), "G2"));
    let page = fs::read_to_string(root.path().join("r.html")).unwrap();
    assert!(page.contains("Phantom:") && page.contains("1. rwp on key 3"));
    assert!(page.contains("read the rows that hold &quot;&lt;b&gt;&quot; and did not find key 3"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs python3 and user namespaces"]
fn an_index_that_lags_keeps_repeatable_read_and_is_not_serializable() {
    let root = copy_of("tests/toys");
    let run = "--target rows.toml --nemesis none --time-limit 2 --rate 500 --concurrency 1 --seed 1";
    json(0, root.path(), run);
    json(0, root.path(), &format!("{run} --set lag=4 --consistency repeatable-read --out lagging"));
    let results = json(1, root.path(), "check lagging --consistency serializable");
    assert!(has(&results, "G-single") && !has(&results, "G-single-item") && !has(&results, "G2-item"), "{results}");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs postgresql, mariadb-server and user namespaces"]
fn nightly_postgres_shows_a_phantom_at_repeatable_read_and_no_database_at_serializable() {
    let root = tempfile::tempdir().unwrap();
    let load = "--workload predicate --nemesis none --time-limit 10 --rate 0 --concurrency 8";
    json(0, root.path(), &format!("--target postgres --isolation repeatable-read {load} --out run"));
    let results = json(1, root.path(), "check run --consistency serializable");
    assert!(has(&results, "G2"), "{results}");
    for target in ["postgres", "mariadb"] {
        json(0, root.path(), &format!("--target {target} --isolation serializable {load}"));
    }
}
