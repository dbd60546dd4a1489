//! Files as people really have them, and each model's rules.

use checker::{Builtin, Error, History, NilReads, Options, Report, Verdict};
use serde_json::json;

fn check_with(text: &str, model: Builtin, options: &Options) -> Result<Report, Error> {
    checker::check(&History::parse(text.as_bytes(), None)?, model, options)
}

fn check(text: &str, model: Builtin) -> Result<Report, Error> {
    check_with(text, model, &Options::default())
}

/// Jepsen's text, with `|` between the events.
fn verdict(events: &str, model: Builtin) -> Verdict {
    check(&events.replace('|', "\n"), model).unwrap().verdict
}

#[track_caller]
fn refused(text: &str, model: Builtin, start: &str) {
    let error = check(text, model).unwrap_err().to_string();
    assert!(error.starts_with(start), "{error}");
}

const JSON: &str = r#"{"process":0,"type":"invoke","f":"write","value":"é\n😀"}
{"process":"nemesis","type":"info","f":"start","value":{"a":[1]}}
{"value":"\u00e9\n\ud83d\ude00","f":"write","type":"ok","process":0,"time":-5,"extra":{"x":[[]]}}
{"process":1,"type":"invoke","f":"read"}
{"process":1,"type":"ok","f":"read","value":null}
"#;

