//! Writes `history.jsonl` as the run goes. Everything runs on one thread, so the order of the
//! lines is the order in which things happened. Lines pass through a buffer, so a harness that is killed leaves the
//! start of its history, with no hole in it.

use anyhow::{Context, Result, anyhow};
use checker::Counts;
use checker::events::{ClientError, Event, EventKind, FaultEvent, FaultPhase, Note, Notice, Outcome, Request, Source};
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Instant;

/// A follower gets this many events at a time, and the rest whenever the file is flushed.
const BATCH: usize = 512;
/// The recorder waits for a follower that is this many batches behind, which bounds the memory that they take.
const MOST_WAITING_BATCHES: usize = 128;

/// What the run needs to know of its own history.
#[derive(Clone, Default)]
pub struct SoFar {
    pub counts: Counts,
    pub latest_fault: String,
    pub has_doubts: bool,
    pub has_broken_client: bool,
    /// A node has crashed or logged an anomaly, or the system has stood still.
    pub has_findings: bool,
    pub has_violations: bool,
}

impl SoFar {
    fn take(&mut self, event: &EventKind) {
        match event {
            EventKind::Complete { outcome: Outcome::Ok(_), .. } => self.counts.ok += 1,
            EventKind::Complete { outcome: Outcome::Fail(_), .. } => self.counts.fail += 1,
            EventKind::Complete { outcome: Outcome::Info(_), source, .. } => {
                self.counts.info += 1;
                self.has_broken_client |= source.client_error == Some(ClientError::Malformed);
            }
            EventKind::Note(Note::Notice(Notice::Doubt { .. })) => self.has_doubts = true,
            EventKind::Note(Note::Notice(
                Notice::Crash { .. } | Notice::NoProgress { .. } | Notice::LoggedAnomaly(_),
            )) => self.has_findings = true,
            EventKind::Note(Note::Notice(Notice::Violation { .. })) => self.has_violations = true,
            EventKind::Note(Note::Fault(FaultEvent {
                phase: FaultPhase::Start { summary, .. } | FaultPhase::Continue { summary, .. },
                ..
            })) => self.latest_fault.clone_from(summary),
            _ => {}
        }
    }
}

struct Follower {
    batches: SyncSender<Vec<Event>>,
    unsent: Vec<Event>,
}

impl Follower {
    fn take(&mut self, event: Event) {
        self.unsent.push(event);
        if self.unsent.len() == BATCH {
            self.send();
        }
    }

    fn send(&mut self) {
        if !self.unsent.is_empty() {
            // A follower that has given up reports that itself.
            let _ = self.batches.send(std::mem::replace(&mut self.unsent, Vec::with_capacity(BATCH)));
        }
    }
}

/// The events of [`Recorder::follow`] end when this is dropped.
pub struct Following(Recorder);

impl Drop for Following {
    fn drop(&mut self) {
        // The run has heard of a failure from its own last flush.
        let _ = self.0.flush();
        self.0.0.borrow_mut().follower = None;
    }
}

/// A note is what its line says. One that a target has put together itself may read as one of the harness's own.
fn as_read(event: Event) -> Event {
    let EventKind::Note(_) = event.kind else { return event };
    serde_json::to_value(&event).and_then(serde_json::from_value).unwrap_or(event)
}

struct State {
    out: BufWriter<File>,
    follower: Option<Follower>,
    started: Instant,
    events: u64,
    fault_events: u64,
    so_far: SoFar,
    is_making_final_reads: bool,
    /// A history with a hole in it could give either verdict, so after one failure nothing more is written.
    failure: Option<io::Error>,
}

#[derive(Clone)]
pub struct Recorder(Rc<RefCell<State>>);

impl Recorder {
    pub fn create(path: &Path, started: Instant) -> Result<Recorder> {
        let file = File::create_new(path).with_context(|| format!("cannot write {}", path.display()))?;
        let out = BufWriter::with_capacity(64 << 10, file);
        Ok(Recorder(Rc::new(RefCell::new(State {
            out,
            follower: None,
            started,
            events: 0,
            fault_events: 0,
            so_far: SoFar::default(),
            is_making_final_reads: false,
            failure: None,
        }))))
    }

    /// Gives another thread the events that are written from now on, which spares it parsing the file.
    pub fn follow(&self) -> (Following, impl Iterator<Item = Event> + Send + use<>) {
        let (batches, received) = mpsc::sync_channel(MOST_WAITING_BATCHES);
        self.0.borrow_mut().follower = Some(Follower { batches, unsent: Vec::new() });
        (Following(self.clone()), received.into_iter().flatten().map(as_read))
    }

    fn write(&self, kind: EventKind) {
        let state = &mut *self.0.borrow_mut();
        state.so_far.take(&kind);
        state.fault_events += u64::from(matches!(kind, EventKind::Note(Note::Fault(_))));
        let event = Event { index: state.events, time: state.started.elapsed().as_nanos() as u64, kind };
        state.events += 1;
        if state.failure.is_none() {
            state.failure = state.out.write_all(&event.line()).err();
        }
        if let Some(follower) = &mut state.follower {
            follower.take(event);
        }
    }

    /// Call it before the request is sent.
    pub fn invoke(&self, process: usize, request: &Request) {
        let mut request = request.clone();
        request.is_final = self.0.borrow().is_making_final_reads;
        self.write(EventKind::Invoke { process: process as i64, request });
    }

    /// Marks every later invocation as final, so that the checker can tell a loss from a read that is behind.
    pub fn begin_final_reads(&self) {
        self.0.borrow_mut().is_making_final_reads = true;
    }

    pub fn complete(&self, process: usize, request: &Request, outcome: Outcome, source: Source) {
        self.write(EventKind::Complete { process: process as i64, request: request.clone(), outcome, source });
    }

    pub fn note(&self, note: Note) {
        self.write(EventKind::Note(note));
    }

    /// At the start of a session's call, this is the `index` of its invocation.
    pub fn last_index(&self) -> u64 {
        self.0.borrow().events.saturating_sub(1)
    }

    /// How many times a fault has begun, gone on or ended.
    pub fn fault_events(&self) -> u64 {
        self.0.borrow().fault_events
    }

    /// A moment on the history's clock.
    pub fn time_of(&self, moment: Instant) -> u64 {
        moment.duration_since(self.0.borrow().started).as_nanos() as u64
    }

    pub fn so_far(&self) -> SoFar {
        self.0.borrow().so_far.clone()
    }

    pub fn flush(&self) -> Result<()> {
        let state = &mut *self.0.borrow_mut();
        if state.failure.is_none() {
            state.failure = state.out.flush().err();
        }
        state.follower.iter_mut().for_each(Follower::send);
        state.failure.as_ref().map_or(Ok(()), |error| Err(anyhow!("cannot write the history: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_follower_gets_what_the_file_says_and_then_an_end() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("history.jsonl");
        let recorder = Recorder::create(&path, Instant::now()).unwrap();
        let (following, events) = recorder.follow();
        for process in 0..BATCH + 1 {
            let request = Request::new("write", process).on("k");
            recorder.invoke(process, &request);
            recorder.complete(process, &request, Outcome::Fail("refused".into()), Source::default());
        }
        recorder.note(Note::Other { process: "harness".into(), f: "crash".into(), value: json!({"explanation": "e"}) });
        drop(following);
        let followed: Vec<Event> = events.collect();
        let lines = std::fs::read_to_string(path).unwrap();
        assert_eq!(followed, lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Event>>());
        assert!(matches!(followed[2 * BATCH + 2].kind, EventKind::Note(Note::Notice(Notice::Crash { .. }))));
    }
}
