//! Those of Maelstrom's flags that describe the system and its workload. In a test's options they are the
//! target's variables, by the same names.

use super::services;
use super::topology::Topology;
use crate::support::{flags, node_list, terminal, units};
use crate::workloads::key_pool::KeyPool;
use anyhow::{Context, Result, ensure};
use checker::Consistency;
use clap::ValueEnum;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

const MOST_NODES: usize = 256;
const DEFAULT_NODES: [&str; 5] = ["n1", "n2", "n3", "n4", "n5"];
/// The variable that holds the program's arguments, as a shell would read them.
const ARGS: &str = "args";

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The program that each node runs
    #[arg(long, value_name = "FILE")]
    pub(super) bin: String,
    /// Arguments for the program; put -- before any that starts with a dash
    #[arg(value_name = "ARG")]
    pub args: Vec<String>,
    /// How many nodes, named from n0 [default: n1 to n5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_NODES as i64))]
    node_count: Option<u16>,
    /// A node's name; may be repeated
    #[arg(long, short, value_name = "NAME")]
    node: Vec<String>,
    /// The nodes' names, comma-separated
    #[arg(long, value_name = "LIST")]
    nodes: Option<String>,
    /// A file of the nodes' names, one a line
    #[arg(long, value_name = "FILE")]
    nodes_file: Option<PathBuf>,
    /// The names that the four flags above come to, once the options have been read from variables.
    #[arg(skip)]
    pub(super) names: Vec<String>,
    /// The mean time that a message between servers takes, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=600_000))]
    pub(super) latency: u32,
    /// How that time varies
    #[arg(long, value_name = "NAME", value_enum, default_value = "constant")]
    pub(super) latency_dist: Distribution,
    /// The neighbours that broadcast suggests to the nodes
    #[arg(long, value_name = "NAME", value_enum, default_value = "grid")]
    pub(super) topology: Topology,
    /// The share of the operations that must succeed: total, or from 0 to 1 [default: any]
    #[arg(long, value_name = "SHARE", value_parser = availability)]
    pub(super) availability: Option<f64>,
    /// The levels that transactions are held to, by Elle's names, comma-separated
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "strict-serializable")]
    #[arg(value_parser = |name: &str| name.trim().parse::<Consistency>())]
    pub(super) consistency_models: Vec<Consistency>,
    /// How many keys transactions and logs use at a time
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub(super) key_count: u32,
    /// The most steps in a transaction
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(super) max_txn_length: u32,
    /// A key is retired after this many writes
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) max_writes_per_key: u32,
    /// How long the nodes get to agree, from the last healing to the final reads
    #[arg(long, value_name = "T", default_value = "10s", value_parser = units::duration)]
    pub(super) recovery_time: Duration,
    /// Print what the nodes write to standard error
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_default_value = true, hide_possible_values = true)]
    pub(super) log_stderr: bool,
    /// Print each message when it is sent
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_default_value = true, hide_possible_values = true)]
    pub(super) log_net_send: bool,
    /// Print each message when it arrives
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_default_value = true, hide_possible_values = true)]
    pub(super) log_net_recv: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Distribution {
    Constant,
    Uniform,
    Exponential,
}

fn availability(text: &str) -> Result<f64, String> {
    let share = if text == "total" { Some(1.0) } else { text.parse().ok() };
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("expected total, or a number from 0 to 1".into())
}

fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().map_or(String::new(), |value| value.get_name().into())
}

impl Options {
    pub(super) fn from_variables(variables: &BTreeMap<String, String>) -> Result<Options> {
        ensure!(variables.contains_key("bin"), "name the nodes' program with --set bin=FILE, or use `maelstrom test`");
        let given = variables.iter().filter(|(name, _)| *name != ARGS).map(|(name, value)| format!("--{name}={value}"));
        let parsed: Options =
            flags::parse(given).context("the variables of --set are the flags of `maelstrom test`")?;
        let args = variables.get(ARGS).map_or(Some(Vec::new()), |line| shlex::split(line));
        let args = args.context("the variable args has a quote that is not closed")?;
        Ok(Options { args, names: parsed.node_names()?, ..parsed })
    }

    pub(super) fn key_pool(&self) -> KeyPool {
        KeyPool::new(self.key_count.into(), self.max_writes_per_key.into())
    }

    /// Without those that are at their defaults.
    pub fn variables(&self) -> Result<BTreeMap<String, String>> {
        let usual = flags::parse::<Options>(["--bin=-"])?.spelled()?;
        let mut variables = self.spelled()?;
        variables.retain(|name, value| name == "bin" || usual.get(name) != Some(value));
        Ok(variables)
    }

    fn spelled(&self) -> Result<BTreeMap<String, String>> {
        let levels: Vec<String> = self.consistency_models.iter().map(Consistency::to_string).collect();
        let nodes = match self.node_count {
            Some(count) => ("node-count", count.to_string()),
            None => ("nodes", self.node_names()?.join(",")),
        };
        let always = [
            ("bin", self.bin.clone()),
            (ARGS, terminal::shell_line(self.args.iter().map(String::as_str))),
            nodes,
            ("latency", self.latency.to_string()),
            ("latency-dist", name_of(self.latency_dist)),
            ("topology", name_of(self.topology)),
            ("consistency-models", levels.join(",")),
            ("key-count", self.key_count.to_string()),
            ("max-txn-length", self.max_txn_length.to_string()),
            ("max-writes-per-key", self.max_writes_per_key.to_string()),
            ("recovery-time", self.recovery_time.as_secs_f64().to_string()),
            ("log-stderr", self.log_stderr.to_string()),
            ("log-net-send", self.log_net_send.to_string()),
            ("log-net-recv", self.log_net_recv.to_string()),
        ];
        let availability = self.availability.map(|share| ("availability", share.to_string()));
        Ok(always.into_iter().chain(availability).map(|(name, value)| (name.into(), value)).collect())
    }

    pub fn node_names(&self) -> Result<Vec<String>> {
        if let Some(count) = self.node_count {
            return Ok((0..count).map(|number| format!("n{number}")).collect());
        }
        let from_file = self.nodes_file.as_deref().map(node_list::read).transpose()?.unwrap_or_default();
        let mut names = node_list::merged(from_file, self.nodes.as_deref(), &self.node);
        names.retain(|name| !name.is_empty());
        ensure!(names.len() <= MOST_NODES, "there can be at most {MOST_NODES} nodes");
        let mut seen = HashSet::new();
        for name in &names {
            let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
            ensure!(is_plain, "the node name {name:?} may hold only letters, digits, - _ and .");
            ensure!(!name.starts_with('c'), "the node name {name:?} starts with c, as only clients' names do");
            ensure!(!services::NAMES.contains(&&**name), "{name} is the name of a service, and cannot be a node's");
            ensure!(seen.insert(name), "the node {name} is named twice");
        }
        Ok(if names.is_empty() { DEFAULT_NODES.map(String::from).into() } else { names })
    }
}
