//! Transactions' writes against the final reads.

use checker::Consistency::{self, *};
use checker::{Builtin, History, Levels, Options, Reader, Report, Stream, Verdict};

/// Transactions are separated by `|`. Each begins with its process, or with a node if it is a final read.
/// One that ends in `?` timed out.
fn text(transactions: &str) -> String {
    let lines = |transaction: &str| {
        let (who, steps) = transaction.trim().split_once(' ').unwrap();
        let (steps, kind) = steps.strip_suffix('?').map_or((steps, "ok"), |steps| (steps, "info"));
        let fields = match who.strip_prefix('n') {
            Some(number) => format!(":process 10{number} :node \"{who}\" :final? true"),
            None => format!(":process {who}"),
        };
        ["invoke", kind].map(|kind| format!("{{:type :{kind} :f :txn {fields} :value [{steps}]}}\n")).concat()
    };
    transactions.split('|').map(lines).collect()
}

fn model(transactions: &str) -> Builtin {
    if transactions.contains(":w ") { Builtin::RwRegister } else { Builtin::ListAppend }
}

fn at(level: Consistency) -> Options {
    let mut options = Options::default();
    options.consistency = Some(level.into());
    options
}

fn parse(text: impl AsRef<[u8]>) -> History {
    History::parse(text.as_ref(), None).unwrap()
}

fn check(transactions: &str, options: &Options) -> Report {
    checker::check(&parse(text(transactions)), model(transactions), options).unwrap()
}

/// At every level that implies one of `weakest`, the report leads with the loss, and so does its witness's.
#[track_caller]
fn loses(count: u64, weakest: impl Into<Levels>, transactions: &str) {
    let weakest = weakest.into();
    let history = parse(text(transactions));
    for level in Consistency::of_transactions() {
        let report = check(transactions, &at(level));
        if !weakest.iter().any(|weak| level.implies(weak)) {
            assert_eq!(report.verdict, Verdict::Valid, "{level}: {report}");
            continue;
        }
        let first = report.anomalies.first().unwrap_or_else(|| panic!("{level}: {report}"));
        assert_eq!((&*first.kind, report.summary.figures["lost"]), ("lost-write", count), "{level}: {report}");
        assert!(first.explanation.contains(&format!("{count} committed")), "{report}");
        assert!(weakest.iter().all(|weak| report.summary.ruled_out.contains(&weak)), "{report}");
        let mut witness = Vec::new();
        history.witness(&first.witness).write_json(&mut witness).unwrap();
        let again = checker::check(&parse(witness), model(transactions), &at(level)).unwrap();
        assert_eq!(again.anomalies[0].kind, "lost-write", "{level}: {again}");
    }
}

#[track_caller]
fn keeps(level: Consistency, transactions: &str) {
    let report = check(transactions, &at(level));
    assert_eq!((report.verdict, report.summary.figures["lost"]), (Verdict::Valid, 0), "{report}");
}

const APPENDS: &str = "0 [:append :x 1] | 1 [:r :x [1]] [:append :x 2] [:append :y 1]";

#[test]
fn an_acknowledged_append_must_be_in_every_nodes_final_state() {
    let whole = "[:r :x [1 2]] [:r :y [1]]";
    keeps(StrictSerializable, &format!("{APPENDS} | n1 {whole} | n2 {whole}"));
    loses(2, ReadUncommitted, &format!("{APPENDS} | n1 [:r :x [1]] [:r :y nil]"));
    loses(3, ReadUncommitted, &format!("{APPENDS} | n1 [:r :x nil] [:r :y []] | n2 [:r :x nil] [:r :y nil]"));
    loses(1, ReadUncommitted, &format!("{APPENDS} | n2 [:r :x [1]] | n1 {whole}"));
    loses(1, ReadUncommitted, &format!("{APPENDS} | n1 {whole} | n1 [:r :x [1]]"));
}

#[test]
fn final_reads_that_overlap_both_count_though_no_node_tells_them_apart() {
    let verdict = |order: [usize; 4]| {
        let reads = text("n1 [:r :x nil] | n2 [:r :x [1 2]]").replace(":node", ":unused");
        let lines: Vec<&str> = reads.lines().collect();
        let history = parse(text(APPENDS) + &order.map(|place| lines[place]).join("\n"));
        checker::check(&history, Builtin::ListAppend, &at(Serializable)).unwrap().verdict
    };
    assert_eq!((verdict([0, 1, 2, 3]), verdict([0, 2, 1, 3])), (Verdict::Valid, Verdict::Invalid));
}

#[test]
fn a_loss_comes_before_the_earlier_anomalies_that_it_causes() {
    let transactions = "0 [:append :x 1] | 1 [:r :x [1]] | 0 [:append :x 2] | 1 [:r :x [2]] | n1 [:r :x [2]]";
    loses(1, ReadUncommitted, transactions);
    assert!(check(transactions, &at(Serializable)).anomalies.len() > 1);
}

