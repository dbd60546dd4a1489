//! Judges transactions on lists and registers by the cycles among their dependencies. `docs/method.md` has the
//! argument.
//!
//! `accesses` sorts the steps by key. `lists` or `registers` finds each key's edges and bad reads, and `timing` adds
//! those of time. `graph` tests a level for cycles, and `cycles` finds a short one. Where the reads leave the order
//! of some writes open, `write_order` looks for one that works. `visibility` decides the levels that no one
//! graph does. `durability` holds the writes against each node's `final_state`. `levels` applies these to each level in
//! turn, and `reasons`, `evidence` and `losses` put it all into words.
//!
//! A long history is first tried without holding it. `proof` runs its `outlines` in a serial order, which `replay`
//! finds for lists and `windows` for registers.
//!
//! Rows are registers that can be deleted, and read by a `predicate`. `queries` takes such reads apart by key, and
//! `absences` adds the edges of the rows that a read did not find.

mod absences;
mod accesses;
mod bad_read;
mod check;
mod claims;
mod cycles;
mod dependencies;
mod durability;
mod evidence;
mod final_state;
mod graph;
mod inference;
mod levels;
mod lists;
mod losses;
mod observation;
mod outlines;
mod predicate;
mod proof;
mod queries;
mod reasons;
mod registers;
mod replay;
mod row_reasons;
mod row_steps;
mod row_witness;
mod schedule;
mod timing;
mod visibility;
mod windows;
mod witness;
mod write_order;

pub(crate) use check::check;
pub(crate) use outlines::Outlines;
pub(crate) use proof::{prove, rules_out_proof};
