//! An anomaly names what happened, with the operations that show it and no others.

use checker::{Anomaly, Builtin, History, Options, Reader, Stream};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::collections::BTreeMap;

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
    let witness = history.witness(&found.witness);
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
    let (found, _) = explain(Builtin::CasRegister, &events);
    assert!(found.kind == "stale-read" && found.explanation.contains("103"), "{found}");
    let history = History::parse(events.concat().as_bytes(), None).unwrap();
    let abridged = checker::short_witness(&history, &found, &Builtin::CasRegister, &Options::default());
    assert!(abridged.operations().len() <= 6 && anomaly(Builtin::CasRegister, &abridged).kind == found.kind);
}

#[test]
fn the_general_search_gives_a_short_witness() {
    let turns = (0..200).flat_map(|_| [ok("acquire", ()), ok("release", ())]);
    let events: Vec<String> = turns.chain([ok("acquire", ()), ok("acquire", ())]).collect();
    let (found, witness) = explain(Builtin::Mutex, &events);
    assert!(witness.operations().len() <= 4 && found.culprit == Some(802), "{found}");
}

/// Operations on a string that nothing overlaps, such as `+a =p - a`: an append, a put, a delete and a read.
/// `.` is a read of nothing, and `?a` an append of unknown outcome.
fn in_turn(ops: &str) -> Vec<String> {
    let elements = |letters: &str| letters.chars().map(|letter| format!("{letter};")).collect::<String>();
    let one = |word: &str| match word.split_at(1) {
        ("+", value) => ok("append", elements(value)),
        ("?", value) => op("info", "append", elements(value)),
        ("=", value) => ok("put", elements(value)),
        ("-", _) => ok("delete", ()),
        (".", _) => ok("get", ""),
        _ => ok("get", elements(word)),
    };
    ops.split(' ').map(one).collect()
}

#[test]
fn an_append_that_lands_again_after_a_delete_or_a_put_is_a_duplicate() {
    for ops in [
        "+a +b ab - . +c ac",
        "+a +b - a",
        "+a +b ab - b",
        "+a - +b ba",
        "+a a - . +b ab",
        "+a a - . a +b ab",
        "=p +a pa - a",
        "+a =p pa",
        "+a =p +b pab",
        "?a a - a",
        "?a ?b ab - . ba",
    ] {
        let (found, witness) = explain(Builtin::Kv, &in_turn(ops));
        assert!(found.kind == "duplicate-append" && found.explanation.contains("twice"), "{ops}: {found}");
        assert_eq!(anomaly(Builtin::Kv, &witness).kind, found.kind, "the witness of {ops}");
    }
}

/// A string's history in which neighbouring operations overlap. If `repeats`, an append lands again at some moment
/// after a delete has wiped it out. Otherwise one is acknowledged and dropped.
fn with_one_mistake(seed: u64, repeats: bool) -> History {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (mut value, mut wiped, mut has_erred) = (Vec::<String>::new(), Vec::new(), false);
    let mut events = Vec::new();
    for step in 0..60 {
        let errs = !has_erred && step > 10 && rng.random_bool(0.3);
        if errs
            && repeats
            && let Some(again) = wiped.pop()
        {
            value.push(again);
            has_erred = true;
        }
        let (f, shown) = match rng.random_range(0..10) {
            0 => {
                wiped = std::mem::take(&mut value);
                wiped.shuffle(rng);
                ("delete", Value::Null)
            }
            1..5 => {
                let is_dropped = errs && !repeats;
                has_erred |= is_dropped;
                value.extend((!is_dropped).then(|| format!("e{step};")));
                ("append", format!("e{step};").into())
            }
            _ => ("get", value.concat().into()),
        };
        let asked = if f == "get" { Value::Null } else { shown.clone() };
        events.push((10 * step - rng.random_range(1..12), event(step, "invoke", f, asked)));
        events.push((10 * step + rng.random_range(1..12), event(step, "ok", f, shown)));
    }
    events.sort();
    History::parse(events.into_iter().map(|(_, line)| line).collect::<String>().as_bytes(), None).unwrap()
}