const EDN: &str = r#"; a comment
[#jepsen.history.Op{:process 0, :type :invoke, :f :write, :value "é\n😀"}
 {:process :nemesis :type :info :f :start :value [:isolated {"n1" #{"n2" "n3"}}]}
 {:value "\u00e9\n\ud83d\ude00" :f :write ; and another
  :type :ok :process 0 :exception {:via [{:at [a.B <init> "B.java" 1]}] :o #object[x.Y 0x1f "}"] :c \} :r #"a\d" :n ##NaN}}
 {:process 1 :type :invoke :f :read #_ :ignored}
 {:process 1 :type :ok :f :read :value nil}]
"#;

const TEXT: &str = "INFO  jepsen.core - Worker 0 starting
INFO  jepsen.util - 0\t:invoke\t:write\t\"é\\n😀\"
INFO  jepsen.util - :nemesis\t:info\t:start\t\"Cut off {:n1
INFO [2020-01-01 10:00:00,000] jepsen worker 0 - jepsen.util 0 stopping
jepsen.print: 0 :ok :write \"é\\n😀\" an error: that goes
on to another line
1   :invoke :read   nil
1   :ok     :read   nil
";

#[test]
fn every_format_and_way_of_saving_gives_the_same_result() {
    let events: Vec<serde_json::Value> = JSON.lines().map(|line| line.parse().unwrap()).collect();
    let (array, pretty) = (json!(events).to_string(), format!("{:#}", json!(events)));
    let (list, stream) =
        (EDN.replacen("[#", "(#", 1).replace("nil}]", "nil})"), EDN.replacen("[#", "#", 1).replace("nil}]", "nil}"));
    for text in [JSON, &array, &pretty, EDN, &list, &stream, TEXT] {
        for saved in [
            text.into(),
            format!("\u{feff}{text}"),
            format!("\u{feff}\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\n\n"),
            text.trim_end().into(),
        ] {
            let report = check(&saved, Builtin::Register).unwrap_or_else(|error| panic!("{error} in {saved}"));
            assert_eq!(
                report.anomalies[0].explanation,
                r#"#3 (read → nil) missed #0 (write "é\n😀"), which was acknowledged before it began."#,
                "{saved}"
            );
            assert!(report.notes[0].contains("--nil-reads unknown"));
        }
    }
    let mut options = Options::default();
    options.nil_reads = NilReads::Unknown;
    assert_eq!(check_with(JSON, Builtin::Register, &options).unwrap().verdict, Verdict::Valid);
}

#[test]
fn a_file_cut_anywhere_in_its_last_line_gives_a_warning() {
    let edn = "{:process 0 :type :invoke :f :write :value 1}\n{:process 0 :type :ok :f :write :value \"é\\u00e9\"}";
    let json = "{\"process\":0,\"type\":\"invoke\",\"f\":\"write\",\"value\":1}\n{\"process\":0,\"type\":\"ok\",\"f\":\"write\",\"value\":[null,\"é\",-1.5]}";
    for text in [edn, json] {
        for cut in text.find('\n').unwrap() + 2..text.len() {
            let history =
                History::parse(&text.as_bytes()[..cut], None).unwrap_or_else(|error| panic!("{error} at {cut}"));
            assert!(
                history.operations().len() == 1
                    && history.warnings()[0].starts_with("line 2: the last line is cut short")
            );
        }
    }
}

#[test]
fn mistakes_are_refused_with_their_line() {
    let write = r#"{"process":0,"type":"invoke","f":"write","value":1}"#;
    let second = |line: &str, start| refused(&format!("{write}\n{line}\n{write}\n"), Builtin::Register, start);
    second(r#"{"process":0,"type":"ok","f":"write""#, "line 2: expected `,` or `}`");
    second(
        r#"{"process":1,"type":"ok","f":"write"}"#,
        "line 2: process 1 completes an operation that it did not invoke",
    );
    second(r#"{"process":0,"type":"ok","f":"read"}"#, "line 2: process 0 completes \"read\"");
    second(r#"{"process":0,"type":"okay","f":"write"}"#, "line 2: the type is \"okay\"");
    second(r#"{"type":"ok","f":"write"}"#, "line 2: the event has no process");
    second(write, "line 2: process 0 invokes while");
    second(&write.replace('1', "18446744073709551617"), "line 2: a number is too large");
    second(&write.replace('1', &"[".repeat(100_000)), "line 2: values nest deeper");
    second(&write.replace('1', &format!("\"{}\"", "x".repeat(17 << 20))), "line 2: the event is over the limit");
    refused(&format!("\n{{:value {}", "[".repeat(100_000)), Builtin::Register, "line 2: values nest deeper");
    refused(
        "{:process 0 :value [1\n{:process 1}\n",
        Builtin::Register,
        "line 1: the event that starts here never ends",
    );
    refused("0 :invoke :cas [1 2]", Builtin::Register, "line 1: the register model has no operation \"cas\"");
    refused(
        "0 :invoke :txn [[:append 1 2]]",
        Builtin::MultiRegister,
        "line 1: the multi-register model has no step \"append\"; try the list-append model",
    );
    refused(
        "0 :invoke :add 1",
        Builtin::Register,
        "line 1: the register model has no operation \"add\", only read, write, delete, get, put; try the set model",
    );
    refused("0 :invoke :enqueue 1", Builtin::Kv, "line 1: the kv model has no operation \"enqueue\"");
    refused("name,age\n", Builtin::Kv, "line 1: this is not a history");
    assert!(History::parse(b"\xff\xfe{\0", None).unwrap_err().to_string().contains("not UTF-8"));
}

#[test]
fn nothing_that_could_hide_an_anomaly_is_passed_over() {
    let mistakes = [
        ("0 :invoke :txn [[:write :x 1]]\n0 :ok :txn []", Builtin::MultiRegister, "line 1: the txn completes as []"),
        (r#"{"process":0,"type":"invoke","f":"write","val":1}"#, Builtin::Register, "line 1: the write has no value"),
        ("c1 :invoke :read nil\nc1 :ok :read 2\n", Builtin::Register, "line 1: process \"c1\" is not a number"),
        ("INFO a - 0 :invoke :read nil\nINFO a - c1 :ok :read 2\n", Builtin::Register, "line 2: process \"c1\" is not"),
        ("0 :invoke :write x 1\n0 :ok :write x 1\n", Builtin::Register, "line 1: an invocation has one value"),
        (
            "0 :invoke :cas [1 2]\n0 :ok :cas false\n",
            Builtin::CasRegister,
            "line 1: the cas is ok with the value false",
        ),
        ("0 :invoke :acquire nil\n0 :ok :acquire false\n", Builtin::Mutex, "line 1: the acquire is ok with"),
        (
            r#"[{:process 0 :type :invoke :f :read :note "x} {:process 0 :type :ok :f :read :value 2}]"#,
            Builtin::Register,
            "line 1: the event that starts here never ends",
        ),
        (
            "0 :invoke :write [:a 1]\n0 :ok :write [:b 1]\n0 :invoke :read [:b nil]",
            Builtin::Register,
            "line 1: the operation is invoked on key",
        ),
        (
            "0 :invoke :write [1 :a]\n1 :invoke :cas [0 [3 :c]]",
            Builtin::CasRegister,
            "line 1: this could be a [key value] pair",
        ),
    ];
    mistakes.into_iter().for_each(|(text, model, start)| refused(text, model, start));
    let two_names =
        "0 :invoke :acquire [:a 7]\n0 :ok :acquire [:a 7]\n1 :invoke :acquire [:b 8]\n1 :ok :acquire [:b 8]";
    refused(two_names, Builtin::Mutex, "line 3: this could be a [key value] pair");
    for (independent, expected) in [(false, Verdict::Invalid), (true, Verdict::Valid)] {
        let mut options = Options::default();
        options.independent = Some(independent);
        assert_eq!(check_with(two_names, Builtin::Mutex, &options).unwrap().verdict, expected);
    }
    for completion in ["1 ok :read 2", "INFO [2017-03-30 13:38:16,123] jepsen worker 1 - jepsen.util 1\t:ok\t:read\t2"]
    {
        assert_eq!(verdict(&format!("1 :invoke :read nil|{completion}"), Builtin::Register), Verdict::Invalid);
    }
    assert_eq!(verdict("0 :invoke :read nil|0 :ok :read ni", Builtin::Register), Verdict::Unknown);
    let misnamed = "{:process 0 :type :invoke :f :read}\n{:process 0 :type :ok :f :read :result 2}";
    refused(misnamed, Builtin::Register, "line 2: this read is ok and has no value");
}

#[test]
fn lines_are_counted_across_the_chunks_that_are_parsed_at_once() {
    let pair = "{\"process\":0,\"type\":\"invoke\",\"f\":\"write\",\"value\":\n{}}\n{\"process\":0,\"type\":\"ok\",\"f\":\"write\"}\n";
    refused(&(pair.repeat(50_000) + "oops\n"), Builtin::Register, "line 150001: expected an event");
}

#[test]
fn key_value_pairs_in_current_jepsens_style_are_recognised() {
    let history = |last_read: u32| {
        let ops = [
            ("write", "[0 1]", "[0 1]"),
            ("write", "[1 2]", "[1 2]"),
            ("cas", "[0 [1 3]]", "[0 [1 3]]"),
            ("read", "[1 nil]", "[1 2]"),
            ("read", "[0 nil]", &format!("[0 {last_read}]")),
        ];
        let event = |index, kind, f, value| {
            format!(
                "#jepsen.history.Op{{:index {index}, :time 5, :type :{kind}, :process 2, :f :{f}, :value {value}}}\n"
            )
        };
        (10..)
            .step_by(10)
            .zip(ops)
            .map(|(index, (f, asked, answer))| event(index, "invoke", f, asked) + &event(index + 1, "ok", f, answer))
            .collect::<String>()
    };
    let valid = check(&history(3), Builtin::CasRegister).unwrap();
    assert!(valid.verdict == Verdict::Valid && valid.notes[0].contains("[key value] pairs"));
    let invalid = check(&history(1), Builtin::CasRegister).unwrap();
    assert_eq!(invalid.keys.iter().map(|key| key.verdict).collect::<Vec<_>>(), [Verdict::Invalid, Verdict::Valid]);
    assert_eq!((invalid.anomalies[0].key.as_deref(), &invalid.anomalies[0].ops[..]), (Some("0"), &[10, 30, 50][..]));

    let ambiguous = "0 :invoke :write [0 1]\n0 :ok :write [0 1]\n0 :invoke :write [1 1]\n0 :ok :write [1 1]\n0 :invoke :read nil\n0 :ok :read [0 1]";
    refused(ambiguous, Builtin::Register, "line 1: this could be a [key value] pair");
    for (independent, verdict) in [(true, Verdict::Valid), (false, Verdict::Invalid)] {
        let mut options = Options::default();
        options.independent = Some(independent);
        assert_eq!(check_with(ambiguous, Builtin::Register, &options).unwrap().verdict, verdict);
    }
}

#[test]
fn a_read_of_another_key_proves_nothing_of_the_one_asked_for() {
    let text = "0 :invoke :read [0 nil]\n0 :ok :read [0 nil]\n0 :invoke :write [1 5]\n0 :ok :write [1 5]\n";
    for (key, verdict) in [("0", Verdict::Valid), ("1", Verdict::Unknown)] {
        let mut options = Options::default();
        options.nil_reads = NilReads::Unknown;
        options.key = Some(key.into());
        assert_eq!(check_with(text, Builtin::Register, &options).unwrap().verdict, verdict);
    }
}

#[test]
fn mutexes_and_multi_registers_follow_their_rules() {
    let twice = |between| {
        format!("0 :invoke :acquire nil|0 :ok :acquire nil|{between}1 :invoke :acquire nil|1 :ok :acquire nil")
    };
    assert_eq!(verdict(&twice(""), Builtin::Mutex), Verdict::Invalid);
    assert_eq!(verdict(&twice("0 :invoke :release nil|0 :info :release :timed-out|"), Builtin::Mutex), Verdict::Valid);
    let reading = |x, y| {
        format!(
            "0 :invoke :txn [[:write :x 1] [:write :y 1]]|1 :invoke :txn [[:read :x nil] [:read :y nil]]|1 :ok :txn [[:read :x {x}] [:read :y {y}]]"
        )
    };
    assert_eq!(
        [("1", "1"), ("nil", "nil"), ("1", "nil")].map(|(x, y)| verdict(&reading(x, y), Builtin::MultiRegister)),
        [Verdict::Valid, Verdict::Unknown, Verdict::Invalid]
    );
}

#[test]
fn a_limit_gives_unknown_with_the_key_and_the_reason() {
    // Thirty appends at once, no read that pins their order, and then an impossible read.
    let event = |process: u32, kind, f, value: &str| {
        json!({"process": process, "type": kind, "f": f, "key": "hard", "value": value}).to_string() + "\n"
    };
    let appends = |kind| {
        (0..30).map(|process| event(process, kind, "append", &"x".repeat(1 + process as usize))).collect::<String>()
    };
    let text =
        appends("invoke") + &appends("ok") + &event(0, "invoke", "get", "") + &event(0, "ok", "get", &"x".repeat(464));
    let (mut hurried, mut cramped) = (Options::default(), Options::default());
    (hurried.limits.timeout, cramped.limits.memory) = (std::time::Duration::from_millis(20), 1 << 20);
    for (options, reason) in [(hurried, "timeout of 20ms"), (cramped, "memory limit of 1 MiB")] {
        let report = check_with(&text, Builtin::Kv, &options).unwrap();
        assert!(
            report.verdict == Verdict::Unknown
                && report.notes[0].starts_with("key hard")
                && report.notes[0].ends_with(reason),
            "{report}"
        );
    }
}
