//! Picks out the lines of a node's log that belong in the history.

use checker::events::{LogExcerpt, Note, Notice, Observation};
use nemesis::LogReader;
use regex::RegexSet;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

const LINES_BEFORE: usize = 5;
/// Enough for the top of a stack trace.
const LINES_AFTER: usize = 15;
/// How long an anomaly waits for the lines after it.
const WAIT_FOR_LINES: Duration = Duration::from_millis(300);
/// The history gets only the start of a longer line.
const LINE_BYTES: usize = 1000;
/// So many of each node's lines go into the history. The rest are only counted.
const MOST_ANOMALIES: u64 = 20;
const MOST_EVENTS: u64 = 1000;

/// What marks a line as an anomaly, and what as an event.
#[derive(Clone)]
pub struct LogPatterns {
    pub anomaly: RegexSet,
    pub event: RegexSet,
}

impl LogPatterns {
    pub fn is_empty(&self) -> bool {
        self.anomaly.is_empty() && self.event.is_empty()
    }
}

struct Match {
    moment: Instant,
    line: String,
    /// The lines before and after an anomaly. An event has none.
    context: Option<(Vec<String>, Vec<String>)>,
}

impl Match {
    fn awaits_lines(&self) -> bool {
        self.context.as_ref().is_some_and(|(_, after)| after.len() < LINES_AFTER)
            && self.moment.elapsed() < WAIT_FOR_LINES
    }
}

#[derive(Default)]
struct State {
    latest: VecDeque<String>,
    matches: VecDeque<Match>,
    remarks: Vec<String>,
    anomalies: u64,
    events: u64,
    has_excused: bool,
    is_closed: bool,
}

/// One node's matches, from the thread that copies its output until the run takes them.
pub(super) struct LogWatch {
    node: String,
    patterns: LogPatterns,
    state: Mutex<State>,
}

impl LogReader for LogWatch {
    fn read(&self, whole_line: &str, may_exit: bool) {
        let looks_wrong = self.patterns.anomaly.is_match(whole_line);
        let is_anomaly = looks_wrong && !may_exit;
        let is_event = !is_anomaly && (looks_wrong || self.patterns.event.is_match(whole_line));
        let line = whole_line[..whole_line.floor_char_boundary(LINE_BYTES)].to_owned();
        let state = &mut *self.state();
        let open = state.matches.iter_mut().rfind(|found| found.awaits_lines());
        if let Some(Match { context: Some((_, after)), .. }) = open {
            // One report often has several lines that match.
            after.push(line.clone());
        } else if is_anomaly {
            state.anomalies += 1;
            if state.anomalies <= MOST_ANOMALIES {
                let context = Some((state.latest.iter().cloned().collect(), Vec::new()));
                state.matches.push_back(Match { moment: Instant::now(), line: line.clone(), context });
            }
        }
        state.events += u64::from(is_event);
        if is_event && state.events <= MOST_EVENTS {
            state.matches.push_back(Match { moment: Instant::now(), line: line.clone(), context: None });
        }
        if looks_wrong && may_exit && !std::mem::replace(&mut state.has_excused, true) {
            let node = &self.node;
            state
                .remarks
                .push(format!("{node} logged this while a fault gave it cause to stop, so it is no anomaly: {line}"));
        }
        if state.latest.len() == LINES_BEFORE {
            state.latest.pop_front();
        }
        state.latest.push_back(line);
    }
}

impl LogWatch {
    pub fn new(node: &str, patterns: LogPatterns) -> LogWatch {
        LogWatch { node: node.into(), patterns, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    /// Says that no more lines will come.
    pub fn close(&self) {
        let (state, node) = (&mut *self.state(), &self.node);
        state.is_closed = true;
        for (count, most, kind) in
            [(state.anomalies, MOST_ANOMALIES, "anomalies"), (state.events, MOST_EVENTS, "events")]
        {
            if count > most {
                state.remarks.push(format!("{node} logged {count} {kind}, of which the history has the first {most}"));
            }
        }
    }

    /// What is new and complete. `time_of` puts a moment on the history's clock.
    pub fn take_notes(&self, time_of: impl Fn(Instant) -> u64) -> Vec<Note> {
        let state = &mut *self.state();
        let complete = state.matches.iter().take_while(|found| state.is_closed || !found.awaits_lines()).count();
        let note = |Match { moment, line, context }| {
            let (node, time) = (self.node.clone(), time_of(moment));
            match context {
                Some((before, after)) => Notice::LoggedAnomaly(LogExcerpt { node, time, before, line, after }).into(),
                None => Observation::Logged { node, time, line }.into(),
            }
        };
        let remarks = state.remarks.drain(..).map(|explanation| Notice::Remark { explanation }.into());
        state.matches.drain(..complete).map(note).chain(remarks).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes_of<'a>(lines: impl IntoIterator<Item = (&'a str, bool)>) -> Vec<Note> {
        let [anomaly, event] = ["bad", "news"].map(|pattern| RegexSet::new([pattern]).unwrap());
        let watch = LogWatch::new("a", LogPatterns { anomaly, event });
        lines.into_iter().for_each(|(line, may_exit)| watch.read(line, may_exit));
        watch.close();
        watch.take_notes(|_| 0)
    }

    fn anomalies(notes: &[Note]) -> Vec<&LogExcerpt> {
        let excerpt =
            |note| if let &Note::Notice(Notice::LoggedAnomaly(ref found)) = note { Some(found) } else { None };
        notes.iter().filter_map(excerpt).collect()
    }

    #[test]
    fn no_flood_of_events_or_excused_lines_hides_an_anomaly() {
        let flood = std::iter::repeat_n([("news", false), ("bad", true)], 2000).flatten();
        let long = format!("{}bad", "é".repeat(LINE_BYTES));
        let notes = notes_of(flood.chain([(&*long, false)]));
        let [found] = anomalies(&notes)[..] else { panic!("{notes:?}") };
        assert_eq!((found.line.len(), found.before.len()), (LINE_BYTES, LINES_BEFORE));
        // One remark is on the excuse, and one on the flood.
        assert_eq!(notes.len() as u64, MOST_EVENTS + 3);
    }

    #[test]
    fn a_flood_of_anomalies_is_bounded() {
        let notes = notes_of(std::iter::repeat_n(("bad", false), 5000));
        assert_eq!((anomalies(&notes).len() as u64, notes.len() as u64), (MOST_ANOMALIES, MOST_ANOMALIES + 1));
    }
}
