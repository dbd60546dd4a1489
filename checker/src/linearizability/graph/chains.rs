//! Orders each chain, and the chains among themselves.

use super::links::{Graph, Id, NONE};
use super::zone::{Members, Zone};
use crate::linearizability::subhistory::{Finding, Violation};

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
        for chain in &chains[1..] {
            if chain.zone.first_end.0 < latest.zone.last_start.0 {
                let [one, other] = [latest, chain].map(|chain| Members { zone: chain.zone, ids: of(chain) });
                return Err(self.interleaved(one, other));
            }
            if chain.zone.last_start.0 > latest.zone.last_start.0 {
                latest = chain;
            }
            order.extend(of(chain));
        }
        Ok(order)
    }
}
