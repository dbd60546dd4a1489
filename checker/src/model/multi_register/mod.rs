//! Several registers, read and written in atomic transactions.

mod judge;
mod machine;
mod steps;
mod versions;

pub(super) use judge::check;
