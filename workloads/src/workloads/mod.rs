//! The workloads that any target can run.

mod append;
mod bank;
mod collections;
pub mod extras;
pub mod key_pool;
mod keys;
mod lock;
mod log;
mod predicate;
mod register;
pub mod shapes;
mod standard;
pub mod transactions;
mod watch;

pub(crate) use collections::FINAL_IDS;

use crate::api::Workload;
use std::sync::Arc;

/// What a target that lists no workloads is taken to run, when none is asked for by name.
pub const USUAL: [&str; 2] = ["append", "register"];

pub fn builtin() -> Vec<Arc<dyn Workload>> {
    let all = [
        append::APPEND,
        register::REGISTER,
        transactions::LIST_APPEND,
        transactions::RW_REGISTER,
        predicate::PREDICATE,
        collections::SET,
        collections::SET_FULL,
        collections::COUNTER,
        collections::QUEUE,
        collections::IDS,
        bank::BANK,
        lock::LOCK,
        watch::WATCH,
        log::LOG,
    ];
    all.map(|workload| Arc::new(workload) as _).into()
}
