//! Follows the nodes' traces: for the invariants, the reach marks and the failpoints.

use super::invariants::Invariants;
use crate::{DoubtKind, Site};
use checker::events::Observation;
use clap::ValueEnum;
use nemesis::FAILPOINT_PREFIX;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use system::NodeId;
use system::instruments::{self, Mark, Point, TraceEvent};

/// Of a trace that has been read, the disk space is given back in steps of this size.
#[cfg(target_os = "linux")]
const FREED_AT_ONCE: u64 = 4 << 20;

fn point_mark(point: Point) -> String {
    format!("{FAILPOINT_PREFIX}{point}")
}

pub fn marks() -> Vec<String> {
    let points = Point::value_variants().iter().copied().map(point_mark);
    Mark::value_variants().iter().map(Mark::to_string).chain(points).collect()
}

#[derive(Default)]
struct Trace {
    path: PathBuf,
    /// `None` until the node has made the file.
    reader: Option<BufReader<File>>,
    /// It may be half written.
    line: String,
    freed: u64,
}

impl Trace {
    fn next(&mut self) -> io::Result<Option<TraceEvent>> {
        if self.reader.is_none() {
            self.reader = File::options().read(true).write(true).open(&self.path).ok().map(BufReader::new);
        }
        let Some(reader) = &mut self.reader else { return Ok(None) };
        while reader.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            // A kill can cut a line short, and the next start then writes behind that.
            let line = std::mem::take(&mut self.line);
            let event = line.match_indices('{').find_map(|(start, _)| serde_json::from_str(&line[start..]).ok());
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    #[cfg(target_os = "linux")]
    fn free_what_was_read(&mut self) {
        use nix::fcntl::{FallocateFlags, fallocate};
        let Some(reader) = &mut self.reader else { return };
        if let Some(read) = reader.stream_position().ok().filter(|read| read - self.freed > FREED_AT_ONCE) {
            let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            let _ = fallocate(reader.get_ref(), punch, 0, read as _);
            self.freed = read;
        }
    }
}

#[derive(Default)]
pub struct Audit {
    traces: BTreeMap<NodeId, Trace>,
    pub invariants: Invariants,
    /// Since they were last noted.
    reached: BTreeMap<String, u64>,
    /// Where nodes have been held that the nemesis has not heard of.
    pub holds: BTreeSet<(NodeId, Point)>,
}

impl Audit {
    pub fn follow(&mut self, node: NodeId, folder: &Path) {
        self.traces.insert(node, Trace { path: instruments::trace_path(folder), ..Trace::default() });
    }

    /// Reads one node's trace to its end.
    pub fn catch_up(&mut self, node: NodeId, site: &Site) {
        while let Some(next) = self.traces.get_mut(&node).and_then(|trace| trace.next().transpose()) {
            match next {
                Ok(event) => self.take(node, &event),
                Err(error) => {
                    site.doubt(DoubtKind::Harness, format!("the trace of {node} cannot be read: {error}"));
                    self.traces.remove(&node);
                }
            }
        }
    }

    /// Reads the last of a node that has been removed.
    pub fn finish(&mut self, node: NodeId, site: &Site) {
        self.catch_up(node, site);
        self.traces.remove(&node);
    }

    fn take(&mut self, node: NodeId, event: &TraceEvent) {
        match *event {
            TraceEvent::Reached { mark, count } => *self.reached.entry(mark.to_string()).or_default() += count,
            TraceEvent::Held { point } => {
                self.holds.insert((node, point));
                *self.reached.entry(point_mark(point)).or_default() += 1;
            }
            _ => self.invariants.take(node, event),
        }
    }

    /// Reads every trace, and notes the violations.
    pub fn look(&mut self, site: &Site) {
        for node in self.traces.keys().copied().collect::<Vec<_>>() {
            self.catch_up(node, site);
        }
        #[cfg(target_os = "linux")]
        self.traces.values_mut().for_each(Trace::free_what_was_read);
        self.invariants.end_look().into_iter().for_each(|violation| site.note(violation));
    }

    pub fn note_marks(&mut self, site: &Site) {
        if !self.reached.is_empty() {
            site.note(Observation::Reached { marks: std::mem::take(&mut self.reached) });
        }
    }
}
