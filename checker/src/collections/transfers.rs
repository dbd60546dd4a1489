//! Whether some choice among transfers of unknown outcome brings about given changes in the balances.
//!
//! If transfers could be made in part, this would be a problem of flow, with the accounts as vertices. So
//! the search finds a flow, and where the flow between two accounts is no sum of whole transfers, it tries
//! less and then more there. Every flow that fails rules out all the choices within its bounds.

use super::sums::Sums;
use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

/// A transfer between two accounts, which are numbered from 0.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub from: usize,
    pub to: usize,
    pub amount: i128,
}

/// All the transfers between two accounts. Those from `to` count as negative.
struct FlowEdge {
    from: usize,
    to: usize,
    sums: Sums,
    flow: i128,
}

struct Network {
    edges: Vec<FlowEdge>,
    /// For each account, the numbers of its edges.
    incident: Vec<Vec<usize>>,
    /// For each account, what it has yet to gain under the present flow.
    needs: Vec<i128>,
}

/// The least and the greatest flow that each edge may have.
type Bounds = Vec<[i128; 2]>;

/// Whether some of the transfers together make these changes, or `None` if the deadline comes first.
pub(super) fn can_explain(transfers: &[Transfer], changes: Vec<i128>, deadline: Instant) -> Option<bool> {
    let unit = transfers.iter().fold(0, |unit, transfer| common_divisor(unit, transfer.amount.abs())).max(1);
    if changes.iter().any(|change| change % unit != 0) || changes.iter().sum::<i128>() != 0 {
        return Some(false);
    }
    let mut network = Network::of(transfers, changes, unit);
    let mut untried: Vec<Bounds> =
        vec![network.edges.iter().map(|edge| [edge.sums.least(), edge.sums.most()]).collect()];
    while let Some(bounds) = untried.pop() {
        if !network.balance(&bounds) {
            continue;
        }
        let gaps =
            network.edges.iter().enumerate().filter_map(|(at, edge)| Some((at, edge.sums.gap_around(edge.flow)?)));
        let Some((at, [below, above])) = gaps.max_by_key(|(_, [below, above])| above - below) else {
            return network.edges.iter().all(|edge| edge.sums.is_exact).then_some(true);
        };
        if Instant::now() > deadline {
            return None;
        }
        let (mut less, mut more) = (bounds.clone(), bounds);
        less[at][1] = below;
        more[at][0] = above;
        let flow = network.edges[at].flow;
        untried.extend(if flow - below < above - flow { [more, less] } else { [less, more] });
    }
    Some(false)
}

fn common_divisor(one: i128, other: i128) -> i128 {
    if other == 0 { one } else { common_divisor(other, one % other) }
}

impl Network {
    /// Amounts are counted in `unit`s.
    fn of(transfers: &[Transfer], changes: Vec<i128>, unit: i128) -> Network {
        let mut amounts = BTreeMap::<[usize; 2], Vec<i128>>::new();
        for &Transfer { from, to, amount } in transfers.iter().filter(|transfer| transfer.from != transfer.to) {
            let signed = if from < to { amount } else { -amount };
            amounts.entry([from.min(to), from.max(to)]).or_default().push(signed / unit);
        }
        let mut incident = vec![Vec::new(); changes.len()];
        for (at, ends) in amounts.keys().enumerate() {
            ends.iter().for_each(|&account| incident[account].push(at));
        }
        let edge = |([from, to], amounts): ([usize; 2], _)| FlowEdge { from, to, sums: Sums::of(amounts), flow: 0 };
        let needs = changes.into_iter().map(|change| change / unit).collect();
        Network { edges: amounts.into_iter().map(edge).collect(), incident, needs }
    }

    fn push(&mut self, at: usize, amount: i128) {
        let edge = &mut self.edges[at];
        edge.flow += amount;
        self.needs[edge.from] += amount;
        self.needs[edge.to] -= amount;
    }

    /// Changes the flow into one within the bounds that meets every need, if there is one.
    fn balance(&mut self, bounds: &Bounds) -> bool {
        for (at, &[least, most]) in bounds.iter().enumerate() {
            let flow = self.edges[at].flow;
            self.push(at, flow.clamp(least, most) - flow);
        }
        while let Some(giver) = self.needs.iter().position(|&need| need < 0) {
            if !self.augment(giver, bounds) {
                return false;
            }
        }
        true
    }

    /// Moves money along a shortest path with room, from an account that has too much to one that has too little.
    fn augment(&mut self, giver: usize, bounds: &Bounds) -> bool {
        // For each account that was reached, the edge by which it was.
        let mut reached = vec![None::<usize>; self.needs.len()];
        let mut queue = VecDeque::from([(giver, -self.needs[giver])]);
        while let Some((account, available)) = queue.pop_front() {
            if self.needs[account] > 0 {
                let amount = available.min(self.needs[account]);
                let mut end = account;
                while let Some(at) = reached[end] {
                    let FlowEdge { from, to, .. } = self.edges[at];
                    self.push(at, if to == end { amount } else { -amount });
                    end = if to == end { from } else { to };
                }
                return true;
            }
            for &at in &self.incident[account] {
                let FlowEdge { from, to, flow, .. } = self.edges[at];
                let [least, most] = bounds[at];
                let (next, room) = if from == account { (to, most - flow) } else { (from, flow - least) };
                if room > 0 && next != giver && reached[next].is_none() {
                    reached[next] = Some(at);
                    queue.push_back((next, available.min(room)));
                }
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use std::time::Duration;

    fn random(count: usize, accounts: usize, rng: &mut ChaCha8Rng) -> Vec<Transfer> {
        let mut account = || rng.random_range(0..accounts);
        let ends: Vec<_> = (0..count).map(|_| (account(), account())).collect();
        ends.into_iter().map(|(from, to)| Transfer { from, to, amount: rng.random_range(1..6) }).collect()
    }

    fn changes<'t>(transfers: impl IntoIterator<Item = &'t Transfer>, accounts: usize) -> Vec<i128> {
        let mut changes = vec![0; accounts];
        for transfer in transfers {
            changes[transfer.from] -= transfer.amount;
            changes[transfer.to] += transfer.amount;
        }
        changes
    }

    fn decide(transfers: &[Transfer], changes: Vec<i128>) -> Option<bool> {
        can_explain(transfers, changes, Instant::now() + Duration::from_secs(600))
    }

    #[test]
    fn it_agrees_with_trying_every_choice() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut answers = [0; 2];
        for round in 0..600 {
            let transfers = random(round % 10, 4, &mut rng);
            let wanted = changes(&random(2, 4, &mut rng), 4);
            let chosen = |mask: usize| transfers.iter().enumerate().filter(move |(at, _)| mask >> at & 1 == 1);
            let exists = (0..1 << transfers.len()).any(|mask| changes(chosen(mask).map(|(_, one)| one), 4) == wanted);
            assert_eq!(decide(&transfers, wanted), Some(exists), "round {round}");
            answers[usize::from(exists)] += 1;
        }
        assert!(answers.iter().all(|&count| count > 50), "{answers:?}");
    }

    #[test]
    fn it_finds_a_choice_among_too_many_to_try() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for count in [20, 30, 40, 50, 60, 80, 120, 500, 5000] {
            let transfers = random(count, 8, &mut rng);
            let wanted = changes(transfers.iter().filter(|_| rng.random_bool(0.5)), 8);
            assert_eq!(decide(&transfers, wanted), Some(true), "{count}");
        }
    }
}
