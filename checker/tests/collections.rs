//! Sets, counters, queues, ids and banks.

use checker::{Builtin, Consistency, History, Options, Report, Verdict};
use serde_json::json;

/// Events are separated by `|`. `add 1` is short for an invocation and its `ok`, and `read = [1]` for one
/// that is invoked with nil. An event may end with `@n1` for its node, and then with `!` for the mark of a final read.
fn history(events: &str) -> History {
    let lines = |event: &str| {
        let (event, is_final) = event.strip_suffix(" !").map_or((event, false), |event| (event, true));
        let (event, node) =
            event.split_once(" @").map_or((event, "nil".into()), |(event, node)| (event, format!("{node:?}")));
        let line = |process: &str, kind: &str, f: &str, value: &str| {
            let (value, error) = value.strip_suffix(" :empty").map_or((value, "nil"), |value| (value, ":empty"));
            format!(
                "{{:process {process} :type {kind} :f {f} :value {value} :node {node} :final? {is_final} :error {error}}}\n"
            )
        };
        let pair = |f: &str, asked, result| {
            line("9", ":invoke", &format!(":{f}"), asked) + &line("9", ":ok", &format!(":{f}"), result)
        };
        match (event.split_once(" = "), event.splitn(4, ' ').collect::<Vec<_>>()) {
            (Some((f, result)), _) => pair(f, "nil", result),
            (None, words) if event.starts_with(char::is_numeric) => line(words[0], words[1], words[2], words[3]),
            (None, words) => pair(words[0], &event[words[0].len()..], &event[words[0].len()..]),
        }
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
        let again = checker::check(&history.witness(&anomaly.witness), model, options).unwrap();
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
    let report = set("add 1 | add 2 | 0 :invoke :add 3 | read = #{1 3 7}", "lost-element unexpected-element");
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
    strict.consistency = Some(Consistency::StrictSerializable.into());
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
    queue("enqueue 1 | enqueue 2 | 0 :invoke :dequeue nil | drain = [2]", "valid");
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
    let bank = |last: &str, expected| {
        judged(Builtin::Bank, &format!("read = {{0 9, 1 0}} | {} | read = {last}", transfer(0, 1, 5)), expected)
    };
    bank("{0 4, 1 5}", "valid");
    bank("{0 4, 1 4}", "wrong-total");
    bank("{0 10, 1 -1}", "negative-value");
    bank("{0 9, 1 nil}", "nil-balance");
    bank("{0 9, 1 0, 2 0}", "unexpected-key");
    bank("{0 9}", "missing-account");

    let opened = format!("read = {{}} | open {{0 9, 1 0}} | {} | read = {{0 4, 1 5}}", transfer(0, 1, 5));
    judged(Builtin::Bank, &opened, "valid");
    judged(Builtin::Bank, "read = {} | open {0 9} | read = {}", "wrong-total");

    let mut options = Options::default();
    options.initial = json!(10);
    options.allow_negative_balances = true;
    judged_with(&options, Builtin::Bank, &format!("{} | read = {{0 11, 1 -1}}", transfer(1, 0, 1)), "valid");
    judged_with(&options, Builtin::Bank, "read = {0 9, 1 0}", "wrong-total");
}

fn transfer(from: u8, to: u8, amount: u8) -> String {
    format!("transfer {{:from {from} :to {to} :amount {amount}}}")
}

#[test]
fn every_node_must_end_with_every_element() {
    for model in [Builtin::Set, Builtin::SetFull, Builtin::Broadcast, Builtin::GSet] {
        for mark in ["", " !"] {
            let set = |reads: &[&str], expected| {
                let reads: Vec<String> = reads.iter().map(|read| format!("read = {read}{mark}")).collect();
                judged(model, &format!("add 1 @a | add 2 @b | add 3 @c | {}", reads.join(" | ")), expected)
            };
            let report = set(&["[1 2 3] @a", "[2] @b", "[1 2] @d", "[1 2 3] @c"], "lost-element");
            assert_eq!(figures(&report, ["lost", if model == Builtin::Set { "ok" } else { "stable" }]), [2, 1]);
            assert!(report.anomalies[0].is_loss);
            assert!(report.anomalies[0].explanation.contains("#8 on b lacks 2, #10 on d lacks 1"), "{report}");
            let report = set(&["[1 2 3] @a", "[2] @b", "[1 2 3] @c", "[1 2 3] @b"], "valid");
            assert_eq!(figures(&report, ["lost"]), [0]);
            set(&["[1 2 3] @a", "[1 2 3] @b", "[] @b", "[1 2 3] @a"], "lost-element");
        }
        let diverged = "add 1 | 0 :invoke :add 2 | read = [1 2] @a ! | read = [1] @b !";
        judged(model, diverged, "lost-element");
        judged(model, "add 1 | read = [] @b | add 2 | read = [1 2] @a", "unknown");
        judged(model, "add 1 | read = [1] @b | add 2 | read = [1 2] @a", "valid");
        judged(model, "add 1 | read = [1] @b | read = [1] @a ! | 0 :invoke :read nil @b !", "unknown");
        judged(model, "add 1 @b | read = [1] @a ! | 0 :invoke :read nil @b !", "unknown");
        judged(model, "add 1 | read = [] | 0 :invoke :read nil !", "unknown");
    }
    let rolled_back = "add 1 | 0 :invoke :add 2 | read = [1 2] @a ! | read = [1] @b ! | read = [1] @a !";
    judged(Builtin::Set, rolled_back, "valid");
}

#[test]
fn a_look_at_a_growing_history_takes_no_read_for_the_last() {
    let text = b"0 :invoke :add 1\n0 :ok :add 1\n1 :invoke :read nil\n1 :ok :read ";
    let cases = [(Builtin::Set, "[]", "[7]"), (Builtin::Broadcast, "[]", "[7]"), (Builtin::GCounter, "0", "7")];
    for (model, behind, invented) in cases {
        for (read, anomalies) in [(behind, 0), (invented, 1)] {
            let mut stream = checker::Stream::new(&model, Default::default(), &Options::default());
            stream.feed(&[&text[..], read.as_bytes(), b"\n"].concat()).unwrap();
            stream.look().unwrap();
            assert_eq!(stream.new_anomalies().len(), anomalies, "{model}: {read}");
            assert_eq!(stream.finish().unwrap().report.verdict, Verdict::Invalid);
        }
    }
}

#[test]
fn without_nodes_the_last_reads_are_those_that_overlap_or_those_of_each_process() {
    let overlapping = |first, second| {
        format!("add 1 | 0 :invoke :read nil | 1 :invoke :read nil | 1 :ok :read {first} | 0 :ok :read {second}")
    };
    let in_turn = |mark| format!("add 1 | 0 :invoke :read nil{mark} | 0 :ok :read [] | read = [1]{mark}");
    for model in [Builtin::Set, Builtin::SetFull] {
        judged(model, &overlapping("[1]", "[]"), "lost-element");
        judged(model, &overlapping("[]", "[1]"), "lost-element");
        judged(model, &overlapping("[1]", "[1]"), "valid");
        judged(model, &in_turn(""), "valid");
        judged(model, &in_turn(" !"), "lost-element");
        judged(model, "add 1 | read = [] ! | read = [1] !", "valid");
    }
    judged(Builtin::GSet, &in_turn(""), "lost-element");
    judged(Builtin::GSet, "add 1 | 0 :invoke :read nil | 0 :ok :read [] | 0 :invoke :read nil | read = [1]", "valid");
}

#[test]
fn a_history_that_proves_nothing_is_unknown_unless_that_is_allowed() {
    let moved = transfer(0, 1, 5);
    let cases = [
        (Builtin::Counter, "add 1 | add 2", "never read"),
        (Builtin::Counter, "read = 0 | add 2", "never read after"),
        (Builtin::Counter, "add 0 | read = 0", "never read after"),
        (Builtin::GCounter, "add 1", "never read"),
        (Builtin::GCounter, "add 1 | read = 0 | add 1", "not read after its last add"),
        (Builtin::TotalQueue, "dequeue = nil | drain = []", "nothing ever came out"),
        (Builtin::TotalQueue, "enqueue 1 | 0 :invoke :dequeue nil | drain = []", "nothing ever came out"),
        (Builtin::Set, "0 :invoke :add 1 | read = []", "no last read"),
        (Builtin::SetFull, "read = []", "no last read"),
        (Builtin::Set, "add 1", "never read"),
        (Builtin::UniqueIds, "generate = 1", "only one id"),
        (Builtin::Bank, "read = {0 9, 1 0}", "no transfer"),
        (Builtin::Bank, &moved, "never read"),
        (Builtin::Bank, &format!("read = {{0 9, 1 0}} | {moved}"), "never read after a transfer"),
        (Builtin::Bank, &format!("{moved} | read = {{0 4, 1 5}}"), "only once"),
        (Builtin::Bank, &format!("read = {{0 9, 1 0}} | {moved} | read = {{0 9, 1 0}}"), "effect of any transfer"),
    ];
    let mut lenient = Options::default();
    lenient.allow_empty = true;
    for (model, events, cause) in cases {
        let report = judged(model, events, "unknown");
        assert!(report.notes.iter().any(|note| note.contains(cause)), "{events}: {report}");
        judged_with(&lenient, model, events, "valid");
    }
}

#[test]
fn a_counter_ends_at_a_sum_of_whole_adds_on_every_node() {
    let counter =
        |reads: &str, expected| judged(Builtin::Counter, &format!("add 3 | 0 :invoke :add 5 | {reads}"), expected);
    let report = counter("read = 9 | read = 3 @a ! | read = 1 @b ! | read = 3 @c !", "lost-write read-too-high");
    assert_eq!(figures(&report, ["lost"]), [2]);
    counter("read = 5 @a !", "wrong-sum");
    counter("read = 8 @a ! | read = 0 @b ! | read = 8 @b !", "valid");
    counter("read = 8 @a ! | read = 3 @b !", "non-monotonic-read");
}

#[test]
fn a_replicated_counter_may_lag_until_its_final_reads() {
    let counter = |reads: &str, expected| {
        judged(Builtin::PnCounter, &format!("add 3 | read = 0 @a | add -1 | 0 :invoke :add 4 | {reads}"), expected)
    };
    counter("read = 6 @a ! | read = -1 @b ! | read = 6 @b !", "valid");
    counter("read = 6 @a | read = 6 @b", "valid");
    assert!(counter("read = 1 @a ! | read = 2 @b !", "wrong-sum").anomalies[0].is_loss);
    counter("read = 4 @a ! | read = 4 @b !", "wrong-sum");
    counter("read = 2 @a ! | read = 6 @b !", "final-reads-differ");
    counter("read = 8 @a | read = 6 @a !", "read-too-high");
    counter("1 :invoke :read nil ! | 1 :ok :read 0 | read = 2 !", "wrong-sum");
    counter("read = 2 @a ! | 1 :invoke :read nil @b !", "unknown");
}

#[test]
fn a_bank_ends_with_every_acknowledged_transfer_and_some_choice_of_the_others() {
    for start in ["open {0 9, 1 0, 2 0}", "read = {0 9, 1 0, 2 0}"] {
        let unknown = "0 :invoke :transfer {:from 1 :to 2 :amount 2}";
        let load =
            format!("{start} | {} | read = {{0 4, 1 5, 2 0}} | {unknown} | {}", transfer(0, 1, 5), transfer(0, 2, 1));
        let bank = |reads: &str, expected| judged(Builtin::Bank, &format!("{load} | {reads}"), expected);
        bank("read = {0 3, 1 5, 2 1} @a !", "valid");
        bank("read = {0 3, 1 3, 2 3} @a ! | read = {0 9, 1 0, 2 0} @b ! | read = {0 3, 1 3, 2 3} @b !", "valid");
        bank("read = {0 3, 1 4, 2 2} @a !", "lost-write");
        bank("read = {0 9, 1 0, 2 0} @b ! | read = {0 3, 1 5, 2 1} @a !", "lost-write");
        bank("read = {0 1} | read = {} @a !", "lost-write wrong-total");
        let report = bank("read = {0 4, 1 5, 2 0} @a !", "lost-write");
        assert!(report.anomalies[0].explanation.contains("#4 read, before the last 1 acknowledged"), "{report}");
        bank("read = {0 4, 1 5, 2 0}", "valid");
    }
}

#[test]
fn a_total_that_changes_and_stays_is_wrong_from_the_change_on() {
    let culprit = |start: &str, totals: &[u8]| {
        let reads: Vec<String> = totals.iter().map(|total| format!("read = {{0 {total}, 1 0}}")).collect();
        let report = judged(Builtin::Bank, &format!("{start} | {}", reads.join(" | ")), "wrong-total");
        let points = &report.summary.chart.as_ref().unwrap().curves[0].points;
        points.iter().position(|&(index, _)| Some(index) == report.anomalies[0].culprit).unwrap()
    };
    let under_way = "0 :invoke :transfer {:from 0 :to 1 :amount 1}";
    assert_eq!(culprit(&transfer(0, 1, 1), &[9, 8, 8, 8]), 1);
    assert_eq!(culprit(under_way, &[9, 9, 8, 8, 8, 7, 7, 7, 7]), 2);
    assert_eq!(culprit(under_way, &[8, 9, 9, 9]), 0, "a first read that a transfer tore");
}
