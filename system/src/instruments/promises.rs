//! Remembers what the node has told others, apart from the storage that must make it true.

use super::trace::{self, Promises, TraceEvent};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

/// The file is overwritten in place, so each version is padded to this.
const RECORD_BYTES: usize = 256;

struct Record {
    file: File,
    promises: Promises,
    truncations: u64,
}

static RECORD: Mutex<Option<Record>> = Mutex::new(None);

pub(crate) fn start(node_folder: &Path) -> io::Result<()> {
    let file =
        File::options().read(true).write(true).create(true).truncate(false).open(node_folder.join("promises.json"))?;
    let promises = serde_json::from_reader(io::BufReader::new(&file)).unwrap_or_default();
    *RECORD.lock().unwrap() = Some(Record { file, promises, truncations: 0 });
    Ok(())
}

fn with_record<T>(work: impl FnOnce(&mut Record) -> T) -> Option<T> {
    trace::is_on().then(|| RECORD.lock().unwrap().as_mut().map(work))?
}

impl Record {
    fn replace(&mut self, promises: Promises) {
        if std::mem::replace(&mut self.promises, promises) != promises {
            let text = format!("{:RECORD_BYTES$}", serde_json::to_string(&promises).expect("plain data"));
            self.file.write_all_at(text.as_bytes(), 0).expect("the promises can be written");
        }
    }
}

/// How often the log had been truncated when work on a request began.
#[derive(Clone, Copy)]
pub(crate) struct LogEpoch {
    truncations: u64,
}

impl LogEpoch {
    pub fn current() -> LogEpoch {
        LogEpoch { truncations: with_record(|record| record.truncations).unwrap_or(0) }
    }

    /// Call it before the answer leaves. If a new leader has truncated the log since, no entry is promised.
    pub fn promise(self, new: Promises) {
        with_record(|record| {
            let Promises { vote, log, snapshot } = record.promises;
            let log = log.max(new.log.filter(|_| record.truncations == self.truncations));
            record.replace(Promises { vote: vote.max(new.vote), log, snapshot: snapshot.max(new.snapshot) });
        });
    }
}

/// A new leader frees the node from its promise of the entries after `kept`.
pub(crate) fn release_after(kept: Option<trace::EntryId>) {
    with_record(|record| {
        record.truncations += 1;
        record.replace(Promises { log: record.promises.log.min(kept), ..record.promises });
    });
}

pub(crate) fn so_far() -> Promises {
    with_record(|record| record.promises).unwrap_or_default()
}

pub(crate) fn report_restart(found: Promises) {
    with_record(|record| {
        trace::emit(|| TraceEvent::Restarted { promised: record.promises, found });
        // A broken promise is reported once.
        let Promises { vote, log, snapshot } = record.promises;
        record.replace(Promises {
            vote: vote.min(found.vote),
            log: log.min(found.log),
            snapshot: snapshot.min(found.snapshot),
        });
    });
}
