//! Feeds the builder, and decides when to look at what it holds and whether to keep it all.

use super::by_key::ByKey;
use super::context::{LookError, Tuning};
use super::judged::Judged;
use super::verdict;
use crate::checkers::{Checker, check_compact};
use crate::format::{Decoder, PIECE_BYTES, Reader};
use crate::history::{Builder, History, NEVER, Result};
use crate::linearizability::Incremental;
use crate::options::{Builtin, Family, Options};
use crate::report::{Anomaly, Report, in_every_reading, lines_suffice};
use foldhash::HashSet;
use itertools::Itertools;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A look at the whole history so far may take this long.
const WHOLE_LOOK_TIMEOUT: Duration = Duration::from_secs(2);
/// After a look at the whole history, the next waits this many times as long as that took.
const WHOLE_LOOK_PAUSE: u32 = 10;
/// Reads of lists grow so much when they are unpacked that a history of them is long this many times sooner.
const UNPACKED_LISTS: u64 = 2;

/// Checks a history while it is read. The verdict is the one that [`Checker::check`] gives on the whole.
///
/// Under the `kv`, `register` and `cas-register` models, what is settled goes to a temporary file, so
/// that memory does not grow with the operations.
///
/// ```
/// use checker::{Builtin, Options, Reader, Stream, Verdict};
///
/// let mut stream = Stream::new(&Builtin::Register, Reader::default(), &Options::default());
/// stream.feed(b"0 :invoke :write 1\n0 :ok :write 1\n")?;
/// stream.feed(b"1 :invoke :read nil\n1 :ok :read nil\n")?;
/// stream.look()?;
/// assert_eq!(stream.new_anomalies()[0].kind, "stale-read");
/// assert_eq!(stream.finish()?.report.verdict, Verdict::Invalid);
/// # Ok::<(), checker::Error>(())
/// ```
pub struct Stream<'c> {
    checker: &'c dyn Checker,
    options: Options,
    folder: PathBuf,
    tuning: Tuning,
    decoder: Decoder,
    builder: Builder,
    bytes: u64,
    /// This is `None` while the builder holds everything.
    by_key: Option<ByKey>,
    must_keep_all: bool,
    has_ended: bool,
    /// The builder's weight at the last look.
    looked_at: u64,
    ops_looked_at: u64,
    next_whole_look: Instant,
    found: Vec<Anomaly>,
    /// The kind and key of each anomaly that has been given out.
    told: HashSet<(String, Option<String>)>,
    checking: Duration,
}

impl<'c> Stream<'c> {
    /// A stream that has read nothing.
    pub fn new(checker: &'c dyn Checker, reader: Reader, options: &Options) -> Stream<'c> {
        Stream {
            checker,
            options: options.clone(),
            folder: std::env::temp_dir(),
            tuning: Tuning::USUAL,
            decoder: Decoder::new(reader.format),
            builder: Builder::new(reader.order),
            bytes: 0,
            by_key: None,
            must_keep_all: false,
            has_ended: false,
            looked_at: 0,
            ops_looked_at: 0,
            next_whole_look: Instant::now(),
            found: Vec::new(),
            told: HashSet::default(),
            checking: Duration::ZERO,
        }
    }

    /// Puts the temporary file in this folder, and not in the system's.
    pub fn spooling_in(self, folder: impl Into<PathBuf>) -> Stream<'c> {
        Stream { folder: folder.into(), ..self }
    }

