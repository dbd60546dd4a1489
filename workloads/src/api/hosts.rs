//! The real hosts that a test's nodes are to run on, by Jepsen's flags.

use crate::support::node_list;
use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Command, FromArgMatches};
use nemesis::SshHost;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// With no names, the nodes run on this machine.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hosts {
    /// Each as `ssh` takes it, perhaps followed by `=ADDRESS`.
    pub names: Vec<String>,
    pub username: Option<String>,
    pub private_key: Option<PathBuf>,
}

impl Hosts {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn each(&self) -> Result<Vec<SshHost>> {
        if let Some(key) = &self.private_key {
            std::fs::File::open(key).with_context(|| format!("cannot read the key {}", key.display()))?;
        }
        let mut hosts = Vec::<SshHost>::new();
        for name in &self.names {
            let (destination, address) =
                name.split_once('=').map_or((&**name, None), |(host, address)| (host, Some(address)));
            let is_plain =
                destination.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.@:/".contains(letter));
            ensure!(
                is_plain && !destination.is_empty() && !destination.starts_with('-'),
                "{name:?} is not the name of a host"
            );
            ensure!(
                hosts.iter().all(|known| known.destination != destination),
                "the host {destination} is named twice"
            );
            let address = address.map(str::parse).transpose();
            let address = address.map_err(|_| anyhow::anyhow!("in {name:?}, an IPv4 address must follow the ="))?;
            let (username, private_key) = (self.username.clone(), self.private_key.clone());
            hosts.push(SshHost { destination: destination.into(), address, username, private_key });
        }
        Ok(hosts)
    }
}

const HEADING: &str = "Nodes on real hosts";

// The command line of `Hosts`, which has three ways to give its names.
#[derive(clap::Args)]
#[group(skip)]
struct HostFlags {
    /// Run a node on this host, over ssh; may be repeated. HOST=ADDRESS names the address for its node
    #[arg(long, short, value_name = "HOST", help_heading = HEADING)]
    node: Vec<String>,
    /// The same, comma-separated
    #[arg(long = "nodes", value_name = "LIST", help_heading = HEADING)]
    names: Option<String>,
    /// The same, from a file with one host a line
    #[arg(long, value_name = "FILE", value_parser = read_file, help_heading = HEADING)]
    nodes_file: Option<Listed>,
    /// The user to log in as [default: as ssh is configured]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    username: Option<String>,
    /// The key to log in with [default: as ssh is configured]
    #[arg(long = "ssh-private-key", value_name = "FILE", help_heading = HEADING)]
    private_key: Option<PathBuf>,
}

/// Under its own name, clap would take a `Vec` for a flag that may be repeated.
type Listed = Vec<String>;

fn read_file(path: &str) -> Result<Listed, String> {
    node_list::read(Path::new(path)).map_err(|error| format!("{error:#}"))
}

impl clap::Args for Hosts {
    fn augment_args(command: Command) -> Command {
        HostFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        HostFlags::augment_args_for_update(command)
    }
}

impl FromArgMatches for Hosts {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Hosts, clap::Error> {
        let HostFlags { node, names, nodes_file, username, private_key } = HostFlags::from_arg_matches(matches)?;
        // An empty name stays, to be refused: an unset variable must not send the test to this machine.
        let names = node_list::merged(nodes_file.unwrap_or_default(), names.as_deref(), &node);
        Ok(Hosts { names, username, private_key })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Hosts::from_arg_matches(matches).map(|hosts| *self = hosts)
    }
}
