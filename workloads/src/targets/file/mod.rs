//! Any program that a TOML file describes, on the namespace network or on real hosts.

mod abilities;
mod checker;
mod client;
mod command;
mod generator;
mod hosts;
mod load;
pub(super) mod presets;
mod running;
mod spec;
mod target;
mod templates;
mod validate;
mod workload;

pub use target::TargetFile;
