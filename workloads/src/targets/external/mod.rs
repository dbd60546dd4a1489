//! Any program that a TOML file describes, on the namespace network.

mod abilities;
mod checker;
mod client;
mod command;
mod file;
mod generator;
mod machine;
mod presets;
mod running;
mod spec;
mod target;
mod templates;
mod validate;
mod workload;

pub use target::External;
