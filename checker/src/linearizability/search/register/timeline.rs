//! A key's events in order, and what is open at a cursor that can move both ways.

use crate::history::IndexSet;
use crate::linearizability::datatype::{RegisterOp, Token, Versioned};
use crate::linearizability::subhistory::Timed;
use foldhash::HashMap;
use itertools::Itertools;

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

/// A write or a `cas` that takes effect just before an event.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub event: u32,
    pub op: u32,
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
        // Values that repeat are mostly small integers, which need no hashing.
        let mut small = [None; 64];
        let mut number = |token: Token| {
            let mut look_up = || tokens.insert_full(token).0 as Val;
            match small.get_mut(token as usize) {
                Some(known) => *known.get_or_insert_with(look_up),
                None => look_up(),
            }
        };
        let renumber = |op: &Op| match op.op {
            RegisterOp::Read(value) => op.with(RegisterOp::Read(number(value))),
            RegisterOp::Write(value) => op.with(RegisterOp::Write(number(value))),
            RegisterOp::Cas(old, new) => op.with(RegisterOp::Cas(number(old), number(new))),
        };
        let ops: Vec<Op> = ops.iter().map(renumber).collect();
        let mut observed = vec![false; tokens.len()];
        ops.iter().filter_map(|op| op.op.observes()).for_each(|value| observed[value as usize] = true);

        let matters = |op: &Op| op.is_ok() || op.op.writes().is_some_and(|value| observed[value as usize]);
        let calls = (0u32..).zip(&ops).filter(|(_, op)| matters(op)).map(|(id, op)| (op.call, id));
        let ends =
            (0u32..).zip(&ops).filter(|(_, op)| op.is_ok()).map(|(id, op)| u64::from(op.ret) << 32 | u64::from(id));
        let ends = ends.sorted_unstable().map(|end| ((end >> 32) as u32, end as u32));
        let times = calls.merge(ends);
        let (mut pools, mut pool_of, mut pools_from) =
            (Vec::<Pool>::new(), HashMap::default(), vec![Vec::new(); tokens.len()]);
        let (mut events, mut free, mut slot_of) = (Vec::with_capacity(2 * ops.len()), Slots::MAX, vec![0u8; ops.len()]);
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

    /// Goes back to an earlier event.
    #[inline]
    pub fn seek(&mut self, event: usize) {
        while self.cursor > event {
            self.cursor -= 1;
            self.toggle(false);
        }
    }

    /// The value that an operation leaves, what is owed after it, and whether an open read has seen it.
    #[inline]
    pub fn effect(&self, id: u32, mut owed: Slots) -> (Val, Slots, bool) {
        let op = self.ops[id as usize].op;
        let value = op.writes().expect("reads are never moves");
        if let RegisterOp::Write(_) = op {
            // Every other open write could have come just before this one, and been overwritten.
            owed &= !self.all.writes;
        }
        let reads = owed & self.by_value[value as usize].reads;
        (value, owed & !reads, reads != 0)
    }

    /// Puts back among the moves the reads and the overwritten writes, which they leave out.
    pub fn linearization(&self, moves: &[Move]) -> Vec<u32> {
        let mut is_move = vec![false; self.ops.len()];
        moves.iter().for_each(|step| is_move[step.op as usize] = true);
        let (mut order, mut waiting, mut value) = (Vec::with_capacity(self.ops.len()), Vec::new(), 0);
        let (of, mut moves) = (|id: u32| self.ops[id as usize].op, moves.iter().peekable());
        for (at, event) in (0..).zip(&self.events) {
            if matches!(event.kind, Kind::Invoke) && !is_move[event.op as usize] {
                if of(event.op) == RegisterOp::Read(value) { &mut order } else { &mut waiting }.push(event.op);
            }
            while let Some(step) = moves.next_if(|step| step.event == at) {
                if let RegisterOp::Write(_) = of(step.op) {
                    order.extend(waiting.extract_if(.., |id| of(*id).writes().is_some()));
                }
                order.push(step.op);
                value = of(step.op).writes().expect("reads are never moves");
                order.extend(waiting.extract_if(.., |id| of(*id) == RegisterOp::Read(value)));
            }
        }
        order
    }

    #[inline]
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