    /// Sets the size in memory up to which a history is fetched back at its end, and checked and given out whole.
    /// The default is 32 MiB, which is about 350,000 operations on integers.
    pub fn whole_up_to(self, bytes: u64) -> Stream<'c> {
        Stream { tuning: Tuning { short_weight: bytes, ..self.tuning }, ..self }
    }

    /// Holds as few operations in memory as it can, however short the history is. The verdict is the same and comes
    /// more slowly. This takes a few operations down every path that millions would take.
    pub fn with_least_memory(self) -> Stream<'c> {
        Stream { tuning: Tuning::LEAST_MEMORY, ..self }
    }

    /// Reads the next bytes, which may end anywhere. It looks by itself when enough has piled up.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<()> {
        // Looking only at fixed places gives a file the same explanations however it is cut up.
        while !bytes.is_empty() {
            let room = PIECE_BYTES - (self.bytes % PIECE_BYTES as u64) as usize;
            let piece = bytes.split_off(..room.min(bytes.len())).expect("it is no longer than they are");
            self.bytes += piece.len() as u64;
            self.decoder.feed(piece, &mut self.builder)?;
            let is_due = self.builder.weight - self.looked_at >= self.tuning.look_weight;
            if piece.len() == room && is_due && self.is_long() {
                self.timed(Stream::look_by_key)?;
            }
        }
        Ok(())
    }

    /// Judges what has been read so far. Where that takes the whole history each time, calls that come
    /// too soon after the last do nothing.
    pub fn look(&mut self) -> Result<()> {
        if self.builder.weight == self.looked_at || Instant::now() < self.next_whole_look {
            return Ok(());
        }
        let began = Instant::now();
        self.timed(Stream::look_by_key)?;
        if self.by_key.is_none() && !self.builder.entries.is_empty() {
            self.look_at_whole();
            self.next_whole_look = Instant::now() + began.elapsed() * WHOLE_LOOK_PAUSE;
        }
        Ok(())
    }

    /// What looks have found since the last call. It is what the history shows so far, and
    /// [`Stream::finish`] has the last word.
    pub fn new_anomalies(&mut self) -> Vec<Anomaly> {
        let is_order_in_doubt =
            self.builder.disagreement().is_some_and(|found| found.is_opposite || found.is_written_in_pairs);
        if self.found.is_empty() || self.builder.awaits_a_value() || is_order_in_doubt {
            return Vec::new();
        }
        let new = self.found.drain(..).filter(|anomaly| self.told.insert((anomaly.kind.clone(), anomaly.key.clone())));
        new.sorted_by_key(|anomaly| anomaly.culprit).collect()
    }

    /// How many operations the last look covered.
    pub fn operations_checked(&self) -> u64 {
        self.ops_looked_at
    }

    /// Gives the verdict, when the input has ended.
    pub fn finish(mut self) -> Result<Judged> {
        self.decoder.finish(&mut self.builder)?;
        self.has_ended = true;
        self.options.is_unfinished |= self.builder.gap.is_some();
        if self.is_long() {
            self.timed(Stream::look_by_key)?;
        } else {
            self.keep_all()?;
        }
        let began = Instant::now();
        let mut by_key = self.by_key.take();
        let report = match &mut by_key {
            Some(by_key) => Some(verdict::conclude(by_key, &self.builder.names, self.options.allow_empty)?),
            None if self.builder.weight <= self.tuning.short_weight / UNPACKED_LISTS => None,
            None => self.check_compact(&self.options).transpose()?,
        };
        self.checking += began.elapsed();
        let is_last_word =
            |report: &Report| self.builder.disagreement().is_none_or(|found| lines_suffice(&found, report.verdict));
        if let Some(report) = report.filter(is_last_word) {
            return Ok(Judged::archived(report, self.builder, by_key, self.checking.as_secs_f64()));
        }
        by_key.map(|by_key| by_key.restore(&mut self.builder)).transpose()?;
        self.finish_whole()
    }

    fn finish_whole(self) -> Result<Judged> {
        let (history, began) = (self.builder.finish()?, Instant::now());
        let check = |history: &History| self.checker.check(history, &self.options);
        // The built-in models see to the other readings themselves.
        let report =
            if self.checker.as_builtin().is_some() { check(&history) } else { in_every_reading(&history, &check) }?;
        Ok(Judged { report, history, seconds: (self.checking + began.elapsed()).as_secs_f64(), archive: None })
    }

    fn is_long(&self) -> bool {
        self.builder.weight > self.tuning.short_weight
    }

    fn timed(&mut self, work: fn(&mut Self) -> Result<()>) -> Result<()> {
        let began = Instant::now();
        let outcome = work(self);
        self.checking += began.elapsed();
        outcome
    }

    fn start_by_key(&self) -> Option<ByKey> {
        let model = self.checker.as_builtin().filter(|_| !self.must_keep_all)?;
        let operations = self.builder.names.operations(self.builder.entries.iter().take(Incremental::OPENING));
        let model = Incremental::new(&History { operations, ..History::default() }, model, &self.options)?;
        Some(ByKey::new(model, &self.options, self.folder.clone(), self.tuning))
    }

    /// Falls back to keeping the whole history if it cannot be judged by key.
    fn look_by_key(&mut self) -> Result<()> {
        if self.by_key.is_none() && self.builder.entries_are_final() {
            self.by_key = self.start_by_key();
        }
        let Some(by_key) = self.by_key.as_mut().filter(|_| self.builder.entries_are_final()) else {
            return self.keep_all();
        };
        match by_key.look(&mut self.builder, self.has_ended, &mut self.found) {
            Ok(()) => {
                self.looked_at = self.builder.weight;
                self.ops_looked_at = by_key.counts.total();
                Ok(())
            }
            Err(LookError::Failed(error)) => Err(error),
            Err(LookError::NeedsWhole) => self.keep_all(),
            Err(LookError::Refused { part, .. }) => {
                let options = by_key.model.options.clone();
                self.refuse_if_long(*part, options)?;
                self.keep_all()
            }
        }
    }

    /// The whole of a long history might not fit in memory, only to be refused as well.
    fn refuse_if_long(&self, mut part: History, mut options: Options) -> Result<()> {
        // What is open may yet end in a way that the model takes.
        part.operations.retain(|op| op.ret != NEVER);
        options.limits.timeout = Duration::ZERO;
        if self.is_long() { self.checker.check(&part, &options).map(drop) } else { Ok(()) }
    }

    fn keep_all(&mut self) -> Result<()> {
        self.must_keep_all |= self.is_long();
        let Some(by_key) = self.by_key.take() else { return Ok(()) };
        // They rest on a reading that has turned out to be wrong.
        self.found.clear();
        by_key.restore(&mut self.builder)
    }

    /// Any start of a history is a history. A checker that cannot cope with one has its say at the end.
    fn look_at_whole(&mut self) {
        self.looked_at = self.builder.weight;
        self.ops_looked_at = self.builder.entries.len() as u64;
        let mut options = self.options.clone();
        options.is_unfinished = true;
        options.limits.timeout = options.limits.timeout.min(WHOLE_LOOK_TIMEOUT);
        let unpacked = || self.checker.check(&self.builder.clone().finish()?, &options);
        let check = || self.check_compact(&options).unwrap_or_else(unpacked);
        if let Ok(Ok(report)) = catch_unwind(AssertUnwindSafe(check)) {
            self.found = report.anomalies;
        }
    }

    /// Checks the entries without unpacking them. Returns `None` if the checker needs a [`History`].
    fn check_compact(&self, options: &Options) -> Option<Result<Report>> {
        let is_packed =
            |model: &Builtin| matches!(model.family(), Family::Transactions | Family::Collections | Family::Logs);
        let model = self.checker.as_builtin().filter(is_packed)?;
        Some(check_compact(self.builder.compact()?, model, options))
    }
}
