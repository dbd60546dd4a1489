//! Orders each chain, and the chains among themselves.

use super::links::{Graph, Id, Members, NONE, Zone};
use crate::linearizability::subhistory::{Finding, LOST_WRITE, STALE_READ, Violation};

struct Chain {
    zone: Zone,
    /// Where its operations are in the list of all chains' operations.
    start: u32,
    end: u32,
}

impl<T> Graph<'_, T> {
    pub(super) fn finish(&self) -> Finding {
        self.linearize().map_or_else(|violation| Finding::Violation(Box::new(violation)), Finding::Order)
    }

    fn linearize(&self) -> Result<Vec<Id>, Violation> {
        // Each version's reads as a linked list, in the order of their invocations.
        let mut next_read = vec![NONE; self.nodes.len()];
        for read in (0..self.initial()).rev().filter(|&id| self.node(id).is_read) {
            next_read[read as usize] = std::mem::replace(&mut next_read[self.node(read).source as usize], read);
        }

        let (mut members, mut chains) = (Vec::with_capacity(self.ops.len()), Vec::new());
        let starts_chain = |&id: &Id| self.node(id).source == NONE && self.is_kept(id);
        for head in [self.initial()].into_iter().chain((0..self.initial()).filter(starts_chain)) {
            let (start, mut zone, mut version) = (members.len(), Zone::EMPTY, head);
            if head == self.initial() {
                zone.first_end = (0, NONE);
            }
            while version != NONE {
                let mut id = if version == self.initial() { next_read[version as usize] } else { version };
                while id != NONE {
                    let op = self.op(id);
                    if op.ret < zone.last_start.0 {
                        return Err(self.out_of_order(&members[start..], id));
                    }
                    zone.add(id, op.call, op.ret);
                    members.push(id);
                    id = next_read[id as usize];
                }
                version = self.node(version).child;
            }
            chains.push(Chain { zone, start: start as u32, end: members.len() as u32 });
        }
        if members.len() < (0..self.initial()).filter(|&id| self.is_kept(id)).count() {
            return Err(self.circular(&members));
        }

        // If any order of the chains fits real time, this one does.
        chains[1..].sort_by_key(|chain| chain.zone.first_end.0.min(chain.zone.last_start.0));
        let of = |chain: &Chain| &members[chain.start as usize..chain.end as usize];
        let (mut order, mut latest) = (Vec::with_capacity(members.len()), &chains[0]);
        order.extend(of(latest));
        for (position, chain) in chains.iter().enumerate().skip(1) {
            let clashes = |chain: &&Chain| chain.zone.first_end.0 < latest.zone.last_start.0;
            if clashes(&chain) {
                let members = |chain: &Chain| Members { zone: chain.zone, ids: of(chain) };
                let explain = |chain: &Chain| self.interleaved(members(latest), members(chain));
                let first = explain(chain);
                // An append that no read saw may only have been overwritten. If the old value was still served after
                // a write that did show, then it was stale, and nothing need have been lost.
                let was_seen = |chain: &&Chain| self.node(of(chain)[0]).seen_by != NONE;
                let is_unseen_write = first.kind == LOST_WRITE && !was_seen(&chain);
                let seen = chains[position..].iter().filter(clashes).find(was_seen).filter(|_| is_unseen_write);
                return Err(seen.map(explain).filter(|other| other.kind == STALE_READ).unwrap_or(first));
            }
            if chain.zone.last_start.0 > latest.zone.last_start.0 {
                latest = chain;
            }
            order.extend(of(chain));
        }
        Ok(order)
    }
}
