//! Any program that a TOML file describes, on the namespace network or on real hosts.

mod abilities;
mod ask;
mod bases;
mod checker;
mod client;
mod cluster;
mod command;
pub mod compose;
mod generator;
mod hosts;
mod http;
mod image;
mod install;
mod load;
mod logs;
mod origin;
pub(super) mod presets;
mod running;
mod setup;
mod spec;
mod start;
mod target;
mod templates;
mod user_files;
mod validate;
mod variables;
mod versions;
mod workload;

pub use http::client::serve_http;
pub use target::TargetFile;
