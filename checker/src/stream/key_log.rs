//! All that is known of one key.

use super::context::{Context, Finding, Setback, Trial};
use super::recall;
use super::spool::{Place, Spool};
use super::window::{News, Window};
use crate::exercise::Exercise;
use crate::history::{Entry, NEVER};
use crate::{Anomaly, Error, Method};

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
    pub exercise: Exercise,
    /// Some final read of it has ended.
    pub has_final_read: bool,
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
    /// `entries` are those of the history in which the anomaly was found.
    pub fn refuted(anomaly: Anomaly, notes: Vec<String>, entries: &[&Entry]) -> Standing {
        Standing::Invalid(Box::new(Refutation::new(anomaly, notes, entries)))
    }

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
    fn new(mut anomaly: Anomaly, notes: Vec<String>, entries: &[&Entry]) -> Refutation {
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
            exercise: Exercise::default(),
            has_final_read: false,
        }
    }
}

impl KeyLog {
    /// Spools what has ended, and judges it.
    pub fn take(&mut self, news: &News, context: &Context) -> Result<(), Setback> {
        context.spool.put_entries(&mut self.newest, &news.ended)?;
        self.ops += news.ended.len() as u32;
        self.has_final_read |= news.ended.iter().any(|entry| entry.is_final);
        self.first_call = self.first_call.min(news.ended[0].call);
        self.standing = match std::mem::replace(&mut self.standing, Standing::New) {
            Standing::New => self.advance(Window::new(0, context), news, context)?,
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
        self.note(&trial);
        let Trial { entries, finding, .. } = trial;
        match finding {
            Finding::Valid(proof) => {
                let settlement = window.settle(&entries, &proof.order, context);
                window.apply(settlement);
                Ok(Standing::Valid(window))
            }
            Finding::Unknown => Ok(self.undecided()),
            Finding::Invalid { anomaly, .. } => match self.refute_narrowly(&anomaly, &entries, news, context)? {
                Some(refuted) => Ok(refuted),
                None => self.begin_again(wider, news, context),
            },
        }
    }

    /// `anomaly` is what a window of these entries shows.
    fn refute_narrowly(
        &self,
        anomaly: &Anomaly,
        entries: &[&Entry],
        news: &News,
        context: &Context,
    ) -> Result<Option<Standing>, Setback> {
        if self.ops as usize <= context.tuning.many_ops {
            return Ok(None);
        }
        let blamed: Vec<&Entry> = anomaly.witness.ops.iter().map(|&(position, _)| entries[position as usize]).collect();
        let Some(suspects) = recall::suspects(&blamed, &news.open, self.newest, context)? else { return Ok(None) };
        let trial = context.try_to_refute(&suspects)?;
        let Finding::Invalid { anomaly, notes } = trial.finding else { return Ok(None) };
        Ok(Some(Standing::refuted(*anomaly, notes, &trial.entries)))
    }

    /// Judges all the key's operations.
    fn begin_again(&mut self, margin: usize, news: &News, context: &Context) -> Result<Standing, Setback> {
        let mut entries = Vec::new();
        context.spool.load(self.newest, &mut entries)?;
        let trial = context.try_to_refute(entries.iter().chain(news.open.iter().copied()))?;
        self.note(&trial);
        Ok(match trial.finding {
            Finding::Valid(proof) => {
                let mut window = Window::new(margin, context);
                window.apply(window.settle(&trial.entries, &proof.order, context));
                Standing::Valid(window)
            }
            Finding::Unknown => self.undecided(),
            Finding::Invalid { anomaly, notes } => Standing::refuted(*anomaly, notes, &trial.entries),
        })
    }

    fn note(&mut self, trial: &Trial) {
        // A window starts from another value than the initial one only if an earlier window has seen a change.
        if let Finding::Valid(proof) = &trial.finding {
            self.exercise = self.exercise.with(proof.exercise);
        }
        if trial.method == Method::Search {
            self.method = Method::Search;
        }
    }

    fn undecided(&self) -> Standing {
        Standing::Undecided { retry_at: self.ops.saturating_mul(2) }
    }
}
