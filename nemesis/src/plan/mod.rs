//! What a fault is, when each comes, and what it can do while it runs.

pub(crate) mod ability;
pub(crate) mod act;
pub(crate) mod client_pauses;
pub(crate) mod failover;
pub(crate) mod fault;
pub(crate) mod pace;
pub(crate) mod planner;
pub(crate) mod role;
pub(crate) mod schedule;
pub(crate) mod step;
pub(crate) mod stop;
pub(crate) mod system;
