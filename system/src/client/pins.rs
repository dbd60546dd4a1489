//! Where a [pinned](super::Client::pinned) reader reads.

use crate::router::{Destination, Router};
use crate::{GroupId, Member};
use std::collections::HashMap;

/// Now and then a reader asks another member, and moves there if that one answers too.
pub(super) const TRY_ANOTHER_EVERY: usize = 20;

pub(super) struct Pins {
    /// Counts reads, from a start that differs between readers.
    pub turn: usize,
    pub nodes: HashMap<GroupId, Member>,
}

impl Pins {
    /// The nodes to ask before the router is. The group loses its pin until one of them answers.
    pub fn candidates(&mut self, router: &Router, to: Destination) -> [Option<Member>; 2] {
        let (routes, turn) = (router.routes(), self.turn);
        self.turn += 1;
        let Some(group) = routes.group(to) else { return [None; 2] };
        let members = routes.directory.members(group);
        let another = members.get(turn / TRY_ANOTHER_EVERY % members.len().max(1));
        [another.copied().filter(|_| turn.is_multiple_of(TRY_ANOTHER_EVERY)), self.nodes.remove(&group)]
    }
}