#[test]
fn an_unacknowledged_write_may_vanish_unless_it_was_read() {
    keeps(StrictSerializable, "0 [:append :x 1] | 1 [:append :x 2]? | n1 [:r :x [1]]");
    loses(1, ReadCommitted, "0 [:append :x 1] | 1 [:append :x 2]? | 0 [:r :x [1 2]] | n1 [:r :x [1]]");
    loses(1, ReadCommitted, "1 [:w :x 2]? | 0 [:r :x 2] | n1 [:r :x nil]");
    // It may commit between two nodes' reads.
    keeps(StrictSerializable, "0 [:w :x 1] | 1 [:w :x 2]? | n1 [:r :x 1] | n2 [:r :x 2]");
}

#[test]
fn a_register_loses_a_write_only_where_the_level_puts_that_after_its_last_version() {
    loses(2, ReadUncommitted, "0 [:w :x 1] | 1 [:w :x 2] | n1 [:r :x nil]");
    loses(1, ReadUncommitted, "0 [:w :x 1] [:w :x 2] | n1 [:r :x 1]");
    loses(2, ReadUncommitted, "0 [:w :x 1] | 1 [:r :x 1] [:w :x 2] | 2 [:r :x 2] [:w :x 3] | n1 [:r :x 1]");
    loses(
        1,
        Levels::from(ReadCommitted).and(StrongReadUncommitted),
        "0 [:w :x 1] [:w :y 1] | 1 [:r :y 1] [:w :x 2] | n1 [:r :x 1]",
    );
    loses(1, StrongSessionReadUncommitted, "0 [:w :x 1] | 0 [:w :y 1] | 0 [:w :x 2] | n1 [:r :x 1]");
    loses(1, StrongReadUncommitted, "0 [:w :x 1] | 1 [:w :x 2] | n1 [:r :x 1] | n2 [:r :x 1]");
    keeps(StrictSerializable, "0 [:w :x 1] | 1 [:w :x 2] | n1 [:r :x 2] | n2 [:r :x 2]");
}

#[test]
fn of_two_nodes_that_end_with_different_versions_one_has_lost_a_write() {
    loses(1, ReadUncommitted, "0 [:w :x 1] | 1 [:w :x 2] | n1 [:r :x 1] | n2 [:r :x 2]");
}

#[test]
fn blind_writes_that_interleave_are_a_cycle_and_no_loss() {
    let report = check("0 [:w :x 1] [:w :y 1] | 1 [:w :y 2] [:w :x 2] | n1 [:r :x 2] [:r :y 1]", &at(ReadUncommitted));
    let kinds: Vec<&str> = report.anomalies.iter().map(|anomaly| &*anomaly.kind).collect();
    assert_eq!(kinds, ["G0"], "{report}");
}

#[test]
fn where_replicas_may_differ_only_what_all_nodes_lack_is_lost() {
    let mut options = at(ReadCommitted);
    options.replicas_may_differ = true;
    let verdict = |ending: &str| check(&format!("0 [:w :y 1] | n1 [:w :x 1] [:r :y 1] | {ending}"), &options).verdict;
    assert_eq!(verdict("n1 [:r :x 1] | n2 [:r :x nil]"), Verdict::Valid);
    assert_eq!(verdict("n2 [:r :x nil]"), Verdict::Valid);
    assert_eq!(verdict("n1 [:r :x nil] | n2 [:r :x nil]"), Verdict::Invalid);

    let appends = "n1 [:append :x 1] | n1 [:append :x 2]";
    let verdict = |on_n1: &str| check(&format!("{appends} | n1 [:r :x {on_n1}] | n2 [:r :x nil]"), &options).verdict;
    assert_eq!((verdict("[1 2]"), verdict("[1]")), (Verdict::Valid, Verdict::Invalid));
}

#[test]
fn a_key_whose_final_reads_all_timed_out_is_unknown() {
    let report = check(&format!("{APPENDS} | n1 [:r :x [1 2]] | n1 [:r :y nil]?"), &at(Serializable));
    assert!(report.verdict == Verdict::Unknown && report.notes[0].contains(r#"such as key "y""#), "{report}");
}

#[test]
fn a_final_read_that_lags_raises_no_alarm_while_it_may_be_repeated() {
    for (repeated, verdict) in [("[1 2]", Verdict::Valid), ("[1]", Verdict::Invalid)] {
        let mut stream = Stream::new(&Builtin::ListAppend, Reader::default(), &at(Serializable));
        stream.feed(text(&format!("{APPENDS} | n1 [:r :x [1 2]] | n2 [:r :x [1]]")).as_bytes()).unwrap();
        stream.look().unwrap();
        assert_eq!((stream.operations_checked(), stream.new_anomalies().len()), (4, 0));
        stream.feed(text(&format!("n2 [:r :x {repeated}]")).as_bytes()).unwrap();
        assert_eq!(stream.finish().unwrap().report.verdict, verdict);
    }
}
