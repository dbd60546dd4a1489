//! Accounts between which money moves. Every read shows them all, with the same total.

use super::findings::{Evidence, Findings, other_reads};
use super::ops::Op;
use crate::history::{NEVER, brief};
use crate::{Error, Options, Value};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use std::collections::BTreeMap;

/// A balance is `None` if it is no number.
#[derive(Clone, Default)]
struct Balances(BTreeMap<String, Option<i64>>);

impl Balances {
    /// From a map, or a list of the accounts from 0.
    fn of(value: Value) -> Option<Balances> {
        let accounts: Vec<(String, Value)> = match value {
            Value::Null => Vec::new(),
            Value::Object(accounts) => accounts.into_iter().collect(),
            Value::Array(balances) => (0..).map(|number: usize| number.to_string()).zip(balances).collect(),
            _ => return None,
        };
        let is_readable = |balance: &Value| balance.is_i64() || balance.is_null();
        let account = |(name, balance): (String, Value)| is_readable(&balance).then(|| (name, balance.as_i64()));
        accounts.into_iter().map(account).collect::<Option<_>>().map(Balances)
    }

    fn total(&self) -> i128 {
        self.0.values().flatten().map(|&balance| i128::from(balance)).sum()
    }

    fn first_not_in(&self, other: &Balances) -> Option<&String> {
        self.0.keys().find(|account| !other.0.contains_key(*account))
    }
}

struct Sheet<'a, 'h> {
    op: &'a Op<'h>,
    balances: Balances,
}

/// What every read must show.
struct Expected<'a, 'h> {
    accounts: Balances,
    total: i128,
    /// The operation that says so, unless the options do.
    source: Option<&'a Op<'h>>,
}

fn sheet<'a, 'h>(op: &'a Op<'h>) -> Result<Sheet<'a, 'h>, Error> {
    let value = op.output.as_deref().filter(|_| op.f == "read").unwrap_or(op.argument());
    let balances = Balances::of(value.unpack());
    Ok(Sheet { op, balances: balances.ok_or_else(|| op.refusal("accounts are a map of whole balances", value))? })
}

pub(super) fn check(ops: &[Op], options: &Options, findings: &mut Findings) -> Result<(), Error> {
    let mut reads: Vec<Sheet> = ops.iter().filter(|op| op.is_ok("read")).map(sheet).collect::<Result<_, _>>()?;
    let opening = ops.iter().find(|op| op.f == "open" && !op.entry.failed()).map(sheet).transpose()?;
    if ops.iter().any(|op| op.f == "open") {
        let with_accounts = reads.iter().filter(|read| !read.balances.0.is_empty()).map(|read| read.op);
        let opened = ops.iter().filter(|op| op.f == "open").chain(with_accounts).map(Op::acknowledged).min();
        reads.retain(|read| !read.balances.0.is_empty() || read.op.entry.call > opened.unwrap_or(NEVER));
    }
    findings.count("reads", reads.len());
    let Some(expected) = expected(&options.initial, opening.as_ref(), &reads)? else { return Ok(()) };
    if !expected.accounts.0.is_empty() {
        findings.observe();
    }
    if expected.source.is_some_and(|source| source.f == "read") && options.initial.is_null() {
        findings
            .report
            .note("the accounts and their total are those that most reads show; --initial gives them".into());
    }
    judge(&reads, &expected, options.allow_negative_balances, findings);
    let curve =
        |total: &dyn Fn(&Sheet) -> i128| reads.iter().map(|read| (read.op.entry.index, total(read) as f64)).collect();
    let curves = vec![("read", curve(&|read| read.balances.total())), ("expected", curve(&|_| expected.total))];
    findings.draw("The total of the accounts", curves);
    Ok(())
}

fn expected<'a, 'h>(
    initial: &Value,
    opening: Option<&Sheet<'a, 'h>>,
    reads: &[Sheet<'a, 'h>],
) -> Result<Option<Expected<'a, 'h>>, Error> {
    if !initial.is_null() && !initial.is_i64() {
        let refusal = || Error::Input("a bank's initial value is its total, or a map of whole balances".into());
        let accounts = Balances::of(initial.clone()).ok_or_else(refusal)?;
        return Ok((!reads.is_empty()).then(|| Expected { total: accounts.total(), accounts, source: None }));
    }
    let of_sheet = |sheet: &Sheet<'a, 'h>| Expected {
        accounts: sheet.balances.clone(),
        total: initial.as_i64().map_or(sheet.balances.total(), i128::from),
        source: Some(sheet.op),
    };
    Ok(commonest(reads).map(|read| of_sheet(opening.unwrap_or(read))))
}

/// The first read with the accounts and the total that most have.
fn commonest<'s, 'a, 'h>(reads: &'s [Sheet<'a, 'h>]) -> Option<&'s Sheet<'a, 'h>> {
    let mut alike = IndexMap::<(Vec<&String>, i128), Vec<&Sheet>, RandomState>::default();
    for read in reads {
        alike.entry((read.balances.0.keys().collect(), read.balances.total())).or_default().push(read);
    }
    Some(alike.values().rev().max_by_key(|reads| (!reads[0].balances.0.is_empty(), reads.len()))?[0])
}

/// The first thing that is wrong with a read: its kind, and a clause.
fn fault(read: &Balances, expected: &Expected, may_be_negative: bool) -> Option<(&'static str, String)> {
    let name = |account: &String| brief(&account.parse::<i64>().map_or_else(|_| Value::from(&**account), Value::from));
    let with = |is_wrong: fn(Option<i64>) -> bool| read.0.iter().find(|(_, balance)| is_wrong(**balance));
    if let Some(account) = read.first_not_in(&expected.accounts) {
        return Some(("unexpected-key", format!("the account {}, which does not exist", name(account))));
    }
    if let Some((account, _)) = with(|balance| balance.is_none()) {
        return Some(("nil-balance", format!("no balance in the account {}", name(account))));
    }
    if read.total() != expected.total {
        return Some(("wrong-total", format!("a total of {}, and not {}", read.total(), expected.total)));
    }
    if let Some((account, balance)) = with(|balance| balance < Some(0)).filter(|_| !may_be_negative) {
        return Some(("negative-value", format!("{} in the account {}", balance.unwrap_or_default(), name(account))));
    }
    expected.accounts.first_not_in(read).map(|account| ("missing-account", format!("no account {}", name(account))))
}

fn judge(reads: &[Sheet], expected: &Expected, may_be_negative: bool, findings: &mut Findings) {
    let mut by_kind = IndexMap::<&str, Vec<(&Op, String)>, RandomState>::default();
    for read in reads {
        if let Some((kind, clause)) = fault(&read.balances, expected, may_be_negative) {
            by_kind.entry(kind).or_default().push((read.op, clause));
        }
    }
    findings.count("wrong", by_kind.values().map(Vec::len).sum());
    for (kind, wrong) in by_kind {
        let (op, clause) = &wrong[0];
        let explanation = format!("{} read {clause}.{}", op.cited(), other_reads(wrong.len()));
        let source = expected.source.filter(|_| !matches!(kind, "nil-balance" | "negative-value"));
        let named = source.into_iter().chain([*op]).collect();
        findings.blame(kind, explanation, Evidence { named, ..Evidence::default() });
    }
}
