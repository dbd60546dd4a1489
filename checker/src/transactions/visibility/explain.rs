//! Puts a refutation into words: as one cycle if it comes to that, and otherwise as a cycle for each order.

use super::order::Cause;
use super::rule::{Rule, Scope};
use super::search::{Lemma, Outcome, Premise, Proof};
use super::view::{Link, Tie};
use crate::history::{Error, Result};
use crate::options::Timing;
use crate::report::{Anomaly, MOST_OPS, Relation};
use crate::transactions::accesses::Accesses;
use crate::transactions::claims::AssumedEdge;
use crate::transactions::dependencies::{Dependencies, Dependency, NO_KEY};
use crate::transactions::evidence::{self, Case};
use crate::transactions::reasons::{self, Reason};
use itertools::Itertools;
use std::collections::BTreeSet;

type Explained = (Dependency, Reason);

struct Explainer<'a, 'h> {
    all: &'a Accesses<'h>,
    found: &'a Dependencies<'h>,
    rule: Rule,
    lemmas: &'a [Lemma],
}

pub(in crate::transactions) fn explain(
    all: &Accesses,
    found: &Dependencies,
    rule: Rule,
    outcome: &Outcome,
    refutation: &Proof,
) -> Result<Anomaly> {
    let explainer = Explainer { all, found, rule, lemmas: &outcome.lemmas };
    let mut cycle = Vec::new();
    if explainer.unfold(&refutation.cycle, &mut cycle, &mut { MOST_OPS })?
        && cycle.iter().map(|(edge, _)| edge.from).all_unique()
    {
        let seen_by = |(edge, reason): &mut Explained| reason.supporters.extend(found.seen_by.get(&edge.from));
        cycle.iter_mut().for_each(seen_by);
        return evidence::of_explained_cycle(all, rule.kind, cycle);
    }
    let cases = explainer.proofs_behind(refutation).map(|proof| explainer.case(proof)).collect::<Result<_>>()?;
    evidence::of_cases(all, found, rule.kind, "the transactions", cases)
}

/// A client's transactions in a row are told by the first and the last.
fn merged(premises: &[Premise]) -> impl Iterator<Item = Premise> {
    let runs = premises.chunk_by(|one, next| one.link.tie == Tie::Session && next.link.tie == Tie::Session);
    runs.map(|run| Premise { link: Link { to: run[run.len() - 1].link.to, ..run[0].link }, ..run[0].clone() })
}

