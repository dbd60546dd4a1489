//! All that is known of one key.

use super::context::{Context, Setback, Trial};
use super::recall;
use super::spool::{Place, Spool};
use super::window::{News, Window};
use crate::history::{Entry, NEVER};
use crate::{Anomaly, Error, Method, Verdict};

/// Each time that a window fails for nothing, the next keeps twice as much, and at least this.
const LEAST_WIDER_MARGIN: usize = 32;

pub(super) struct KeyLog {
    pub newest: Option<Place>,
    pub standing: Standing,
    /// How many have ended.
    pub ops: u32,
    pub first_call: u32,
    /// The position at which it was last looked at.
    pub touched: u32,
    pub method: Method,
    pub has_observation: bool,
}

pub(super) enum Standing {
    /// No operation has been judged.
    New,
    Valid(Box<Window>),
    /// Valid, with its window in the spool.
    Resting(Place),
    /// A search ran out of time. It is tried again when the key has this many operations.
    Undecided {
        retry_at: u32,
    },
    Invalid(Box<Refutation>),
    /// Another key was asked for.
    Unwanted,
}

impl Standing {
    pub fn refutation(&self) -> Option<&Refutation> {
        if let Standing::Invalid(refutation) = self { Some(refutation) } else { None }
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
    /// `entries` are those of the history in which it was found.
    pub fn new(mut anomaly: Anomaly, notes: Vec<String>, entries: &[&Entry]) -> Refutation {
        let witnessed = anomaly.witness.ops.iter().map(|&(position, _)| entries[position as usize]);
        let named = || entries.iter().copied().filter(|entry| anomaly.ops.contains(&entry.index));
        let mut evidence: Vec<Entry> = witnessed.chain(named()).cloned().collect();
        evidence.sort_unstable_by_key(|entry| entry.call);
        evidence.dedup_by_key(|entry| entry.call);
        let named = named().map(|entry| entry.call).collect();
        for (position, _) in &mut anomaly.witness.ops {
            let call = entries[*position as usize].call;
            *position = evidence.partition_point(|entry| entry.call < call) as u32;
        }
        Refutation { anomaly, notes, evidence, named }
    }

    pub fn drop_evidence(&mut self) {
        self.anomaly.witness.ops = Vec::new();
        self.evidence = Vec::new();
    }
}

impl Default for KeyLog {
    fn default() -> KeyLog {
        KeyLog {
            newest: None,
            standing: Standing::New,
            ops: 0,
            first_call: NEVER,
            touched: 0,
            method: Method::Graph,
            has_observation: false,
        }
    }
}

impl KeyLog {
    /// Spools what has ended, and judges it.
    pub fn take(&mut self, news: &News, context: &Context) -> Result<(), Setback> {
        context.spool.put_entries(&mut self.newest, &news.ended)?;
        self.ops += news.ended.len() as u32;
        self.first_call = news.ended.iter().map(|entry| entry.call).fold(self.first_call, u32::min);
        self.standing = match std::mem::replace(&mut self.standing, Standing::New) {
            Standing::New => self.advance(Box::default(), news, context)?,
            Standing::Valid(window) => self.advance(window, news, context)?,
            Standing::Resting(place) => self.advance(context.spool.take_back(place)?, news, context)?,
            Standing::Undecided { retry_at } if self.ops >= retry_at => self.begin_again(0, news, context)?,
            standing => context.vet(&news.ended).map(|()| standing)?,
        };
        Ok(())
    }

    pub fn rest(&mut self, spool: &Spool) -> Result<(), Error> {
        if let Standing::Valid(window) = &self.standing {
            self.standing = Standing::Resting(spool.put_aside(window)?);
        }
        Ok(())
    }

    fn advance(&mut self, mut window: Box<Window>, news: &News, context: &Context) -> Result<Standing, Setback> {
        let wider = LEAST_WIDER_MARGIN.min(context.tuning.patience).max(2 * window.margin());
        if window.assumed_too_much(news) {
            return self.begin_again(wider, news, context);
        }
        let Some(trial) = window.try_with(news, context)? else { return Ok(Standing::Valid(window)) };
        match self.note(&trial) {
            Verdict::Valid => {
                let settlement = window.settle(&trial, context);
                window.apply(settlement);
                Ok(Standing::Valid(window))
            }
            Verdict::Unknown => Ok(self.undecided()),
            Verdict::Invalid => match self.refute_narrowly(&trial, news, context)? {
                Some(refuted) => Ok(refuted),
                None => self.begin_again(wider, news, context),
            },
        }
    }

    fn refute_narrowly(&self, failed: &Trial, news: &News, context: &Context) -> Result<Option<Standing>, Setback> {
        if self.ops as usize <= context.tuning.many_ops {
            return Ok(None);
        }
        let Some(suspects) = recall::suspects(failed, &news.open, self.newest, context)? else { return Ok(None) };
        let trial = context.try_to_refute(&suspects)?;
        Ok((trial.report.verdict == Verdict::Invalid).then(|| refuted(trial)))
    }

    /// Judges all the key's operations.
    fn begin_again(&mut self, margin: usize, news: &News, context: &Context) -> Result<Standing, Setback> {
        let mut entries = Vec::new();
        context.spool.load(self.newest, &mut entries)?;
        let trial = context.try_to_refute(entries.iter().chain(news.open.iter().copied()))?;
        Ok(match self.note(&trial) {
            Verdict::Valid => {
                let mut window = Box::new(Window::with_margin(margin));
                window.apply(window.settle(&trial, context));
                Standing::Valid(window)
            }
            Verdict::Unknown => self.undecided(),
            Verdict::Invalid => refuted(trial),
        })
    }

    fn note(&mut self, trial: &Trial) -> Verdict {
        self.has_observation |= trial.report.has_observation;
        if trial.report.keys[0].method == Method::Search {
            self.method = Method::Search;
        }
        trial.report.verdict
    }

    fn undecided(&self) -> Standing {
        Standing::Undecided { retry_at: self.ops.saturating_mul(2) }
    }
}

fn refuted(Trial { entries, mut report, .. }: Trial) -> Standing {
    Standing::Invalid(Box::new(Refutation::new(report.anomalies.remove(0), report.notes, &entries)))
}
