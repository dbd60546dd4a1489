//! What the general search needs to know of a model.

use std::hash::Hash;

/// A model as the general search sees it.
pub(crate) trait StateMachine<T> {
    type State: Clone + Eq + Hash;

    fn initial(&self) -> Self::State;
    fn step(&self, state: &Self::State, op: &T) -> impl IntoIterator<Item = Self::State>;
    fn show(&self, state: &Self::State) -> String;

    /// Whether it changes no state in which it is legal, and so can be taken at once without branching.
    fn is_read_only(&self, _op: &T) -> bool {
        false
    }

    /// Whether the two have the same effect. Of two such open operations, only the first to complete is tried.
    fn interchangeable(&self, _one: &T, _other: &T) -> bool {
        false
    }

    /// Whether the operation makes the state before it irrelevant, as a `put` does.
    fn resets(&self, _op: &T) -> bool {
        false
    }

    /// False if, without a reset, no operations can lead from `state` to one that allows `read`.
    /// A machine that ever says so must also say which operations reset.
    fn can_lead_to(&self, _state: &Self::State, _read: &T) -> bool {
        true
    }

    /// False if the two always commute, as transactions on separate registers do.
    fn conflicts(&self, _one: &T, _other: &T) -> bool {
        true
    }

    /// Whether an explanation need name only one of the two. Equal states may differ in words.
    fn looks_the_same(&self, one: &Self::State, other: &Self::State) -> bool {
        one == other
    }

    /// What one state holds on the heap. That cannot be measured, so its printed length stands in for it.
    fn state_bytes(&self, state: &Self::State) -> usize {
        self.show(state).len()
    }

    /// The bytes that all the states share.
    fn shared_bytes(&self) -> usize {
        0
    }

    /// A hint to try other states first.
    fn is_unpromising(&self, _state: &Self::State) -> bool {
        false
    }
}
