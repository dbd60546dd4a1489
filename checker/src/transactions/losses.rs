//! Reports lost writes: one anomaly for each key, which also gives the total.

use super::accesses::{Access, Accesses, Datatype, in_words};
use super::durability::{Committed, Loss, Proof};
use super::reasons::{self, Reason};
use super::witness;
use crate::history::{Entry, Result, located};
use crate::report::{Anomaly, MOST_OF_A_KIND, Report};
use itertools::Itertools;
use std::cmp::Reverse;

pub(super) fn report(all: &Accesses, mut losses: Vec<&Loss>, report: &mut Report) -> Result<()> {
    // The proofs for one key may cover the same writes, so only the one that covers the most is counted.
    losses.sort_by_key(|loss| (loss.key, Reverse(loss.count), matches!(loss.proof, Proof::Diverged { .. })));
    losses.dedup_by_key(|loss| loss.key);
    losses.sort_by_key(|loss| (all.history.entry(loss.read.txn).index, loss.write.access.txn));
    let total = losses.iter().map(|loss| loss.count).sum();
    report.summary.count("lost", total);
    for loss in losses.iter().take(MOST_OF_A_KIND) {
        let amount = match losses.len() {
            keys @ 2.. => format!("{} from {keys} keys, {} from this one.", amount(all, total), loss.count),
            _ => format!("{} from this key.", amount(all, loss.count)),
        };
        report.add(anomaly(all, loss, &amount)?);
    }
    report.note_unlisted("keys that lost writes", losses.len());
    Ok(())
}

/// A register's later write hides the loss of an earlier one, so its count is a lower bound.
fn amount(all: &Accesses, count: usize) -> String {
    match (all.datatype, count) {
        (Datatype::Lists, 1) => "1 committed append is gone".into(),
        (Datatype::Lists, _) => format!("{count} committed appends are gone"),
        (_, 1) => "at least 1 committed write is gone".into(),
        (_, _) => format!("at least {count} committed writes are gone"),
    }
}

fn anomaly(all: &Accesses, &Loss { key, write, read, ref proof, .. }: &Loss, amount: &str) -> Result<Anomaly> {
    let mut explanation = format!("{amount} {}, but {}.", commit(all, write), final_read(all, read));
    let mut members: Vec<u32> = [write.access.txn].into_iter().chain(write.seen_by).collect();
    let mut supporters = Vec::new();
    if all.datatype != Datatype::Lists {
        members.extend(all.writer(key, read.value, read.txn));
    }
    match proof {
        Proof::Absent => {}
        Proof::Follows(path) => {
            let reasons: Vec<Reason> = path.iter().map(|&edge| reasons::of(all, edge, &[])).try_collect()?;
            let (reason, writer) = (reasons::joined(&reasons), all.history.cite(path[0].from));
            explanation += &format!(" That value, from {writer}, is the older: {}.", reason.sentence);
            supporters.extend(path.iter().map(|edge| edge.to).chain(reason.supporters));
        }
        Proof::Diverged { other, its_loss } => {
            explanation += &format!(" {}, but {}.", commit(all, *its_loss), final_read(all, *other));
            explanation += " Whichever write was the later, one of the two nodes has lost it.";
            members.extend([other.txn].into_iter().chain(its_loss.seen_by));
        }
    }
    members.push(read.txn);
    let key = Some(all.key_name(key));
    let anomaly = Anomaly { key, is_loss: true, ..Anomaly::at(all.history, "lost-write", explanation, &members) };
    witness::add(all, anomaly, &[members, supporters].concat(), &[])
}

fn commit(all: &Accesses, Committed { access, seen_by }: Committed) -> String {
    let wrote = if all.datatype == Datatype::Lists { "appended" } else { "wrote" };
    let evidence = seen_by.map_or("was acknowledged".into(), |reader| format!("{} read it", all.history.cite(reader)));
    let did =
        if all.is_delete(access.value) { "deleted it".into() } else { format!("{wrote} {}", in_words(access.value)) };
    format!("{} {did} and {evidence}", all.history.cite(access.txn))
}

fn final_read(all: &Accesses, read: Access) -> String {
    let Entry { index, node, .. } = *all.history.entry(read.txn);
    let reader = located(index, node.map(|node| all.history.names.nodes.word(node)));
    format!("the final read {reader} found {}", in_words(read.value))
}
