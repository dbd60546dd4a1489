//! Starts, signals and watches a node's processes, and keeps their logs.

pub(crate) mod child;
pub(crate) mod logs;
pub(crate) mod own_program;
pub(crate) mod processes;
pub(crate) mod stamps;
pub(crate) mod tree;
