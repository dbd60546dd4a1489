//! All that is known of one key.

use super::context::{Attempt, Conclusion, Context, LookError};
use super::recall;
use super::window::{NewOps, Window};
use crate::history::{Entry, Result};
use crate::report::{Anomaly, Counts, Method};
use crate::spool::{Place, Spool};
use foldhash::HashSet;
use itertools::Itertools;

/// Each time that a window fails with no real anomaly, the next keeps twice as many operations, and at least this.
const LEAST_WIDER_MARGIN: usize = 32;

#[derive(Default)]
pub(super) struct KeyState {
    pub newest: Option<Place>,
    pub status: Status,
    /// The number of its operations that have ended.
    pub ops: u32,
    pub first_call: Option<u32>,
    /// The position at which it was last looked at.
    pub touched: u32,
    pub method: Method,
    /// Some final read of it has ended.
    pub has_final_read: bool,
}

#[derive(Default)]
pub(super) enum Status {
    /// No operation has been judged.
    #[default]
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
        let calls: HashSet<u32> = anomaly.witness.calls().chain(anomaly.witness.named.iter().copied()).collect();
        let evidence = entries.iter().copied().filter(|entry| calls.contains(&entry.call)).cloned().collect();
        Status::Invalid(Box::new(Refutation { anomaly, notes, evidence }))
    }

    pub fn refutation(&self) -> Option<&Refutation> {
        if let Status::Invalid(refutation) = self { Some(refutation) } else { None }
    }
}

pub(super) struct Refutation {
    pub anomaly: Anomaly,
    pub notes: Vec<String>,
    /// The operations that it names or that witness it, in order.
    pub evidence: Vec<Entry>,
}

impl KeyState {
    /// Spools what has ended, and judges it. Counts its outcomes, if the key is wanted.
    pub fn take(&mut self, new_ops: &NewOps, context: &Context) -> Result<Counts, LookError> {
        context.spool.put_entries(&mut self.newest, &new_ops.ended)?;
        self.ops += new_ops.ended.len() as u32;
        self.has_final_read |= new_ops.ended.iter().any(|entry| entry.is_final);
        self.first_call = self.first_call.into_iter().chain([new_ops.ended[0].call]).min();
        self.status = match std::mem::take(&mut self.status) {
            Status::New => self.advance(Window::new(0, context), new_ops, context)?,
            Status::Valid(window) => self.advance(window, new_ops, context)?,
            Status::Resting(place) => self.advance(context.spool.take_back(place)?, new_ops, context)?,
            Status::Undecided { retry_at } if self.ops >= retry_at => self.begin_again(0, new_ops, context)?,
            status => context.validate(&new_ops.ended).map(|()| status)?,
        };
        let wanted = new_ops.ended.iter().filter(|_| !matches!(self.status, Status::Unwanted));
        Ok(Counts::of(wanted.map(|entry| &entry.outcome)))
    }

    pub fn rest(&mut self, spool: &Spool) -> Result<()> {
        if let Status::Valid(window) = &self.status {
            self.status = Status::Resting(spool.put_aside(window)?);
        }
        Ok(())
    }

    fn advance(&mut self, window: Box<Window>, new_ops: &NewOps, context: &Context) -> Result<Status, LookError> {
        let wider = LEAST_WIDER_MARGIN.min(context.tuning.patience).max(2 * window.margin);
        if window.assumed_too_much(new_ops) {
            return self.begin_again(wider, new_ops, context);
        }
        let Some(attempt) = window.try_with(new_ops, context)? else { return Ok(Status::Valid(window)) };
        self.method = self.method.max(attempt.method);
        match attempt.conclusion {
            Conclusion::Valid(order) => {
                let settlement = window.settle(&attempt.entries, &order, context);
                Ok(Status::Valid(window.apply(settlement)))
            }
            Conclusion::Unknown => Ok(self.undecided()),
            Conclusion::Invalid { anomaly, .. } => {
                // A key that is too large to judge whole may be refuted by a few of its operations.
                let calls: HashSet<u32> = anomaly.witness.calls().collect();
                let blamed = attempt.entries.into_iter().filter(|entry| calls.contains(&entry.call)).collect_vec();
                if self.ops as usize > context.tuning.many_ops
                    && let Some(suspects) = recall::suspects(&blamed, &new_ops.open, self.newest, context)?
                    && let Attempt { entries, conclusion: Conclusion::Invalid { anomaly, notes }, .. } =
                        context.try_to_refute(&suspects)?
                {
                    return Ok(Status::refuted(*anomaly, notes, &entries));
                }
                self.begin_again(wider, new_ops, context)
            }
        }
    }

    /// Judges all the key's operations.
    fn begin_again(&mut self, margin: usize, new_ops: &NewOps, context: &Context) -> Result<Status, LookError> {
        let mut entries = Vec::new();
        context.spool.load(self.newest, &mut entries)?;
        let attempt = context.try_to_refute(entries.iter().chain(new_ops.open.iter().copied()))?;
        self.method = self.method.max(attempt.method);
        Ok(match attempt.conclusion {
            Conclusion::Valid(order) => {
                let window = Window::new(margin, context);
                let settlement = window.settle(&attempt.entries, &order, context);
                Status::Valid(window.apply(settlement))
            }
            Conclusion::Unknown => self.undecided(),
            Conclusion::Invalid { anomaly, notes } => Status::refuted(*anomaly, notes, &attempt.entries),
        })
    }

    fn undecided(&self) -> Status {
        Status::Undecided { retry_at: self.ops.saturating_mul(2) }
    }
}
