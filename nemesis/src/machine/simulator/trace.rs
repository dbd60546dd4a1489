//! The running hash of all that the nodes do: each call with its thread and its time, and each message's bytes.

use super::time::MILLISECOND;
use anyhow::{Context, Result};
use nix::unistd::Pid;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

/// It names a file that is to get a line for every call, with which two runs that differ can be compared.
pub(super) const CALLS_VARIABLE: &str = "SHARDQUAKE_SIMULATED_CALLS";

/// Lines grow rarer as a run goes on, so that it gets about this many each time that its length grows by e.
const DENSITY: i64 = 10_000;

/// A call that has gone into the hash.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub time: i64,
    pub thread: Pid,
    pub machine: usize,
    pub call: i64,
}

pub(super) struct Trace {
    hash: u64,
    /// With the hash just after it.
    latest: Option<(Entry, u64)>,
    out: BufWriter<File>,
    next_line: i64,
    pub calls: Option<BufWriter<File>>,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Trace> {
        let create = |path: &Path| {
            File::create(path).map(BufWriter::new).with_context(|| format!("cannot write {}", path.display()))
        };
        let calls = std::env::var_os(CALLS_VARIABLE).map(|path| create(path.as_ref())).transpose()?;
        Ok(Trace { hash: 0, latest: None, out: create(path)?, next_line: 0, calls })
    }

    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// Each step is one to one, so hashes that have come to differ in one word stay different.
    fn add(&mut self, word: u64) {
        self.hash = (self.hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.add(u64::from_le_bytes(word)));
        rest.iter().for_each(|&byte| self.add(byte.into()));
    }

    pub fn flush(&mut self) -> Result<()> {
        self.out.flush().context("cannot write the running hash")
    }

    pub fn add_call(&mut self, entry: Entry) {
        self.add(entry.time as u64);
        self.add((entry.thread.as_raw() as u64) << 32 | entry.call as u64);
        self.latest = Some((entry, self.hash));
    }

    pub fn latest(&self) -> Option<Entry> {
        self.latest.map(|(entry, _)| entry)
    }

    pub fn wants_line(&self, now: i64) -> bool {
        now >= self.next_line
    }

    /// A line is the latest call's time in nanoseconds, the hash after it, and these words for it.
    pub fn write_line(&mut self, now: i64, what: &str) -> Result<()> {
        self.next_line = now + MILLISECOND.max(now / DENSITY);
        let Some((Entry { time, .. }, hash)) = self.latest else { return Ok(()) };
        writeln!(self.out, "{time} {hash:016x} {what}").context("cannot write the running hash")
    }

    pub fn finish(&mut self, now: i64) -> Result<()> {
        writeln!(self.out, "{now} {:016x} the run ended", self.hash)?;
        self.calls.iter_mut().chain([&mut self.out]).try_for_each(Write::flush).context("cannot write the running hash")
    }
}
