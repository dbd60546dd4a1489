use super::*;
use checker::events::*;
use checker::{Anomaly, Counts, History, Report, Verdict};
use reports::{Recording, Results, Scope, Settings};

/// A run of 20 s at 100 operations a second, in which a kill was asked for.
struct MadeUpRun {
    settings: Settings,
    scope: Scope,
    counted: Option<Counts>,
    events: Vec<(f64, EventKind)>,
}

impl MadeUpRun {
    fn empty() -> MadeUpRun {
        let settings = Settings {
            nemesis: vec!["kill".into()],
            time_limit_seconds: 20.0,
            concurrency: 8,
            rate: 100.0,
            ..Settings::default()
        };
        let mut scope = Scope::default();
        scope.paced = true;
        scope.functions = vec!["read".into(), "write".into()];
        MadeUpRun { settings, scope, counted: None, events: Vec::new() }.note(0.0, Notice::LoadStart {})
    }

    fn healthy() -> MadeUpRun {
        MadeUpRun::empty().serving(0, 20).kill(2.0, None)
    }

    fn note(mut self, time: f64, note: impl Into<Note>) -> MadeUpRun {
        self.events.push((time, EventKind::Note(note.into())));
        self
    }

    fn op(mut self, time: f64, f: &str, outcome: Outcome, client_error: Option<ClientError>) -> MadeUpRun {
        let request = Request::new(f, ());
        let mut source = Source::default();
        source.client_error = client_error;
        self.events.push((time, EventKind::Invoke { process: 0, request: request.clone() }));
        self.events.push((time, EventKind::Complete { process: 0, request, outcome, source }));
        self
    }

    fn answering(self, from: u32, to: u32, f: &str, outcome: Outcome) -> MadeUpRun {
        (from * 50..to * 50).fold(self, |run, tick| run.op(f64::from(tick) / 50.0, f, outcome.clone(), None))
    }

    fn serving(self, from: u32, to: u32) -> MadeUpRun {
        self.answering(from, to, "read", Outcome::Ok(1.into())).answering(from, to, "write", Outcome::Ok(1.into()))
    }

    fn kill(self, time: f64, error: Option<&str>) -> MadeUpRun {
        let event = |phase| FaultEvent { step: time as usize, fault: "kill".into(), phase };
        let start = FaultPhase::Start { variant: "node".into(), summary: String::new(), nodes: Vec::new() };
        let stop = FaultPhase::Stop { error: error.map(String::from), void: error.is_some() };
        self.note(time, event(start)).note(time + 1.0, event(stop))
    }

    fn ending(self, time: f64, ending: Ending, load: f64, starting: f64) -> MadeUpRun {
        let machine = MachineLoad { load, cores: 2, stalled: 0.0, throttled: 0.0 };
        self.note(time, Notice::LoadEnd { ending, machine, starting }).note(time, Notice::Finish {})
    }

    fn events(&self) -> Vec<Event> {
        let mut events = self.events.clone();
        events.sort_by(|one, other| one.0.total_cmp(&other.0));
        (0..).zip(events).map(|(index, (time, kind))| Event { index, time: (time * 1e9) as u64, kind }).collect()
    }

    fn judge(&self, events: Vec<Event>, report: &Report) -> Results {
        let mut tally = Tally::default();
        let mut recording = Recording::timed(std::env::temp_dir());
        for event in events {
            recording.take(&event).unwrap();
            tally.take(event, &self.settings);
        }
        let expected = Expected { settings: &self.settings, scope: &self.scope, counted: self.counted };
        judge(&expected, &tally, report, &recording.culprit_times(report).unwrap())
    }

    fn judge_unfinished(self) -> Results {
        self.judge(self.events(), &valid())
    }

    fn results(self) -> Results {
        self.ending(20.0, Ending::TimeLimit, 1.0, 0.0).judge_unfinished()
    }
}

fn valid() -> Report {
    Report::of(&History::parse(b"0 :invoke :read nil\n0 :ok :read nil", None).unwrap())
}

