//! Tarjan's search for strongly connected components, on edges that are worked out as they are needed. Edges mostly
//! lead forwards, so a search in the order of the invocations holds few operations at a time.

use super::dependencies::Dependency;
use super::index::{Index, NONE};
use crate::spool::{Paged, Spool};
use foldhash::HashMap;

/// An operation whose predecessors are being visited.
struct Visit<Edges> {
    edges: Edges,
    /// Its place on the stack, and the lowest place of an operation that it follows.
    place: usize,
    lowest: usize,
    origin: u32,
}

/// Gives `found` the sorted operations of each component that has several. Returns the origin of each committed
/// operation, which is the last to begin among it and all that it follows.
pub(super) fn search<'s, Edges: Iterator<Item = Dependency>>(
    index: &Index,
    spool: Option<&'s Spool>,
    edges_into: impl Fn(u32) -> Edges,
    mut found: impl FnMut(&[u32]),
) -> Paged<'s, u32> {
    let mut origins = Paged::new(spool);
    index.ops().for_each(|_| origins.push(NONE));
    let (mut path, mut stack, mut places) = (Vec::new(), Vec::new(), HashMap::default());
    for first in index.ops().filter(|&op| index.has_committed(op)) {
        let mut unvisited = (origins.get(first as usize) == NONE).then_some(first);
        loop {
            if let Some(op) = unvisited.take() {
                path.push(Visit { edges: edges_into(op), place: stack.len(), lowest: stack.len(), origin: op });
                places.insert(op, stack.len());
                stack.push(op);
            }
            let Some(visit) = path.last_mut() else { break };
            if let Some(Dependency { from, .. }) = visit.edges.next() {
                match origins.get(from as usize) {
                    NONE if places.contains_key(&from) => visit.lowest = places[&from].min(visit.lowest),
                    NONE => unvisited = Some(from),
                    origin => visit.origin = origin.max(visit.origin),
                }
                continue;
            }
            let Visit { place, lowest, origin, .. } = *visit;
            path.pop();
            if let Some(next) = path.last_mut() {
                (next.lowest, next.origin) = (lowest.min(next.lowest), origin.max(next.origin));
            }
            if lowest == place {
                if let component @ [_, _, ..] = &mut stack[place..] {
                    component.sort_unstable();
                    found(component);
                }
                for op in stack.drain(place..) {
                    *origins.get_mut(op as usize) = origin;
                    places.remove(&op);
                }
            }
        }
    }
    origins
}
