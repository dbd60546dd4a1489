//! Recognises a history that proves nothing. The weaker levels let every read miss every write, and so would
//! pass a system that stores nothing.

use super::accesses::{Access, Accesses, Datatype};
use crate::history::{NEVER, Packed};

/// Why the history proves nothing, if it does not.
///
/// The small textbook anomalies, such as write skew, read only untouched keys and yet tell the levels apart.
/// Such a history counts, provided that no read in it could have been expected to find anything.
pub(super) fn lack(all: &Accesses, rules_out_a_level: bool) -> Option<&'static str> {
    let keys = || 0..all.keys();
    let accesses = || keys().flat_map(|key| all.on_key(key));
    if keys().any(|key| reads_anothers_write(all, key)) {
        None
    } else if !all.history.entries.iter().any(|entry| entry.is_ok()) {
        Some("no operation succeeded")
    } else if accesses().all(|access| access.is_write) {
        Some("no read succeeded")
    } else if !accesses().any(|access| access.is_write && all.history.entry(access.txn).is_ok()) {
        Some("no transaction that writes succeeded, and every read found its key untouched")
    } else if rules_out_a_level && !keys().any(|key| is_read_after_a_write(all, key)) {
        None
    } else {
        Some("no transaction ever read another's write")
    }
}

fn reads_anothers_write(all: &Accesses, key: u32) -> bool {
    all.on_key(key).chunk_by(|one, next| one.txn == next.txn).any(|own| {
        let is_foreign = |value: Packed| !own.iter().any(|access| access.is_write && access.value == value);
        own.iter().filter(|access| !access.is_write).any(|read| match all.datatype {
            Datatype::Lists => read.list().any(is_foreign),
            Datatype::Registers => read.value != all.initial && is_foreign(read.value),
        })
    })
}

/// When the first write to the key was acknowledged.
pub(super) fn first_acknowledgement(all: &Accesses, key: u32) -> u32 {
    let writers = all.on_key(key).iter().filter(|access| access.is_write).map(|write| all.history.entry(write.txn));
    writers.filter(|entry| entry.is_ok()).map(|entry| entry.ret).min().unwrap_or(NEVER)
}

fn is_read_after_a_write(all: &Accesses, key: u32) -> bool {
    let acknowledged = first_acknowledgement(all, key);
    all.on_key(key).iter().any(|access: &Access| !access.is_write && all.history.entry(access.txn).call > acknowledged)
}