impl<'a> Explainer<'a, '_> {
    /// Adds the edges that the premises stand for, and says whether they hold in every order. Where one transaction
    /// must come before another since a reader saw the first and not the second, that reader becomes part of the cycle.
    fn unfold(&self, premises: &[Premise], edges: &mut Vec<Explained>, lemmas_left: &mut usize) -> Result<bool> {
        for premise in merged(premises) {
            if premise.link.tie != Tie::Order {
                if is_conditional(&premise) {
                    return Ok(false);
                }
                edges.push(self.link(&premise)?);
                continue;
            }
            for &cause in &premise.path {
                let lemma = match cause {
                    Cause::Edge(edge) => {
                        edges.push(self.shown(edge)?);
                        continue;
                    }
                    Cause::Lemma(lemma) => &self.lemmas[lemma as usize],
                };
                let [first, rest @ ..] = &lemma.proof.cycle[..] else { return Ok(false) };
                let turns_first = first.link.tie == Tie::Order && first.assumes == Some([lemma.to, lemma.from]);
                if !turns_first || !first.path.is_empty() || *lemmas_left == 0 {
                    return Ok(false);
                }
                *lemmas_left -= 1;
                if !self.unfold(rest, edges, lemmas_left)? {
                    return Ok(false);
                }
            }
            if premise.path.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The proofs of the lemmas that a refutation rests on, the earliest first, and then the refutation.
    fn proofs_behind(&self, refutation: &'a Proof) -> impl Iterator<Item = &'a Proof> {
        let (lemmas, mut needed, mut unread) = (self.lemmas, BTreeSet::new(), vec![refutation]);
        while let Some(proof) = unread.pop() {
            for cause in proof.causes() {
                if let Cause::Lemma(lemma) = cause
                    && needed.insert(lemma as usize)
                {
                    unread.push(&lemmas[lemma as usize].proof);
                }
            }
        }
        let proofs = needed.into_iter().map(move |lemma| &lemmas[lemma].proof);
        proofs.filter(|proof| !proof.cycle.is_empty()).chain([refutation])
    }

    fn case(&self, proof: &Proof) -> Result<Case> {
        let cite = |txn| self.all.history.cite(txn);
        let (mut conditions, mut members, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for premise in merged(&proof.cycle) {
            members.extend([premise.link.from].into_iter().chain(premise.assumes.into_iter().flatten()));
            if let Some([earlier, later]) = premise.assumes.filter(|_| is_conditional(&premise)) {
                conditions.push(format!("{} came before {}", cite(earlier), cite(later)));
            }
            if premise.link.tie != Tie::Order {
                reasons.push(self.link(&premise)?.1);
            } else if !is_conditional(&premise) {
                reasons.push(self.of_path(premise.path.iter().copied())?);
            }
        }
        let mut reason = reasons::joined(&reasons);
        reason.supporters.extend(self.of_path(proof.causes())?.supporters);
        Ok(Case { condition: conditions.iter().unique().join(" and "), reason, members })
    }

    fn shown(&self, edge: u32) -> Result<Explained> {
        let edge = self.found.edges[edge as usize];
        Ok((edge, reasons::of(self.all, edge, &[])?))
    }

    /// The reasons for those edges of a path that the history shows.
    fn of_path(&self, path: impl Iterator<Item = Cause>) -> Result<Reason> {
        let mut reasons = Vec::new();
        for cause in path {
            let Cause::Edge(edge) = cause else { continue };
            let (edge, mut reason) = self.shown(edge)?;
            reason
                .supporters
                .extend([edge.from, edge.to].into_iter().chain(self.found.seen_by.get(&edge.from).copied()));
            reasons.push(reason);
        }
        Ok(reasons::joined(&reasons))
    }

    fn link(&self, premise: &Premise) -> Result<Explained> {
        let (all, Link { from, to, tie }) = (self.all, premise.link);
        let edge = |relation, key| Dependency { from, to, relation, key, needs: Timing::Any };
        let of_history = |edge| reasons::of(all, edge, &[from, to]).map(|reason| (edge, reason));
        let of_order = |edge, first| {
            reasons::of_assumed(all, AssumedEdge { edge, first, is_of_open_read: false }).map(|reason| (edge, reason))
        };
        let (edge, mut reason) = match (tie, premise.assumes) {
            (Tie::Order, _) => return Err(Error::Internal("an order of two transactions is no edge".into())),
            (Tie::Session, _) => of_history(Dependency { needs: Timing::Process, ..edge(Relation::Process, NO_KEY) })?,
            (Tie::Read(key), _) => of_history(edge(Relation::Wr, key))?,
            (Tie::Write(key), None) => of_history(edge(Relation::Ww, key))?,
            (Tie::Missed { key, .. }, None) => of_history(edge(Relation::Rw, key))?,
            (Tie::Write(key), Some([first, _])) => of_order(edge(Relation::Ww, key), first)?,
            (Tie::Missed { key, .. }, Some([first, _])) => of_order(edge(Relation::Rw, key), first)?,
        };
        if self.rule.scope == Scope::EarlierSteps && edge.relation == Relation::Rw {
            reason.sentence.insert_str(0, "in a later step, ");
        }
        if let Some([earlier, later]) = premise.assumes.filter(|_| !is_conditional(premise)) {
            let Reason { sentence, supporters } = self.of_path(premise.path.iter().copied())?;
            let [earlier, later] = [earlier, later].map(|txn| all.history.cite(txn));
            reason.sentence += &format!(" ({earlier} came before {later}, since {sentence})");
            reason.supporters.extend(supporters);
        }
        Ok((edge, reason))
    }
}

/// Whether it assumes an order that the history's own edges do not force.
fn is_conditional(premise: &Premise) -> bool {
    let is_learned = |cause: &Cause| matches!(cause, Cause::Lemma(_));
    premise.assumes.is_some() && (premise.path.is_empty() || premise.path.iter().any(is_learned))
}
