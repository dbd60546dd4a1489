//! The store's guarantees, on real processes.

mod exactly_once;
mod fixture;
mod members;
mod moves;
mod watches;