#[track_caller]
fn assert_unknown(results: &Results, kind: DoubtKind, words: &str) {
    assert_eq!(results.verdict, Verdict::Unknown, "{results}");
    assert!(results.doubts.iter().any(|doubt| doubt.kind == kind && doubt.explanation.contains(words)), "{results}");
}

#[test]
fn a_run_that_served_through_its_fault_is_valid() {
    let results = MadeUpRun::healthy().results();
    assert_eq!((results.verdict, results.faults["kill"], results.ran_seconds), (Verdict::Valid, 1, 20.0));
    assert_eq!(results.notes, [""; 0]);
}

#[test]
fn a_broken_promise_outranks_every_doubt() {
    let crash = Notice::Crash { explanation: "n1 ended".into(), node: None };
    let results = MadeUpRun::empty().note(7.0, crash).results();
    assert_eq!(
        (results.verdict, &*results.anomalies[0].kind, results.anomaly_seconds[0]),
        (Verdict::Invalid, "crash", 7.0)
    );

    let mut report = valid();
    report.add(Anomaly::new("mine", String::new()));
    assert_eq!(MadeUpRun::empty().judge(Vec::new(), &report).verdict, Verdict::Invalid);
}

#[test]
fn a_checkers_doubt_is_the_runs() {
    let run = MadeUpRun::healthy().ending(20.0, Ending::TimeLimit, 1.0, 0.0);
    let mut report = valid();
    report.doubt("out of time");
    assert_unknown(&run.judge(run.events(), &report), DoubtKind::Checker, "out of time");
}

#[test]
fn a_fault_counts_by_its_effect() {
    let futile = || MadeUpRun::empty().serving(0, 20).kill(2.0, Some("it hit nobody"));
    assert_unknown(&futile().results(), DoubtKind::FaultUntested, "it hit nobody");
    let results = futile().kill(5.0, None).results();
    assert_eq!((results.verdict, results.faults["kill"]), (Verdict::Valid, 1));
    assert_unknown(&MadeUpRun::empty().serving(0, 20).results(), DoubtKind::FaultUntested, "never happened");
}

#[test]
fn a_fault_that_tested_nothing_is_not_counted_and_steps_that_never_ran_are() {
    let untested = Notice::Untested { fault: "kill".into(), explanation: "nobody took over".into() };
    let results = MadeUpRun::healthy().note(19.0, untested).results();
    assert_unknown(&results, DoubtKind::FaultUntested, "nobody took over");
    assert!(results.faults.is_empty());

    let phase = FaultPhase::Skip { variant: "node".into(), error: "the run ended".into() };
    let results = MadeUpRun::healthy().note(19.0, FaultEvent { step: 9, fault: "kill".into(), phase }).results();
    assert_eq!((results.verdict, results.faults["kill"], results.skipped["kill"]), (Verdict::Valid, 1, 1));
    assert!(results.to_string().contains("never ran"), "{results}");
}

#[test]
fn lost_data_is_listed_before_what_came_earlier() {
    let run = MadeUpRun::healthy().note(1.0, Notice::Crash { explanation: "n1 ended".into(), node: None });
    let mut loss = Anomaly::new("lost-write", String::new());
    loss.is_loss = true;
    let mut report = valid();
    report.add(loss);
    let results = run.judge(run.events(), &report);
    assert_eq!(Vec::from_iter(results.anomalies.iter().map(|anomaly| &*anomaly.kind)), ["lost-write", "crash"]);
}

#[test]
fn service_before_and_after_the_faults_is_not_enough() {
    let silent = || MadeUpRun::empty().serving(0, 2).kill(2.0, None).serving(21, 30);
    assert_unknown(&silent().results(), DoubtKind::TooLittleService, "0 operations succeeded");
    assert_unknown(&silent().serving(2, 4).results(), DoubtKind::TooLittleService, "nothing succeeded for 89%");
    assert_eq!(silent().serving(2, 4).serving(10, 13).results().verdict, Verdict::Valid);

    let read_only =
        silent().answering(2, 20, "read", Outcome::Ok(1.into())).answering(2, 20, "write", Outcome::Fail("no".into()));
    assert_unknown(&read_only.results(), DoubtKind::TooLittleService, "attempts at write");
}

