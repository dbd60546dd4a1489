//! Starts, signals and watches a node's processes and the commands beside them, and keeps their output.

pub(crate) mod attached;
pub(crate) mod command;
pub(crate) mod follower;
pub(crate) mod logs;
pub(crate) mod node;
pub(crate) mod program;
mod stamps;
pub(crate) mod stderr_tail;
pub(crate) mod tree;
