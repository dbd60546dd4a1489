//! The front door: the [`Checker`] trait, and the built-in checkers behind it.
//!
//! A new built-in model needs a variant and a definition in `options::Builtin`, and a function that `builtin` calls.

mod builtin;
mod checker;
mod convergence;
mod echo;
mod levels;
mod maelstrom;

pub use builtin::check;
pub(crate) use builtin::{check_compact, normalised};
pub use checker::{Checker, short_witness};
pub use convergence::Convergence;
pub use levels::AtLevels;
pub use maelstrom::MaelstromTest;
