//! Several registers, read and written in atomic transactions.

mod check;
mod micro_ops;
mod registers;
mod versions;

pub(super) use check::check;
