//! Spreads shards over groups: evenly, with as few moves as possible, the same way on every replica.

use crate::GroupId;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn rebalance(owners: &mut [Option<GroupId>], groups: &BTreeSet<GroupId>) {
    if groups.is_empty() {
        return owners.fill(None);
    }
    // The shards that do not divide evenly stay with the groups that already hold the most.
    let mut fullest_first: Vec<GroupId> = groups.iter().copied().collect();
    fullest_first.sort_by_cached_key(|&group| Reverse(owners.iter().filter(|&&o| o == Some(group)).count()));
    let (share, extra) = (owners.len() / groups.len(), owners.len() % groups.len());
    let mut room: BTreeMap<GroupId, usize> = (fullest_first.into_iter().enumerate())
        .map(|(rank, group)| (group, share + usize::from(rank < extra)))
        .collect();

    for owner in owners.iter_mut() {
        match owner.and_then(|group| room.get_mut(&group)) {
            Some(room) if *room > 0 => *room -= 1,
            _ => *owner = None,
        }
    }
    let mut places = room.into_iter().flat_map(|(group, room)| std::iter::repeat_n(group, room));
    for owner in owners.iter_mut().filter(|owner| owner.is_none()) {
        *owner = places.next();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;
    use rand::{RngExt, SeedableRng};

    fn is_balanced(owners: &[Option<GroupId>], groups: &[GroupId]) -> bool {
        let counts = || groups.iter().map(|&g| owners.iter().filter(|&&o| o == Some(g)).count());
        counts().sum::<usize>() == owners.len() && counts().max().unwrap() - counts().min().unwrap() <= 1
    }

    fn moves(before: &[Option<GroupId>], after: &[Option<GroupId>]) -> usize {
        before.iter().zip(after).filter(|(a, b)| a != b).count()
    }

    /// Tries every assignment.
    fn fewest_moves(before: &[Option<GroupId>], groups: &[GroupId]) -> usize {
        let assignments = before.iter().map(|_| groups.iter().copied().map(Some)).multi_cartesian_product();
        assignments.filter(|after| is_balanced(after, groups)).map(|after| moves(before, &after)).min().unwrap()
    }

    #[test]
    fn is_balanced_minimal_and_deterministic() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut more_groups_than_shards = 0;
        for _ in 0..400 {
            let before: Vec<_> = (0..rng.random_range(1..=6))
                .map(|_| Some(GroupId(rng.random_range(0..8))).filter(|group| group.0 > 0))
                .collect();
            let groups: BTreeSet<_> = (0..rng.random_range(1..=5)).map(|_| GroupId(rng.random_range(1..8))).collect();
            let listed: Vec<_> = groups.iter().copied().collect();
            more_groups_than_shards += usize::from(groups.len() > before.len());

            let (mut after, mut again) = (before.clone(), before.clone());
            rebalance(&mut after, &groups);
            rebalance(&mut again, &groups);
            assert_eq!(after, again);
            assert!(is_balanced(&after, &listed), "{before:?} became {after:?}");
            assert_eq!(moves(&before, &after), fewest_moves(&before, &listed), "{before:?} became {after:?}");
        }
        assert!(more_groups_than_shards > 20);
    }
}
