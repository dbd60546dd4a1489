//! Keeps what is too long for memory in a temporary file, which vanishes with the process.
//!
//! `file` stores the blocks that `block` encodes, and `runs` keeps them in order.
//! A `sequence` is a history that is read in order, as often as a
//! checker needs, and may be split into `parts`. `paged` and `lists` serve a checker that needs more than passes.

mod block;
mod file;
mod lists;
mod paged;
mod parts;
mod runs;
mod sequence;

pub(crate) use file::{Place, Spool};
pub(crate) use lists::Lists;
pub(crate) use paged::Paged;
pub(crate) use parts::Parts;
pub(crate) use runs::{Block, Runs};
pub(crate) use sequence::{Blocks, Sequence};
