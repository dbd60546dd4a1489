//! Append-only logs, as in Jepsen's and Maelstrom's `kafka` workloads. `docs/log.md` defines the anomalies.
//!
//! `read` turns a history into the `index` of its messages, with `stateless` for the shape in which our own Maelstrom
//! runs are recorded. `messages` judges each message alone, `clients` each client's order, `losses` what the logs
//! ended with, `cycles` the transactions, and `commits` the committed offsets. `findings` keeps what they find.
//! A cycle lies within one of the `components` that the transactions' `dependencies` form.

mod check;
mod clients;
mod commits;
mod components;
mod cycles;
mod dependencies;
mod findings;
mod index;
mod losses;
mod messages;
mod read;
mod stateless;
mod witness;

pub(crate) use check::check;
pub use stateless::Polled;
