//! Any program that a TOML file describes, on the namespace network.

mod abilities;
mod checker;
mod client;
mod command;
mod generator;
mod last_words;
mod load;
mod machine;
mod presets;
mod remote;
mod running;
mod spec;
mod target;
mod templates;
mod validate;
mod workload;

pub use remote::serve_as_agent;
pub use target::External;
