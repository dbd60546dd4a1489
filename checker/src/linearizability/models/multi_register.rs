//! Several registers, read and written in atomic transactions. Those that no transaction links are searched apart.

use super::coverage::Coverage;
use super::keys::Keys;
use super::micro_ops::{self, MicroOp};
use super::registers::Registers;
use crate::history::{History, Result, Value};
use crate::linearizability::confirm::{Confirmation, confirm};
use crate::linearizability::datatype::{RegisterOp, Token, Tokens};
use crate::linearizability::decision::KeyChecker;
use crate::linearizability::diagnosis;
use crate::linearizability::replay::replay;
use crate::linearizability::search::{StateMachine, general};
use crate::linearizability::subhistory::{Describe, Finding, Subhistory, Timed, Violation};
use crate::options::Budget;
use crate::report::{Method, Report, initial_value_advice};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use std::collections::BTreeSet;

/// Looking for a loss takes a pass over all the transactions for each register, so only this many are tried.
const MOST_REGISTERS_FOR_LOSS: usize = 200;

type Transaction = Timed<Vec<MicroOp>>;

struct MultiRegister<'h> {
    initial: &'h Value,
    tokens: &'h Tokens<'h>,
    describe: Describe<'h>,
    history: &'h History,
}

pub(super) fn check(keys: &Keys, describe: Describe) -> Result<Report> {
    let options = keys.options;
    let tokens = &Tokens::default();
    let split = keys.split(|view| micro_ops::lower(view, keys, tokens))?;
    let model = MultiRegister { initial: &options.initial, tokens, describe, history: keys.history };
    let mut report = keys.check(&split, &model)?;
    if !options.allow_empty {
        report.doubt_as_vacuous(model.lack(&split));
    }
    Ok(report)
}

/// The positions of the transactions that matter: one of unknown outcome does not, unless some read
/// can have seen one of its writes.
fn observable(ops: &[Transaction]) -> Vec<usize> {
    let mut last_seen = HashMap::<(Token, Token), u32>::default();
    for op in ops {
        for read in op.op.iter().filter(|step| !step.writes) {
            let last = last_seen.entry((read.register, read.value)).or_default();
            *last = op.ret.max(*last);
        }
    }
    let is_seen = |op: &Transaction| {
        op.op.iter().any(|write| last_seen.get(&(write.register, write.value)).is_some_and(|&last| last > op.call))
    };
    (0..ops.len()).filter(|&at| ops[at].is_ok() || is_seen(&ops[at])).collect()
}

/// Splits the positions so that no two parts share a register. The smallest come first, so that a
/// hard part cannot hide an anomaly in an easy one.
fn separate(ops: &[Transaction], positions: Vec<usize>) -> Vec<Vec<usize>> {
    let mut links = UnionFind::new(ops.len());
    let mut first_user = HashMap::<Token, usize>::default();
    for &at in &positions {
        for step in &ops[at].op {
            links.union(*first_user.entry(step.register).or_insert(at), at);
        }
    }
    let parts = positions.into_iter().map(|at| (links.find_mut(at), at)).into_group_map();
    parts.into_values().sorted_unstable_by_key(|part| (part.len(), part[0])).collect()
}

/// Each part's order fits real time, so every operation can take effect at the latest invocation so far.
fn interleave(ops: &[Transaction], orders: Vec<Vec<u32>>) -> Vec<u32> {
    let mut moments = Vec::new();
    for order in orders {
        let mut latest = 0;
        for at in order {
            latest = ops[at as usize].call.max(latest);
            moments.push((latest, at));
        }
    }
    moments.sort_by_key(|&(moment, _)| moment);
    moments.into_iter().map(|(_, at)| at).collect()
}

fn reads_from(reader: &[MicroOp], writer: &[MicroOp]) -> bool {
    writer.iter().any(|write| write.writes && reader.contains(&MicroOp { writes: false, ..*write }))
}

/// What each transaction does to one register: its last write, or else its read.
fn on_register(key: &Subhistory<Vec<MicroOp>>, register: Token) -> Subhistory<RegisterOp> {
    let alone = |op: &Transaction| {
        let steps = op.op.iter().filter(|step| step.register == register);
        let step = steps.max_by_key(|step| step.writes)?;
        Some(op.with(if step.writes { RegisterOp::Write(step.value) } else { RegisterOp::Read(step.value) }))
    };
    Subhistory::new(key.ops.iter().filter_map(alone).collect())
}

/// The transactions with these ids, the earlier ones that they can have read from, and so on, as a witness.
fn with_sources(ops: &[Transaction], ids: &[u32]) -> Vec<(u32, bool)> {
    let mut wanted = HashSet::<(Token, Token)>::default();
    let mut kept = Vec::new();
    let last = ids.iter().max().copied().unwrap_or_default();
    for op in ops.iter().rev().skip_while(|op| op.id > last) {
        let supplied = op.op.iter().filter(|step| step.writes && wanted.remove(&(step.register, step.value))).count();
        if supplied > 0 || ids.contains(&op.id) {
            kept.push((op.id, op.is_ok()));
            wanted.extend(op.op.iter().filter(|step| !step.writes).map(|step| (step.register, step.value)));
        }
    }
    kept
}

