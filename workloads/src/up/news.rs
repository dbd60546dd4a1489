//! Tells what happens in the cluster, as its history has it.

use crate::support::terminal;
use crate::verdict;
use anyhow::Result;
use checker::events::{Event, EventKind, FaultEvent, FaultPhase, Note, Notice, Observation};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

const KEPT_LINES: usize = 10;

pub struct News {
    history: RefCell<BufReader<File>>,
    latest: RefCell<VecDeque<String>>,
}

pub fn of_fault(FaultEvent { step, fault, phase }: &FaultEvent) -> String {
    let what = match phase {
        FaultPhase::Start { summary, .. } | FaultPhase::Continue { summary, .. } => summary.clone(),
        FaultPhase::Stop { error: None, .. } => "is over".into(),
        FaultPhase::Stop { error: Some(error), .. } => format!("is over, but {error}"),
        FaultPhase::Skip { error, .. } => format!("could not begin: {error}"),
    };
    format!("fault {step}, {fault}: {what}")
}

fn of_note(note: Note) -> Option<String> {
    Some(match note {
        Note::Fault(event) => of_fault(&event),
        Note::Observation(Observation::Leader { node, .. }) => format!("{node} leads"),
        Note::Observation(Observation::Logged { node, line, .. }) => format!("{node} logged: {line}"),
        Note::Observation(Observation::Restart { node, cause }) => {
            format!("{node} is started again, after it ended with {}", cause.lines().next().unwrap_or_default())
        }
        Note::Notice(Notice::Doubt { explanation, .. } | Notice::Remark { explanation }) => explanation,
        Note::Notice(notice) => format!("anomaly: {}", verdict::finding(notice)?),
        _ => return None,
    })
}

impl News {
    pub fn of(history: &Path) -> Result<News> {
        Ok(News { history: BufReader::new(File::open(history)?).into(), latest: RefCell::default() })
    }

    /// Prints what is new. Call it right after the history has been flushed, so that its last line is whole.
    pub fn print(&self) -> Result<()> {
        let mut latest = self.latest.borrow_mut();
        for line in (&mut *self.history.borrow_mut()).lines() {
            // An operation's value may be nested too deeply to be read back, and is no news anyway.
            let Ok(Event { time, kind: EventKind::Note(note), .. }) = serde_json::from_str(&line?) else { continue };
            let Some(words) = of_note(note) else { continue };
            let line = format!("{:7.1} s  {words}", time as f64 / 1e9);
            terminal::print(&line)?;
            latest.push_back(line);
            if latest.len() > KEPT_LINES {
                latest.pop_front();
            }
        }
        Ok(())
    }

    pub fn latest(&self) -> Vec<String> {
        self.latest.borrow().clone().into()
    }
}