#[test]
fn duplicates_and_losses_among_deletes_are_told_apart() {
    let kinds = |repeats| {
        let mut kinds = BTreeMap::<String, u32>::new();
        for seed in 0..300 {
            let report = checker::check(&with_one_mistake(seed, repeats), Builtin::Kv, &Options::default()).unwrap();
            report.anomalies.into_iter().for_each(|found| *kinds.entry(found.kind).or_default() += 1);
        }
        kinds
    };
    let (of_duplicates, of_losses) = (kinds(true), kinds(false));
    assert!(of_duplicates["duplicate-append"] > 150 && !of_duplicates.contains_key("lost-write"), "{of_duplicates:?}");
    assert!(of_losses["lost-write"] > 100 && !of_losses.contains_key("duplicate-append"), "{of_losses:?}");
}

#[test]
fn what_a_stale_read_or_a_loss_explains_as_well_is_no_duplicate() {
    for ops in ["+a - a", "+a a - . a . +b b", "- +a +b ab +c ac", "=p +a +b pb", "=p +a - +b pab"] {
        let (found, _) = explain(Builtin::Kv, &in_turn(ops));
        assert!(!found.kind.starts_with("duplicate"), "{ops}: {found}");
    }
}

#[test]
fn a_cas_that_is_sent_again_after_a_delete_took_effect_twice() {
    let kind = |between: String| {
        let events = [ok("cas", json!([null, 1])), ok("read", 1), ok("delete", ()), between, ok("read", 1)];
        explain(Builtin::CasRegister, &events).0.kind
    };
    assert_eq!(kind(event("monitor", "info", "resend", json!({"of": 0}))), "duplicate-write");
    assert_ne!(kind(String::new()), "duplicate-write");
}

fn last_word(f: &str, node: &str, value: impl Into<Value>) -> String {
    let value = value.into();
    let asked = if f == "txn" { value.clone() } else { Value::Null };
    let asked = json!({"process": 0, "type": "invoke", "f": f, "value": asked, "final": true});
    format!("{asked}\n{}\n", json!({"process": 0, "type": "ok", "f": f, "value": value, "node": node}))
}

#[test]
fn a_write_that_every_nodes_last_final_read_lacks_is_told_before_an_earlier_anomaly() {
    let kv = (Builtin::Kv, "put", "get", ["1;", "2;", "3;"].map(Value::from));
    let register = (Builtin::Register, "write", "read", [1, 2, 3].map(Value::from));
    for (model, write, read, [one, two, three]) in [kv, register] {
        let start = [(write, &one), (write, &two), (read, &one), (write, &three), (read, &three)];
        let start = start.map(|(f, value)| ok(f, value.clone())).concat();
        let ending = |finals: &[(&str, &Value)]| {
            let finals: String = finals.iter().map(|&(node, value)| last_word(read, node, value.clone())).collect();
            let text = format!("{start}{finals}");
            let mut stream = Stream::new(&model, Reader::default(), &Options::default()).with_least_memory();
            for part in [&start, &finals] {
                stream.feed(part.as_bytes()).and_then(|()| stream.look()).unwrap();
            }
            let found = explain(model, &[text]).0;
            assert_eq!(stream.finish().unwrap().report.anomalies[0].is_loss, found.is_loss);
            found
        };
        let lost = ending(&[("n1", &two), ("n2", &two)]);
        assert!(lost.is_loss && lost.kind == "lost-write" && lost.ops.contains(&6), "{lost}");
        assert!(!ending(&[("n1", &two), ("n2", &three)]).is_loss, "one node has it");
        assert!(!ending(&[("n1", &two), ("n1", &three)]).is_loss, "the node caught up");
    }
    let writes = [1, 2].map(|value| ok("txn", json!([["w", "x", value]]))).concat();
    assert!(explain(Builtin::MultiRegister, &[writes, last_word("txn", "n1", json!([["r", "x", 1]]))]).0.is_loss);
}

#[test]
fn an_append_that_was_overwritten_unseen_is_not_lost_if_a_replica_is_plainly_stale() {
    let (append, put, fresh, stale) = (ok("append", "1;"), ok("put", "2;"), ok("get", "2;"), ok("get", ""));
    let kind = |events: &[&String]| explain(Builtin::Kv, &Vec::from_iter(events.iter().copied().cloned())).0.kind;
    assert_eq!(kind(&[&append, &put, &stale, &fresh]), "stale-read");
    assert_eq!(kind(&[&append, &stale, &put, &fresh, &stale]), "stale-read");
    assert_eq!(kind(&[&append, &stale, &put, &fresh]), "lost-write");
}
