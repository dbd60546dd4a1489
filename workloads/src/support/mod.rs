//! What the other folders need of this process and its machine: errors, exit codes, the terminal and the CPU's load.

pub mod error;
pub mod exit;
pub mod flags;
pub mod load;
pub mod node_list;
pub mod own_program;
pub mod terminal;
mod throttling;
pub mod units;
