//! The ways in which real recorders differ. Each is read rightly, or refused with advice that works.

use checker::{Builtin, Error, History, Options, Order, Reader, Report, Verdict};
use std::fmt::Write;

/// `|` stands for the end of a line.
fn history(text: &str) -> History {
    History::parse(text.replace('|', "\n").as_bytes(), None).unwrap()
}

fn check(text: &str, model: Builtin) -> Result<Report, Error> {
    checker::check(&History::parse(text.replace('|', "\n").as_bytes(), None)?, model, &Options::default())
}

#[track_caller]
fn verdict(text: &str, model: Builtin) -> Verdict {
    check(text, model).unwrap().verdict
}

#[test]
fn a_completion_fills_in_what_the_invocation_left_nil_and_nothing_else() {
    let written = "0 :invoke :write nil|0 :ok :write 3|1 :invoke :read nil|1 :ok :read ";
    assert_eq!(verdict(&format!("{written}3"), Builtin::Register), Verdict::Valid);
    assert_eq!(verdict(&format!("{written}nil"), Builtin::Register), Verdict::Invalid);
    let swapped =
        "0 :invoke :write 1|0 :ok :write 1|0 :invoke :cas [1 nil]|0 :ok :cas [1 2]|1 :invoke :read nil|1 :ok :read 2";
    assert_eq!(verdict(swapped, Builtin::CasRegister), Verdict::Valid);
    let disagreeing = history("0 :invoke :write 1|0 :ok :write 2");
    assert!(disagreeing.warnings()[0].contains("line 2"), "{:?}", disagreeing.warnings());
}

#[test]
fn a_timed_out_write_of_an_unknown_value_never_gives_a_false_invalid() {
    let text =
        "0 :invoke :write nil|0 :ok :write 3|2 :invoke :write nil|2 :info :write nil|1 :invoke :read nil|1 :ok :read 4";
    assert_ne!(verdict(text, Builtin::Register), Verdict::Invalid);
}

#[test]
fn no_prefix_hides_an_operation() {
    let events = ["0\t:invoke\t:write\t1", "0\t:ok\t:write\t1", "1\t:invoke\t:read\tnil", "1\t:ok\t:read\tnil"];
    for prefix in [
        "2026-10-16 18:03:44,584{GMT}\tINFO\t[jepsen worker 3] jepsen.util: ",
        "INFO (worker 3) jepsen.util - ",
        "[2026-10-16 18:03:44] INFO {a} (b [c) jepsen.util: ",
    ] {
        let log = events.map(|event| format!("{prefix}{event}")).join("|");
        assert_eq!(verdict(&log, Builtin::Register), Verdict::Invalid, "{prefix}");
    }
}

#[test]
fn a_named_client_is_refused_whatever_it_does() {
    for f in ["read", "raed", "transfer"] {
        let text = format!(
            r#"{{"process":"c1","type":"invoke","f":"{f}"}}|{{"process":"c1","type":"ok","f":"{f}","value":1}}"#
        );
        assert!(check(&text, Builtin::Register).unwrap_err().to_string().contains("\"c1\" is not a number"), "{f}");
    }
}

const JOINED: &str = r#"{"process":1,"type":"invoke","f":"read","time":30}
{"process":1,"type":"ok","f":"read","value":null,"time":40}
{"process":0,"type":"invoke","f":"write","value":1,"time":10}
{"process":0,"type":"ok","f":"write","value":1,"time":20}
{"process":0,"type":"invoke","f":"read","time":50}
{"process":0,"type":"ok","f":"read","value":1,"time":60}"#;

fn by_time(text: &str) -> Verdict {
    let mut reader = Reader::default();
    reader.order = Order::Time;
    checker::check(&reader.parse(text.as_bytes()).unwrap(), Builtin::Register, &Options::default()).unwrap().verdict
}

#[test]
fn times_that_contradict_the_file_are_refused_and_can_be_followed() {
    assert!(check(JOINED, Builtin::Register).unwrap_err().to_string().contains("--order time"));
    assert_eq!(by_time(JOINED), Verdict::Invalid);
    assert_eq!(by_time(&JOINED.replace(":30", ":15")), Verdict::Valid);
    assert_eq!(by_time(&JOINED.replace(":30", ":20")), Verdict::Valid, "operations that touch are concurrent");
}

#[test]
fn the_model_that_is_advised_takes_the_history() {
    let text = "0 :invoke :put 1|0 :ok :put 1|0 :invoke :cas [1 2]|0 :ok :cas [1 2]|0 :invoke :get nil|0 :ok :get 2";
    assert!(check(text, Builtin::Kv).unwrap_err().to_string().ends_with("try the cas-register model"));
    assert_eq!(verdict(text, Builtin::CasRegister), Verdict::Valid);
    let mixed = format!("{text}|0 :invoke :append 1|0 :ok :append 1");
    assert!(!check(&mixed, Builtin::Kv).unwrap_err().to_string().contains("try the"));
}

