//! What a fault is, when each comes, and what it can do while it runs.
//!
//! A step with a `when` is `aimed`: it sets `traps` at one of the nodes' `sites`. A `volley` chooses sites by their `ranking`.

pub(crate) mod ability;
pub(crate) mod act;
mod aimed;
pub(crate) mod client_pauses;
pub(crate) mod failover;
pub(crate) mod fault;
pub(crate) mod pace;
pub(crate) mod planner;
mod ranking;
pub(crate) mod role;
pub(crate) mod scene;
pub(crate) mod schedule;
pub(crate) mod sites;
pub(crate) mod step;
pub(crate) mod stop;
pub(crate) mod system;
mod traps;
mod volley;
pub(crate) mod when;
