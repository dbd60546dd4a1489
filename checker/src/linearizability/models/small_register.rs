//! Proves a register's entries valid without unpacking them, where its values are nil and small integers.
//! It declines all else, an anomaly included, and `register` then has the say.

use super::register::{apply, decide_quickly};
use crate::history::{Atom, Datum, Entry, NEVER, Value};
use crate::linearizability::datatype::RegisterOp::{Cas, Read, Write};
use crate::linearizability::datatype::{Register, Tokens};
use crate::linearizability::replay::replay;
use crate::linearizability::subhistory::{Finding, Subhistory, Timed};
use crate::report::Method;

/// Gives an order that has been replayed, as positions among the entries.
pub(super) fn prove(entries: &[&Entry], start: &Datum, has_cas: bool, paired: bool) -> Option<(Method, Vec<u32>)> {
    let tokens = Tokens::default();
    let nil = tokens.of(&Value::Null);
    let token = |atom: Atom| atom.number().map_or(Some(nil), Tokens::of_small);
    let mut key = Subhistory::new(Vec::with_capacity(entries.len()));
    for (id, entry) in (0..).zip(entries) {
        let output = entry.output();
        let op = match (entry.f, paired, &entry.input, output) {
            (Entry::READ, true, Datum::Pair(..), None) | (Entry::READ, false, Datum::Nil, None) => continue,
            (Entry::READ, true, &Datum::Pair(asked, _), Some(&Datum::Pair(key, seen))) if asked == key => {
                Read(token(seen)?)
            }
            (Entry::READ, false, Datum::Nil, Some(seen)) => Read(token(seen.as_atom()?)?),
            (.., input, Some(output)) if output != input => return None,
            (Entry::WRITE, true, &Datum::Pair(_, new), _) => Write(token(new)?),
            (Entry::WRITE, false, new, _) => Write(token(new.as_atom()?)?),
            (Entry::CAS, true, &Datum::KeyedPair(_, old, new), _) | (Entry::CAS, false, &Datum::Pair(old, new), _)
                if has_cas =>
            {
                match (old == new, output) {
                    (false, _) => Cas(token(old)?, token(new)?),
                    (true, Some(_)) => Read(token(old)?),
                    (true, None) => continue,
                }
            }
            _ => return None,
        };
        let ret = if entry.is_ok() { entry.ret } else { NEVER };
        key.ops.extend((!entry.failed()).then_some(Timed { id, call: entry.call, ret, op }));
    }
    let initial = token(start.as_atom()?)?;
    let register = Register { initial, tokens, describe: &|_| String::new() };
    let (method, Finding::Order(mut order)) = decide_quickly(&register, &key)? else { return None };
    let mut value = initial;
    replay(&key.ops, &order, |op| apply(value, op.op).map(|after| value = after).is_some()).ok()?;
    order.iter_mut().for_each(|position| *position = key.ops[*position as usize].id);
    Some((method, order))
}
