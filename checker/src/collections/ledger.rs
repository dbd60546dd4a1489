//! Whether a bank ends with the balances that its transfers lead to.

use super::balances::{Balances, Reads, Snapshot, account_in_words};
use super::finals::{Clients, Finals};
use super::findings::{Evidence, Findings, other_reads};
use super::ops::Op;
use super::transfers::{Transfer, can_explain};
use crate::history::{Result, Value, key_name};
use itertools::Itertools;
use std::time::Instant;

/// Some balances, and the transfers that change them.
pub(super) struct Ledger<'a, 'h> {
    pub reads: Reads<'h>,
    pub base: &'a Balances,
    /// The operation that shows these balances, unless the options give them.
    pub source: Option<&'a Op<'h>>,
    pub deadline: Instant,
}

/// A transfer that did not fail.
struct Timed {
    call: u32,
    acknowledged: u32,
    transfer: Transfer,
}

/// The transfers, with those that every read from some moment on must show as one.
struct Transfers {
    /// How many those are, and what each account has gained by them.
    settled: usize,
    gains: Vec<i128>,
    unsettled: Vec<Timed>,
}

/// What the transfers say of one read.
enum Explanation {
    Explained,
    /// No choice of transfers explains the read, for this reason.
    Impossible(String),
    Undecided,
}

