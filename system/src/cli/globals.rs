//! The flags that every subcommand takes.

use crate::Client;
use crate::timing::parse_duration;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct Globals {
    /// The cluster's folder
    #[arg(long, global = true, value_name = "DIR", env = "SHARDKV_CLUSTER", default_value = "cluster")]
    pub cluster: PathBuf,
    /// How long to keep trying
    #[arg(long, global = true, value_name = "T", default_value = "5s", value_parser = parse_duration)]
    pub timeout: Duration,
}

impl Globals {
    pub fn client(&self) -> Result<Client> {
        Ok(Client::open(&self.cluster)?.with_timeout(self.timeout))
    }
}
