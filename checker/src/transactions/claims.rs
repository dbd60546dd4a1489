//! What the search for an order can choose. Of a claim and its reverse, every valid order keeps just one.

use super::dependencies::{Dependency, OpenRead, Version};
use crate::options::Timing;
use crate::report::Relation;

/// The claim that one version of a key comes before another.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub key: u32,
    pub first: &'a Version,
    pub second: &'a Version,
}

impl<'a> Pair<'a> {
    pub fn reversed(self) -> Self {
        Pair { first: self.second, second: self.first, ..self }
    }

    /// The transactions that it puts before the second's writer, for one of the two reasons.
    pub fn sources(&self, relation: Relation) -> impl Iterator<Item = u32> {
        self.candidates(relation).iter().copied().filter(|&txn| txn != self.second.writer)
    }

    fn candidates(&self, relation: Relation) -> &'a [u32] {
        if relation == Relation::Ww { std::slice::from_ref(&self.first.writer) } else { &self.first.readers }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Claim<'a> {
    Pair(Pair<'a>),
    /// A single edge on the way to meeting a [`Demand`].
    Edge(Dependency),
}

/// An edge that holds if one transaction wrote the key before another, or came before it.
#[derive(Clone, Copy)]
pub(super) struct AssumedEdge {
    pub edge: Dependency,
    /// The transaction that is assumed to come before the edge's end.
    pub first: u32,
    /// It is between a write and a read that did not find the row. Otherwise two writes are assumed to be in order.
    pub is_of_open_read: bool,
}

impl Claim<'_> {
    pub fn reversed(self) -> Self {
        match self {
            Claim::Pair(pair) => Claim::Pair(pair.reversed()),
            Claim::Edge(edge) => {
                let relation = match edge.relation {
                    Relation::Wr => Relation::Rw,
                    Relation::Rw => Relation::Wr,
                    Relation::Wrp => Relation::Rwp,
                    Relation::Rwp => Relation::Wrp,
                    other => other,
                };
                Claim::Edge(Dependency { from: edge.to, to: edge.from, relation, ..edge })
            }
        }
    }

    /// The kinds of edge that it brings.
    pub fn relations(&self) -> &[Relation] {
        match self {
            Claim::Pair(_) => &[Relation::Ww, Relation::Rw],
            Claim::Edge(edge) => std::slice::from_ref(&edge.relation),
        }
    }

    /// The transactions that its edges of one kind leave.
    pub fn sources(&self, relation: Relation) -> impl Iterator<Item = u32> {
        let all = match self {
            Claim::Pair(pair) => pair.candidates(relation),
            Claim::Edge(edge) => std::slice::from_ref(&edge.from),
        };
        all.iter().copied().filter(|&txn| txn != self.target())
    }

    /// The transaction that all its edges enter.
    pub fn target(&self) -> u32 {
        match self {
            Claim::Pair(pair) => pair.second.writer,
            Claim::Edge(edge) => edge.to,
        }
    }

    pub fn edge(&self, from: u32, relation: Relation) -> Dependency {
        let (Claim::Pair(Pair { key, .. }) | Claim::Edge(Dependency { key, .. })) = *self;
        Dependency { from, to: self.target(), relation, key, needs: Timing::Any }
    }

    /// One of its edges, as an explanation needs it.
    pub fn assumed(&self, edge: Dependency) -> AssumedEdge {
        match self {
            Claim::Pair(pair) => AssumedEdge { edge, first: pair.first.writer, is_of_open_read: false },
            Claim::Edge(_) => AssumedEdge { edge, first: edge.from, is_of_open_read: edge.relation != Relation::Ww },
        }
    }
}

/// What a level asks of an open read. At the least it must follow some version that hides the row.
pub(super) struct Demand<'a> {
    pub read: &'a OpenRead,
    /// That must also be the latest version before it.
    pub is_fresh: bool,
}

impl Demand<'_> {
    /// The writers of the versions that must not be the latest before the read.
    pub fn must_not_find(&self) -> &[u32] {
        if self.is_fresh { &self.read.showing } else { &[] }
    }

    pub fn misses(&self, writer: u32) -> Dependency {
        self.edge(self.read.reader, self.read.misses(), writer)
    }

    /// The sets of edges of which one must be kept, given the latest writer before the read that it must not find.
    /// Returns `None` if nothing need be kept.
    pub fn ways(&self, latest: Option<u32>) -> Option<Vec<Vec<Dependency>>> {
        let follows = |&hider: &u32| {
            let replaces = latest.map(|writer| self.edge(writer, Relation::Ww, hider));
            replaces.into_iter().chain([self.edge(hider, self.read.sees(), self.read.reader)]).collect()
        };
        let precedes = latest.map(|writer| vec![self.misses(writer)]);
        (latest.is_some() || !self.read.starts_hidden)
            .then(|| precedes.into_iter().chain(self.read.hiding.iter().map(follows)).collect())
    }

    fn edge(&self, from: u32, relation: Relation, to: u32) -> Dependency {
        Dependency { from, to, relation, key: self.read.key, needs: Timing::Any }
    }
}