impl<'h> MultiRegister<'h> {
    fn initial_value(&self, register: Token) -> Token {
        self.tokens.of(micro_ops::initial_value(self.initial, &self.tokens.value(register)))
    }

    /// Why the transactions prove nothing, if they do not.
    fn lack(&self, keys: &[Subhistory<Vec<MicroOp>>]) -> Option<&'static str> {
        let (mut coverage, nil) = (Coverage::default(), self.tokens.of(&Value::Null));
        for (key, op) in keys.iter().enumerate().flat_map(|(key, part)| part.ops.iter().map(move |op| (key, op))) {
            for step in op.op.iter().filter(|_| op.is_ok()) {
                let initial = self.initial_value(step.register);
                let (is_change, starts_unset) = (step.value != initial, initial == nil);
                let finds_change = (!step.writes).then_some(is_change);
                coverage.add((key, step.register), op.with(()), starts_unset, finds_change, step.writes && is_change);
            }
            if coverage.proves_something {
                break;
            }
        }
        coverage.lack()
    }

    fn registers(&self, ops: &[Timed<&[MicroOp]>]) -> Registers<'h> {
        let names = ops.iter().flat_map(|op| op.op).map(|step| step.register).collect();
        Registers::new(names, |register| self.initial_value(register), self.tokens)
    }
}

impl KeyChecker<Vec<MicroOp>> for MultiRegister<'_> {
    fn decide(&self, key: &Subhistory<Vec<MicroOp>>, budget: &Budget) -> (Method, Finding) {
        let mut orders = Vec::new();
        let mut gave_up = None;
        for part in separate(&key.ops, observable(&key.ops)) {
            let ops: Vec<_> = part.iter().map(|&at| key.ops[at].with(&key.ops[at].op[..])).collect();
            match general::decide(&self.registers(&ops), &ops, budget, self.describe) {
                Finding::Order(order) => orders.push(order.into_iter().map(|at| part[at as usize] as u32).collect()),
                violation @ Finding::Violation(_) => return (Method::Search, violation),
                undecided => gave_up = Some(undecided),
            }
        }
        (Method::Search, gave_up.unwrap_or_else(|| Finding::Order(interleave(&key.ops, orders))))
    }

    fn replay(&self, key: &Subhistory<Vec<MicroOp>>, order: &[u32]) -> Result<(), String> {
        let mut values = HashMap::default();
        replay(&key.ops, order, |op| {
            op.op.iter().all(|step| {
                let value = values.entry(step.register).or_insert_with(|| self.initial_value(step.register));
                if step.writes {
                    *value = step.value;
                }
                *value == step.value
            })
        })
    }

    fn confirm(&self, key: &Subhistory<Vec<MicroOp>>, violation: &Violation, budget: &Budget) -> Confirmation {
        let ops: Vec<_> = key.ops.iter().map(|op| op.with(&op.op[..])).collect();
        let registers = self.registers(&ops);
        let step = |version: &_, steps: &&[MicroOp]| registers.step(version, steps).into_iter().collect::<Vec<_>>();
        let could_explain = |writer: &&[MicroOp], reader: &&[MicroOp]| reads_from(reader, writer);
        confirm(&ops, &violation.witness, registers.initial(), step, could_explain, |one, other| one == other, budget)
    }

    fn loss(&self, key: &Subhistory<Vec<MicroOp>>) -> Option<Violation> {
        let finals = key.ops.iter().filter(|op| self.history.operations[op.id as usize].is_final());
        let registers: BTreeSet<Token> = finals.flat_map(|op| &op.op).map(|step| step.register).collect();
        let mut loss = registers.into_iter().take(MOST_REGISTERS_FOR_LOSS).find_map(|register| {
            let initial = RegisterOp::Write(self.initial_value(register));
            diagnosis::lost_for_good(&on_register(key, register), initial, self.history)
        })?;
        loss.witness = with_sources(&key.ops, &loss.ops);
        Some(loss)
    }

    fn could_explain(&self, writer: &Vec<MicroOp>, reader: &Vec<MicroOp>) -> Option<bool> {
        Some(reads_from(reader, writer))
    }

    fn advice(&self, key: &Subhistory<Vec<MicroOp>>, violation: &Violation) -> Option<String> {
        let culprit = key.ops.iter().find(|op| op.id == violation.culprit).filter(|_| self.initial.is_null())?;
        let earlier = || key.ops.iter().filter(|op| op.id != culprit.id && op.call < culprit.ret).flat_map(|op| &op.op);
        let is_unexplained = |step: &MicroOp| {
            let is_set = step.value != self.initial_value(step.register);
            !step.writes && is_set && earlier().all(|other| other.register != step.register)
        };
        culprit.op.iter().any(is_unexplained).then(|| initial_value_advice(None))
    }
}
