//! Cuts and shapes the links into this host, in an nftables table of our own. No other rule is read or changed.

use super::login::UNDO;
use super::shaper::Shaper;
use crate::machine::network::links::Effect;
use crate::machine::process::command::is_installed;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::collections::HashMap;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

/// The last two are often not in an ordinary user's PATH.
const NFT: [&str; 3] = ["nft", "/usr/sbin/nft", "/sbin/nft"];

pub struct Firewall {
    /// The words that run `nft` with enough rights.
    nft: Vec<&'static str>,
    table: String,
    own_address: Ipv4Addr,
    ssh_port: u16,
    /// The sources that have an effect, and of which no packet has been seen yet.
    unseen: Vec<Ipv4Addr>,
    is_silent: bool,
    shaper: Option<Arc<Shaper>>,
}

impl Firewall {
    /// Makes the empty table, and leaves the command that deletes it in the agent's folder.
    pub fn create(agent_folder: &Path, own_address: Ipv4Addr, ssh_port: u16) -> Result<Firewall> {
        let nft = NFT
            .into_iter()
            .find(|nft| is_installed(nft))
            .context("partition and packet need nft: install the package nftables")?;
        let table = agent_folder.file_name().unwrap_or_default().to_string_lossy().replace('.', "_");
        let (unseen, is_silent, shaper) = Default::default();
        let mut firewall = Firewall { nft: vec![nft], table, own_address, ssh_port, unseen, is_silent, shaper };
        if let Err(refusal) = firewall.run(&["list", "tables"], "") {
            firewall.nft = vec!["sudo", "-n", nft];
            if firewall.run(&["list", "tables"], "").is_err() {
                bail!(
                    "partition and packet need the right to run {nft}: log in as root with --username, or let this user run `sudo {nft}` with no password ({refusal:#})"
                );
            }
        }
        let table = &firewall.table;
        // Adding it first makes deleting it succeed in any case.
        let undo = format!("{} 'add table ip {table}; delete table ip {table}'\n", firewall.nft.join(" "));
        std::fs::write(agent_folder.join(UNDO), undo)?;
        let chain = |(name, hook)| format!("add chain ip {table} {name} {{ type filter hook {hook} priority -10; }}\n");
        let chains = [("cuts", "input"), ("deaf", "input"), ("mute", "output")].map(chain).concat();
        firewall.apply(&format!("add table ip {table}\n{chains}"))?;
        Ok(firewall)
    }

    fn run(&self, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut command = Command::new(self.nft[0]);
        command.args(&self.nft[1..]).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {}", self.nft[0]))?;
        // If it has not read this, its exit code says why.
        let _ = child.stdin.take().context("it has no pipe")?.write_all(input.as_bytes());
        let output = child.wait_with_output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "nft said: {}", errors.lines().next().unwrap_or_default());
        Ok(output.stdout)
    }

    /// All of it or none.
    fn apply(&self, script: &str) -> Result<()> {
        self.run(&["-f", "-"], script).map(drop)
    }

    /// Replaces a chain's rules. SSH gets through, since the controller or its jump host may be one of the nodes.
    fn script(&self, chain: &str, drops: Vec<String>) -> String {
        let Firewall { table, ssh_port, .. } = self;
        let spared = ["dport", "sport"].map(|end| format!("tcp {end} {ssh_port} accept"));
        let rules = spared.iter().filter(|_| !drops.is_empty()).chain(&drops);
        let rules: String = rules.map(|rule| format!("add rule ip {table} {chain} {rule}\n")).collect();
        format!("flush chain ip {table} {chain}\n{rules}")
    }

    /// Fails, with the reason, if [`Firewall::impose`] could only cut links.
    pub fn check_shaping(&self) -> Result<()> {
        Shaper::start(self.own_address, self.ssh_port, HashMap::new()).map(drop)
    }

    /// Gives the packets from each of these sources its effect, and lets those from all others pass.
    pub fn impose(&mut self, effects: &[(Ipv4Addr, Effect)]) -> Result<()> {
        let own = self.own_address;
        let is_cut = |effect: &Effect| effect.loss >= 1.0;
        let shaped: HashMap<_, _> = effects.iter().copied().filter(|(_, effect)| !is_cut(effect)).collect();
        self.shaper = (!shaped.is_empty()).then(|| Shaper::start(own, self.ssh_port, shaped)).transpose()?;
        let rule = |(source, effect): &(Ipv4Addr, Effect)| {
            // What the shaper hands back comes through loopback.
            let unless_shaped = if is_cut(effect) { "" } else { "iifname != lo" };
            format!("{unless_shaped} ip saddr {source} ip daddr {own} counter drop comment \"{source}\"")
        };
        self.unseen = effects.iter().map(|&(source, _)| source).collect();
        self.apply(&self.script("cuts", effects.iter().map(rule).collect()))
    }

    /// Drops what passes between this node and just these others, in both directions.
    pub fn silence(&mut self, others: &[Ipv4Addr]) -> Result<()> {
        if !std::mem::replace(&mut self.is_silent, !others.is_empty()) && others.is_empty() {
            return Ok(());
        }
        let own = self.own_address;
        let drops = |theirs: &str, ours: &str| {
            let others = others.iter().filter(|&&other| other != own);
            others.map(|other| format!("ip {theirs} {other} ip {ours} {own} drop")).collect()
        };
        self.apply(&(self.script("deaf", drops("saddr", "daddr")) + &self.script("mute", drops("daddr", "saddr"))))
    }

    /// The sources whose first packet has met its rule since the last call.
    pub fn newly_met(&mut self) -> Result<Vec<Ipv4Addr>> {
        if self.unseen.is_empty() {
            return Ok(Vec::new());
        }
        let listing: Value = serde_json::from_slice(&self.run(&["-j", "list", "table", "ip", &self.table], "")?)?;
        let has_counted = |rule: &&Value| {
            rule["expr"].as_array().into_iter().flatten().any(|part| part["counter"]["packets"].as_u64() > Some(0))
        };
        let rules = listing["nftables"].as_array().into_iter().flatten().map(|item| &item["rule"]);
        let hit: Vec<Ipv4Addr> =
            rules.filter(has_counted).filter_map(|rule| rule["comment"].as_str()?.parse().ok()).collect();
        Ok(self.unseen.extract_if(.., |source| hit.contains(source)).collect())
    }
}
