//! Proves a register's entries valid without unpacking them, where its values are nil and small integers.
//! It declines all else, an anomaly included, and `register` then has the say.

use super::register::{apply, coverage};
use crate::history::{Atom, Datum, Entry, NEVER, Value};
use crate::linearizability::datatype::register::{Register, RegisterOp, Token, Tokens};
use crate::linearizability::graph;
use crate::linearizability::replay::replay;
use crate::linearizability::subhistory::{Finding, Subhistory, Timed};
use crate::options::{Builtin, NilReads};
use crate::report::Coverage;

#[derive(Clone, Copy)]
pub(super) struct SmallRegister {
    has_cas: bool,
    paired: bool,
}

/// An order of some entries that has been replayed.
pub(crate) struct Proof {
    /// The order, as positions among the entries.
    pub order: Vec<u32>,
    pub coverage: Coverage,
}

/// An entry that is not of the plainest shape.
struct Declined;

impl SmallRegister {
    pub fn new(model: Builtin, nil_reads: NilReads, paired: bool) -> Option<SmallRegister> {
        let is_register = matches!(model, Builtin::Register | Builtin::CasRegister);
        (is_register && nil_reads == NilReads::Unset)
            .then_some(SmallRegister { has_cas: model == Builtin::CasRegister, paired })
    }

    pub fn prove(self, entries: &[&Entry], start: &Datum) -> Option<Proof> {
        let tokens = Tokens::default();
        let nil = tokens.of(&Value::Null);
        let token = |atom: Atom| atom.number().map_or(Some(nil), Tokens::of_small).ok_or(Declined);
        let mut key = Subhistory { ops: Vec::with_capacity(entries.len()), ..Subhistory::new(None) };
        for (id, entry) in (0..).zip(entries) {
            let op = self.lower(entry, token).ok()?.filter(|_| !entry.failed());
            let ret = if entry.is_ok() { entry.ret } else { NEVER };
            key.ops.extend(op.map(|op| Timed { id, call: entry.call, ret, op }));
        }
        let initial = token(start.as_atom()?).ok()?;
        let register = Register { initial, tokens, describe: &|_| String::new() };
        let Finding::Order(mut order) = graph::register::decide(&register, &key)? else { return None };
        let mut value = initial;
        replay(&key.ops, &order, |op| apply(value, op.op).map(|after| value = after).is_some()).ok()?;
        order.iter_mut().for_each(|position| *position = key.ops[*position as usize].id);
        Some(Proof { order, coverage: coverage(&key, initial) })
    }

    /// Turns an entry into a register's operation, or into `None` if it is a read with no result.
    fn lower(
        self,
        entry: &Entry,
        token: impl Fn(Atom) -> Result<Token, Declined>,
    ) -> Result<Option<RegisterOp>, Declined> {
        let output = entry.output();
        if entry.f == Entry::READ {
            return self.seen(&entry.input, output)?.map(|seen| token(seen).map(RegisterOp::Read)).transpose();
        }
        if output.is_some_and(|output| *output != entry.input) {
            return Err(Declined);
        }
        let op = match (entry.f, self.paired, &entry.input) {
            (Entry::WRITE, true, &Datum::Pair(_, new)) => RegisterOp::Write(token(new)?),
            (Entry::WRITE, false, new) => RegisterOp::Write(token(new.as_atom().ok_or(Declined)?)?),
            (Entry::CAS, true, &Datum::KeyedPair(_, old, new)) | (Entry::CAS, false, &Datum::Pair(old, new))
                if self.has_cas && old != new =>
            {
                RegisterOp::Cas(token(old)?, token(new)?)
            }
            _ => return Err(Declined),
        };
        Ok(Some(op))
    }

    fn seen(self, input: &Datum, output: Option<&Datum>) -> Result<Option<Atom>, Declined> {
        match (self.paired, input, output) {
            (true, Datum::Pair(..), None) | (false, Datum::Nil, None) => Ok(None),
            (true, Datum::Pair(asked, _), Some(Datum::Pair(key, seen))) if asked == key => Ok(Some(*seen)),
            (false, Datum::Nil, Some(seen)) => seen.as_atom().map(Some).ok_or(Declined),
            _ => Err(Declined),
        }
    }
}
