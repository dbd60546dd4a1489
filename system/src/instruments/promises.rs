//! Remembers what the node has told others, apart from the storage that must make it true.

use super::trace::{self, Promises, TraceEvent};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

/// The file is overwritten in place, so each version is padded to this.
const RECORD_BYTES: usize = 256;

struct Ledger {
    file: File,
    promises: Promises,
    truncations: u64,
}

static LEDGER: Mutex<Option<Ledger>> = Mutex::new(None);

pub(crate) fn start(node_folder: &Path) -> io::Result<()> {
    let file =
        File::options().read(true).write(true).create(true).truncate(false).open(node_folder.join("promises.json"))?;
    let promises = serde_json::from_reader(io::BufReader::new(&file)).unwrap_or_default();
    *LEDGER.lock().unwrap() = Some(Ledger { file, promises, truncations: 0 });
    Ok(())
}

fn with_ledger<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    trace::is_on().then(|| LEDGER.lock().unwrap().as_mut().map(work))?
}

impl Ledger {
    fn replace(&mut self, promises: Promises) {
        if std::mem::replace(&mut self.promises, promises) != promises {
            let record = format!("{:RECORD_BYTES$}", serde_json::to_string(&promises).expect("plain data"));
            self.file.write_all_at(record.as_bytes(), 0).expect("the promises can be written");
        }
    }
}

/// Marks the moment at which work on a request began.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    truncations: u64,
}

impl Occasion {
    pub fn now() -> Occasion {
        Occasion { truncations: with_ledger(|ledger| ledger.truncations).unwrap_or(0) }
    }

    /// Call it before the answer leaves. Entries may have been truncated since the work began, by right.
    pub fn promise(self, new: Promises) {
        with_ledger(|ledger| {
            let old = ledger.promises;
            let log = new.log.filter(|_| ledger.truncations == self.truncations);
            ledger.replace(Promises {
                vote: old.vote.max(new.vote),
                log: old.log.max(log),
                snapshot: old.snapshot.max(new.snapshot),
            });
        });
    }
}

/// A new leader frees the node from its promise of the entries after `kept`.
pub(crate) fn release_after(kept: Option<trace::EntryId>) {
    with_ledger(|ledger| {
        ledger.truncations += 1;
        ledger.replace(Promises { log: ledger.promises.log.min(kept), ..ledger.promises });
    });
}

pub(crate) fn so_far() -> Promises {
    with_ledger(|ledger| ledger.promises).unwrap_or_default()
}

pub(crate) fn report_restart(found: Promises) {
    with_ledger(|ledger| {
        trace::emit(|| TraceEvent::Restarted { promised: ledger.promises, found });
        ledger.replace(found_or_less(ledger.promises, found));
    });
}

/// A broken promise is reported once.
fn found_or_less(promised: Promises, found: Promises) -> Promises {
    Promises {
        vote: promised.vote.min(found.vote),
        log: promised.log.min(found.log),
        snapshot: promised.snapshot.min(found.snapshot),
    }
}
