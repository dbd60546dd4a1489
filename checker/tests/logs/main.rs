//! The `log` model.

mod anomalies;
#[path = "../support/broker.rs"]
mod broker;
mod jepsen;
mod oracle;

use checker::{Builtin, Consistency, History, Options, Report, Verdict};
use std::collections::BTreeSet;

/// Operations are separated by `|`. Each is a process, an `f` and a value in EDN, which may be followed by other
/// fields. After `>` come its result, and before that `fail` or `info` unless it is ok. The process has a `!` if the
/// operation is final, and an `@` and a node if it has one. An operation that starts with `&` overlaps the one before.
fn text(operations: &str) -> String {
    let (mut lines, mut completions) = (Vec::new(), Vec::new());
    for operation in operations.split('|').map(str::trim) {
        if !operation.starts_with('&') {
            lines.append(&mut completions);
        }
        let (call, result) = operation.trim_start_matches('&').split_once('>').unwrap_or((operation, ""));
        let [who, f, value] = call.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{call}") };
        let (process, node) = who.split_once('@').unwrap_or((who, "nil"));
        let fields =
            format!(":process {}, :f :{f}, :node {node}, :final? {}", process.trim_matches('!'), who.contains('!'));
        let kind = ["fail", "info"].into_iter().find(|kind| result.trim().starts_with(kind)).unwrap_or("ok");
        let result = Some(result.trim().trim_start_matches(kind)).filter(|result| !result.is_empty());
        lines.push(format!("{{:type :invoke, {fields}, :value {value}}}\n"));
        completions.push(format!("{{:type :{kind}, {fields}, :value {}}}\n", result.unwrap_or(value)));
    }
    lines.concat() + &completions.concat()
}

/// A send that is acknowledged with an offset.
fn send(process: u32, key: &str, offset: i64, value: u32) -> String {
    format!("{process} send [[:send {key} {value}]] > [[:send {key} [{offset} {value}]]]")
}

/// Sends of unknown outcome, which explain what is polled and demand nothing.
fn supply(key: &str, values: std::ops::Range<u32>) -> String {
    values.map(|value| format!("{} send [[:send {key} {value}]] > info", 1000 + value)).collect::<Vec<_>>().join(" | ")
}

fn poll(who: &str, polled: &str) -> String {
    format!("{who} poll [[:poll]] > [[:poll {{{polled}}}]]")
}

fn at(level: Option<Consistency>) -> Options {
    let mut options = Options::default();
    options.consistency = level.map(Into::into);
    options
}

fn check(history: &History, options: &Options) -> Report {
    checker::check(history, Builtin::Log, options).unwrap()
}

fn parse(operations: &[&str]) -> History {
    History::parse(text(&operations.join(" | ")).as_bytes(), None).unwrap()
}

fn judge(operations: &[&str]) -> Report {
    check(&parse(operations), &Options::default())
}

fn kinds(report: &Report) -> BTreeSet<&str> {
    report.anomalies.iter().map(|anomaly| &*anomaly.kind).collect()
}

/// The kinds of anomaly, or else the verdict.
fn outcome(operations: &[&str]) -> String {
    let report = judge(operations);
    if report.verdict == Verdict::Invalid {
        Vec::from_iter(kinds(&report)).join(" ")
    } else {
        report.verdict.to_string()
    }
}

/// The report on an anomaly's witness, after that has been written to a file and read again.
fn judge_witness(history: &History, anomaly: &checker::Anomaly, options: &Options) -> Report {
    let mut file = Vec::new();
    history.witness(&anomaly.witness).write_json(&mut file).unwrap();
    check(&History::parse(&file, None).unwrap(), options)
}
