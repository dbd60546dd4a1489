//! A lock with leases and fencing tokens. A paused holder may outlive its lease, so what must hold is the fence.
//!
//! The tokens give the only order in which the operations can have taken effect: each grant, then the operations that
//! it guards, then the next grant. A history keeps the fence exactly if real time never runs against that order.

use super::findings::{Evidence, Findings};
use super::holds::{self, Crashes, WithToken};
use super::ops::Op;
use crate::history::{Datum, IndexMap, Result, Value};
use foldhash::HashMap;
use itertools::Itertools;
use std::collections::BTreeMap;

/// The first anomaly of each kind, and how many there are.
#[derive(Default)]
struct Found(IndexMap<&'static str, (String, Evidence, usize)>);

impl Found {
    fn add<'a, 'h: 'a>(&mut self, kind: &'static str, first: impl FnOnce() -> (String, Vec<&'a Op<'h>>)) {
        let entry = self.0.entry(kind).or_insert_with(|| {
            let (explanation, named) = first();
            (explanation, Evidence::naming(named), 0)
        });
        entry.2 += 1;
    }
}

pub(super) fn check(ops: &[Op], crashes: &Crashes, findings: &mut Findings) -> Result<()> {
    let with_tokens = read_tokens(ops)?;
    let mut found = Found::default();
    let grants = first_grants(&with_tokens, &mut found);
    let proofs = Proofs::of(&with_tokens);
    against_real_time(&with_tokens, &grants, &proofs, &mut found);
    ungranted(ops, &with_tokens, &grants, &proofs, &mut found);
    for (kind, (mut explanation, evidence, count)) in found.0 {
        if count > 1 {
            explanation += &format!(" This happened {count} times.");
        }
        findings.blame(kind, explanation, evidence);
    }

    let is_fenced = |used: &&WithToken| {
        let is_outdated = proofs.highest_before(used.op.entry.call).is_some_and(|newer| newer.token > used.token);
        used.is_guarded() && used.op.entry.failed() && is_outdated
    };
    findings.count("fenced", with_tokens.iter().filter(is_fenced).count());
    findings.count("grants", with_tokens.iter().filter(|used| used.is_grant()).count());
    let is_contended = holds::check(ops, &with_tokens, crashes, findings);
    let lack = if is_contended { "no contended lock was granted twice" } else { "no lock was contended" };
    findings.observe_unless((!is_contended || grants.len() < 2).then_some(lack));
    Ok(())
}

fn token_in(value: &Datum) -> Option<i128> {
    let value = value.unpack();
    let number = value.get("token").unwrap_or(&value);
    number.as_i64().map(i128::from).or(number.as_u64().map(i128::from))
}

/// An operation that names no token has the last that its process was granted.
fn read_tokens<'a, 'h>(ops: &'a [Op<'h>]) -> Result<Vec<WithToken<'a, 'h>>> {
    let mut latest = HashMap::<i64, i128>::default();
    let mut with_tokens = Vec::new();
    for op in ops {
        let token = if op.f == "acquire" {
            let Some(output) = op.entry.output() else { continue };
            let wanted = "an acquire that is ok returns its token, which is an integer";
            let token = token_in(output).ok_or_else(|| op.input_error(wanted, output))?;
            latest.insert(op.entry.process, token);
            token
        } else {
            if let Some(output) = op.entry.output().filter(|output| output.unpack() == Value::Bool(false)) {
                return Err(op.input_error(&format!("a {} that was refused must be a fail", op.f), output));
            }
            let own = || latest.get(&op.entry.process).copied().filter(|_| op.entry.input.is_nil());
            match token_in(&op.entry.input).or_else(own).or_else(|| token_in(op.argument())) {
                Some(token) => token,
                None if op.entry.input.is_nil() && (op.f == "release" || !op.entry.is_ok()) => continue,
                None => {
                    let wanted = format!("a {} takes its token, as an integer or as the field `token`", op.f);
                    return Err(op.input_error(&wanted, &op.entry.input));
                }
            }
        };
        with_tokens.push(WithToken { op, token });
    }
    Ok(with_tokens)
}

type Grants<'a, 'h> = HashMap<i128, &'a Op<'h>>;