#[test]
fn too_little_service_is_blamed_on_the_machine_or_the_clients_if_they_were_slow() {
    let starved = |load, starting| {
        MadeUpRun::empty().serving(0, 1).kill(2.0, None).ending(20.0, Ending::TimeLimit, load, starting)
    };
    assert_unknown(&starved(16.0, 0.0).judge_unfinished(), DoubtKind::Machine, "a load of 16 on 2 cores");
    let results = starved(1.0, 0.8).judge_unfinished();
    assert_unknown(&results, DoubtKind::Client, "too little was served");
    assert!(results.notes.iter().any(|note| note.contains("the clients are the slow part")), "{results}");
}

#[test]
fn a_clients_mistake_or_death_is_unknown() {
    let with =
        |client_error| MadeUpRun::healthy().op(0.0, "read", Outcome::Info("oh".into()), Some(client_error)).results();
    assert_unknown(&with(ClientError::Malformed), DoubtKind::Client, "oh (line 7 of the history)");
    assert_unknown(&with(ClientError::NotStarted), DoubtKind::Client, "oh");
    assert_unknown(&with(ClientError::Died), DoubtKind::Client, "oh");
}

#[test]
fn words_decide_nothing() {
    let results =
        MadeUpRun::healthy().op(1.0, "read", Outcome::Info("the client printed rubbish".into()), None).results();
    assert_eq!(results.verdict, Verdict::Valid);
}

#[test]
fn an_interrupted_run_is_unknown_and_says_how_long_it_ran() {
    let results =
        MadeUpRun::empty().serving(0, 5).kill(1.0, None).ending(5.0, Ending::Interrupt, 1.0, 0.0).judge_unfinished();
    assert_unknown(&results, DoubtKind::Incomplete, "ran for 5.0 s of 20 s");
    assert!(results.interrupted);
}

#[test]
fn a_run_that_stopped_for_an_anomaly_that_is_not_there_is_unknown() {
    assert_unknown(
        &MadeUpRun::healthy().ending(20.0, Ending::Anomaly, 1.0, 0.0).judge_unfinished(),
        DoubtKind::Incomplete,
        "stopped early",
    );
}

#[test]
fn a_history_that_is_not_whole_is_unknown() {
    assert_unknown(&MadeUpRun::healthy().judge_unfinished(), DoubtKind::Incomplete, "cut short");
    let run = MadeUpRun { counted: Some(Counts { ok: 6000, fail: 0, info: 0 }), ..MadeUpRun::healthy() };
    assert_unknown(&run.results(), DoubtKind::Incomplete, "results.json counts 6000 ok");

    let run = MadeUpRun::healthy().ending(20.0, Ending::TimeLimit, 1.0, 0.0);
    let mut events = run.events();
    events.drain(101..301);
    assert_unknown(&run.judge(events, &valid()), DoubtKind::Incomplete, "at line 102");
}

#[test]
fn every_kind_of_operation_must_succeed_and_shards_must_move() {
    let mut run = MadeUpRun::healthy().op(1.0, "cas", Outcome::Fail("no".into()), None);
    run.scope.functions.clear();
    assert_unknown(&run.results(), DoubtKind::OperationUntested, "no cas");

    let reconfigured = |was| {
        let mut run = MadeUpRun::healthy().note(3.0, Observation::Owner { shard: 0, group: 2, config: 2, was });
        run.settings.reconfig = true;
        run.scope.sharded = true;
        run.results()
    };
    assert_unknown(&reconfigured(None), DoubtKind::ReconfigurationUntested, "no shard moved");
    assert_eq!(reconfigured(Some(1)).verdict, Verdict::Valid);
}
