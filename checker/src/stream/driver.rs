//! Feeds the builder, and decides when to look at what it holds and whether to keep it all.

use super::by_key::ByKey;
use super::context::{LookError, Tuning};
use super::in_order::InOrder;
use super::judged::Judged;
use super::spooled::Spooled;
use super::verdict;
use crate::checkers::{Checker, check_compact};
use crate::format::{Decoder, PIECE_BYTES, Reader};
use crate::history::{Builder, Entry, History, NEVER, Result};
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
/// Under the models of registers, collections, logs and transactions, what has ended goes to a temporary file, so that
/// memory does not grow with the operations.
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
    spooled: Spooled,
    must_keep_all: bool,
    has_ended: bool,
    /// The builder's weight at the last look, and when it was last spooled.
    looked_at: u64,
    spooled_at: u64,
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
            spooled: Spooled::Nothing,
            must_keep_all: false,
            has_ended: false,
            looked_at: 0,
            spooled_at: 0,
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

    /// Takes at once the room that a long input will fill. Pages cost nothing until they are used, whereas a list
    /// that doubles touches twice as many.
    pub(super) fn expect_many(&mut self) {
        let Tuning { short_weight, look_weight, .. } = Tuning::USUAL;
        self.builder.entries.reserve((short_weight + look_weight) as usize / size_of::<Entry>());
    }

    /// Reads the next bytes, which may end anywhere. It looks by itself when enough has piled up.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<()> {
        // Looking only at fixed places gives a file the same explanations however it is cut up.
        while !bytes.is_empty() {
            let room = PIECE_BYTES - (self.bytes % PIECE_BYTES as u64) as usize;
            let piece = bytes.split_off(..room.min(bytes.len())).expect("it is no longer than they are");
            self.bytes += piece.len() as u64;
            self.decode(piece)?;
            if piece.len() == room && self.is_due() && !matches!(self.spooled, Spooled::InOrder(_)) {
                self.timed(Stream::spool)?;
            }
        }
        Ok(())
    }

    /// What is spooled in order goes there meanwhile, since neither that nor parsing keeps all cores busy.
    fn decode(&mut self, piece: &[u8]) -> Result<()> {
        let (true, Spooled::InOrder(in_order)) = (self.is_due(), &mut self.spooled) else {
            return self.decoder.feed(piece, &mut self.builder);
        };
        self.spooled_at = self.builder.weight;
        let ended = in_order.take(&mut self.builder);
        let put = || {
            let began = Instant::now();
            let outcome = ended.map_or(Err(Vec::new()), |ended| in_order.put(ended));
            self.checking += began.elapsed();
            outcome
        };
        let (spooled, decoded) = rayon::join(put, || self.decoder.feed(piece, &mut self.builder));
        if let Err(entries) = spooled {
            self.builder.put_back(entries);
            self.keep_all()?;
        }
        decoded
    }

    /// Judges what has been read so far. Where that takes the whole history each time, calls that come
    /// too soon after the last do nothing.
    pub fn look(&mut self) -> Result<()> {
        if self.builder.weight == self.looked_at || Instant::now() < self.next_whole_look {
            return Ok(());
        }
        let began = Instant::now();
        self.timed(Stream::spool)?;
        if self.spooled.by_key().is_none() && self.builder.events > 0 {
            self.look_at_whole()?;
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
            self.timed(Stream::spool)?;
        } else {
            self.keep_all()?;
        }
        let began = Instant::now();
        let report = match &mut self.spooled {
            Spooled::ByKey(by_key) => Some(verdict::conclude(by_key, &self.builder.names, self.options.allow_empty)?),
            _ if self.builder.weight <= self.tuning.short_weight / UNPACKED_LISTS => None,
            _ => self.check_packed()?,
        };
        self.checking += began.elapsed();
        let is_last_word =
            |report: &Report| self.builder.disagreement().is_none_or(|found| lines_suffice(&found, report.verdict));
        if let Some(report) = report.filter(is_last_word) {
            return Ok(Judged::archived(report, self.builder, self.spooled, self.checking.as_secs_f64()));
        }
        self.spooled.restore(&mut self.builder)?;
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

    fn is_due(&self) -> bool {
        let Tuning { room, look_weight, .. } = self.tuning;
        // One batch is on its way to the spool while the next is read, and both must fit.
        let enough = if let Spooled::InOrder(_) = self.spooled { room as u64 / 2 } else { look_weight };
        self.is_long() && self.builder.weight - self.spooled_at >= enough
    }

    fn timed(&mut self, work: fn(&mut Self) -> Result<()>) -> Result<()> {
        let (before, began) = (self.checking, Instant::now());
        let outcome = work(self);
        self.checking = before + began.elapsed();
        outcome
    }

    fn start_spooling(&self) -> Option<Spooled> {
        let model = self.checker.as_builtin().filter(|_| !self.must_keep_all)?;
        if !model.is_register() {
            let in_order = InOrder::new(model, self.folder.clone(), self.tuning.room).filter(|_| self.is_long())?;
            return in_order.is_promising(&self.builder, &self.options).then(|| Spooled::InOrder(Box::new(in_order)));
        }
        let operations = self.builder.names.operations(self.builder.entries.iter().take(Incremental::OPENING));
        let model = Incremental::new(&History { operations, ..History::default() }, model, &self.options)?;
        Some(Spooled::ByKey(Box::new(ByKey::new(model, &self.options, self.folder.clone(), self.tuning))))
    }

    /// Moves what has ended out of memory, and judges it if that can be done by key. Falls back to keeping the whole
    /// history.
    fn spool(&mut self) -> Result<()> {
        let are_final = match self.checker.as_builtin().is_some_and(Builtin::is_register) {
            true => self.builder.entries_are_final(),
            false => self.builder.compact().is_some(),
        };
        if are_final && let Spooled::Nothing = self.spooled {
            self.spooled = self.start_spooling().unwrap_or_default();
        }
        let by_key = match &mut self.spooled {
            Spooled::ByKey(by_key) if are_final => by_key,
            Spooled::InOrder(_) if are_final => return self.decode(&[]),
            _ => return self.keep_all(),
        };
        match by_key.look(&mut self.builder, self.has_ended, &mut self.found) {
            Ok(()) => {
                (self.looked_at, self.spooled_at) = (self.builder.weight, self.builder.weight);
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
        if self.spooled.by_key().is_some() {
            // They rest on a reading that has turned out to be wrong.
            self.found.clear();
        }
        self.spooled.restore(&mut self.builder)
    }

    /// Any start of a history is a history. A checker that cannot cope with one has its say at the end.
    fn look_at_whole(&mut self) -> Result<()> {
        self.looked_at = self.builder.weight;
        self.ops_looked_at = self.spooled.sequence(&self.builder).counts().total();
        let mut options = self.options.clone();
        options.is_unfinished = true;
        options.limits.timeout = options.limits.timeout.min(WHOLE_LOOK_TIMEOUT);
        let check = |stream: &mut Stream| catch_unwind(AssertUnwindSafe(|| stream.check_as_it_is(&options)));
        let mut outcome = check(self);
        if let Ok(Ok(None)) = outcome {
            self.keep_all()?;
            outcome = check(self);
        }
        if let Ok(Ok(Some(report))) = outcome {
            self.found = report.anomalies;
        }
        Ok(())
    }

    /// Returns `None` if what is spooled must be fetched back first.
    fn check_as_it_is(&mut self, options: &Options) -> Result<Option<Report>> {
        match (self.packed_model().zip(self.builder.compact()), &mut self.spooled) {
            (_, Spooled::InOrder(in_order)) => in_order.check(&self.builder, options),
            (Some((model, history)), _) => check_compact(history.into(), model, options).map(Some),
            (None, _) => self.checker.check(&self.builder.clone().finish()?, options).map(Some),
        }
    }

    /// The model, if its checker takes entries without unpacking them.
    fn packed_model(&self) -> Option<Builtin> {
        let is_packed =
            |model: &Builtin| matches!(model.family(), Family::Transactions | Family::Collections | Family::Logs);
        self.checker.as_builtin().filter(is_packed)
    }

    /// Returns `None` if the checker needs a [`History`].
    fn check_packed(&mut self) -> Result<Option<Report>> {
        if self.packed_model().is_none() || self.builder.compact().is_none() {
            return Ok(None);
        }
        let options = &self.options.clone();
        if let Some(report) = self.check_as_it_is(options)? {
            return Ok(Some(report));
        }
        self.keep_all()?;
        self.check_as_it_is(options)
    }
}
