//! An anomaly names what happened, with the operations that show it and no others.

use checker::{Anomaly, Builtin, History, Options};
use serde_json::{Value, json};

fn event(process: impl Into<Value>, kind: &str, f: &str, value: impl Into<Value>) -> String {
    format!("{}\n", json!({"process": process.into(), "type": kind, "f": f, "value": value.into()}))
}

/// An operation that nothing overlaps.
fn op(kind: &str, f: &str, value: impl Into<Value>) -> String {
    let value = value.into();
    let asked = if matches!(f, "read" | "get") { Value::Null } else { value.clone() };
    event(0, "invoke", f, asked) + &event(0, kind, f, value)
}

fn ok(f: &str, value: impl Into<Value>) -> String {
    op("ok", f, value)
}

fn anomaly(model: Builtin, history: &History) -> Anomaly {
    checker::check(history, model, &Options::default()).unwrap().anomalies.remove(0)
}

/// With its witness, which must be invalid too.
fn explain(model: Builtin, events: &[String]) -> (Anomaly, History) {
    let history = History::parse(events.concat().as_bytes(), None).unwrap();
    let found = anomaly(model, &history);
    let witness = history.excerpt(&found.witness);
    anomaly(model, &witness);
    (found, witness)
}

#[test]
fn a_put_that_comes_back_while_its_client_still_waits_took_effect_twice() {
    let events = [
        event(1, "invoke", "put", "a;"),
        ok("get", "a;"),
        ok("append", "9;"),
        ok("get", "a;9;"),
        event(1, "ok", "put", "a;"),
        ok("get", "a;"),
        ok("append", "19;"),
        ok("get", "a;19;"),
    ];
    let (found, _) = explain(Builtin::Kv, &events);
    assert_eq!((&*found.kind, found.culprit, found.ops[0]), ("duplicate-write", Some(8), 0), "{found}");
    assert!(!found.links.is_empty());

    let unseen_at_first = [&events[..1], &events[2..]].concat();
    assert_eq!(explain(Builtin::Kv, &unseen_at_first).0.kind, "duplicate-write");
}

#[test]
fn an_old_value_is_a_stale_read_unless_its_write_was_sent_again() {
    let kind = |between: String, after: String| {
        explain(Builtin::Register, &[ok("write", 1), ok("write", 2), between, ok("read", 1), after]).0.kind
    };
    let resend = || event("monitor", "info", "resend", json!({"of": 0}));
    assert_eq!(kind(String::new(), String::new()), "stale-read");
    assert_eq!(kind(resend(), String::new()), "duplicate-write");
    assert_eq!(kind(resend(), ok("read", 2)), "stale-read", "the second write would have wiped out the 2");
}

#[test]
fn a_failed_write_is_named_also_where_values_repeat() {
    let events = [ok("write", 3), ok("write", 1), ok("write", 1), op("fail", "write", 3), ok("read", 3)];
    let (found, _) = explain(Builtin::Register, &events);
    assert!(found.ops.contains(&6) && found.culprit == Some(8), "{found}");
}

#[test]
fn a_stale_read_is_named_on_a_key_that_needs_a_search() {
    let events = [ok("delete", ()), ok("append", "a;"), ok("delete", ()), ok("append", "b;"), ok("get", "a;")];
    let (found, _) = explain(Builtin::Kv, &events);
    assert!(found.kind == "stale-read" && found.ops.contains(&2), "{found}");
}

#[test]
fn the_stale_read_is_marked_and_not_the_right_one_after_it() {
    let (found, _) = explain(Builtin::Register, &[ok("write", 1), ok("write", 2), ok("read", 1), ok("read", 2)]);
    assert_eq!((&*found.kind, found.culprit), ("stale-read", Some(4)), "{found}");
}

#[test]
fn a_failed_write_is_not_blamed_for_a_value_that_merely_starts_like_it() {
    let events = [ok("put", "12"), ok("put", "3"), op("fail", "put", "1"), ok("get", "12")];
    assert_eq!(explain(Builtin::Kv, &events).0.kind, "stale-read");
}

#[test]
fn a_value_that_was_there_from_the_start_suggests_the_flag() {
    assert!(explain(Builtin::Register, &[ok("read", 0), ok("write", 1)]).0.explanation.contains("--initial 0"));
    assert!(
        !explain(Builtin::Register, &[ok("write", 1), ok("read", 1), ok("read", 7)])
            .0
            .explanation
            .contains("--initial")
    );
}

#[test]
fn a_long_chain_of_swaps_is_told_by_its_ends_and_left_out_of_the_witness() {
    let swaps = (100..140).map(|old| ok("cas", json!([old, old + 1])));
    let events: Vec<String> = [ok("write", 100)].into_iter().chain(swaps).chain([ok("read", 103)]).collect();
    let (found, witness) = explain(Builtin::CasRegister, &events);
    assert!(found.kind == "stale-read" && found.explanation.contains("103"), "{found}");
    let abridged = witness.abridged(&found.ops);
    assert!(abridged.operations().len() <= 6 && anomaly(Builtin::CasRegister, &abridged).kind == found.kind);
}

#[test]
fn the_general_search_gives_a_short_witness() {
    let turns = (0..200).flat_map(|_| [ok("acquire", ()), ok("release", ())]);
    let events: Vec<String> = turns.chain([ok("acquire", ()), ok("acquire", ())]).collect();
    let (found, witness) = explain(Builtin::Mutex, &events);
    assert!(witness.operations().len() <= 4 && found.culprit == Some(802), "{found}");
}
