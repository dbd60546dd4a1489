//! Small inputs that are easy to misjudge. `tests/cases/expected.tsv` has each one's right result.

use crate::*;
use std::fs;

#[test]
fn every_case_gives_its_result() {
    check_table(copy_of("tests/cases").path());
}

#[test]
#[ignore = "needs the corpus: set SHARDQUAKE_CORPUS to its folder"]
fn so_does_every_case_beside_the_corpus() {
    let corpus = Path::new(&std::env::var_os("SHARDQUAKE_CORPUS").expect("SHARDQUAKE_CORPUS")).canonicalize().unwrap();
    let cases = corpus.with_file_name("cases");
    // A corpus that was downloaded comes alone.
    if cases.is_dir() {
        check_table(copy_of(cases.to_str().unwrap()).path());
    }
}

/// Runs each row of the folder's `expected.tsv`, and tells of all that fail.
fn check_table(folder: &Path) {
    let listing = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    assert!(listing.lines().count() > 1);
    let mut wrong = Vec::new();
    for row in listing.lines().skip(1) {
        let [file, flags, allowed, _why] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let flags = flags.replace('\'', "");
        let output = shardquake(folder, &format!("check {file} {flags} --witness witness.jsonl")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        let result = match output.status.code().unwrap() {
            0 => "valid",
            1 => "invalid",
            2 => "unknown",
            254 => "refused",
            code => panic!("{file} exited with {code}: {errors}"),
        };
        if !allowed.split('|').any(|wanted| wanted == result) {
            wrong.push(format!("{row}\ngave {result}: {errors}"));
        } else if result == "invalid" {
            json(1, folder, &format!("check witness.jsonl {flags}"));
            fs::remove_file(folder.join("witness.jsonl")).unwrap();
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn explanations_and_reports_keep_what_the_file_says() {
    let root = copy_of("tests/cases");
    assert!(json(1, root.path(), "check kv-explanation.edn --model kv")["anomalies"].to_string().contains("v10"));
    json(1, root.path(), "check faults-and-nodes.edn --model register --report report.html");
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    assert!(page.contains("<b>partition</b>: cut-gamma") && page.contains("answered by gamma"));

    json(1, root.path(), "check joined-logs.jsonl --model register --order time --witness witness.jsonl");
    json(1, root.path(), "check witness.jsonl --model register --order time");
    json(0, root.path(), "check writes-only.jsonl --model register --allow-empty");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let root = tempfile::tempdir().unwrap();
    let hostile = "\u{9b}31m\u{202e}";
    let read = format!(r#"{{"process":0,"type":"invoke","f":"read","key":"{hostile}"}}"#);
    let seen = format!(r#"{{"process":0,"type":"ok","f":"read","key":"{hostile}","value":"{hostile}"}}"#);
    fs::write(root.path().join("h.jsonl"), format!("{read}\n{seen}\n")).unwrap();
    for flags in ["", "--json"] {
        let output = shardquake(root.path(), &format!("check h.jsonl --model register {flags}")).output().unwrap();
        let printed = exits(1, output).0;
        assert!(printed.contains("31m") && !printed.contains(['\u{9b}', '\u{202e}']), "{printed:?}");
    }
    assert_eq!(json(1, root.path(), "check h.jsonl --model register")["anomalies"][0]["key"], hostile);
}
