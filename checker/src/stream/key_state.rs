//! All that is known of one key.

use super::context::{Attempt, Conclusion, Context, LookError};
use super::recall;
use super::spool::{Place, Spool};
use super::window::{NewOps, Window};
use crate::history::{Entry, Error, NEVER};
use crate::report::{Anomaly, Coverage, Method};

/// Each time that a window fails with no real anomaly, the next keeps twice as many operations, and at least this.
const LEAST_WIDER_MARGIN: usize = 32;

pub(super) struct KeyState {
    pub newest: Option<Place>,
    pub status: Status,
    /// The number of its operations that have ended.
    pub ops: u32,
    pub first_call: u32,
    /// The position at which it was last looked at.
    pub touched: u32,
    pub method: Method,
    pub coverage: Coverage,
    /// Some final read of it has ended.
    pub has_final_read: bool,
}

pub(super) enum Status {
    /// No operation has been judged.
    New,
    /// It is valid so far, and its window is in memory.
    Valid(Box<Window>),
    /// Valid, with its window in the spool.
    Resting(Place),
    /// A search ran out of time. It is tried again when the key has this many operations.
    Undecided { retry_at: u32 },
    /// An anomaly has been found.
    Invalid(Box<Refutation>),
    /// Another key was asked for.
    Unwanted,
}

impl Status {
    /// `entries` are those of the history in which the anomaly was found.
    pub fn refuted(anomaly: Anomaly, notes: Vec<String>, entries: &[&Entry]) -> Status {
        Status::Invalid(Box::new(Refutation::new(anomaly, notes, entries)))
    }

    pub fn refutation(&self) -> Option<&Refutation> {
        if let Status::Invalid(refutation) = self { Some(refutation) } else { None }
    }
}

pub(super) struct Refutation {
    /// The positions in its witness are those in `evidence`.
    pub anomaly: Anomaly,
    pub notes: Vec<String>,
    /// The operations that it names or that witness it, in order.
    pub evidence: Vec<Entry>,
    /// The calls of those that it names.
    pub named: Vec<u32>,
}

impl Refutation {
    fn new(mut anomaly: Anomaly, notes: Vec<String>, entries: &[&Entry]) -> Refutation {
        let witnessed = anomaly.witness.positions().map(|position| entries[position as usize]);
        let named = || entries.iter().copied().filter(|entry| anomaly.ops.contains(&entry.index));
        let mut evidence: Vec<Entry> = witnessed.chain(named()).cloned().collect();
        evidence.sort_unstable_by_key(|entry| entry.call);
        evidence.dedup_by_key(|entry| entry.call);
        let named = named().map(|entry| entry.call).collect();
        let call = |position: u32| entries[position as usize].call;
        anomaly.witness.renumber(|position| evidence.partition_point(|entry| entry.call < call(position)));
        Refutation { anomaly, notes, evidence, named }
    }

    pub fn drop_evidence(&mut self) {
        self.anomaly.witness.ops = Vec::new();
        self.evidence = Vec::new();
    }
}

impl Default for KeyState {
    fn default() -> KeyState {
        KeyState {
            newest: None,
            status: Status::New,
            ops: 0,
            first_call: NEVER,
            touched: 0,
            method: Method::Graph,
            coverage: Coverage::default(),
            has_final_read: false,
        }
    }
}

impl KeyState {
    /// Spools what has ended, and judges it.
    pub fn take(&mut self, new_ops: &NewOps, context: &Context) -> Result<(), LookError> {
        context.spool.put_entries(&mut self.newest, &new_ops.ended)?;
        self.ops += new_ops.ended.len() as u32;
        self.has_final_read |= new_ops.ended.iter().any(|entry| entry.is_final);
        self.first_call = self.first_call.min(new_ops.ended[0].call);
        self.status = match std::mem::replace(&mut self.status, Status::New) {
            Status::New => self.advance(Window::new(0, context), new_ops, context)?,
            Status::Valid(window) => self.advance(window, new_ops, context)?,
            Status::Resting(place) => self.advance(context.spool.take_back(place)?, new_ops, context)?,
            Status::Undecided { retry_at } if self.ops >= retry_at => self.begin_again(0, new_ops, context)?,
            status => context.validate(&new_ops.ended).map(|()| status)?,
        };
        Ok(())
    }

    pub fn rest(&mut self, spool: &Spool) -> Result<(), Error> {
        if let Status::Valid(window) = &self.status {
            self.status = Status::Resting(spool.put_aside(window)?);
        }
        Ok(())
    }

    fn advance(&mut self, mut window: Box<Window>, new_ops: &NewOps, context: &Context) -> Result<Status, LookError> {
        let wider = LEAST_WIDER_MARGIN.min(context.tuning.patience).max(2 * window.margin());
        if window.assumed_too_much(new_ops) {
            return self.begin_again(wider, new_ops, context);
        }
        let Some(attempt) = window.try_with(new_ops, context)? else { return Ok(Status::Valid(window)) };
        self.note(&attempt);
        let Attempt { entries, conclusion, .. } = attempt;
        match conclusion {
            Conclusion::Valid(proof) => {
                let settlement = window.settle(&entries, &proof.order, context);
                window.apply(settlement);
                Ok(Status::Valid(window))
            }
            Conclusion::Unknown => Ok(self.undecided()),
            Conclusion::Invalid { anomaly, .. } => match self.refute_narrowly(&anomaly, &entries, new_ops, context)? {
                Some(refuted) => Ok(refuted),
                None => self.begin_again(wider, new_ops, context),
            },
        }
    }

    /// `anomaly` is what a window of these entries shows.
    fn refute_narrowly(
        &self,
        anomaly: &Anomaly,
        entries: &[&Entry],
        new_ops: &NewOps,
        context: &Context,
    ) -> Result<Option<Status>, LookError> {
        if self.ops as usize <= context.tuning.many_ops {
            return Ok(None);
        }
        let blamed: Vec<&Entry> = anomaly.witness.positions().map(|position| entries[position as usize]).collect();
        let Some(suspects) = recall::suspects(&blamed, &new_ops.open, self.newest, context)? else { return Ok(None) };
        let attempt = context.try_to_refute(&suspects)?;
        let Conclusion::Invalid { anomaly, notes } = attempt.conclusion else { return Ok(None) };
        Ok(Some(Status::refuted(*anomaly, notes, &attempt.entries)))
    }

    /// Judges all the key's operations.
    fn begin_again(&mut self, margin: usize, new_ops: &NewOps, context: &Context) -> Result<Status, LookError> {
        let mut entries = Vec::new();
        context.spool.load(self.newest, &mut entries)?;
        let attempt = context.try_to_refute(entries.iter().chain(new_ops.open.iter().copied()))?;
        self.note(&attempt);
        Ok(match attempt.conclusion {
            Conclusion::Valid(proof) => {
                let mut window = Window::new(margin, context);
                window.apply(window.settle(&attempt.entries, &proof.order, context));
                Status::Valid(window)
            }
            Conclusion::Unknown => self.undecided(),
            Conclusion::Invalid { anomaly, notes } => Status::refuted(*anomaly, notes, &attempt.entries),
        })
    }

    fn note(&mut self, attempt: &Attempt) {
        // A window starts from another value than the initial one only if an earlier window has seen a change.
        if let Conclusion::Valid(proof) = &attempt.conclusion {
            self.coverage = self.coverage.with(proof.coverage);
        }
        if attempt.method == Method::Search {
            self.method = Method::Search;
        }
    }

    fn undecided(&self) -> Status {
        Status::Undecided { retry_at: self.ops.saturating_mul(2) }
    }
}
