//! Sets, counters, queues, ids and banks.

use checker::{Builtin, Consistency, History, Options, Report, Verdict};
use serde_json::json;

/// Events are separated by `|`. `add 1` is short for an invocation and its `ok`, and `read = [1]` for one
/// that is invoked with nil.
fn history(events: &str) -> History {
    let lines = |event: &str| match (event.split_once(" = "), event.contains(" :")) {
        (Some((f, result)), _) => format!("9 :invoke :{f} nil\n9 :ok :{f} {result}\n"),
        (None, true) if event.starts_with(char::is_numeric) => format!("{event}\n"),
        _ => format!("9 :invoke :{event}\n9 :ok :{event}\n"),
    };
    History::parse(events.split('|').map(str::trim).map(lines).collect::<String>().as_bytes(), None).unwrap()
}

/// `expected` is a verdict, or the kinds of anomaly. Each witness must show its kind again.
#[track_caller]
fn judged_with(options: &Options, model: Builtin, events: &str, expected: &str) -> Report {
    let history = history(events);
    let report = checker::check(&history, model, options).unwrap();
    let kinds: Vec<&str> = report.anomalies.iter().map(|anomaly| &*anomaly.kind).collect();
    let found = if report.verdict == Verdict::Invalid { kinds.join(" ") } else { report.verdict.to_string() };
    assert_eq!(found, expected, "{report}");
    for anomaly in &report.anomalies {
        let again = checker::check(&history.trimmed_excerpt(&anomaly.witness), model, options).unwrap();
        assert!(again.anomalies.iter().any(|found| found.kind == anomaly.kind), "the witness of {anomaly}: {again}");
    }
    report
}

#[track_caller]
fn judged(model: Builtin, events: &str, expected: &str) -> Report {
    judged_with(&Options::default(), model, events, expected)
}

fn figures<const N: usize>(report: &Report, names: [&str; N]) -> [u64; N] {
    names.map(|name| report.summary.figures[name])
}

#[test]
fn a_set_is_judged_by_its_last_read() {
    let set = |events, expected| judged(Builtin::Set, events, expected);
    let report = set("add 1 | add 2 | 0 :invoke :add 3 | read = #{1 3 7}", "unexpected-element lost-element");
    let names = ["attempted", "acknowledged", "ok", "lost", "recovered", "unexpected"];
    assert_eq!(figures(&report, names), [3, 2, 2, 1, 1, 1]);
    set("add 1 | read = [] | read = [1]", "valid");
    set("add 1", "unknown");
    set("add 1 | read = [1 1]", "duplicate-elements");
    set("0 :invoke :add 1 | 0 :fail :add 1 | read = [1]", "failed-write-seen");
    set("0 :invoke :add 1 | 0 :fail :add 1 | add 1 | read = [1]", "valid");
    set("read = [1] | add 1", "unexpected-element");
}

#[test]
fn an_add_that_the_last_read_need_not_see_is_not_lost() {
    judged(Builtin::Set, "add 1 | 0 :invoke :read nil | add 2 | 0 :ok :read [1]", "valid");
    judged(Builtin::Set, "add 1 | read = [1] | add 2 | add 3", "unknown");
    judged(Builtin::Set, "0 :invoke :read nil | add 1 | 0 :ok :read []", "unknown");
    judged(Builtin::Set, "0 :invoke :read nil | add 1 | read = [] | 0 :ok :read []", "lost-element");
}

#[test]
fn keys_and_pairs_are_judged_apart() {
    let reads = "0 :invoke :read [:a nil] | 0 :ok :read [:a [1]] | 0 :invoke :read [:b nil] | 0 :ok :read [:b []]";
    let report = judged(Builtin::Set, &format!("add [:a 1] | add [:b 1] | {reads}"), "lost-element");
    assert_eq!(report.anomalies[0].key.as_deref(), Some("b"));
    judged(Builtin::Set, "add [0 1] | read = [[0 1]]", "valid");
}

#[test]
fn each_element_of_a_set_that_is_read_throughout_is_stable_lost_or_never_read() {
    let events = "add 1 | add 2 | read = [1] | read = [1 2] | add 3";
    let report = judged(Builtin::SetFull, events, "valid");
    assert_eq!(figures(&report, ["stable", "stale", "lost", "never-read"]), [2, 1, 0, 1]);
    let mut strict = Options::default();
    strict.consistency = Some(Consistency::StrictSerializable);
    judged_with(&strict, Builtin::SetFull, events, "stale-read");
    judged_with(&strict, Builtin::SetFull, "0 :invoke :read nil | add 1 | 0 :ok :read [] | read = [1]", "valid");

    judged(Builtin::SetFull, "0 :invoke :add 1 | read = [1] | read = []", "lost-element");
    judged(Builtin::SetFull, "0 :invoke :add 1 | read = []", "unknown");
    judged(Builtin::SetFull, "add 1 | read = [1 2] | read = [1]", "unexpected-element");
    judged(Builtin::SetFull, "add 1 | read = [1 1]", "duplicate-elements");
}