impl<'h> Ledger<'_, 'h> {
    pub fn judge(&self, findings: &mut Findings) -> Result<()> {
        findings.observe_unless(self.lack(findings.options.initial.is_i64())?);
        // Any other read may be of an old snapshot, so only marked ones are held to the transfers.
        let finals = Finals::of(self.reads.ops, Clients::Interchangeable);
        if !finals.is_marked {
            return Ok(());
        }
        let states: Vec<Snapshot> = self.reads.among(|read| finals.is_state(read)).try_collect()?;
        let (mut wrong, mut transfers) = (Vec::new(), None);
        for read in &states {
            match self.explain(read, &states, &mut transfers)? {
                Explanation::Explained => {}
                Explanation::Impossible(reason) => wrong.push((read, reason)),
                Explanation::Undecided => findings.doubt(format!(
                    "the search for transfers of unknown outcome that explain the final read {} reached its limit",
                    read.op.located()
                )),
            }
        }
        findings.count("wrong-final", wrong.len());
        if let Some((read, reason)) = wrong.first() {
            let (rollback, others) = (self.rollback(read)?.unwrap_or_default(), other_reads(wrong.len()));
            let explanation = format!("The final read {} {reason}.{rollback}{others}", read.op.located());
            let evidence = Evidence::naming(self.source.into_iter().chain([&read.op])).supported_by(self.transfers());
            findings.blame_loss("lost-write", explanation, evidence);
        }
        findings.doubt_missing_reads(finals.gap(false));
        Ok(())
    }

    /// The transfers that did not fail.
    fn transfers(&self) -> impl Iterator<Item = Op<'h>> + use<'h> {
        self.reads.ops.iter().filter(|op| op.f == "transfer" && !op.entry.failed())
    }

    /// Says why the reads could not have shown a mistake in a transfer, if they could not.
    fn lack(&self, has_given_total: bool) -> Result<Option<&'static str>> {
        let (has_transfer, mut last) = (self.transfers().next().is_some(), None);
        for read in self.reads.iter() {
            if last.insert(read?).balances != *self.base && has_transfer && !self.base.0.is_empty() {
                return Ok(None);
            }
        }
        let Some(last) = last.filter(|_| !self.base.0.is_empty()) else { return Ok(Some("no read shows an account")) };
        Ok(if !self.transfers().any(|transfer| transfer.entry.is_ok()) {
            Some("no transfer succeeded")
        } else if !self.transfers().any(|transfer| transfer.acknowledged() < last.op.entry.call) {
            Some("the accounts were never read after a transfer")
        } else if self.source.is_some_and(|source| source.entry.call == last.op.entry.call) && !has_given_total {
            Some("the accounts were read only once, and nothing says what their total should be")
        } else if matches!(self.explain(&last, std::slice::from_ref(&last), &mut None), Ok(Explanation::Impossible(_)))
        {
            Some("no read shows the effect of any transfer")
        } else {
            None
        })
    }

    fn transfer(&self, op: &Op) -> Result<Option<Transfer>> {
        let order = op.argument().unpack();
        let wanted = "a transfer has from, to and a whole amount";
        let has_accounts = !order["from"].is_null() && !order["to"].is_null();
        let amount =
            order["amount"].as_i64().filter(|_| has_accounts).ok_or_else(|| op.input_error(wanted, op.argument()))?;
        let account = |name: &Value| {
            let name = key_name(name);
            self.base.0.keys().position(|account| *account == name)
        };
        let ends = account(&order["from"]).zip(account(&order["to"]));
        Ok(ends.map(|(from, to)| Transfer { from, to, amount: amount.into() }))
    }

    /// When the read that gave the balances ended, or 0 if they come from elsewhere.
    fn base_end(&self) -> u32 {
        self.source.filter(|source| source.f == "read").map_or(0, |source| source.entry.ret)
    }

    /// The transfers that these reads, which are in order, can show.
    fn transfers_up_to(&self, reads: &[Snapshot]) -> Result<Transfers> {
        let end = reads.iter().map(|read| read.op.entry.ret).fold(self.base_end(), u32::max);
        let mut all = Transfers { settled: 0, gains: vec![0; self.base.0.len()], unsettled: Vec::new() };
        for op in self.transfers().take_while(|op| op.entry.call < end) {
            let Some(transfer) = self.transfer(&op)? else { continue };
            let (call, acknowledged) = (op.entry.call, op.acknowledged());
            if acknowledged < reads[0].op.entry.call && call >= self.base_end() {
                all.settled += 1;
                all.gains[transfer.from] -= transfer.amount;
                all.gains[transfer.to] += transfer.amount;
            } else {
                all.unsettled.push(Timed { call, acknowledged, transfer });
            }
        }
        Ok(all)
    }

    /// The read is one of `reads`, whose `transfers` are gathered when one of them first needs that.
    fn explain(&self, read: &Snapshot, reads: &[Snapshot], transfers: &mut Option<Transfers>) -> Result<Explanation> {
        let numbers = |balances: &Balances| -> Option<Vec<i128>> {
            self.base.0.keys().map(|account| Some(i128::from((*balances.0.get(account)?)?))).collect()
        };
        if read.balances.0.is_empty() && !self.base.0.is_empty() {
            return Ok(Explanation::Impossible("has no accounts at all".into()));
        }
        // A read with other accounts or another total is an anomaly of its own.
        let comparable = numbers(self.base).zip(numbers(&read.balances));
        let Some((mut sure, found)) = comparable.filter(|_| read.balances.total() == self.base.total()) else {
            return Ok(Explanation::Explained);
        };
        let all = match transfers {
            Some(all) => all,
            None => transfers.insert(self.transfers_up_to(reads)?),
        };
        sure.iter_mut().zip(&all.gains).for_each(|(balance, gain)| *balance += gain);
        let (base_end, mut acknowledged, mut open) = (self.base_end(), all.settled, Vec::new());
        for op in all.unsettled.iter().take_while(|op| op.call < read.op.entry.ret.max(base_end)) {
            let transfer @ Transfer { from, to, amount } = op.transfer;
            let may_be_in_base = op.call < base_end;
            if op.acknowledged < read.op.entry.call && !may_be_in_base {
                acknowledged += 1;
                sure[from] -= amount;
                sure[to] += amount;
                continue;
            }
            open.push(transfer);
            if may_be_in_base && base_end > read.op.entry.call && op.acknowledged > read.op.entry.call {
                // The base may be the later of the two reads, and hold what this one does not.
                open.push(Transfer { from: to, to: from, amount });
            }
        }
        let changes: Vec<i128> = found.iter().zip(&sure).map(|(found, sure)| found - sure).collect();
        let worst = (0..changes.len()).max_by_key(|&account| changes[account].abs()).unwrap_or(0);
        Ok(match can_explain(&open, changes, self.deadline) {
            Some(true) => Explanation::Explained,
            None => Explanation::Undecided,
            Some(false) => {
                let account = self.base.0.keys().nth(worst).map_or(String::new(), |name| account_in_words(name));
                let others = match open.len() {
                    0 => String::new(),
                    count => format!(", and no choice among the {count} that may have happened explains the balances"),
                };
                let left = format!("the {acknowledged} acknowledged transfers leave {} there{others}", sure[worst]);
                Explanation::Impossible(format!("has {} in the account {account}, but {left}", found[worst]))
            }
        })
    }

    /// A sentence on the earlier state that a final read has gone back to, if the history shows one.
    fn rollback(&self, read: &Snapshot) -> Result<Option<String>> {
        let acknowledged = || self.transfers().filter(|op| op.entry.is_ok()).map(|op| op.entry.call);
        let last = acknowledged().last().unwrap_or(0);
        let earlier = self.reads.among(|earlier| !earlier.entry.is_final && earlier.entry.ret < last);
        Ok(match earlier.filter_ok(|earlier| earlier.balances == read.balances).last().transpose()? {
            Some(Snapshot { op, .. }) => Some(format!(
                " These are the balances that {op} read, before the last {} acknowledged transfers.",
                acknowledged().filter(|&call| call > op.entry.ret).count()
            )),
            None => (read.balances == *self.base).then(|| " These are the opening balances.".into()),
        })
    }
}
