//! Writes `history.jsonl` as the run goes. Everything runs on one thread, so the order of the
//! lines is the order in which things happened.

use anyhow::{Context, Result, anyhow};
use checker::Counts;
use checker::events::{ClientError, Event, EventKind, FaultEvent, FaultPhase, Note, Notice, Outcome, Request, Source};
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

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

struct State {
    out: BufWriter<File>,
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
            started,
            events: 0,
            fault_events: 0,
            so_far: SoFar::default(),
            is_making_final_reads: false,
            failure: None,
        }))))
    }

    fn write(&self, kind: EventKind) {
        let state = &mut *self.0.borrow_mut();
        state.so_far.take(&kind);
        state.fault_events += u64::from(matches!(kind, EventKind::Note(Note::Fault(_))));
        let event = Event { index: state.events, time: state.started.elapsed().as_nanos() as u64, kind };
        state.events += 1;
        if state.failure.is_none() {
            let written = serde_json::to_writer(&mut state.out, &event).map_err(io::Error::from);
            state.failure = written.and_then(|()| state.out.write_all(b"\n")).err();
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
        state.failure.as_ref().map_or(Ok(()), |error| Err(anyhow!("cannot write the history: {error}")))
    }
}
