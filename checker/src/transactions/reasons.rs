//! The sentence for one edge. It is found afresh in the two transactions' own steps, so an edge that
//! the history does not bear out is never reported.

use super::accesses::{Access, Accesses, Datatype, in_words, longest_read};
use super::claims::AssumedEdge;
use super::dependencies::{Dependency, NO_KEY};
use super::final_state::last_reads;
use super::row_reasons::{self, write_in_words};
use super::timing::follows_in_process;
use crate::history::{Error, Packed, Result};
use crate::options::Timing;
use crate::report::{MOST_OPS, Relation};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

pub(super) struct Reason {
    pub sentence: String,
    /// The other transactions that it takes to show the edge.
    pub supporters: Vec<u32>,
}

impl From<String> for Reason {
    fn from(sentence: String) -> Reason {
        Reason { sentence, supporters: Vec::new() }
    }
}

struct Explainer<'a, 'h> {
    all: &'a Accesses<'h>,
    edge: Dependency,
    /// The two ends of the edge and its key, as an explanation cites them.
    from: String,
    to: String,
    key: String,
}

/// Finds the reason for an edge. Where a third transaction must show it, one of `members` is preferred.
pub(super) fn of(all: &Accesses, edge: Dependency, members: &[u32]) -> Result<Reason> {
    let explainer = Explainer::new(all, edge);
    let Explainer { from, to, .. } = &explainer;
    let history = all.history;
    let reason = match (edge.relation, all.datatype) {
        _ if history.entry(edge.from).failed() || history.entry(edge.to).failed() => None,
        (Relation::Realtime, _) => {
            history.ended_before(edge.from, edge.to).then(|| format!("{from} ended before {to} began").into())
        }
        (Relation::Process, _) => {
            let process = history.entry(edge.to).process;
            let sentence = format!("process {process} ran {from} before {to}");
            follows_in_process(history, edge.from, edge.to).then(|| sentence.into())
        }
        (Relation::Wr, _) => explainer.read_from(),
        (Relation::Ww, Datatype::Lists) => explainer.appended_before(members),
        (Relation::Rw, Datatype::Lists) => explainer.missed_append(),
        (Relation::Rw, _) => explainer.missed_write(),
        (Relation::Ww, _) => {
            explainer.wrote_over().or_else(|| explainer.wrote_first()).or_else(|| explainer.wrote_last())
        }
        (Relation::Wrp | Relation::Rwp, _) => row_reasons::of_edge(all, edge).map(Reason::from),
    };
    reason.ok_or_else(|| Error::Internal(format!("the history does not bear out {from} {} {to}", edge.relation)))
}

/// The words for what an order of two writes brings about.
pub(super) fn of_assumed(all: &Accesses, assumed: AssumedEdge) -> Result<Reason> {
    let AssumedEdge { edge, first: first_writer, is_of_open_read } = assumed;
    let explainer = Explainer::new(all, edge);
    let Explainer { from, to, key, .. } = &explainer;
    let unfounded = || Error::Internal(format!("no order of writes gives {from} {} {to}", edge.relation));
    if is_of_open_read {
        return row_reasons::of_assumed(all, edge).map(Reason::from).ok_or_else(unfounded);
    }
    let last_write = |txn| explainer.writes(txn).next_back();
    let reason = last_write(first_writer).zip(last_write(edge.to)).and_then(|(first, second)| {
        let [old, new] = [first, second].map(in_words);
        let sentence = match edge.relation {
            Relation::Ww => format!("{from} wrote {old} to {key} before {to} wrote {new}"),
            _ if !explainer.reads(edge.from).any(|read| read.value == first) => return None,
            _ => format!("{from} read {key} as {old} before {to} wrote {new}"),
        };
        Some(Reason { sentence, supporters: vec![first_writer] })
    });
    reason.ok_or_else(unfounded)
}

impl<'a, 'h> Explainer<'a, 'h> {
    fn new(all: &'a Accesses<'h>, edge: Dependency) -> Self {
        let key = if edge.key == NO_KEY { String::new() } else { all.key_in_words(edge.key) };
        Explainer { all, edge, from: all.history.cite(edge.from), to: all.history.cite(edge.to), key }
    }