#[test]
fn a_counter_stays_within_its_bounds_and_never_falls() {
    let counter = |events, expected| judged(Builtin::Counter, events, expected);
    counter("add 2 | 0 :invoke :add 3 | read = 2 | read = 5", "valid");
    counter("add 2 | read = 1", "read-too-low");
    counter("add 2 | 0 :invoke :add 3 | 0 :fail :add 3 | read = 5", "read-too-high");
    counter("read = 2 | add 2", "read-too-high");
    counter("0 :invoke :add 3 | read = 3 | read = 0", "non-monotonic-read");
    counter("add 3 | 0 :invoke :add -2 | read = 3 | read = 1", "valid");
    counter("add 3 | add -2 | read = 3", "read-too-high");
}

#[test]
fn a_queue_gives_out_all_that_it_took() {
    let queue = |events, expected| judged(Builtin::TotalQueue, events, expected);
    let report = queue("enqueue 1 | enqueue 2 | 0 :invoke :enqueue 3 | dequeue = 2 | drain = [1 2 3]", "valid");
    assert_eq!(figures(&report, ["ok", "duplicated", "recovered", "lost"]), [3, 1, 1, 0]);
    queue("enqueue 1 | enqueue 1 | drain = [1]", "lost-element");
    queue("enqueue 1 | 0 :invoke :dequeue nil | 0 :fail :dequeue nil :empty", "lost-element");
    queue("enqueue 1 | drain = [1 5]", "unexpected-element");
    queue("0 :invoke :enqueue 1 | 0 :fail :enqueue 1 | dequeue = 1", "failed-write-seen");
}

#[test]
fn an_element_is_not_lost_while_it_may_have_been_taken_or_be_there_still() {
    let queue = |events, expected| judged(Builtin::TotalQueue, events, expected);
    queue("enqueue 1 | 0 :invoke :dequeue nil | drain = []", "valid");
    queue("enqueue 1 | enqueue 2 | 0 :invoke :dequeue nil | drain = []", "lost-element");
    queue("enqueue 1 | 0 :invoke :drain nil | drain = []", "unknown");
    queue("enqueue 1 | enqueue 2 | dequeue = 1", "unknown");
    queue("enqueue 1 | 0 :invoke :dequeue nil | 0 :fail :dequeue nil", "unknown");
    queue("0 :invoke :drain nil | enqueue 1 | 0 :ok :drain []", "unknown");
}

#[test]
fn no_id_is_given_twice() {
    judged(Builtin::UniqueIds, r#"generate = 1 | generate = "1" | generate = [1 2]"#, "valid");
    judged(Builtin::UniqueIds, "generate = 1 | generate = 2 | generate = 1.0", "duplicate-id");
    judged(Builtin::UniqueIds, "0 :invoke :generate nil", "unknown");
}

#[test]
fn a_bank_shows_the_same_accounts_and_total_in_every_read() {
    let bank = |last: &str, expected| judged(Builtin::Bank, &format!("read = {{0 9, 1 0}} | read = {last}"), expected);
    bank("{0 4, 1 5}", "valid");
    bank("{0 4, 1 4}", "wrong-total");
    bank("{0 10, 1 -1}", "negative-value");
    bank("{0 9, 1 nil}", "nil-balance");
    bank("{0 9, 1 0, 2 0}", "unexpected-key");
    bank("{0 9}", "missing-account");

    let report = judged(Builtin::Bank, "read = {0 8} | read = {0 9} | read = {0 9}", "wrong-total");
    assert_eq!(report.anomalies[0].culprit, Some(0));
    assert_eq!(report.summary.chart.unwrap().curves[0].points, [(0, 8.0), (2, 9.0), (4, 9.0)]);
    judged(Builtin::Bank, "read = {} | open {0 9} | read = {0 9}", "valid");
    judged(Builtin::Bank, "read = {} | open {0 9} | read = {}", "wrong-total");

    let mut options = Options::default();
    options.initial = json!(10);
    options.allow_negative_balances = true;
    judged_with(&options, Builtin::Bank, "read = {0 11, 1 -1}", "valid");
    judged_with(&options, Builtin::Bank, "read = {0 9, 1 0}", "wrong-total");
}