/// One transaction after another, each on a new register, and with `linked` on the one before too.
fn transactions(count: usize, linked: bool) -> String {
    let mut text = String::new();
    for register in 1..=count {
        let earlier = if linked && register > 1 { register - 1 } else { register };
        let steps = format!("[[:write {register} 1] [:read {earlier} 1]]");
        write!(text, "0 :invoke :txn {steps}|0 :ok :txn {steps}|").unwrap();
    }
    text
}

#[test]
fn many_registers_need_little_memory() {
    let mut options = Options::default();
    options.limits.memory = 100 << 20;
    for linked in [false, true] {
        let text = transactions(30_000, linked);
        let check = |text: &str| checker::check(&history(text), Builtin::MultiRegister, &options).unwrap().verdict;
        assert_eq!(check(&text), Verdict::Valid);
        assert_eq!(check(&format!("{text}0 :invoke :txn [[:read 7 nil]]|0 :ok :txn [[:read 7 2]]")), Verdict::Invalid);
    }
}

#[test]
fn maps_nested_as_keys_take_no_time() {
    let key = format!("{}1 2{}", "{".repeat(40), "} 2".repeat(39) + "}");
    let text =
        format!("{{:process 0 :type :invoke :f :write :value {key}}}|{{:process 0 :type :ok :f :write :value {key}}}");
    assert_eq!(history(&text).operations().len(), 1);
}

#[test]
fn a_title_above_the_events_is_passed_over() {
    let events = r#"{"process":0,"type":"invoke","f":"read"}|{"process":0,"type":"ok","f":"read","value":1}"#;
    for title in ["# run 7", "// run 7", "History of run 7"] {
        assert_eq!(verdict(&format!("{title}|{events}"), Builtin::Register), Verdict::Invalid, "{title}");
    }
}

#[test]
fn a_delete_that_found_nothing_is_a_read_of_nothing() {
    for (model, write, read) in [(Builtin::Kv, "put", "get"), (Builtin::Register, "write", "read")] {
        let ending = |deleted, seen| {
            let written = format!(r#"0 :invoke :{write} "a"|0 :ok :{write} "a""#);
            verdict(
                &format!(
                    "{written}|0 :invoke :delete nil|0 :ok :delete {deleted}|0 :invoke :{read} nil|0 :ok :{read} {seen}"
                ),
                model,
            )
        };
        assert_eq!([ending("nil", "nil"), ending("true", "nil")], [Verdict::Valid; 2]);
        assert_eq!([ending("false", "nil"), ending("true", "\"a\"")], [Verdict::Invalid; 2]);
    }
}

#[test]
fn a_stale_read_beside_deletes_is_named_as_one() {
    let explained = |calls: [(&str, &str); 3]| {
        let done = calls
            .map(|(f, value)| format!("1 :invoke :{f} {}|1 :ok :{f} {value}", if f == "get" { "nil" } else { value }));
        // This delete may come at any time.
        let open = if calls[0].0 == "delete" { "" } else { "0 :invoke :delete nil|" };
        let anomaly = check(&format!("{open}{}", done.join("|")), Builtin::Kv).unwrap().anomalies.remove(0);
        assert_eq!(anomaly.kind, "stale-read", "{}", anomaly.explanation);
        anomaly.explanation
    };
    let a = r#""a""#;
    assert!(explained([("append", a), ("delete", "nil"), ("get", a)]).contains("missed #3 (delete"));
    assert!(explained([("append", a), ("get", "nil"), ("get", a)]).contains("missed a delete, which #3"));
    assert!(explained([("delete", "nil"), ("append", a), ("get", "nil")]).contains("No delete can have come"));
}

#[test]
fn steps_are_filled_in_too_and_a_versioned_cas_is_refused_by_name() {
    let text =
        "0 :invoke :txn [[:w :x nil]]|0 :ok :txn [[:w :x 1]]|0 :invoke :txn [[:r :x nil]]|0 :ok :txn [[:r :x 1]]";
    assert_eq!(verdict(text, Builtin::MultiRegister), Verdict::Valid);
    let text = "0 :invoke :write [:k [nil 3]]|0 :ok :write [:k [1 3]]|0 :invoke :read [:k nil]|0 :ok :read [:k [1 3]]|\
                0 :invoke :cas [:k [nil [3 4]]]|0 :ok :cas [:k [2 [3 4]]]";
    assert!(check(text, Builtin::CasRegister).unwrap_err().to_string().contains("[version [old new]]"));
}
