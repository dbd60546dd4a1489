//! The workloads that any target can run.

mod append;
mod bank;
mod collections;
pub mod extras;
mod keys;
mod register;
pub mod shapes;
mod transactions;

pub(crate) use collections::FINAL_IDS;

use crate::api::Workload;
use checker::Builtin;
use collections::Collection;
use std::sync::Arc;
use transactions::Transactions;

/// What a target that lists no workloads is taken to run, when none is asked for by name.
pub const USUAL: [&str; 2] = ["append", "register"];

pub fn builtin() -> Vec<Arc<dyn Workload>> {
    vec![
        Arc::new(append::Append),
        Arc::new(register::Register),
        Arc::new(Transactions::new(Builtin::ListAppend)),
        Arc::new(Transactions::new(Builtin::RwRegister)),
        Arc::new(Collection::Set),
        Arc::new(Collection::SetFull),
        Arc::new(Collection::Counter),
        Arc::new(Collection::Queue),
        Arc::new(Collection::Ids),
        Arc::new(bank::Bank),
    ]
}