    fn reads(&self, txn: u32) -> impl Iterator<Item = Access<'h>> {
        self.all.by(txn, self.edge.key).iter().copied().filter(|access| !access.is_write)
    }

    fn writes(&self, txn: u32) -> impl DoubleEndedIterator<Item = Packed<'h>> {
        self.all.by(txn, self.edge.key).iter().filter(|access| access.is_write).map(|access| access.value)
    }

    fn read_from(&self) -> Option<Reason> {
        let Explainer { from, to, key, .. } = self;
        let is_its_write = |value: &Packed| self.writes(self.edge.from).any(|written| written == *value);

        let sentence = |read: Access| {
            let how = match self.all.datatype {
                Datatype::Lists => {
                    format!("ends in the {} that {from} appended", in_words(read.list().last().filter(is_its_write)?))
                }
                _ if !is_its_write(&read.value) => return None,
                _ if self.all.is_delete(read.value) => format!("only the delete by {from} explains"),
                _ => format!("{from} wrote"),
            };
            Some(format!("{to} read {key} as {}, which {how}", in_words(read.value)))
        };
        let holding = |read: Access| {
            let [list, element] = [read.value, read.list().find(is_its_write)?].map(in_words);
            Some(format!("{to} read {key} as {list}, which holds the {element} that {from} appended"))
        };
        let of_lists = || self.reads(self.edge.to).filter(|_| self.all.datatype == Datatype::Lists).find_map(holding);
        self.reads(self.edge.to).find_map(sentence).or_else(of_lists).map(Reason::from)
    }

    /// An element of `from`, and one of `to` that the read does not have before it.
    fn order_shown_by(&self, read: &Access) -> Option<[Packed<'h>; 2]> {
        // An element that is there twice counts where it comes first, as it does for the edges.
        let mut offsets = HashMap::<Packed, usize>::default();
        read.list().zip(0..).for_each(|(element, offset)| _ = offsets.entry(element).or_insert(offset));
        let offset = |value: &Packed| offsets.get(value).copied();
        let last = self.writes(self.edge.to).map(|second| offset(&second).unwrap_or(usize::MAX)).max()?;
        let first = self.writes(self.edge.from).rfind(|first| offset(first).is_some_and(|at| at < last))?;
        let second =
            self.writes(self.edge.to).find(|second| offset(second).is_none_or(|at| Some(at) > offset(&first)))?;
        Some([first, second])
    }

    fn appended_before(&self, members: &[u32]) -> Option<Reason> {
        let Explainer { from, to, key, .. } = self;
        let shows_it = |read: &Access| !read.is_write && self.order_shown_by(read).is_some();
        let by_member = members.iter().flat_map(|&member| self.reads(member)).find(shows_it);
        let read = by_member.or_else(|| self.all.nearest(self.edge.key, self.edge.to, shows_it))?;
        let [first, second] = self.order_shown_by(&read)?;
        let how = match read.list().any(|element| element == second) {
            true => "them in that order",
            false => "the first without the second",
        };
        let [first, second] = [first, second].map(in_words);
        let reader = self.all.history.cite(read.txn);
        let sentence =
            format!("{from} appended {first} to {key} before {to} appended {second}, since {reader} read {how}");
        // Where reads disagree, the longest gives the order, so a witness needs that one too.
        let longest = longest_read(self.all.on_key(self.edge.key))?;
        let mut cited = [read.txn, self.edge.from, self.edge.to].into_iter().flat_map(|txn| self.reads(txn));
        let disagrees = cited.any(|read| !longest.list().starts_with(&read.list()));
        Some(Reason { sentence, supporters: [read.txn].into_iter().chain(disagrees.then_some(longest.txn)).collect() })
    }

    fn missed_append(&self) -> Option<Reason> {
        let Explainer { from, to, key, .. } = self;
        let sentence = |read: Access| {
            let seen: HashSet<Packed> = read.list().collect();
            let missed = self.writes(self.edge.to).find(|value| !seen.contains(value))?;
            let [list, missed] = [read.value, missed].map(in_words);
            Some(format!("{from} read {key} as {list}, without the {missed} that {to} appended"))
        };
        self.reads(self.edge.from).find_map(sentence).map(Reason::from)
    }

    fn wrote_over(&self) -> Option<Reason> {
        let Explainer { from, to, key, .. } = self;
        let old = self.writes(self.edge.from).next_back().filter(|&old| !self.all.is_delete(old))?;
        let own = self.all.by(self.edge.to, self.edge.key);
        let read = own.iter().position(|access| !access.is_write && access.value == old)?;
        let new = own[read..].iter().rfind(|access| access.is_write)?.value;
        let did =
            if self.all.is_delete(new) { "deleted it".into() } else { format!("wrote {} over it", in_words(new)) };
        Some(format!("{to} read {key} as {}, which {from} wrote, and then {did}", in_words(old)).into())
    }

    fn wrote_first(&self) -> Option<Reason> {
        let Explainer { all, edge, from, key, .. } = self;
        let old = self.writes(edge.from).next().filter(|_| all.queries.init == Some(edge.from))?;
        let new = write_in_words(all, edge.to, self.writes(edge.to).next_back()?);
        Some(format!("{from} made {key} with {} at the start, before {new}", in_words(old)).into())
    }

    fn wrote_last(&self) -> Option<Reason> {
        let Explainer { all, edge, from, to, key } = self;
        let (old, new) = (self.writes(edge.from).next_back()?, self.writes(edge.to).next_back()?);
        let shows_it = |read: &Access| read.value == new && all.is_acknowledged_before(edge.from, read.txn);
        let read = last_reads(all, edge.key).into_iter().find(shows_it)?;
        let [old, new] = [old, new].map(in_words);
        let reader = all.history.cite(read.txn);
        let sentence =
            format!("{from} wrote {old} to {key} before {to} wrote {new}, since the final read {reader} found {new}");
        Some(Reason { sentence, supporters: vec![read.txn] })
    }

    fn missed_write(&self) -> Option<Reason> {
        let Explainer { from, key, .. } = self;
        let new = write_in_words(self.all, self.edge.to, self.writes(self.edge.to).next_back()?);
        let reason = |read: Access| {
            let Reason { sentence: why, supporters } = self.why_older(read.value)?;
            let old = in_words(read.value);
            let sentence = format!("{from} read {key} as {old}, and missed {new}{why}");
            Some(Reason { sentence, supporters })
        };
        self.reads(self.edge.from).find_map(reason)
    }

    /// A clause that says why `to` wrote after this value was in place.
    fn why_older(&self, value: Packed) -> Option<Reason> {
        let Explainer { all, edge, .. } = *self;
        if value == all.initial {
            return Some(String::new().into());
        }
        let writer = all.writer(edge.key, value, edge.from).filter(|&writer| writer != edge.to)?;
        let old = in_words(value);
        if self.reads(edge.to).any(|read| read.value == value) {
            return Some(Reason { sentence: format!(", having read {old} itself"), supporters: vec![writer] });
        }
        if all.queries.init == Some(writer) {
            return Some(Reason { sentence: String::new(), supporters: vec![writer] });
        }
        let precedes = |txn| match edge.needs {
            Timing::Any => false,
            Timing::Process => follows_in_process(all.history, txn, edge.to),
            Timing::RealTime => all.history.ended_before(txn, edge.to),
        };
        let earlier = all.nearest(edge.key, writer, |access| access.value == value && precedes(access.txn))?;
        let verb = if earlier.is_write { "written" } else { "read" };
        let how = if edge.needs == Timing::Process { " in the same process" } else { " and ended" };
        let sentence = format!(" after {} had {verb} {old}{how}", all.history.cite(earlier.txn));
        Some(Reason { sentence, supporters: vec![writer, earlier.txn] })
    }
}

/// Several edges' reasons as one.
pub(super) fn joined(reasons: &[Reason]) -> Reason {
    let mut sentence = reasons.iter().take(MOST_OPS).map(|reason| &reason.sentence).join("; ");
    if let more @ 1.. = reasons.len().saturating_sub(MOST_OPS) {
        sentence += &format!("; and {more} more such edges");
    }
    Reason { sentence, supporters: reasons.iter().flat_map(|reason| &reason.supporters).copied().collect() }
}
