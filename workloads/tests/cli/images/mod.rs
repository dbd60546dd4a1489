//! Container images and compose files. The images are built here, and the registry is a thread on loopback.

#![cfg(target_os = "linux")]

mod build;
mod compose;
mod fetching;
mod registry;
mod running;

use std::path::Path;
use std::process::Command;

/// The command, with a cache and Docker logins that are in `folder`.
fn isolated(folder: &Path, line: &str) -> Command {
    let mut command = crate::shardquake(folder, line);
    command.env("SHARDQUAKE_CACHE", folder.join("cache")).env("DOCKER_CONFIG", folder.join("docker"));
    command
}
