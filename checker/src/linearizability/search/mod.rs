//! The search over orders, for repeated values and users' own models.
//!
//! All of it is just-in-time: nothing takes effect until some operation is about to complete
//! without having done so. A state therefore holds only the open operations, not a bit for each.

pub(crate) mod evidence;
pub(crate) mod general;
pub(crate) mod kv;
pub(crate) mod register;

pub(crate) use general::StateMachine;
