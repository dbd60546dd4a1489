//! The workloads that any target can run.

mod append;
pub mod extras;
mod keys;
mod register;
pub mod shapes;

use crate::workload::Workload;
use std::sync::Arc;

pub fn builtin() -> Vec<Arc<dyn Workload>> {
    vec![Arc::new(append::Append), Arc::new(register::Register)]
}
