//! A key's events in order, and what is open at a cursor that can move both ways.

use crate::history::IndexSet;
use crate::linearizability::datatype::{RegisterOp, Token, Versioned};
use crate::linearizability::subhistory::Timed;
use foldhash::HashMap;

pub(super) type Op = Timed<RegisterOp>;

/// A set of open successful operations, one bit for each slot.
pub(super) type Slots = u128;
/// A value, numbered from 0. The initial value is 0.
pub(super) type Val = u32;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Invoke,
    Complete,
    /// The invocation of an operation of unknown outcome, which joins a pool.
    Offer,
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub kind: Kind,
    /// The operation's position among those of the key.
    pub op: u32,
    /// The operation's slot, or its pool.
    pub place: u32,
}

/// Operations of unknown outcome with equal arguments. Once invoked, any will do as well as another.
pub(super) struct Pool {
    pub op: RegisterOp,
    pub members: Vec<u32>,
    pub invoked: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct OpenOn {
    pub reads: Slots,
    pub writes: Slots,
    /// The `cas` operations that expect the value.
    pub swaps: Slots,
}

pub(super) struct Timeline {
    /// The operations, with their values numbered as [`Val`].
    pub ops: Vec<Op>,
    pub tokens: IndexSet<Token>,
    pub events: Vec<Event>,
    pub cursor: usize,
    pub pools: Vec<Pool>,
    /// For each value, the `cas` pools that expect it.
    pub pools_from: Vec<Vec<usize>>,
    pub slots: [u32; Slots::BITS as usize],
    pub by_value: Vec<OpenOn>,
    pub all: OpenOn,
}

pub(super) fn each(mut slots: Slots) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = (slots != 0).then(|| slots.trailing_zeros() as usize)?;
        slots &= slots - 1;
        Some(slot)
    })
}

impl Timeline {
    /// Returns `None` if more operations are open at once than there are slots.
    pub fn new(ops: &[Op], initial: Token) -> Option<Timeline> {
        let mut tokens = IndexSet::from_iter([initial]);
        let mut number = |token| tokens.insert_full(token).0 as Val;
        let renumber = |op: &Op| match op.op {
            RegisterOp::Read(value) => op.with(RegisterOp::Read(number(value))),
            RegisterOp::Write(value) => op.with(RegisterOp::Write(number(value))),
            RegisterOp::Cas(old, new) => op.with(RegisterOp::Cas(number(old), number(new))),
        };
        let ops: Vec<Op> = ops.iter().map(renumber).collect();
        let mut observed = vec![false; tokens.len()];
        ops.iter().filter_map(|op| op.op.observes()).for_each(|value| observed[value as usize] = true);

        let mut times = Vec::with_capacity(2 * ops.len());
        for (id, op) in (0u32..).zip(&ops) {
            if op.is_ok() {
                times.extend([(op.call, id), (op.ret, id)]);
            } else if op.op.writes().is_some_and(|value| observed[value as usize]) {
                times.push((op.call, id));
            }
        }
        times.sort_unstable();
        let (mut pools, mut pool_of, mut pools_from) =
            (Vec::<Pool>::new(), HashMap::default(), vec![Vec::new(); tokens.len()]);
        let (mut events, mut free, mut slot_of) = (Vec::with_capacity(times.len()), Slots::MAX, vec![0u8; ops.len()]);
        for (time, id) in times {
            let (op, slot) = (&ops[id as usize], &mut slot_of[id as usize]);
            let (kind, place) = if !op.is_ok() {
                let pool = *pool_of.entry(op.op).or_insert_with(|| {
                    op.op.observes().inspect(|&old| pools_from[old as usize].push(pools.len()));
                    pools.push(Pool { op: op.op, members: Vec::new(), invoked: 0 });
                    pools.len() - 1
                });
                pools[pool].members.push(id);
                (Kind::Offer, pool as u32)
            } else {
                if time == op.call {
                    *slot = each(free).next()? as u8;
                }
                free ^= 1 << *slot;
                (if time == op.call { Kind::Invoke } else { Kind::Complete }, (*slot).into())
            };
            events.push(Event { kind, op: id, place });
        }
        let by_value = vec![OpenOn::default(); tokens.len()];
        let all = OpenOn::default();
        Some(Timeline { ops, tokens, events, cursor: 0, pools, pools_from, slots: [0; _], by_value, all })
    }

    /// The operation of the event at the cursor.
    pub fn next_op(&self) -> usize {
        self.events[self.cursor].op as usize
    }

    pub fn in_slot(&self, slot: usize) -> &Op {
        &self.ops[self.slots[slot] as usize]
    }

    pub fn forward(&mut self) {
        self.toggle(true);
        self.cursor += 1;
    }

    pub fn back(&mut self) {
        self.cursor -= 1;
        self.toggle(false);
    }

    fn toggle(&mut self, forward: bool) {
        let Event { kind, op, place } = self.events[self.cursor];
        if let Kind::Offer = kind {
            let invoked = &mut self.pools[place as usize].invoked;
            *invoked = if forward { *invoked + 1 } else { *invoked - 1 };
            return;
        }
        self.slots[place as usize] = op;
        let (value, all) = (&mut self.by_value, &mut self.all);
        let sets = match self.ops[op as usize].op {
            RegisterOp::Read(seen) => [&mut value[seen as usize].reads, &mut all.reads],
            RegisterOp::Write(new) => [&mut value[new as usize].writes, &mut all.writes],
            RegisterOp::Cas(old, _) => [&mut value[old as usize].swaps, &mut all.swaps],
        };
        sets.into_iter().for_each(|set| *set ^= 1 << place);
    }
}
