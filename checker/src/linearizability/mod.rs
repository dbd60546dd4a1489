//! Decides whether each key's operations have a linearization.
//!
//! `models` splits a history into one `subhistory` for each key, and `check_keys` decides those in parallel. A key
//! whose values are unique goes to `graph`, and any other to `search`. Neither is trusted: `decision` has `replay`
//! check every order that they find and `confirm` every anomaly, and only then lets `diagnosis` name the anomaly.

mod check_keys;
mod confirm;
mod datatype;
mod decision;
mod diagnosis;
mod graph;
mod models;
mod replay;
mod search;
mod subhistory;

pub(crate) use datatype::has_element;
pub(crate) use diagnosis::RESEND;
pub(crate) use models::accesses::{Accesses, accesses};
pub(crate) use models::check::{READ_AS_PAIRS, check, check_lin_kv};
pub(crate) use models::coverage::Coverage;
pub use models::custom::{Model, check_model};
pub(crate) use models::incremental::Incremental;
