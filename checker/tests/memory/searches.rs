//! The searches keep to the memory limit, and the usual ones need little.

use crate::database::{ELLE, Isolation, Shape, write_history};
use crate::{alone, with_peak};
use checker::{Builtin, Consistency, History, Options, Verdict};
use std::time::Duration;

/// The most that a check holds before it gives up at this limit.
fn peak(history: &History, model: Builtin, level: Option<Consistency>, limit: usize) -> usize {
    let mut options = Options::default();
    options.consistency = level.map(Into::into);
    (options.limits.memory, options.limits.timeout) = (limit, Duration::from_secs(600));
    let (report, peak) = with_peak(|| checker::check(history, model, &options).unwrap());
    assert!(report.verdict == Verdict::Unknown && report.notes[0].contains("memory limit"), "{model}: {report}");
    peak
}

/// Thirty operations at once, and then one more. Each is given as its function and its value.
fn crowded(of_process: impl Fn(usize) -> String, last: &str) -> Vec<u8> {
    let events =
        |kind| (0..30).map(|process| format!("{process} :{kind} {}\n", of_process(process))).collect::<String>();
    (events("invoke") + &events("ok") + &format!("0 :invoke {last}\n0 :ok {last}\n")).into()
}

#[test]
fn no_search_holds_more_than_the_limit() {
    const LIMIT: usize = 8 << 20;
    let _alone = alone();
    let mut transactions = Vec::new();
    write_history(Shape { transactions: 10_000, info: 0.0, has_lists: false, ..ELLE }, 1, &mut transactions);
    // Without their invocations and backwards, they give the search no hint of the order.
    let lines = str::from_utf8(&transactions).unwrap().split_inclusive('\n');
    let transactions = lines.rev().filter(|line| line.contains(r#""ok""#)).collect::<String>().into_bytes();
    let steps = |process| format!(":txn [[:write :shared {}] [:write {process} 1]]", process % 15);
    let cases = [
        (Builtin::RwRegister, Some(Consistency::Serializable), transactions),
        (Builtin::MultiRegister, None, crowded(steps, ":txn [[:read :shared 0] [:read 0 1] [:read :shared 1]]")),
    ];
    for (model, level, text) in cases {
        let history = History::parse(&text, None).unwrap();
        let searched = peak(&history, model, level, LIMIT).saturating_sub(peak(&history, model, level, 0));
        assert!(searched <= LIMIT, "{model} held {searched} bytes");
    }
}

#[test]
fn a_primary_with_a_lagging_replica_needs_no_long_search() {
    let (_alone, mut text) = (alone(), Vec::new());
    let isolation = Isolation::StaleReads(100);
    let shape =
        Shape { transactions: 40_000, keys: 20, clients: 100, stalls: 0.1, has_lists: false, isolation, ..ELLE };
    write_history(shape, 1, &mut text);
    let mut options = Options::default();
    options.consistency = Some(Consistency::Serializable.into());
    (options.limits.memory, options.limits.timeout) = (32 << 20, Duration::from_secs(600));
    let report = checker::check(&History::parse(&text, None).unwrap(), Builtin::RwRegister, &options).unwrap();
    assert_eq!(report.verdict, Verdict::Valid, "{report}");
}

#[test]
fn a_weaker_level_is_proved_by_the_strongest_that_holds() {
    let (_alone, mut text) = (alone(), Vec::new());
    write_history(Shape { transactions: 100_000, clients: 200, info: 0.1, has_lists: false, ..ELLE }, 1, &mut text);
    let mut options = Options::default();
    options.consistency = Some(Consistency::SnapshotIsolation.into());
    options.limits.timeout = Duration::from_secs(600);
    let report = checker::check(&History::parse(&text, None).unwrap(), Builtin::RwRegister, &options).unwrap();
    assert!(report.summary.satisfied.contains(&Consistency::StrictSerializable), "{report}");
}
