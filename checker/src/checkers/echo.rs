//! `echo`: each payload must come back.

use crate::history::{Annotation, History, Operation, Value, brief};
use crate::options::Options;
use crate::report::{Anomaly, Report};

/// The `f`s with which our runs and Jepsen's record that a node was stopped, and so could not answer.
const STOPS: [&str; 4] = ["start-kill", "start-pause", "kill", "pause"];

/// Maelstrom records the whole reply, and our runs its payload alone.
fn payload<'v>(output: &'v Value, asked: &Value) -> &'v Value {
    output.get("echo").filter(|_| output != asked).unwrap_or(output)
}

pub(crate) fn check(history: &History, options: &Options) -> Report {
    let mut report = Report::of_operations(history);
    report.summary.checked = Some("that each payload comes back".into());
    let stops_nodes = |note: &Annotation| STOPS.contains(&&*note.f);
    // A node may go down a moment before the history says so.
    let excuses_silence = options.is_unfinished || history.annotations().iter().any(stops_nodes);

    let changed = |op: &Operation| {
        let answer = payload(op.output()?, &op.input.value);
        (*answer != op.input.value).then(|| brief(answer))
    };
    let silent = |op: &Operation| {
        let error = op.error().map_or(String::new(), |error| format!(": {}", error.escape_debug()));
        (!excuses_silence && op.output().is_none() && op.interval().1.is_some()).then(|| format!("no echo_ok{error}"))
    };
    blame("wrong-echo", changed, history, &mut report);
    blame("no-echo", silent, history, &mut report);
    if !options.allow_empty {
        report.doubt_as_vacuous(None);
    }
    report
}

/// `wrong_answer` says what an operation got, if that is an anomaly of this kind.
fn blame(kind: &str, wrong_answer: impl Fn(&Operation) -> Option<String>, history: &History, report: &mut Report) {
    let mut wrong = history.operations().iter().filter_map(|op| Some((op, wrong_answer(op)?)));
    let Some((op, answer)) = wrong.next() else { return };
    report.summary.count(kind, 1 + wrong.count());
    let explanation = format!("{} sent {}, and got {answer}.", op.located(), brief(&op.input.value));
    report.add(Anomaly::new(kind, explanation).involving(history, [op]));
}