fn first_grants<'a, 'h>(with_tokens: &[WithToken<'a, 'h>], found: &mut Found) -> Grants<'a, 'h> {
    let mut grants = Grants::default();
    for &WithToken { op, token } in with_tokens.iter().filter(|used| used.is_grant()) {
        let first = *grants.entry(token).or_insert(op);
        if first.entry.call != op.entry.call {
            found.add("duplicate-token", || {
                (format!("{first} and {op} were both granted token {token}."), vec![first, op])
            });
        }
    }
    grants
}

/// The successes that each showed a higher token than any before, in the order in which they ended.
struct Proofs<'a, 'h>(Vec<WithToken<'a, 'h>>);

impl<'a, 'h> Proofs<'a, 'h> {
    fn of(with_tokens: &[WithToken<'a, 'h>]) -> Self {
        let successes = with_tokens.iter().filter(|used| used.op.entry.is_ok() && used.op.f != "release");
        let mut rising: Vec<WithToken> = Vec::new();
        for &used in successes.sorted_by_key(|used| used.op.entry.ret) {
            if rising.last().is_none_or(|last| last.token < used.token) {
                rising.push(used);
            }
        }
        Proofs(rising)
    }

    fn highest_before(&self, moment: u32) -> Option<WithToken<'a, 'h>> {
        self.0[..self.0.partition_point(|proof| proof.op.entry.ret < moment)].last().copied()
    }

    /// The first that showed this token or a higher one. Some success must have shown one.
    fn first_from(&self, token: i128) -> WithToken<'a, 'h> {
        self.0[self.0.partition_point(|proof| proof.token < token)]
    }
}

fn against_real_time<'a, 'h>(
    with_tokens: &[WithToken<'a, 'h>],
    grants: &Grants<'a, 'h>,
    proofs: &Proofs<'a, 'h>,
    found: &mut Found,
) {
    for used in with_tokens.iter().filter(|used| used.op.entry.is_ok() && used.op.f != "release") {
        let WithToken { op, token } = *used;
        if proofs.highest_before(op.entry.call).is_none_or(|highest| highest.token <= token) {
            continue;
        }
        let WithToken { op: newer, token: higher } = proofs.first_from(token + 1);
        let (kind, deed) = match op.f {
            "acquire" => ("nonmonotonic-token", "was granted"),
            "write" => ("stale-write", "wrote with"),
            _ => ("stale-renewal", "renewed the lease of"),
        };
        found.add(kind, || {
            let proof = if newer.f == "acquire" { "been granted" } else { "used" };
            let explanation = format!(
                "{} {deed} token {token}, although it began after {newer} had {proof} token {higher}.",
                op.located()
            );
            let granted = [token, higher].into_iter().filter_map(|token| grants.get(&token).copied());
            (explanation, granted.chain([newer, op]).collect())
        });
    }
}

/// A token that no `ok` granted needs an acquire of unknown outcome to itself. Lower tokens are needed sooner, so they
/// get the earlier acquires.
fn ungranted<'a, 'h>(
    ops: &'a [Op<'h>],
    with_tokens: &[WithToken<'a, 'h>],
    grants: &Grants<'a, 'h>,
    proofs: &Proofs<'a, 'h>,
    found: &mut Found,
) {
    let mut orphans = BTreeMap::new();
    for &WithToken { op, token } in with_tokens.iter().filter(|used| used.is_guarded() && used.op.entry.is_ok()) {
        match grants.get(&token) {
            Some(&grant) if op.entry.ret < grant.entry.call => found.add("ungranted-token", || {
                (
                    format!(
                        "{} used token {token} before {grant} asked for the lock and was granted it.",
                        op.located()
                    ),
                    vec![grant, op],
                )
            }),
            Some(_) => {}
            None => _ = orphans.entry(token).or_insert(op),
        }
    }
    let mut unknown = ops.iter().filter(|op| op.is_unknown("acquire")).peekable();
    for (token, op) in orphans {
        let needed_by = proofs.first_from(token).op.entry.ret;
        if unknown.next_if(|acquire| acquire.entry.call < needed_by).is_none() {
            found.add("ungranted-token", || {
                (
                    format!("{} used token {token}, which no acquire can have been granted by then.", op.located()),
                    vec![op],
                )
            });
        }
    }
}
